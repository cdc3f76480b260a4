import gc
import signal

# A shell starts a background job with Ctrl-C ignored, and the programs under test would inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Else every collection of garbage would search all the tests and what they import."""
    gc.freeze()
