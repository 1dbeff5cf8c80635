"""What is chosen by default, what overrides it, and what is refused."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import luban
from luban.adapters.targets import load_target
from luban.training.algorithms.registry import options_of
from luban.training.options import checked, read_config
from luban.training.plan import make_plan
from luban.training.scoring.scores import mean_interval, rate_interval


def plan(target, recommended=True, **options):
    return make_plan(load_target(target), checked(options), recommended, None, None)


@pytest.mark.parametrize(
    ("target", "options", "algo"),
    [
        ("FrozenLake-v1", {}, "q"),
        ("Blackjack-v1", {}, "q"),
        ("FrozenLake-v1", {"hidden": 8}, "ppo"),
        ("CartPole-v1", {}, "ppo"),
        ("CartPole-v1", {"n_step": 2}, "dqn"),
        ("MountainCar-v0", {"bins": 20}, "q"),
        ("Pendulum-v1", {}, "ppo"),
        ("Pendulum-v1", {"recurrent": True}, "ppo"),
    ],
)
def test_the_algorithm_follows_the_spaces(target, options, algo):
    assert plan(target, **options).options.algo == algo


def in_python(target):
    return plan(load_target(target, {"compiled": False}))


def test_dear_continuous_steps_get_sac():
    assert in_python("Pendulum-v1").options.algo == "sac"


def test_a_compiled_env_gets_a_larger_batch_and_budget():
    fast, slow = plan("CartPole-v1").options, in_python("CartPole-v1").options
    assert fast.num_envs >= 10 * slow.num_envs and fast.steps >= 10 * slow.steps


def test_flags_come_before_a_file_before_the_envs_advice(named, tmp_path, cli):
    (config := tmp_path / "options.toml").write_text(
        'gamma = 0.8\nepochs = 3\nsteps = "1k"\n[set]\ngoal = 2\n'
    )
    flags = [
        "--config",
        str(config),
        "--epochs",
        "2",
        "--out",
        str(tmp_path / "run"),
        "--no-media",
        "--quiet",
    ]
    cli(["train", named("rules:Walk"), *flags])
    record = json.loads((tmp_path / "run" / "run.json").read_text())
    assert [record["options"][name] for name in ("epochs", "gamma", "steps", "hidden")] == [2, 0.8, 1000, [8]]
    assert record["settings"] == {"goal": 2, "discount": 0.8}
    assert plan(named("rules:Walk"), recommended=False).options.gamma == 0.99
    other = plan(named("rules:Walk"), algo="dqn").options
    assert other.gamma == 0.9 and other.hidden != (8,)


def test_a_file_takes_ranges_and_leaves_other_text_alone(tmp_path):
    (config := tmp_path / "options.toml").write_text('[set]\nwind = "0..3"\nname = "12"\n')
    assert read_config(config)[1] == {"wind": luban.Range(0, 3), "name": "12"}


def test_a_file_from_windows_reads_the_same(tmp_path):
    (config := tmp_path / "options.toml").write_bytes(
        b"\xef\xbb\xbflearning-rate = 1e-3\r\nhidden = [8, 8]\r\n"
    )
    assert read_config(config) == ({"learning_rate": 0.001, "hidden": (8, 8)}, {})


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("CartPole-v1", {"gama": 0.9}, "no training option 'gama'. Did you mean 'gamma'"),
        ("CartPole-v1", {"gamma": 1.5}, "gamma must be a number from 0 to 1"),
        ("CartPole-v1", {"gamma": float("nan")}, "gamma must be a number"),
        ("CartPole-v1", {"steps": 10.5}, "steps must be a whole number"),
        ("CartPole-v1", {"algo": "a2c"}, "one of alphazero, dqn, ppo, q, sac"),
        ("CartPole-v1", {"algo": "sac"}, "sac needs continuous actions"),
        ("Pendulum-v1", {"algo": "dqn"}, "dqn needs one Discrete action"),
        ("CartPole-v1", {"algo": "dqn", "clip": 0.1}, "clip belongs to ppo"),
        ("CartPole-v1", {"algo": "q"}, "finite number of states"),
        ("Acrobot-v1", {"algo": "q", "bins": 100}, "too large: 1,000,000,000,000 states"),
        ("CartPole-v1", {"num_envs": 10**6, "rollout": 10**6}, "more than this machine has"),
        ("CartPole-v1", {"curriculum": {"pole": [1, 2]}}, "'pole', which is no setting"),
    ],
)
def test_bad_options_are_refused_and_leave_nothing(tmp_path, target, options, message):
    with pytest.raises(luban.InputError, match=message):
        luban.train(target, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_a_users_discretiser_is_found_again(train, named):
    options = {"discretise": named("tiny:angle_sign"), "steps": 1000, "eval_episodes": 2}
    run = train("CartPole-v1", num_states=2, **options)
    assert luban.load(run).states(np, (np.float32([[0, 0, -1, 0], [0, 0, 1, 0]]),)).tolist() == [0, 1]
    with pytest.raises(luban.InputError, match="gave the state 1, but num_states allows 0 to 0"):
        train("CartPole-v1", num_states=1, **options)


def test_normalisation_can_be_turned_off(train):
    options = {"algo": "ppo", "hidden": (16,), "rollout": 16, "minibatch": 64, "steps": 1}
    assert train("tiny:Dial", **options).policy.scales["mean"] == pytest.approx(500, abs=30)
    scales = train("tiny:Dial", normalise=False, **options).policy.scales
    assert (scales["mean"], scales["scale"]) == (0, 1)


def test_a_run_ends_once_it_has_settled_unless_it_has_a_budget(train):
    settled = train("tiny:Match", steps=100_000, early_stop=True)
    assert settled.steps < 25_000 and "stopped improving" in settled.ending
    timed = train("tiny:Match", minutes=0.002)
    assert timed.ending == "the budget was spent" and not timed.options["early_stop"]


def test_evaluation_does_not_favour_short_episodes(train):
    run = train("tiny:Endless", settings={"ends": True}, steps=1, num_envs=16)
    # Half last one step and half nine. The first 20 to end would nearly all be short.
    lengths = [luban.evaluate(run, 20, seed=seed) for seed in range(30)]
    assert {result.episodes for result in lengths} == {20}
    assert np.mean([result.length_mean for result in lengths]) == pytest.approx(5, abs=0.5)


def test_an_endless_episode_is_cut_and_counted(train):
    result = luban.evaluate(train("tiny:Endless", steps=1, episode_limit=30), 5)
    assert (result.return_mean, result.cut_episodes) == (30, 5)


def test_an_endless_episode_is_cut_for_a_policy_file_too(train, tmp_path):
    run = train("tiny:Endless", steps=1, episode_limit=30)
    (file := tmp_path / "alone.safetensors").write_bytes((run.folder / "best.safetensors").read_bytes())
    assert luban.evaluate(file, 1, target="tiny:Endless").length_mean == 10_000


def test_intervals_match_scipy():
    values = np.array([1.0, 2, 4, 8])
    assert mean_interval(values) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    for wins in (0, 7, 20):
        expected = stats.binomtest(wins, 20).proportion_ci(method="wilson")
        assert rate_interval(np.arange(20) < wins) == pytest.approx(expected, abs=1e-6)


def test_json_is_all_that_eval_prints(dial_run):
    command = [
        sys.executable,
        "-m",
        "luban",
        "eval",
        dial_run,
        "--json",
        "--set",
        "noisy=true",
        "--episodes",
        "7",
    ]
    done = subprocess.run(command, capture_output=True, check=True, text=True)
    assert {"return_mean", "return_std", "length_mean"} < set(result := json.loads(done.stdout))
    assert result["episodes"] == 7 and "a noisy env" in done.stderr


@pytest.mark.parametrize("obs", [[1.0, 2.0], 5.0, [float("nan")], "text", {"x": 1}])
def test_a_policy_refuses_what_is_no_observation(dial_run, obs):
    with pytest.raises(luban.InputError, match="observation"):
        dial_run.policy(obs)


def test_the_manual_lists_every_option():
    page = (Path(__file__).parents[2] / "docs" / "training.md").read_text()
    assert set(options_of()) <= set(re.findall(r"`(\w+)`", page))
