"""Each option has an effect when it is the only one given."""

from functools import cache

import numpy as np
import pytest

import luban
from luban.training.algorithms.registry import options_of
from luban.training.storage import read_tensors

# An env and a budget of at least two updates, for which each algorithm is the default or is named.
RUNS = {
    "q": ("tiny:Corridor", {"steps": 4096}),
    "settles": ("tiny:Match", {"steps": 40_000}),
    "boxed q": ("CartPole-v1", {"steps": 1024, "discretise": lambda obs: obs[:, 2] > 0, "num_states": 2}),
    "bins": ("MountainCar-v0", {"steps": 1024, "bins": 4}),
    "ppo": ("tiny:Recall", {"steps": 3072}),
    "longer": ("tiny:Recall", {"steps": 30_000}),
    "controls": ("tiny:Dial", {"steps": 2048, "algo": "ppo"}),
    "grid": ("tiny:Spot", {"steps": 1024}),
    "rows": ("crowds:Rows", {"steps": 1024}),
    "dqn": ("tiny:Recall", {"steps": 1024, "algo": "dqn"}),
    "luban": ("rules:Walk", {"steps": 30_000, "bins": 10}),
    "alphazero": (
        "../../examples/libraries/nim:Nim",
        {"steps": 512, "algo": "alphazero", "num_envs": 16, "hidden": (8,)},
    ),
    "game": ("outside_game:HighCard", {"steps": 4096}),
}
VALUES = {
    "q": {
        **{"algo": "dqn", "seed": 1, "steps": 2048, "minutes": 1e-6, "num_envs": 3, "gamma": 0.5},
        **{"learning_rate": 0.01, "episode_limit": 2, "minibatch": 7, "rollout": 5},
        **{"buffer": 100, "warmup": 1000, "replay_ratio": 1.0, "n_step": 3, "epsilon": 0.9},
    },
    "settles": {"early_stop": True},
    "boxed q": {"num_states": 3},
    "bins": {"bins": 5, "anneal": 1.0},
    "longer": {"entropy_floor": 1.0},
    "ppo": {
        **{"hidden": (5,), "activation": "relu", "normalise": False, "normalise_observations": False},
        **{"max_grad_norm": 1e-3, "epochs": 1, "gae_lambda": 0.1, "clip": 0.01, "entropy": 0.5},
        **{"target_kl": 1e-9, "shared": True, "value_weight": 0.1, "overlap": True},
        **{"optimiser": "muon", "weight_decay": 0.5, "recurrent": True},
    },
    "controls": {"control_entropy": 0.5, "initial_std": 0.1},
    "grid": {"convolve": True},
    "rows": {"sets": "none", "entity_layers": (4,)},
    "dqn": {"tau": 0.5},
    "alphazero": {"simulations": 4},
    "luban": {"curriculum": {"goal": [1, 4]}},
    "game": {
        "teams": "all",
        "critic_sees": "team",
        "bots": ["high"],
        "bot_share": 0.6,
        "pool_share": 0.0,
        "pool_size": 1,
    },
}


@pytest.fixture(scope="module")
def run(named, tmp_path_factory):
    def run(kind, **given):
        target, options = RUNS[kind]
        quick = {"quiet": True, "media": False, "eval_episodes": 2, "out": tmp_path_factory.mktemp("run")}
        return luban.train(named(target) if ":" in target else target, **quick | options | given)

    run.plain = cache(run)
    return run


def learnt(result):
    return {
        name: array.tobytes()
        for name, array in read_tensors(result.folder / "checkpoint.safetensors")[0].items()
    }


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in VALUES for name in VALUES[kind]])
def test_an_option_changes_what_is_learnt(run, kind, name):
    assert learnt(run(kind, **{name: VALUES[kind][name]})) != learnt(run.plain(kind))


def test_the_options_that_change_only_the_result(run):
    assert run("q", eval_episodes=7).evaluation.episodes == 7
    assert (run("q", media=True).folder / "curve.png").exists()
    assert not (run.plain("q").folder / "curve.png").exists()
    policy = run("ppo", stochastic=True).policy
    policy.rng = np.random.default_rng(0)
    assert set(policy(np.zeros((100, 2))).tolist()) == {0, 1}


def test_no_option_is_left_out():
    tested_elsewhere = {"eval_episodes", "media", "stochastic", "network", "split", "limit", "tune"}
    assert set(options_of()) == tested_elsewhere.union(*VALUES.values())
