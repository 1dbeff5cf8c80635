"""Each algorithm finds the true values: it bootstraps after a truncation, and not after a termination."""

import numpy as np
import pytest

from luban.training.algorithms.jax_backend import JAX
from luban.training.algorithms.ppo.loss import advantages

STATES = (np.arange(3),)
# With a discount of a half. A reset taken for a step, or for a final observation, would change them.
TRUE_VALUES = {"terminated": [1.75, 1.5, 1], "both": [1.75, 1.5, 1], "truncated": [2, 2, 2]}
SMALL = {"gamma": 0.5, "num_envs": 8, "rollout": 16, "minibatch": 64}
NETWORK = {**SMALL, "hidden": (16,), "learning_rate": 0.01}


@pytest.mark.parametrize("ending", TRUE_VALUES)
def test_q_learning(learner, ending):
    table = learner("tiny:Corridor", {"ending": ending}, 10, algo="q", **SMALL).table
    np.testing.assert_allclose(table.T, [TRUE_VALUES[ending]] * 2, atol=0.01)


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_dqn(learner, ending):
    policy = learner(
        "tiny:Corridor", {"ending": ending}, 20, algo="dqn", steps=200_000, warmup=0, tau=0.1, **NETWORK
    ).policy()
    np.testing.assert_allclose(policy.outputs(JAX, STATES)[0], [TRUE_VALUES[ending]] * 2, atol=0.03)


@pytest.mark.parametrize(("ending", "pay"), [("terminated", 1), ("both", 0.001), ("truncated", 1000)])
def test_ppo(learner, ending, pay):
    ppo = learner("tiny:Corridor", {"ending": ending, "pay": pay}, 25, algo="ppo", **NETWORK)
    np.testing.assert_allclose(ppo.value(STATES) / pay, TRUE_VALUES[ending], atol=0.03)


@pytest.mark.parametrize(("ending", "shared"), [("terminated", False), ("truncated", True)])
def test_ppo_that_learns_while_it_plays(learner, ending, shared):
    options = {"overlap": True, "shared": shared, "optimiser": "muon", "weight_decay": 0.01, **NETWORK}
    first, second = (
        learner("tiny:Corridor", {"ending": ending, "pay": 100}, 40, algo="ppo", **options) for _ in range(2)
    )
    np.testing.assert_allclose(first.value(STATES) / 100, TRUE_VALUES[ending], atol=0.03)
    np.testing.assert_equal(first.tensors(), second.tensors())  # whatever the threads' timing


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_sac(learner, ending):
    settings = {"ending": ending, "continuous": True}
    sac = learner("tiny:Corridor", settings, 20, algo="sac", warmup=0, tau=0.1, n_step=2, **NETWORK)
    values = sac.values(sac.state["critics"], sac.normaliser.scales(), STATES, np.zeros((3, 1), "f"))
    # No action is better than another, so the temperature falls and the entropy bonus with it.
    np.testing.assert_allclose(values, [TRUE_VALUES[ending]] * 2, atol=0.05)


def test_only_real_steps_are_stored(learner):
    replay = learner("tiny:Corridor", {"ending": "truncated"}, 2, algo="dqn", **NETWORK).replay
    assert (replay.rewards[:32] == 1).all()
    assert replay.obs[0][:6, 0].tolist() == [0, 1, 2, 0, 1, 2]
    assert replay.next_obs[0][:6, 0].tolist() == [1, 2, 1, 1, 2, 1]


@pytest.mark.parametrize(("ending", "last_discount"), [("terminated", 0), ("truncated", 1)])
def test_n_step_sums_stop_at_an_ending_after_the_ring_wraps(learner, ending, last_discount):
    options = {**SMALL, "rollout": 18, "buffer": 80, "n_step": 2}
    replay = learner("tiny:Corridor", {"ending": ending}, 3, algo="q", **options).replay
    batch = replay.sample(np.random.default_rng(0))
    found = set(
        zip(*(array.ravel().tolist() for array in (batch.obs[0], batch.reward, batch.discount)), strict=True)
    )
    assert found == {(0, 1.5, 0.25), (1, 1.5, 0.25 * last_discount), (2, 1, 0.5 * last_discount)}


def test_advantages_match_hand_worked_numbers():
    rewards, values = np.float32([[1], [2], [3]]), np.float32([[1], [2], [4], [8]])
    ended = np.array([[False], [True], [False]])
    # The errors are 1 + 1 - 1, 2 - 2 and 3 + 4 - 4. The ending keeps the last from reaching the others.
    assert advantages(rewards, values, ended, 0.5, np.full((3, 1), 0.5)).ravel().tolist() == [1, 0, 3]
    # Without it the middle error is 2 + 2 - 2, and each passes a quarter of its sum back.
    assert advantages(rewards, values, ended & False, 0.5, np.full((3, 1), 0.5)).ravel().tolist() == [
        1.6875,
        2.75,
        3,
    ]
