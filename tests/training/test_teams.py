"""Seats that play together, and PettingZoo envs."""

import numpy as np
import pytest
from gymnasium import spaces

import luban
from luban.training.runs.metrics import read_metrics
from luban.training.stepping.teams import teams_from_rewards

QUICK = {"hidden": (16,), "learning_rate": 0.02, "rollout": 8, "minibatch": 64}
PYTHON = {"settings": {"compiled": False}, "steps": 2500, **QUICK}
A, B, C = np.random.default_rng(0).normal(size=(3, 2000))


@pytest.mark.parametrize(
    ("rewards", "names_a_winner", "has_rivals", "teams"),
    [
        ([A, A, A], False, True, "all"),
        ([A + B / 3, A + C / 3], False, True, "all"),
        ([A, -A], False, False, "none"),
        ([A, -A, A, -A], False, False, "0 1 0 1"),
        ([A, A, B], False, True, "0 0 1"),
        ([A, B], False, False, "all"),
        ([A, B], False, True, "none"),
        ([A, A], True, False, "none"),
        ([0 * A, 0 * A], False, True, "none"),
    ],
)
def test_teams_are_told_from_rewards(rewards, names_a_winner, has_rivals, teams):
    assert " ".join(teams_from_rewards(np.transpose(rewards), names_a_winner, has_rivals)) == teams


@pytest.mark.parametrize("options", [{}, {"critic_sees": "team,cues"}, {"algo": "dqn", "warmup": 200}])
def test_a_shared_reward_is_reported_as_the_teams_return(train, options, tmp_path):
    run = train("crews:Echo", **PYTHON, **options)
    [result] = run.evaluations
    assert (result.return_mean, result.episodes, result.win_rate, run.ratings) == (6, 64, None, {})
    assert run.baselines["random"].return_mean == pytest.approx(2, abs=0.5)
    assert luban.evaluate(run, 5, settings={"crew": 5}).return_mean == 10
    (file := tmp_path / "alone.safetensors").write_bytes((run.folder / "best.safetensors").read_bytes())
    assert luban.evaluate(file, 5, target="crews:Echo", settings={"compiled": False}).return_mean == 6
    assert luban.train(resume=run, steps=run.steps + 1, quiet=True).evaluation.return_mean == 6


def test_a_team_is_shown_with_the_policy_in_every_seat(train):
    run = train("crews:Echo", **PYTHON)
    [episode] = luban.play(run, window=False)
    assert episode.total == 6


def test_two_teams_meet_and_a_winner_wins_for_its_team(train):
    run = train("crews:Doubles", **PYTHON | {"steps": 4000})
    assert run.options["teams"] == ("0", "1", "0", "1")
    result = luban.evaluate(run, 400)
    # Two right answers lose to nothing, and draw with two lucky guesses.
    assert (result.loss_rate, result.draw_rate) == (0, pytest.approx(1 / 9, abs=0.05))
    assert [(seat["seat"], seat["episodes"]) for seat in result.seats] == [(0, 200), (1, 200)]
    assert luban.evaluate(run, 20, opponent=run, openings=0).draw_rate == 1


def test_a_critic_sees_what_its_actor_does_not(train):
    blind, seeing = (train("crews:Secret", **PYTHON, **more) for more in ({}, {"critic_sees": "prize"}))
    assert read_metrics(blind)[-1]["explained_variance"] < 0.1
    assert read_metrics(seeing)[-1]["explained_variance"] > 0.9
    assert seeing.policy(np.zeros(1)) in (0, 1)


def test_agents_whose_spaces_differ_share_a_policy(train):
    run = train("crews:Unlike", steps=4000, **QUICK)
    assert (run.evaluation.return_mean, run.evaluation.length_mean) == (1.5, 2)


def test_a_pettingzoo_game_in_turns_plays_itself(train):
    run = train("crews:matches", steps=4000, **QUICK)
    assert luban.evaluate(run, 20).seats[0]["win_rate"] == 1
    assert [seat["win_rate"] for seat in luban.evaluate(run, 4, opponent=run, openings=0).seats] == [1, 0]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Echo", {"teams": "a,b"}, "a name for each of the 3 seats"),
        ("Secret", {"teams": "all"}, "teams is for games"),
        ("Secret", {"critic_sees": "prise"}, "prise"),
        ("Secret", {"critic_sees": "team"}, "needs a game"),
        ("Secret", {"critic_sees": "prize", "shared": True}, "a network of its own"),
        ("Unlike", {"settings": {"porter": spaces.Box(0, 1)}}, "scout acts in Discrete.* and porter in Box"),
    ],
)
def test_what_cannot_be_trained_is_refused(train, name, options, message):
    with pytest.raises(luban.InputError, match=message):
        train(f"crews:{name}", **{"settings": {"compiled": False}} | options)
