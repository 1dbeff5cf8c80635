"""All that Gymnasium's spaces allow reaches the policy, and the env, unharmed."""

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import luban
from luban.adapters.targets import load_target
from luban.training.footprint import row_bytes
from luban.training.plan import make_plan
from luban.training.policies.heads import Decoder, HeadAction
from luban.training.policies.networks import network_for
from luban.training.policies.policy import Policy
from luban.training.policies.spec import PolicySpec
from luban.training.stepping.opening import World

QUICK = {"quiet": True, "media": False, "eval_episodes": 40, "hidden": (8,)}
FLOAT32_MAX = np.finfo(np.float32).max


class Cue(gym.Env):
    """Pays 1 for naming which of two readings is shown."""

    def __init__(self, readings=(0.0, 1.0), actions=None, mask=None, size=1):
        self.readings, self.info = np.array(readings), {} if mask is None else {"action_mask": mask}
        self.observation_space = Box(0, 10**10, (size,), self.readings.dtype)
        self.action_space = actions or Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.integers(2)
        self.obs = np.full(self.observation_space.shape, self.readings[self.shown])
        return self.obs, self.info

    def step(self, action):
        assert self.action_space.contains(action)
        return self.obs, float(np.array_equal(action, self.shown)), True, False, self.info


def plan(given=(), **settings):
    return make_plan(load_target(Cue, settings), dict(given), True, None, None)


@pytest.mark.parametrize(
    ("algo", "readings"),
    [("ppo", (1.7e9, 1.7e9 + 30)), ("dqn", (5 * 10**9, 5 * 10**9 + 1))],
)
def test_large_readings_are_learnt_played_and_exported(algo, readings, tmp_path):
    options = QUICK | {"algo": algo, "steps": 4000, "learning_rate": 0.02}
    run = luban.train(Cue, settings={"readings": readings}, out=tmp_path, **options)
    batch = np.array(readings)[:, None]
    assert run.evaluation.return_mean == 1 and luban.load(run)(batch).tolist() == [0, 1]
    model = pytest.importorskip("onnxruntime").InferenceSession(luban.export(run, tmp_path / "p.onnx").path)
    assert model.run(None, {"observation": batch})[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("space", "algo", "ends"),
    [
        (Box(-0.1, 0.1, (1,), np.float64), "sac", [-0.1, 0.1]),
        (Box(2**24 + 1, 2**24 + 3, (1,), np.int64), "sac", [2**24 + 1, 2**24 + 3]),
        (Box(-FLOAT32_MAX, FLOAT32_MAX, (1,)), "ppo", [-3, 3]),
        (Box(0, np.inf, (1,), np.int64), "ppo", [0, 4]),
        (Box(-np.inf, np.inf, (1,), np.int32), "ppo", [-3, 3]),
    ],
)
def test_controls_stay_within_their_bounds_and_open_ones_stay_open(space, algo, ends):
    chosen = plan(actions=space, compiled=False)
    [actions] = Decoder(chosen.spec.interface)(np, HeadAction(None, np.float32([[-3, 3]])))
    assert (chosen.options.algo, actions.ravel().tolist()) == (algo, ends)
    assert all(map(space.contains, actions))


def flags(*values):
    return np.array(values, np.int8)


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (Dict(a=Discrete(2), b=Discrete(3)), {"b": flags(0, 0, 1), "a": flags(1, 0)}),
        (Dict({1: Discrete(2), 2: Discrete(3)}), {1: flags(0, 1), 2: flags(0, 1, 0)}),
        (MultiBinary(3), flags(0, 1, 1)),
        (MultiDiscrete([[2, 2], [2, 3]]), ((flags(0, 1), flags(1, 0)), (flags(1, 0), flags(0, 0, 1)))),
        (Tuple((Box(1, 1, (1,)), MultiBinary(2), Discrete(1))), (None, flags(1, 0), None)),
    ],
)
def test_gymnasiums_own_forms_of_mask_are_obeyed(space, mask, tmp_path):
    """Each mask leaves one action, which Gymnasium's `sample` then gives."""
    with World(load_target(Cue, {"actions": space, "mask": mask})) as world:
        stepper = world.solo(1, 0)
    spec = PolicySpec(stepper.interface, "ppo", (4,))
    Policy(spec, network_for(spec).init(np.random.default_rng(0), 1), {}).save(tmp_path / "p")
    policy = Policy.read(tmp_path / "p")
    for given in (mask, stepper.mask[0]):
        np.testing.assert_equal(policy([0.5], given), space.sample(mask))
        assert type(policy([0.5], given)) is type(space.sample())


def test_a_mask_that_only_steps_give_is_not_ignored(tmp_path):
    class Late(Cue):
        def reset(self, **arguments):
            return super().reset(**arguments)[0], {}

    with pytest.raises(luban.InputError, match="none at a reset"):
        luban.train(Late, settings={"mask": flags(0, 1)}, out=tmp_path, **QUICK)


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_batches_shrink_for_the_largest_observation(algo, monkeypatch):
    chosen = plan({"algo": algo}, size=200_000)
    options, row = chosen.options, row_bytes(chosen.spec.interface)
    assert row > 800_000 and options.num_envs * options.rollout * row < 2**30 / 3
    monkeypatch.setattr("luban.training.footprint._memory_limit", lambda: 2**30)
    with pytest.raises(luban.InputError, match=r"need \d\.\d GiB"):
        plan({"algo": algo}, size=200_000)


@pytest.mark.parametrize("options", [{"algo": "ppo"}, {"algo": "sac"}])
def test_the_users_own_jax_settings_hold_and_do_no_harm(options, tmp_path):
    settings = {"actions": Box(0, 1, (1,))}
    jax.config.update("jax_enable_x64", True)
    try:
        run = luban.train(Cue, settings=settings, out=tmp_path, steps=1100, **QUICK | options)
        assert jax.numpy.ones(1).dtype == np.float64 and jax.config.jax_compilation_cache_dir is None
    finally:
        jax.config.update("jax_enable_x64", False)
    assert {array.dtype for array in luban.load(run, "latest").weights.values()} == {np.dtype(np.float32)}
