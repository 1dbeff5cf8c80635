"""Files that version 0.1.0 wrote still open whole. They are never written again."""

import json
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import luban
from luban.training.policies.networks.layers import NUMPY
from luban.training.runs import open_target
from luban.training.runs.metrics import read_metrics

STORED = Path(__file__).parent / "0.1.0"
EXPECTED = json.loads((STORED / "expected.json").read_text())
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def envs(monkeypatch):
    monkeypatch.syspath_prepend(STORED.parent)
    return import_module("released_envs")


@pytest.mark.parametrize("name", EXPECTED["policies"])
def test_a_policy_acts_as_it_did(name, envs):
    policy, expected = luban.load(STORED / name, discretise=envs.leaning), EXPECTED["policies"][name]
    obs = np.array(expected["observations"])
    mask = np.ones((len(obs), 3), bool) if policy.interface.masked else None
    memory = np.zeros((len(obs), policy.spec.memory), "f") if policy.spec.memory else None
    np.testing.assert_allclose(policy(obs, mask), expected["actions"], atol=1e-5)
    np.testing.assert_allclose(policy.outputs(NUMPY, (obs,), memory)[0], expected["outputs"], 1e-5, 1e-5)


@pytest.mark.parametrize("name", ["tabular", "ppo", "dqn", "sac", "self-play"])
def test_a_run_is_measured_and_goes_on_from_all_that_it_saved(name, tmp_path):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    saved, rows = load_file(folder / "checkpoint.safetensors"), read_metrics(folder)
    assert luban.evaluate(folder, 4).episodes == 4

    steps = luban.train(resume=folder, quiet=True).steps
    assert steps == json.loads((STORED / name / "summary.json").read_text())["steps"]
    np.testing.assert_equal(load_file(folder / "checkpoint.safetensors"), saved)

    assert luban.train(resume=folder, steps=steps + 512, quiet=True).steps >= steps + 512
    assert read_metrics(folder)[: len(rows)] == rows != read_metrics(folder)


def test_a_run_keeps_its_settings():
    settings = dict(open_target(STORED / "tabular").settings)
    np.testing.assert_equal(settings, {"goal": luban.Range(3, 4), "tolls": np.arange(6) / 100})


def test_a_sweep_keeps_its_runs_and_takes_more(tmp_path):
    folder = shutil.copytree(STORED / "sweep", tmp_path / "sweep")
    before = {path: path.read_bytes() for path in folder.glob("*/seed-0/*")}
    options = {"steps": 1024, "eval_episodes": 8, "out": folder, "workers": 1, "quiet": True}
    result = luban.sweep("FrozenLake-v1", {"gamma": [0.5, 0.9]}, seeds=2, **options)
    assert len(result.rows) == 2 and not result.failures
    assert len(list(folder.glob("*/seed-*/score.json"))) == 4
    assert before and before == {path: path.read_bytes() for path in before}


@pytest.mark.parametrize("compiled", [True, False])
def test_a_snapshot_goes_on_as_it_did(envs, compiled):
    env = luban.make(envs.Ride, compiled=compiled)
    env.restore(luban.Snapshot.load(STORED / "ride.npz"))
    assert (env.get("rides"), env.get("trail").tolist()) == (2, [0, 0.5, 0.5])
    assert [env.step(action)[0].tolist() for action in (0, 1, 1)] == EXPECTED["after the snapshot"]


def test_a_recording_is_replayed(monkeypatch):
    monkeypatch.setenv("CI", "1")  # so that a missing one fails
    luban.assert_unchanged("luban/CartPole-v0", STORED)
