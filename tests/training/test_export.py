"""Exported models act in onnxruntime as the policy does in the env."""

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import luban
from luban.spaces.leaves import split
from luban.training.runs import open_target

onnxruntime = pytest.importorskip("onnxruntime")
TINY = {"hidden": (16,), "rollout": 16, "minibatch": 64, "steps": 600, "learning_rate": 0.01}


ONE_SMALL_UPDATE = {"steps": 1, "num_envs": 4, "epochs": 1, "shared": True}


def run_model(path, feed):
    session = onnxruntime.InferenceSession(path)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feed), strict=True))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tiny:Match", {"settings": {"masked": "info", "start": 5}, "steps": 600}),
        ("tiny:Match", {"settings": {"masked": "info", "start": 5}, "algo": "dqn", **TINY}),
        ("MountainCar-v0", {"bins": 9, "steps": 2000, "eval_episodes": 1, "episode_limit": 50}),
        ("tiny:Dial", {"algo": "sac", **TINY}),
        ("tiny:Dial", {"algo": "ppo", **TINY}),
        ("tiny:Spot", {"settings": {"shape": (48, 30, 3), "top": 255}, **TINY, **ONE_SMALL_UPDATE}),
    ],
)
def test_onnx_agrees_on_real_observations(train, tmp_path, name, options):
    run = train(name, **options)
    policy, exported = luban.load(run), luban.export(run, tmp_path / "policy.onnx")
    obs, info = open_target(run).make_vec(20, AutoresetMode.DISABLED).reset(seed=0)
    arrays = [*split(policy.interface.observations, obs), info.get("action_mask")]
    feed = {
        name: array.astype(dtype)
        for (name, (_, dtype)), array in zip(exported.inputs.items(), arrays, strict=False)
    }
    expected = split(policy.interface.actions, policy(obs, info.get("action_mask")))
    for result, action in zip(run_model(exported, feed).values(), expected, strict=True):
        np.testing.assert_allclose(result, action, atol=1e-4, strict=True)


def test_raw_readings_give_physical_units(bench_run, tmp_path, cli):
    cli(["export", str(bench_run.folder), "--onnx", str(path := tmp_path / "policy.onnx"), "--physical"])
    readings = np.float32(
        [[0, 0, 0, 1, 35], [0, 0, 0, 1, 120], [0, 0, 0, 1, 9999], [0, 1, 0, 0, 50], [0, 1, 0, 0, 50]]
    )
    mask = np.ones((5, 12), np.int8)
    mask[:3, 1] = mask[4, 7] = 0
    result = run_model(path, {"observation": readings, "action_mask": mask})
    assert result["tool"].tolist() == [2, 2, 2, 1, 1]
    assert result["knob"][0] == pytest.approx(35, abs=6)
    assert result["knob"][1] == result["knob"][2]  # a spike is clipped as the env would clip it
    assert result["slot"][3] == 1 != result["slot"][4]


def test_memory_goes_in_and_out(train, tmp_path):
    run = train("tiny:Recall", recurrent=True, shared=True, **TINY)
    policy, path = luban.load(run), luban.export(run, tmp_path / "policy.onnx")
    memory = np.zeros((5, 16), np.float32)
    for obs in np.random.default_rng(0).uniform(-1, 1, (4, 5, 2)).astype("f"):
        action, memory = run_model(path, {"observation": obs, "memory": memory}).values()
        assert action.tolist() == policy(obs).tolist()
    np.testing.assert_allclose(memory, policy.memory, atol=1e-5)


def test_a_table_over_a_discretiser_takes_the_state(train, tmp_path):
    path = luban.export(train("luban/Aim-v0", algo="q", steps=50_000), tmp_path / "policy.onnx")
    assert run_model(path, {"state": np.arange(16)})["action"].tolist() == list(range(16))


def test_export_writes_over_nothing_but_a_model(dial_run):
    with pytest.raises(luban.InputError, match=r"must end in \.onnx"):
        luban.export(dial_run, dial_run.folder / "best.safetensors")
