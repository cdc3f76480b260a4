import gc
import signal

# A shell starts a background job with Ctrl-C ignored, and the programs under test would inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish(session):
    """Else every collection of garbage would search all the tests and what they import."""
    gc.freeze()
    # Hypothesis then cannot see what holds the `random` module, and fears for it.
    session.config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random`")
