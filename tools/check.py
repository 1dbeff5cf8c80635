"""Sets up `.venv` and runs every check. It needs only Python 3.11 or later."""

import os
import subprocess
import sys
import time
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
# With the Gymnasium that RLlib pins, everything that leans on Gymnasium's own behaviour runs again.
AGAIN = [
    "tests/adapters/test_gymnasium.py",
    "tests/adapters/test_legacy.py",
    "tests/ecosystem/test_wrappers.py",
]


def run(*arguments: str) -> None:
    started = time.monotonic()
    code = subprocess.run([PYTHON, "-m", *arguments], cwd=ROOT).returncode
    print(
        f"{' '.join(arguments)}: {'failed' if code else 'done'} in {time.monotonic() - started:.0f} s",
        flush=True,
    )
    if code:
        sys.exit(code)


def install(*requirements: str) -> None:
    run("uv", "pip", "install", "--quiet", "--python", str(PYTHON), *requirements)


if __name__ == "__main__":
    # As `python -m venv` does it, which may have made this folder already.
    venv.create(ROOT / ".venv", symlinks=os.name != "nt", with_pip=True)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start many processes
    run("pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile", "torch==2.13.0", "uv")
    install("--editable", ".[test,sb3,tianshou,onnx,tables]", "gymnasium>1.2.2")
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("mypy")
    run("pytest", "-q", "-n", "auto", "--dist", "worksteal", "-m", "not ray")
    install("--editable", ".[ray]")
    run("pytest", "-q", "-n", "auto", "--dist", "worksteal", *AGAIN)
    run("pytest", "-q", "-m", "ray")
