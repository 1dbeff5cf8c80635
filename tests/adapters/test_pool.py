"""A batch of an env that stays in Python, held against Gymnasium's own and against single envs."""

import random
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import luban
from luban.adapters import pool
from luban.adapters.targets import load_target
from luban.training.plan import make_plan

ENVS = Path(__file__).with_name("pool_envs.py")


def batch(name, count, mode=AutoresetMode.NEXT_STEP, **settings):
    target = load_target(name if "-v" in name else f"{ENVS}:{name}", settings)
    return closing(pool.python_batch(target.make, target.creator, count, mode))


def played(envs, steps=30):
    results, rng = [envs.reset(seed=5)], np.random.default_rng(0)
    for _ in range(steps):
        results.append(result := envs.step(rng.integers(2, size=envs.num_envs)))
        if envs.autoreset_mode is AutoresetMode.DISABLED and (ended := result[2] | result[3]).any():
            results.append(envs.reset(options={"reset_mask": ended}))
    return results


def listed(value):
    if isinstance(value, dict):
        return {key: listed(item) for key, item in value.items()}
    return [listed(item) for item in value] if isinstance(value, list | tuple | np.ndarray) else value


@pytest.fixture
def cores(monkeypatch):
    return lambda count: monkeypatch.setattr(pool, "usable_cores", lambda: list(range(count)))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_it_plays_as_gymnasiums_own_batch(mode, cores):
    cores(1)
    with batch("Taxi-v4" if "Taxi-v4" in gym.registry else "Taxi-v3", 3, mode) as envs:
        reference = SyncVectorEnv([lambda: gym.make(envs.get_attr("spec")[0].id)] * 3, autoreset_mode=mode)
        assert listed(played(envs, 250)) == listed(played(reference, 250))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_results_do_not_depend_on_the_number_of_processes(mode, cores):
    results = []
    for count in (1, 3 if mode is AutoresetMode.DISABLED else 2):
        cores(count)
        with batch("Slow", 5, mode) as envs:
            results.append(listed(played(envs)))
            assert len(pids := set(envs.call("pid"))) == envs.processes == count
        assert [pid for pid in pids if psutil.pid_exists(pid)] == [psutil.Process().pid]
    assert results[0] == results[1]


def test_each_copy_draws_from_the_global_streams_as_if_alone(cores):
    cores(1)
    before = random.getstate(), np.random.get_state()[1].tolist()
    with batch("Slow", 3, AutoresetMode.DISABLED, pause=0) as envs:
        seen = [envs.reset(seed=5)[0][2]] + [envs.step([0] * 3)[0][2] for _ in range(700)]
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
    alone = load_target(f"{ENVS}:Slow").creator(pause=0)
    np.random.seed(7), random.seed(7)
    np.testing.assert_equal(seen, [alone.reset(seed=7)[0]] + [alone.step(0)[0] for _ in range(700)])


@pytest.mark.parametrize("name", ["Sharing", "Unseeded", "CartPole-v1"])
def test_copies_stay_where_moving_would_change_them_or_not_pay(name, cores):
    cores(2)
    with batch(name, 6) as envs:
        played(envs, 2)
        assert envs.processes == 1


def test_an_error_names_the_copy_and_a_death_its_cause(cores):
    cores(2)
    with batch("Slow", 4, AutoresetMode.SAME_STEP) as envs:
        played(envs, 1)
        worker = envs.call("pid")[3]
        envs.set_attr("fate", [None, None, None, "raise"])
        with pytest.raises(ZeroDivisionError, match=r"(?s)no stock.*copy 3.*pool_envs.py"):
            envs.step([0] * 4)
        envs.set_attr("fate", [None, None, "die", None])
        for _ in range(2):
            with pytest.raises(luban.LubanError, match="copies 2 to 3 died: exit code 7"):
                envs.step([0] * 4)
        assert not psutil.pid_exists(worker)


def test_a_script_runs_once_and_its_workers_end_when_it_is_killed(tmp_path):
    (script := tmp_path / "script.py").write_text(
        ENVS.read_text()
        + """
from luban.adapters import pool
pool.usable_cores = lambda: [0, 1]
envs = pool.python_batch(Slow, Slow, 2, "NextStep")
envs.reset()
envs.step([0, 0])
print(envs.call("pid")[1], flush=True)
envs.set_attr("pause", 60)
envs.step([0, 0])
"""
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE) as process:
        worker = int(process.stdout.readline())
        assert worker != process.pid
        process.kill()
        assert process.communicate(timeout=30)[0] == b""  # the worker holds this pipe too, until it ends


@pytest.mark.parametrize("source", ["info", "observation", "method"])
def test_training_finds_the_masks_of_a_compiled_env(source, tmp_path):
    result = luban.train(
        f"{ENVS}:Strict", settings={"source": source}, algo="q", num_envs=4, steps=600, eval_episodes=20,
        media=False, quiet=True, out=tmp_path / "run",
    )  # fmt: skip
    assert result.policy.interface.masked and result.evaluation.success_rate == 1
    assert make_plan(load_target(f"{ENVS}:Strict"), {}, True, None, None).compiled
