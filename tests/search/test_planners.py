"""Search for one seat, with a trained policy, and from the commands."""

import itertools

import numpy as np
import pytest

import luban
from luban.cli import main

QUICK = {"quiet": True, "media": False, "eval_episodes": 8, "steps": 2048, "num_envs": 32, "sets": "none"}


def test_it_finds_the_shortest_tour(named):
    envs = luban.make_vec(named("Tour"), 20)
    envs.reset(seed=0)
    orders = np.array([(0, *order) for order in itertools.permutations(range(1, 7))])
    shortest = envs.get("costs")[:, orders[:, :-1], orders[:, 1:]].sum(2).min(1)
    planner = luban.Planner(envs, simulations=5000, seed=0)
    np.testing.assert_allclose(-sum(envs.step(planner())[1] for _ in range(6)), shortest)


@pytest.mark.parametrize(("wind", "least"), [(0.0, -0.65), (0.05, -1.4)])
def test_it_plans_continuous_controls(named, wind, least):
    result = luban.evaluate("search", 20, target=named("Slide"), settings={"wind": wind})
    assert result.return_mean > least  # random pushes earn -4


@pytest.mark.parametrize(("name", "gain"), [("Tour", 0.5), ("Slide", 0.5), ("TicTacToe", 0.2)])
def test_it_improves_a_ppo_policy(named, tmp_path, name, gain):
    run = luban.train(named(name), algo="ppo", hidden=(16,), out=tmp_path, **QUICK).folder
    alone, searched = luban.evaluate(run, 60), luban.evaluate(run, 60, search=100)
    assert searched.return_mean > alone.return_mean + gain and searched.search == 100


def test_the_built_in_opponent_from_the_commands(named, capsys):
    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main(list(words))
        return stop.value.code, "".join(capsys.readouterr())

    code, text = run("play", named("Nim"), "--player", "search:300", "--opponent", "perfect", "--explain")
    assert not code and "1: " in text and "visits, value +0.9" in text and ", won" in text
    code, text = run("eval", "search:1", "--target", named("Nim"), "--opponent", "search", "--json")
    assert not code and '"opponent": "search"' in text and '"return_mean": -' in text
    code, text = run("play", named("Nim"), "--player", "search:many", "--explain")
    assert code and "search:5000" in text
