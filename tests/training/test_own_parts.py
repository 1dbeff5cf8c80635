"""An algorithm is added in one place, and nothing else knows it by name."""

import re
from importlib import import_module
from pathlib import Path

import pytest

import luban
from luban.training.algorithms.registry import ALGORITHMS

SOURCE = Path(luban.__file__).parent


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setitem(ALGORITHMS, "climb", import_module("own_parts").Climb)


def test_a_registered_algorithm_trains_resumes_and_exports(registered, train, tmp_path):
    run = train("tiny:Match", algo="climb", steps=30_000, num_envs=4)
    assert run.evaluation.return_mean == 1 > run.baselines["random"].return_mean
    assert run.options["shake"] == 0.5 and run.options["hidden"] == (8,) and "clip" not in run.options
    assert luban.train(resume=run, steps=31_000, quiet=True).steps >= 31_000
    assert luban.evaluate(run, 20).return_mean == 1
    assert luban.export(run, tmp_path / "climb.onnx").path.exists()


def test_a_registered_algorithms_options_are_checked_and_choose_it(registered, train):
    assert train("tiny:Match", shake="2", steps=1).options["algo"] == "climb"
    for options, message in [
        ({"shake": 11}, "shake must be a number from 0 to 10"),
        ({"algo": "ppo", "shake": 1}, "shake belongs to climb"),
        ({"algo": "climb"}, "climb needs choices only"),
    ]:
        with pytest.raises(luban.InputError, match=message):
            train("tiny:Dial", **options)


def files_with(pattern):
    paths = [*SOURCE.glob("training/**/*.py"), *SOURCE.glob("cli/*.py"), *SOURCE.glob("workflows/**/*.py")]
    return {path for path in paths if re.search(pattern, path.read_text(encoding="utf-8"))}


def test_only_the_registry_and_the_reader_of_old_files_name_an_algorithm():
    assert {path.name for path in files_with(f'"({"|".join(ALGORITHMS)})"')} == {"registry.py", "spec.py"}


def test_only_networks_name_their_weights():
    assert {path.parent.name for path in files_with(r'\.(weight|bias)"|"log_std"|"gru')} == {"networks"}
