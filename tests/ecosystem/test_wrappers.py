"""Gymnasium's own wrappers over Luban envs, against numbers worked out by hand."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.wrappers import vector
from small_envs import Board, Match, Walk

import luban

LEFT = 0  # never arrives: 6 steps at -0.1
PLAIN = {"shaping_weight": 0.0}


def episode(env, action=LEFT):
    env.reset(seed=0)
    steps = [env.step(action)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(action))
    return steps


def test_reward_scaling_and_statistics():
    env = wrappers.TransformReward(
        wrappers.RecordEpisodeStatistics(luban.make(Walk, **PLAIN)), lambda r: 10 * r
    )
    steps = episode(wrappers.ClipReward(env, -0.5, 0.5))
    assert [step[1] for step in steps] == [-0.5] * 6
    assert (steps[-1][4]["episode"]["r"], steps[-1][4]["episode"]["l"]) == (pytest.approx(-0.6), 6)


def test_time_limits():
    assert len(episode(wrappers.TimeLimit(luban.make(Walk), 4))) == 4
    for limit in (7, 30):  # below and above the class's own 20
        assert len(episode(gym.make("luban/Aim-v0", max_episode_steps=limit))) == limit
        batch = gym.make_vec("luban/Aim-v0", 3, max_episode_steps=limit)
        batch.reset()
        assert [batch.step(np.zeros(3, int))[3].all() for _ in range(limit)] == [False] * (limit - 1) + [True]


def test_observation_and_action_wrappers():
    stacked = wrappers.FrameStackObservation(wrappers.FlattenObservation(luban.make(Board)), 2)
    observations = [step[0] for step in episode(stacked, 1)]
    assert observations[-1] in stacked.observation_space
    np.testing.assert_equal(observations[-1][0], observations[-2][1])
    env = wrappers.RescaleAction(luban.make(Match), np.float32(-2), np.float32(2))
    env.reset(options={"wanted": 0.5})
    assert env.step(np.array([1.25], np.float32))[1] == pytest.approx(-0.75)


def test_normalisation():
    env = wrappers.NormalizeReward(wrappers.NormalizeObservation(luban.make(Match)))
    env.reset(seed=0)
    seen = [(env.reset()[0], env.step(np.zeros(1, np.float32)))[0] for _ in range(1000)]
    assert np.std(seen[100:]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    "wrap",
    [
        vector.NormalizeObservation,
        vector.NormalizeReward,
        vector.FlattenObservation,
        vector.RecordEpisodeStatistics,
        lambda env: vector.TransformReward(env, lambda rewards: 10 * rewards),
        lambda env: vector.ClipReward(env, -0.1, 0.1),
        lambda env: vector.DtypeObservation(env, np.float64),
    ],
)
def test_a_vector_wrapper_sees_what_it_would_over_gymnasiums_own_vector_env(wrap):
    ours, theirs = (
        wrap(luban.make_vec(Walk, 4)),
        wrap(gym.vector.SyncVectorEnv([lambda: luban.make(Walk)] * 4)),
    )
    np.testing.assert_allclose(ours.reset(seed=1)[0], theirs.reset(seed=1)[0])
    for actions in np.random.default_rng(0).integers(2, size=(30, 4)):
        (*got, info), (*wanted, wanted_info) = ours.step(actions), theirs.step(actions)
        for part, wanted_part in zip(got, wanted, strict=True):
            np.testing.assert_allclose(part, wanted_part)
        for key in "rl" if "episode" in wanted_info else "":
            np.testing.assert_allclose(info["episode"][key], wanted_info["episode"][key])


def test_infos_as_a_list_hold_totals_only_for_copies_that_ended():
    env = vector.DictInfoToList(luban.make_vec(Walk, 2))
    env.reset(options={"x": [2, 0]})
    arrived, walking = env.step(np.ones(2, int))[4]
    assert arrived["is_success"] and arrived["reward_terms"]["arrived"] == 1 and walking == {"moved": 1}


@pytest.mark.parametrize("batched", [False, True])
def test_video(batched, tmp_path):
    moviepy = pytest.importorskip("moviepy")
    if batched:
        env = vector.RecordVideo(luban.make_vec(Walk, 2, render_mode="rgb_array"), str(tmp_path / "films"))
    else:
        env = wrappers.RecordVideo(luban.make(Walk, render_mode="rgb_array"), str(tmp_path / "films"))
    env.reset(seed=0)
    for _ in range(6):
        env.step(np.zeros(2, int) if batched else LEFT)
    env.close()
    [film] = (tmp_path / "films").glob("*.mp4")
    with moviepy.VideoFileClip(film) as clip:
        frames = [frame.astype(int) for frame in clip.iter_frames()]
    assert len(frames) >= 6 and np.abs(frames[0] - frames[-1]).max() > 50
