"""Shows in the window a value that was refused, where PyQt would abort the process."""

import logging
import sys
import traceback
from types import TracebackType
from typing import Any

SHOWN_MS = 10_000
BANNER = "aiemusic_refusal"
_STYLE = "background: #b3261e; color: white; padding: 6px"
_PACKAGE = __name__.rsplit(".", 2)[0] + "."

log = logging.getLogger("aiemusic")


def catch_in_window() -> None:
    """Does nothing in a program without Qt."""
    if "PyQt5.QtWidgets" in sys.modules and not isinstance(sys.excepthook, _Hook):
        sys.excepthook = _Hook(sys.excepthook)


class _Hook:
    """PyQt hands what a slot raises to `sys.excepthook`, and aborts only if that is the default."""

    def __init__(self, previous: Any) -> None:
        self._previous = previous

    def __call__(self, kind: type, error: BaseException, trace: TracebackType | None) -> None:
        modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(trace)]
        ours = any(name.startswith(_PACKAGE) for name in modules)
        in_slot = sys._getframe().f_back is not None  # else the program is ending
        if ours and in_slot and isinstance(error, ValueError | OSError):
            text = f"Refused, and the last good value stays: {error}"
            log.warning("%s", text)
            _show(text)
        else:
            self._previous(kind, error, trace)


def _show(text: str) -> None:
    from PyQt5 import QtCore, QtWidgets

    windows = QtWidgets.QApplication.topLevelWidgets()
    for window in [window for window in windows if window.isVisible()] or windows:
        if (banner := window.findChild(QtWidgets.QLabel, BANNER)) is None:
            banner = QtWidgets.QLabel(window, objectName=BANNER, wordWrap=True, styleSheet=_STYLE)
            banner.setTextFormat(QtCore.Qt.PlainText)
            banner.setAttribute(QtCore.Qt.WA_TransparentForMouseEvents)
            QtCore.QTimer(banner, singleShot=True, timeout=banner.hide)
        banner.setText(text)
        height = banner.heightForWidth(window.width())
        banner.setGeometry(0, window.height() - height, window.width(), height)
        banner.show()
        banner.raise_()
        banner.findChild(QtCore.QTimer).start(SHOWN_MS)
