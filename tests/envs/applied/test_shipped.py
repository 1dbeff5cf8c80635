"""What all seven applied envs promise."""

import gymnasium as gym
import numpy as np
import pytest

import luban

# The least mean return of the baseline, with no shaping.
ENVS = {"Irrigation": 44, "Arm": 21, "Door": 9.2, "Room": 9.3, "Drone": 7, "Factory": -3.2, "Grid": 0.7}
each_env = pytest.mark.parametrize("name", ENVS)


def mean_return(name, bot):
    env = luban.make_vec(f"luban/{name}-v0", 512, autoreset_mode="Disabled")
    if "shaping_weight" in env.settings:
        env.configure(shaping_weight=0.0)
    env.reset(seed=0)
    total, ended = 0.0, np.zeros(512, bool)
    while not ended.all():
        _, reward, terminated, truncated, _ = env.step(env.suggest(bot))
        total += reward[~ended].sum()
        ended |= terminated | truncated
    return total / 512


@each_env
def test_the_baseline_is_competent(name):
    assert mean_return(name, "random") < ENVS[name] < mean_return(name, "baseline")


def test_the_factorys_baseline_beats_the_simple_rules():
    assert mean_return("Factory", "shortest_job") < mean_return("Factory", "earliest_due") < ENVS["Factory"]


@each_env
def test_compiled_and_interpreted_agree(name):
    fast, slow = (luban.make(f"luban/{name}-v0", compiled=compiled) for compiled in (True, False))
    np.testing.assert_allclose(fast.reset(seed=1)[0], slow.reset(seed=1)[0], atol=1e-6)
    for step in range(40):
        action = fast.suggest("baseline") if step % 3 else fast.sample_action(np.random.default_rng(step))
        got, expected = fast.step(action), slow.step(action)
        np.testing.assert_allclose(got[0], expected[0], atol=1e-5)
        assert got[1:4] == pytest.approx(expected[1:4])
        if got[2]:
            break


@each_env
def test_it_draws_its_state_and_takes_a_persons_keys(name):
    env = gym.make(f"luban:luban/{name}-v0", render_mode="rgb_array")
    env.reset(seed=2)
    first = env.render()
    keys = luban.Keys(held={"up"}, pressed={"up", "1"})
    for _ in range(3):
        action = np.array(env.unwrapped.batch.view(0).controls(keys), env.action_space.dtype)
        assert action in env.action_space
        env.step(action)
    assert (env.render() != first).any()


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("Grid", {"slip": 1.5}, "from 0.0 to 1.0"),
        ("Drone", {"obstacles": 9}, "from 0 to 8"),
        ("Factory", {"changeover_minutes": -1}, "from 0.0 to 10.0"),
        ("Door", {"pay": "generous"}, "one of sparse, milestones, potential, farmable"),
    ],
)
def test_a_setting_out_of_range_names_the_range(name, settings, message):
    with pytest.raises(luban.InputError, match=message):
        luban.make(f"luban/{name}-v0", **settings)


@pytest.mark.parametrize(
    ("name", "settings", "rule"),
    [
        ("Irrigation", {"raw": True}, "obs-scale"),
        ("Door", {"pay": "SPARSE"}, "reward-sparse"),
        ("Door", {"pay": "FARMABLE"}, "reward-loop"),
        ("Room", {"walls": "PENALISE"}, "idle-wins"),
    ],
)
def test_the_doctor_flags_the_faulty_designs(name, settings, rule):
    report = luban.check(f"luban/{name}-v0", settings, ignore=["render-broken", "memory-growth"], budget=300)
    assert rule in [finding.rule for finding in report.problems]
