"""The checked-in files that follow from declarations: the MUSIC blocks' dialogs, and the reference.

In a checkout, `./run python -m gnuradio.aiemusic.tools.generate` writes them again.
"""

from pathlib import Path

from .dialogs import dialogs
from .reference import reference


def generated(root: Path) -> dict[Path, str]:
    """What each such file of the checkout at `root` should hold."""
    return dialogs(root / "grc") | {root / "docs/reference.md": reference()}
