import os
import shutil
import signal
import tempfile


def pytest_configure(config):
    """All workers and child processes share one new cache, so the user's own is left alone."""
    if "LUBAN_CACHE_DIR" not in os.environ:
        folder = os.environ["LUBAN_CACHE_DIR"] = tempfile.mkdtemp(prefix="luban-tests-")
        os.environ["XDG_STATE_HOME"] = folder
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


# A shell's background job inherits an ignored SIGINT, and the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
