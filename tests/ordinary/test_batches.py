"""Compiled batches of unmodified envs, held against Gymnasium's own `SyncVectorEnv`."""

import copy
import json
import pickle
import signal
import sys
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import luban
from luban.adapters.targets import load_target
from luban.ordinary import records

ENVS = Path(__file__).with_name("envs.py")
CASES = Path(__file__).parents[1] / "doctor" / "cases"


def env_class(name):
    return load_target(f"{ENVS}:{name}").creator


def both(target, count=3, mode=AutoresetMode.NEXT_STEP, **options):
    ours = luban.make_vec(target, count, compiled=True, autoreset_mode=mode, **options)
    return ours, SyncVectorEnv([load_target(target).make] * count, autoreset_mode=mode)


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_same(ours[key], theirs[key])
    elif isinstance(theirs, tuple) or (isinstance(theirs, np.ndarray) and theirs.dtype == object):
        assert type(ours) is type(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert data_equivalence(ours, theirs, exact=True), (ours, theirs)


def play(ours, theirs, steps, seed=7, change=lambda actions: actions):
    if seed is not None:
        assert_same(ours.reset(seed=seed), theirs.reset(seed=seed))
    theirs.action_space.seed(steps)
    for _ in range(steps):
        actions = change(theirs.action_space.sample())
        result = theirs.step(copy.deepcopy(actions))
        assert_same(ours.step(actions), result)
        if theirs.autoreset_mode is AutoresetMode.DISABLED and (ended := result[2] | result[3]).any():
            assert_same(*(envs.reset(options={"reset_mask": ended}) for envs in (ours, theirs)))


@pytest.mark.parametrize(
    "name", ["Acrobot-v1", "Pendulum-v1", "MountainCarContinuous-v0", "FrozenLake-v1", "Blackjack-v1"]
)
def test_gymnasiums_own_envs_match_bit_for_bit(name):
    ours, theirs = both(name)
    play(ours, theirs, 1100)
    assert ours.unwrapped.compiled and not ours.copies.exits.total()


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", ["Walk", "Nested"])
def test_spaces_and_infos_match_in_each_autoreset_mode(name, mode):
    ours, theirs = both(env_class(name), mode=mode)
    play(ours, theirs, 300)
    assert not ours.copies.exits.total()


def test_a_class_with_no_base_and_no_spaces_compiles():
    ours, theirs = both(load_target(env_class("Aim"), action_space="Discrete(5)"))
    play(ours, theirs, 100)
    assert not ours.copies.exits.total()


def test_wrappers_compile_with_the_env():
    def make():
        env = wrappers.ClipAction(
            wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(-1), np.float32(1))
        )
        env = wrappers.TransformReward(wrappers.NormalizeObservation(env), lambda reward: reward / 8)
        return wrappers.NormalizeReward(wrappers.FlattenObservation(wrappers.FrameStackObservation(env, 2)))

    ours, theirs = both(make)
    play(ours, theirs, 250)
    assert ours.copies.exits.total() == 0


def test_results_follow_the_type_of_the_actions():
    ours, theirs = both("Pendulum-v1")
    play(ours, theirs, 5)
    play(ours, theirs, 20, seed=None, change=lambda actions: actions.astype(float) / 3)
    with pytest.raises(luban.InputError, match=r"shape \(3, 1\)"):
        ours.step(np.zeros(2))


@pytest.mark.parametrize("name", ["Rare", "Huge"])
def test_python_takes_the_steps_that_compiled_code_cannot(name):
    ours, theirs = both(env_class(name))
    play(ours, theirs, 400)
    assert 0 < ours.copies.exits.total() < 20 and ours.compiled and not ours.copies.misfits


def test_a_step_that_python_takes_again_prints_once(capsys):
    envs = luban.make_vec(env_class("Talking"), 1, compiled=True, autoreset_mode="SameStep")
    envs.reset(seed=0)
    for _ in range(100):
        envs.step(np.array([0]))
    assert capsys.readouterr().out.split("\n")[:-1] == [f"step {n}" for n in range(1, 101)]


def test_attributes_methods_options_and_globals_reach_the_copies(monkeypatch):
    ours, theirs = both(env_class("Walk"))
    play(ours, theirs, 5)
    for envs in ours, theirs:
        envs.set_attr("drag", [0.1, 0.2, 0.3])
    play(ours, theirs, 100, seed=None)
    assert not ours.copies.misfits
    monkeypatch.setattr(sys.modules[env_class("Walk").__module__], "GAIN", 2.0)
    play(ours, theirs, 5, seed=None)
    assert_same(*(envs.reset(options={"x": 2}) for envs in (ours, theirs)))
    for _ in range(2):
        assert (ours.get_attr("path"), ours.call("bonus")) == (theirs.get_attr("path"), theirs.call("bonus"))
        assert ours.render() == theirs.render()
        play(ours, theirs, 3, seed=None)


def test_an_exception_arrives_as_pythons_with_the_copy_and_the_line():
    envs = luban.make_vec(env_class("Failing"), 3, compiled=True)
    envs.set_attr("drag", [0.5, 0.25, 0.5])
    envs.reset(seed=0)
    with pytest.raises(IndexError, match=r"list index out of range\nin copy 1, at .*envs.py:\d+"):
        for _ in range(30):
            envs.step(np.zeros(3, int))


