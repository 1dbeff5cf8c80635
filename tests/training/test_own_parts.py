"""Algorithms and networks are added in one place, by the project or by a user."""

import re
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import luban
from luban.training.algorithms.registry import ALGORITHMS
from luban.training.policies import own_parts

EXAMPLES = Path(__file__).parents[2] / "examples" / "own_parts"
QUICK = {"steps": 4000, "learning_rate": 0.02, "num_envs": 8, "minibatch": 64}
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


@pytest.fixture
def forget(monkeypatch):
    """Makes this process like a new one, in which nothing has been named."""
    return lambda: monkeypatch.setattr(own_parts, "_NAMED", {})


def test_an_own_network_is_imported_only_when_the_caller_names_it(train, forget, tmp_path):
    network = f"{EXAMPLES / 'gated.py'}:Gated"
    run = train("tiny:Match", network=network, **QUICK)
    assert run.evaluation.return_mean == 1
    with pytest.raises(luban.InputError, match="only Luban's can be exported"):
        luban.export(run, tmp_path / "own.onnx")
    for use in (
        luban.load,
        luban.evaluate,
        lambda run: luban.train(resume=run),
        lambda run: luban.train(init=run),
    ):
        forget()
        with pytest.raises(luban.InputError, match="name it again as `network`"):
            use(run)
    moved = shutil.copy(EXAMPLES / "gated.py", tmp_path / "moved.py")
    assert luban.load(run, network=f"{moved}:Gated")(np.arange(3)).tolist() == [0, 1, 2]
    forget()
    assert luban.evaluate(run, 10, network=network).return_mean == 1
    forget()
    assert luban.train(resume=run, network=network, steps=run.steps + 1, quiet=True).steps > run.steps
    forget()
    assert train("tiny:Match", init=run, network=network, steps=1).evaluation.return_mean == 1


@pytest.mark.parametrize(("name", "options"), [("Nnx", {"algo": "dqn", "warmup": 200}), ("Linen", {})])
def test_flax_modules_learn(train, named, name, options):
    run = train("tiny:Match", network=named(f"own_networks:{name}"), **QUICK, **options)
    assert run.evaluation.return_mean == 1


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Fixed", {}, r"asked for 1 outputs, but for one observation it gives the shape \(3,\)"),
        ("Plain", {}, "cannot use Plain as a network from 3 inputs to 3 outputs"),
        ("Linen", {"hidden": 8}, "hidden shapes Luban's network"),
    ],
)
def test_a_network_that_does_not_fit_is_refused(train, named, name, options, message, tmp_path):
    with pytest.raises(luban.InputError, match=message):
        train("tiny:Match", network=named(f"own_networks:{name}"), out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_an_own_algorithms_policy_loads_without_it(train, named, forget, tmp_path):
    algo = f"{EXAMPLES / 'reinforce.py'}:Reinforce"
    (config := tmp_path / "options.toml").write_text("curiosity = 0.02\n")
    run = train("tiny:Match", algo=algo, config=config, gamma=0, hidden=(16,), rollout=16, **QUICK)
    assert (run.evaluation.return_mean, run.options["curiosity"]) == (1, 0.02)
    forget()
    assert luban.evaluate(run, 10).return_mean == 1 and not own_parts._NAMED
    with pytest.raises(luban.InputError, match="name it again as `algo`"):
        luban.train(resume=run)
    assert luban.train(resume=run, algo=algo, steps=run.steps + 1, quiet=True).steps > run.steps
    for options, message in [
        ({"algo": algo, "curiosty": 1}, "Did you mean 'curiosity'"),
        ({"algo": algo, "curiosity": 2}, "from 0 to 1"),
        ({"algo": named("tiny:Dial")}, "must be a subclass of Algorithm"),
    ]:
        with pytest.raises(luban.InputError, match=message):
            train("tiny:Match", **options)
