"""AlphaZero, against an exact solver."""

import numpy as np
import pytest

import luban
from luban.adapters.targets import load_target
from luban.training.algorithms.alphazero.self_play import TRACE, value_targets
from luban.training.plan import make_plan

QUICK = {"algo": "alphazero", "quiet": True, "media": False, "eval_episodes": 8}


@pytest.fixture(scope="module")
def nim(named, tmp_path_factory):
    small = {"hidden": (32,), "num_envs": 64, "minibatch": 128, "learning_rate": 0.01, "steps": 20_000}
    return luban.train(named("Nim"), out=tmp_path_factory.mktemp("run"), **QUICK | small)


def test_it_learns_nim_and_what_each_heap_is_worth(nim, named):
    policy, games, heaps = (
        luban.load(nim.folder, which="latest"),
        luban.make_games(named("Nim"), 10),
        np.arange(1, 11),
    )
    obs, info = games.reset(options={"heap": heaps})
    wins = heaps % 4 > 0
    np.testing.assert_array_equal(policy(obs[:, 0], info["action_mask"][:, 0])[wins] + 1, heaps[wins] % 4)
    planner = luban.Planner(games, policy, simulations=1)  # one step, and then the value head
    planner()
    np.testing.assert_allclose(planner.last.value, np.where(wins, 1, -1), atol=0.25)


def test_its_run_is_like_any_other(nim, tmp_path):
    assert nim.ratings["policy"] > nim.ratings["random"]
    assert luban.train(None, resume=nim.folder, steps=22_000, quiet=True).steps > nim.steps
    assert luban.evaluate(nim.folder, 20, search=50, opponent="perfect", openings=0).seats[0]["win_rate"] == 1
    pytest.importorskip("onnxruntime")
    luban.export(nim.folder, tmp_path / "nim.onnx")
    assert (tmp_path / "nim.onnx").exists()


def test_value_targets_follow_only_the_search_s_own_moves():
    values, nan = np.array([[0.0], [0.5], [0.2], [-0.4]]), np.nan
    outcomes, goes_on = np.array([[nan], [1], [nan], [nan]]), np.array([[True], [False], [False], [True]])
    second = 0.5 + TRACE * 0.5
    expected = [TRACE * 0.9 * second, second, 0.2, -0.4]
    np.testing.assert_allclose(value_targets(values, outcomes, goes_on, 0.9)[:, 0], expected)


@pytest.mark.parametrize(
    ("name", "reason"), [("Flip", "two opposed seats"), ("Pennies", "look alike"), ("Together", "in turns")]
)
def test_what_it_cannot_learn_is_refused_before_a_run_is_made(named, tmp_path, name, reason):
    with pytest.raises(luban.InputError, match=reason):
        luban.train(named(name), out=tmp_path / "run", **QUICK)
    assert not (tmp_path / "run").exists()


def test_an_option_that_it_shares_does_not_choose_it(named):
    assert (
        make_plan(load_target(named("Flip")), {"replay_ratio": 2.0}, True, None, None).options.algo == "dqn"
    )
