import copy
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import luban
from luban.adapters.targets import load_target

pytest.importorskip("mujoco")
BIPED = f"{Path(__file__).parents[2]}/examples/biped/biped.py:Biped"


def biped(**arguments):
    return load_target(BIPED).creator(**arguments)


def episode(env, seed):
    steps, rng = [env.reset(seed=seed)[0]], np.random.default_rng(0)
    return np.array(steps + [env.step(rng.uniform(-1, 1, 6))[0] for _ in range(30)])


def test_a_seed_fixes_the_episode_on_a_used_simulator():
    env = biped()
    first, other = episode(env, 0), episode(env, 1)
    assert (episode(env, 0) == first).all() and (other != first).any()
    assert (episode(copy.deepcopy(env), 0) == first).all()


def test_it_follows_gymnasiums_contract_and_closes_twice():
    env = biped()
    check_env(env, skip_render_check=True)
    env.close()
    env.close()
    assert env.data is None


def test_a_limp_biped_falls_and_the_picture_shows_it():
    env = biped(render_mode="rgb_array")
    env.reset(seed=0)
    standing = env.render()
    assert any(env.step(np.zeros(6))[2] for _ in range(100))
    assert standing.shape == (360, 480, 3) and (env.render() != standing).mean() > 0.01


def test_it_passes_the_doctor():
    luban.assert_healthy(BIPED, budget=300)
