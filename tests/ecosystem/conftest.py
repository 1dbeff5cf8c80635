import os
import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples" / "libraries"
sys.path[:0] = [str(HERE), str(EXAMPLES)]


def pytest_runtest_setup(item):
    if item.get_closest_marker("ray") and not find_spec("ray"):
        pytest.skip("Ray is not installed")


@pytest.fixture
def one_thread():
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def example_return(capsys, one_thread):
    def run(name):
        runpy.run_path(str(EXAMPLES / name))
        return float(capsys.readouterr().out.split()[-1])

    return run


@pytest.fixture(scope="session")
def offline():
    """Runs a Python script where Ray can reach nothing but loopback, and gives what it printed."""
    wrapper = ["sh", str(HERE / "offline.sh")]
    trial = subprocess.run([*wrapper, "true"], capture_output=True, text=True)
    if trial.returncode:
        pytest.fail(
            f"Ray is tested only in a network namespace, and none can be made: {trial.stderr.strip()}\n"
            'To leave these tests out, run pytest -m "not ray"'
        )

    def run(*arguments, cwd=None):
        command = [*wrapper, sys.executable, *map(str, arguments)]
        env = os.environ | {"OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, timeout=600)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
        return done.stdout

    return run
