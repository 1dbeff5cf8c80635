import pytest


@pytest.fixture(autouse=True)
def compiler_faults_are_raised(monkeypatch):
    """Users get Python in their place."""
    monkeypatch.setenv("LUBAN_RAISE_COMPILER_FAULTS", "1")
