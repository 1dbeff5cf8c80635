"""Every kind of space can be learnt, through `luban.train`."""

import jax
import numpy as np
import pytest
from scipy import stats

import luban
from luban.training.algorithms.ppo.loss import likelihood
from luban.training.policies.heads import HeadAction
from luban.training.runs.metrics import read_metrics

QUICK = {"hidden": (16,), "rollout": 16, "minibatch": 64, "learning_rate": 0.01}


@pytest.mark.parametrize(
    ("masked", "options"),
    [("method", {"algo": "q"}), ("info", {"algo": "dqn", **QUICK}), ("info", {"algo": "ppo", **QUICK})],
)
def test_masks_hold_in_training_and_evaluation(train, masked, options):
    # The env raises on an illegal action, which would pay the most.
    run = train("tiny:Match", settings={"masked": masked, "start": 5}, steps=2000, **options)
    assert (run.evaluation.return_mean, run.evaluation.success_rate) == (0.5, 1)
    assert luban.evaluate(run, 20).return_mean == 0.5
    assert luban.load(run)(5, [1, 0, 0]) == 5
    with pytest.raises(luban.InputError, match="trained with masks"):
        luban.load(run)(5)


def test_ppo_learns_controls_in_the_envs_units(dial_run):
    np.testing.assert_allclose(luban.load(dial_run)([[300], [700]]), [[3], [7]], atol=0.3)


def test_sac_is_chosen_and_learns_whatever_the_rewards_scale(train):
    run = train("tiny:Dial", settings={"scale": 1e4}, steps=3000, **QUICK)
    assert run.options["algo"] == "sac"
    np.testing.assert_allclose(luban.load(run)([[300], [700]]), [[3], [7]], atol=0.4)


@pytest.mark.parametrize("shared", [False, True])
def test_only_a_recurrent_policy_recalls(train, shared):
    assert train("tiny:Recall", steps=4000, **QUICK).evaluation.return_mean < 0.7
    run = train("tiny:Recall", steps=12_000, recurrent=True, shared=shared, **QUICK)
    assert run.evaluation.return_mean == 1
    policy = luban.load(run)
    for sign in (0, 1):
        policy.reset()
        assert [policy(obs) for obs in ([2 * sign - 1, 0], [0, 0], [0, 0], [0, 1])][-1] == sign


@pytest.mark.parametrize("convolve", [False, True])
def test_nested_observations_with_a_grid(train, convolve):
    assert (
        train(
            "tiny:Spot", steps=4000, convolve=convolve, shared=True, epochs=4, **QUICK
        ).evaluation.return_mean
        > 0.95
    )


def test_mixed_heads_with_a_dependent_mask(bench_run):
    assert bench_run.evaluation.success_rate > 0.95
    policy, env = luban.load(bench_run), luban.make_vec(luban.training.runs.open_target(bench_run), 64)
    obs, info = env.reset(seed=0)
    policy.stochastic = True
    assert not env.step(policy(obs, info["action_mask"]))[4]["illegal_actions"].any()


def test_likelihood_counts_only_the_heads_in_use(bench_run):
    outputs = np.random.default_rng(0).normal(size=(13, 3)).astype("f")  # 3 tools, 3 x 3 slots, 1 knob
    mask = np.ones((3, 12), bool)
    mask[1, 7] = False
    action = HeadAction(np.array([[0, 1, 2], [1, 2, 0]]), np.float32([[0.3, 0.3, 0.3]]))

    def log_probability(outputs):
        return likelihood(bench_run.policy.spec, {"log_std": np.float32([-1])}, outputs, mask, action)[0]

    tool = np.diag(outputs[:3] - np.log(np.exp(outputs[:3]).sum(0)))
    slot = outputs[8, 1] - np.log(np.exp(outputs[[6, 8], 1]).sum())
    knob = stats.norm.logpdf(0.3, outputs[12, 2], np.exp(-1))
    np.testing.assert_allclose(jax.jit(log_probability)(outputs), tool + np.array([0, slot, knob]), rtol=1e-5)


def test_q_learning_hits_20_of_20_with_the_envs_sectors(train):
    run = train("luban/Aim-v0", algo="q", steps=100_000)
    assert run.options["num_states"] == 16
    assert luban.evaluate(run, 1000).metrics["hits"] == 20
    assert luban.load(run)([0.0, -0.5, 0, 0, 1]) == 12


def test_shaping_is_reported_apart_and_follows_gamma(train):
    seen = []
    run = train(
        "rules:Walk", steps=60_000, callback=lambda update: seen.append(update.env.settings["discount"])
    )
    assert set(seen) == {0.9}
    assert (run.evaluation.return_mean, run.evaluation.length_mean) == pytest.approx((2, 4))
    # Potentials of -5 to -2, and then zero: 0.9 * (-4 - 3 - 2) + (5 + 4 + 3 + 2).
    assert run.evaluation.reward_terms == pytest.approx({"arrived": 2, "shaping": 5.9})
    assert luban.evaluate(run, 10, settings={"goal": 2}).metrics == {"farthest": 2}
    assert {"reward/arrived", "reward/shaping", "success", "metric/farthest"} <= set(read_metrics(run)[-1])


def test_a_recommended_curriculum_leaves_a_given_setting_alone(train):
    def goals(**more):
        seen = set()
        train("rules:Taught", steps=50_000, callback=lambda now: seen.add(now.env.settings["goal"]), **more)
        return seen

    assert goals(settings={"goal": 3}) == {3}
    assert {1, 5} <= goals()


def test_a_curriculum_moves_a_setting_and_a_callback_can_stop_the_run(train):
    goals = []

    def watch(update):
        goals.append(update.env.settings["goal"])
        return update.progress < 0.7

    run = train("rules:Walk", steps=100_000, curriculum={"goal": [1, 5]}, callback=watch)
    assert (goals[0], goals[-1], sorted(goals)) == (1, 5, goals)
    assert 70_000 <= run.steps < 80_000
    assert run.evaluation.metrics == {"farthest": 4}  # it is measured on the run's own settings
