"""Luban's views against Gymnasium's own env, checker and vectoriser."""

import copy
import math
import multiprocessing
import os
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

import luban
from luban.envs import SHIPPED
from luban.envs.cartpole import CartPole

CARTPOLE, AIM = "luban/CartPole-v0", "luban/Aim-v0"


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_env_passes_gymnasiums_checker(name, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = gym.make(f"luban:luban/{name}-v0")
    check_env(env.unwrapped, skip_render_check=name != "CartPole")
    assert env.spec.max_episode_steps in (None, env.unwrapped.batch.blueprint.max_steps)


def test_cartpole_follows_gymnasiums_step_by_step():
    ours, theirs, rng = gym.make(CARTPOLE), gym.make("CartPole-v1"), np.random.default_rng(0)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    endings = set()
    for episode in range(30):
        seen, _ = theirs.reset(seed=episode)
        ours.reset(options=dict(zip(ours.unwrapped.feature_names, theirs.unwrapped.state, strict=True)))
        ended = False
        while not ended:
            balancing = int(seen @ [0.1, 0.5, 10, 2] > 0)
            action = (balancing, int(rng.integers(2)), int(seen[2] + 0.3 * seen[3] > 0.03))[episode % 3]
            (seen, *expected, _), (observation, *got, _) = theirs.step(action), ours.step(action)
            np.testing.assert_allclose(observation, seen, rtol=1e-6, atol=1e-7)
            assert got == expected
            # The balanced pole is unstable, so rounding would grow; each step starts from the same state.
            ours.unwrapped.batch.set(
                dict(zip(ours.unwrapped.feature_names, theirs.unwrapped.state, strict=True))
            )
            ended = any(expected[1:])
        endings.add("time" if expected[2] else "track" if abs(seen[0]) > 2.4 else "pole")
    assert endings == {"time", "track", "pole"}
    starts = gym.make_vec(CARTPOLE, 10_000).reset(seed=0)[0]
    np.testing.assert_allclose([starts.min(0), starts.max(0)], [[-0.05] * 4, [0.05] * 4], atol=1e-4)


def test_aim_gives_random_play_its_share_and_aiming_everything():
    envs, rng = gym.make_vec(AIM, 50_000), np.random.default_rng(0)
    envs.reset(seed=0)
    steps = [envs.step(rng.integers(16, size=50_000)) for _ in range(20)]
    assert sum(step[4]["hit"].mean() for step in steps) == pytest.approx(1.25, abs=0.02)
    assert sum(step[1].mean() for step in steps) == pytest.approx(-0.625, abs=0.02)
    assert steps[-1][3].all() and not any(step[2].any() or step[3].any() for step in steps[:-1])
    seen, total = envs.reset(seed=1)[0].astype(float), 0
    assert 0.3 <= np.hypot(seen[:, 0], seen[:, 1]).min() < np.hypot(seen[:, 0], seen[:, 1]).max() <= 1.000001
    for _ in range(20):
        bearing = np.arctan2(envs.get("z"), envs.get("x")) % math.tau
        total += envs.step((bearing * 16 / math.tau).astype(int))[1]
    assert (total == 20).all()


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("name", "compiled"), [(CARTPOLE, True), (AIM, True), (AIM, False)])
def test_a_batch_plays_as_gymnasiums_vectoriser_over_single_envs(name, compiled, mode):
    ours = gym.make_vec(name, 37, autoreset_mode=mode, compiled=compiled)
    theirs = gym.make_vec(name, 37, "sync", {"autoreset_mode": mode}, compiled=compiled)
    assert ours.metadata["autoreset_mode"] is mode and ours.observation_space == theirs.observation_space
    assert data_equivalence(ours.reset(seed=5)[0], theirs.reset(seed=5)[0], exact=True)
    rng, endings = np.random.default_rng(0), 0
    for _ in range(70):
        actions = ours.legal_actions(rng)
        (*got, info), (*expected, their_info) = ours.step(actions), theirs.step(actions)
        assert data_equivalence(got, expected, exact=True)
        if not (ended := got[2] | got[3]).any():
            continue
        endings += ended.sum()
        if mode is AutoresetMode.SAME_STEP:
            assert data_equivalence(list(info["final_obs"]), list(their_info["final_obs"]), exact=True)
            info, their_info = info["final_info"], their_info["final_info"]
        assert (info["_reward_terms"] == ended).all()
        for term in ours.reward_terms():
            assert (info["reward_terms"][term][ended] == their_info["reward_terms"][term][ended]).all()
        if mode is AutoresetMode.DISABLED:
            assert data_equivalence(
                *(envs.reset(options={"reset_mask": ended})[0] for envs in (ours, theirs))
            )
    assert endings > 70