@pytest.mark.parametrize("name", ["Walk", "Rare", "Global"])
def test_snapshots_clones_and_pickles_go_on_exactly(name):
    envs, actions = luban.make_vec(env_class(name), 4, compiled=True), np.array([0, 1, 2, 1])
    envs.reset(seed=1)
    for _ in range(120):
        envs.step(actions)
    saved, twin = envs.snapshot(), pickle.loads(pickle.dumps(envs))
    first = [envs.step(actions) for _ in range(120)]
    envs.restore(saved)
    for result in first:
        assert_same(envs.step(actions), result)
        assert_same(twin.step(actions), result)
    envs.clone(2)
    for _ in range(120):
        observations, rewards, *_ = envs.step(np.ones(4, int))
        assert (observations == observations[0]).all() and (rewards == rewards[0]).all()


def test_threads_change_no_result():
    play(*both(env_class("Walk"), 130, threads=2), 30)


def test_instances_that_differ_stay_different():
    envs = luban.make_vec(env_class("Mazes"), 40, compiled=True)
    envs.reset(seed=0)
    rewards = envs.step(np.zeros(40, int))[1]
    assert len(set(rewards)) == 40 and rewards.tolist() == [walls[1] for walls in envs.get_attr("walls")]


def test_constructors_draw_from_the_global_generator_in_order():
    np.random.seed(4)
    ours = luban.make_vec(env_class("Prices"), 30, compiled=True)
    np.random.seed(4)
    play(ours, SyncVectorEnv([env_class("Prices")] * 30), 3)


def test_copies_have_streams_of_their_own():
    before, envs = np.random.get_state()[1].copy(), luban.make_vec(env_class("Global"), 50, compiled=True)
    assert len(set(envs.reset()[0][:, 0])) == len(set(envs.step(np.zeros(50, int))[1])) == 50
    envs.reset(seed=10)
    assert envs.step(np.zeros(50, int))[1][3] == np.random.RandomState(13).normal()
    assert (np.random.get_state()[1] == before).all()


@pytest.mark.parametrize(
    ("name", "cause"), [("Counting", "all copies share"), ("Foreign", "eval does not compile")]
)
def test_an_env_that_cannot_compile_runs_in_python_and_says_why(name, cause, caplog):
    with pytest.raises(luban.LubanError, match=rf"envs.py:\d+: .*{cause}"):
        luban.make_vec(env_class(name), 2, compiled=True)
    envs = luban.make_vec(env_class(name), 2)
    envs.reset(seed=0)
    assert not envs.unwrapped.compiled and envs.step([0, 1])[1].all()
    assert [cause in message for message in caplog.messages] == [True]
    assert not luban.make_vec("CartPole-v1", 2, compiled=False).unwrapped.compiled


def test_an_env_that_holds_a_socket_is_neither_copied_nor_tried():
    cls = env_class("Connected")
    envs = luban.make_vec(cls, 1)
    assert not envs.unwrapped.compiled and cls.made == 1 and envs.get_attr("path") == ([],)
    envs.close()


def test_an_edit_never_meets_stale_code(tmp_path):
    for drag in (0.5, 0.7):
        (file := tmp_path / "edited.py").write_text(
            ENVS.read_text().replace("self.drag * self.x", f"{drag} * self.x")
        )
        play(*both(f"{file}:Walk"), 3)


def test_a_history_outgrows_the_first_room_in_every_copy_at_once(monkeypatch):
    monkeypatch.setattr(records, "FIRST_NURSERY", 1 << 11)
    monkeypatch.setattr(records, "LARGEST_NURSERY", 1 << 15)
    ours, theirs = both(env_class("Walk"), 8)
    play(ours, theirs, 400)
    assert ours.get_attr("path") == theirs.get_attr("path")


def test_memory_stays_flat_while_objects_come_and_go():
    envs = luban.make_vec("Blackjack-v1", 8, compiled=True)
    envs.reset(seed=0)
    for _ in range(5000):
        envs.step(np.ones(8, np.int64))
    start, _, end = envs.copies.records[:, :3].T
    assert (end - start).max() < 4096


@pytest.mark.parametrize(
    ("how", "error"),
    [("recursion", RecursionError), ("allocation", MemoryError), ("loop", KeyboardInterrupt)],
)
def test_endless_work_ends_in_an_error_and_harms_no_other_copy(how, error, monkeypatch):
    monkeypatch.setattr(records, "LARGEST_NURSERY", 1 << 24)
    envs = luban.make_vec(env_class("Endless"), 2, compiled=True, how=how)
    envs.set_attr("drag", [0.5, 0.25])
    envs.reset(seed=0)
    envs._rebuild()
    if how == "loop":
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(
        error, match=None if how == "loop" else r"(?s)(copy 1.*envs.py:\d+|envs.py:\d+.*copy 1)"
    ):
        envs.step(np.zeros(2, int))
    assert envs.get_attr("t")[0] == 1


HEALTHY = sorted(case["healthy"] for case in json.loads((CASES / "cases.json").read_text()))


@pytest.mark.parametrize("name", HEALTHY)
def test_the_doctors_healthy_cases_compile_and_match(name):
    text = (CASES / name).read_text()
    if any(word in text for word in ("threading", "tempfile", "open(")):
        pytest.skip("it holds a resource")
    play(*both(f"{CASES / name}:{'make' if 'def make(' in text else 'Env'}", 2), 150)
