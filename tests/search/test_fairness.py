"""A search never sees the future."""

import numpy as np
import pytest

import luban


def score(target, **options):
    return luban.evaluate("search:64", 400, target=target, **options)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("Coin", "look alike"),
        ("Pennies", "look alike to the mover after one step"),
        ("CoinBesideNoise", "drawn at the reset shows only later"),
        ("Arrivals", "drawn at the reset shows only later"),
        ("NoisyCoin", "noisy"),
        ("Market", "rows of prices"),
        ("BuiltInMarket", "rows of PRICES"),
        ("WronglyRedrawnCoin", "changed the mover's observation"),
    ],
)
def test_what_an_agent_cannot_see_is_refused(named, name, reason):
    with pytest.raises(luban.InputError, match=reason) as refusal:
        score(named(name))
    assert "redraw_hidden" in str(refusal.value)


@pytest.mark.parametrize(("name", "chance"), [("Flip", 0.5), ("RedrawnCoin", 0.5), ("RedrawnMarket", 0.0)])
def test_it_does_no_better_than_chance(named, name, chance):
    result = score(named(name))
    assert abs(result.return_mean - chance) < 3.5 * result.return_std / 20 and not result.upper_bound


def test_it_does_not_see_the_other_seat_s_secret(named):
    games = luban.make_games(named("RedrawnPennies"), 400)
    games.reset(seed=0)
    pennies = np.arange(400) % 2
    games.step(np.c_[pennies, pennies])
    assert 0.4 < (luban.Planner(games, seed=0)()[:, 1] == pennies).mean() < 0.6
    assert (luban.Planner(games, upper_bound=True)()[:, 1] == pennies).all()


def test_what_is_shown_is_used(named):
    assert score(named("ShownCoin")).return_mean == 1


def test_an_upper_bound_sees_all_and_is_labelled(named):
    result = score(named("Coin"), upper_bound=True)
    assert result.return_mean == 1 and result.to_json()["upper_bound"]
    said = []
    luban.play(named("Market"), player="search:500", upper_bound=True, explain=True, say=said.append)
    assert "upper bound" in said[0] and "value 5 (upper bound)" in said[2]