def test_an_ended_copy_stays_as_it_is_without_autoreset():
    envs = gym.make_vec(CARTPOLE, 64, autoreset_mode=AutoresetMode.DISABLED)
    envs.reset(seed=0)
    steps = [envs.step(np.ones(64, int)) for _ in range(30)]
    first = np.argmax([step[2] for step in steps], axis=0)
    assert all((steps[at][0][i] == steps[-1][0][i]).all() for i, at in enumerate(first))
    assert (sum(step[1] for step in steps) == first + 1).all()


@pytest.mark.parametrize("copies", [3, 20_000])
def test_arrays_are_the_callers_to_keep(copies):
    envs, kept = gym.make_vec(CARTPOLE, copies), []
    envs.reset(seed=0)
    for step in range(12):
        observation, reward, *_ = envs.step(np.ones(copies, int))
        kept += [(array, array.copy()) for array in (observation[::2], reward)][: step % 3]
    assert all((array == then).all() for array, then in kept)


def test_a_users_class_is_registered_with_its_limit_and_threshold():
    luban.register("Mine/Short-v0", CartPole, max_episode_steps=3, reward_threshold=2.5, alive_weight=2.0)
    env, envs, longer = (
        gym.make("Mine/Short-v0"),
        gym.make_vec("Mine/Short-v0", 2),
        gym.make(AIM, max_episode_steps=25),
    )
    del gym.registry["Mine/Short-v0"]
    for each in (env, envs, longer):
        each.reset(seed=0)
    assert env.spec.reward_threshold == 2.5
    assert [env.step(i % 2)[1::2] for i in range(3)] == [(2, False), (2, False), (2, True)]
    assert [envs.step([i % 2] * 2)[3].all() for i in range(3)] == [False, False, True]
    assert [longer.step(0)[3] for _ in range(25)].index(True) == 24


def played(envs, steps=30):
    rng = np.random.default_rng(0)
    return np.array([envs.step(rng.integers(2, size=envs.num_envs))[0] for _ in range(steps)])


def test_snapshots_clones_and_pickles_replay_exactly(tmp_path):
    envs = gym.make_vec(CARTPOLE, 40)
    envs.reset(seed=0)
    played(envs, 7)
    saved, others = envs.snapshot(), [copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))]
    future = played(envs)
    saved.save(tmp_path / "state")
    envs.restore(luban.Snapshot.load(tmp_path / "state"))
    assert all((played(each) == future).all() for each in (envs, *others))
    single = luban.make(CARTPOLE)
    single.restore(saved[33])
    envs.restore(saved)
    envs.clone(33, [0, 39])
    assert (envs.step(np.ones(40, int))[0][[0, 33, 39]] == copy.deepcopy(single).step(1)[0]).all()


def test_a_snapshot_of_anything_else_is_refused(tmp_path):
    with pytest.raises(luban.InputError, match="snapshot is of Aim"):
        luban.make(CARTPOLE).restore(luban.make(AIM).snapshot())
    (tmp_path / "state").write_bytes(pickle.dumps([1]))
    with pytest.raises(luban.InputError, match="cannot read the snapshot"):
        luban.Snapshot.load(tmp_path / "state")


def play_in_child(envs, results):
    results.put(played(envs, 3).sum())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_change_nothing_and_survive_a_fork():
    alone, team = (gym.make_vec(CARTPOLE, 100_003, threads=threads) for threads in (1, 3))
    for envs in (alone, team):
        envs.reset(seed=0)
    assert (played(alone) == played(team)).all() and team.batch._team._pool
    context = multiprocessing.get_context("fork")
    child = context.Process(target=play_in_child, args=(team, results := context.Queue()))
    child.start()
    assert results.get(timeout=60) == played(alone, 3).sum()
    child.join()
    team.close()


def test_gymnasiums_subprocess_vectoriser_works_under_spawn():
    ours, theirs = gym.make_vec(CARTPOLE, 2), gym.make_vec(CARTPOLE, 2, "async", {"context": "spawn"})
    for envs in (ours, theirs):
        envs.reset(seed=0)
    assert (played(ours) == played(theirs)).all()
    theirs.close()


@pytest.mark.skipif(not sys.platform.startswith("linux") or os.uname().machine != "x86_64", reason="x86 only")
@pytest.mark.parametrize("processor", ["haswell", "x86-64"])
def test_cartpole_is_vectorised_and_right_on_older_processors(processor):
    script = (
        "import luban, numpy; envs = luban.make_vec('luban/CartPole-v0', 64); envs.reset(seed=0);"
        "print(envs.batch.storage.lanes, envs.step(numpy.ones(64, int))[0].sum())"
    )
    variables = {**os.environ, "NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": ""}
    lanes, total = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True).split()
    envs = gym.make_vec(CARTPOLE, 64)
    envs.reset(seed=0)
    assert float(total) == pytest.approx(envs.step(np.ones(64, int))[0].sum(), rel=1e-5)
    assert int(lanes) > 1 or processor == "x86-64"


def test_importing_luban_loads_no_compiler_trainer_or_drawing_library():
    heavy = {"jax", "numba", "pygame", "matplotlib", "PIL", "torch"}
    script = f"import luban, sys; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
