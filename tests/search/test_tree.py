"""The tree search, against exact solutions."""

import numpy as np
import pytest

import luban
from luban.search import tree
from luban.search.leaves import Estimate
from luban.search.opening import simulator_for


def test_it_plays_every_position_of_tic_tac_toe_perfectly(every_position):
    games, good = every_position
    before = games.snapshot().words
    moves = luban.Planner(games, simulations=1000, seed=0)()[:, 0]
    assert good[np.arange(len(good)), moves].all()
    np.testing.assert_array_equal(games.snapshot().words, before)


def test_it_solves_nim(named):
    games, heaps = luban.make_games(named("Nim"), 10), np.arange(1, 11)
    games.reset(options={"heap": heaps})
    planner = luban.Planner(games, seed=0)
    taken, wins = planner()[:, 0] + 1, heaps % 4 > 0
    np.testing.assert_array_equal(taken[wins], heaps[wins] % 4)
    np.testing.assert_allclose(planner.last.value, np.where(wins, 1, -1), atol=0.02)


def test_it_averages_over_chance_and_answers_each_outcome(named):
    games = luban.make_games(named("Gamble"), 32)
    games.reset(seed=0)
    planner = luban.Planner(games, simulations=4000, seed=0)
    assert (planner()[:, 0] == 1).all()
    safe, die, lottery = planner.last.values.mean(0)
    assert safe == pytest.approx(0.6) and die > 0.9 and 0.2 < lottery < 0.6


@pytest.mark.parametrize("simulations", [2, 7, 16, 50])
def test_gumbel_improves_on_a_blind_network(every_position, simulations):
    games, good = every_position
    simulator, rng = simulator_for(games), np.random.default_rng(0)
    states = simulator.states_of(games)

    def blind(_, seen, rows):
        return Estimate(np.zeros((len(rows), 9), np.float32), np.zeros((len(rows), 2)))

    noise = rng.gumbel(size=good.shape)
    roots = tree.Forest(simulator, *states.shape, simulations, tree.GUMBEL, 1.0).search(
        states, blind, rng, noise
    )
    moves, policy, _ = tree.improved(roots, noise)
    assert (roots.visits.sum(1)[~roots.solved] == simulations).all()
    assert roots.legal[np.arange(len(moves)), moves].all() and not policy[~roots.legal].any()
    assert (policy * good).sum(1).mean() > (roots.priors * good).sum(1).mean() + 0.1


@pytest.mark.parametrize(
    ("name", "reason"),
    [("Together", "at the same time"), ("Wide", "5,000 actions"), ("Uncompiled", "compiled = False")],
)
def test_an_env_that_cannot_be_served_is_refused(named, name, reason):
    with pytest.raises(luban.InputError, match=reason):
        luban.Planner(luban.make_games(named(name)))


@pytest.mark.parametrize("name", ["Nim", "Flip"])
@pytest.mark.parametrize(("budget", "cause"), [(10**13, "GiB"), (0, "from 1 up"), (2.5, "from 1 up")])
def test_a_bad_budget_is_refused(named, name, budget, cause):
    env = luban.make(named(name))
    env.reset()
    with pytest.raises(luban.InputError, match=cause):
        luban.Planner(env, simulations=budget)()


def test_games_that_have_ended_are_passed_over(named):
    games = luban.make_games(named("Nim"), 2)
    games.reset(options={"heap": [1, 9]})
    games.step([[0, 0], [2, 2]])
    planner = luban.Planner(games, seed=0)
    assert planner()[1, 1] == 1 and np.isnan(planner.last.value[0])
