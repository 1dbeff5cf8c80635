import json
import shutil

import numpy as np
import pytest

import luban
from luban.adapters.targets import load_target
from luban.training.runs.metrics import read_metrics
from luban.training.scoring.ratings import fit_ratings
from luban.training.storage import read_tensors


@pytest.fixture(scope="module")
def nim(train):
    return train("rules:Nim", steps=200_000, hidden=(32,), learning_rate=0.01, pool_size=5)


def test_self_play_finds_the_winning_strategy_without_meeting_it(nim, capsys, cli):
    assert [row.opponent for row in nim.evaluations] == ["random", "greedy"]
    cli(["eval", str(nim.folder), "--opponent", "perfect", "--episodes", "20", "--openings", "0", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert (result["win_rate"], result["draw_rate"], result["loss_rate"]) == (0.5, 0, 0.5)
    assert [(seat["episodes"], seat["win_rate"]) for seat in result["seats"]] == [(10, 1), (10, 0)]


def test_another_run_can_be_the_opponent(nim):
    assert [seat["win_rate"] for seat in luban.evaluate(nim, 20, opponent=nim, openings=0).seats] == [1, 0]
    with pytest.raises(luban.InputError, match=r"neither a bot nor a run\. Did you mean 'perfect'"):
        luban.evaluate(nim, opponent="perfet")


def test_ratings_are_logged_and_the_pool_survives_a_resume(nim, tmp_path):
    assert nim.ratings["random"] == 0 and nim.ratings["policy"] > 300
    assert {"eval/rating", "eval/versus/greedy", "versus/pool"} <= set(read_metrics(nim)[-1])

    def pool(folder):
        names = read_tensors(folder / "checkpoint.safetensors")[0]
        return sorted({int(name.split("/")[2]) for name in names if name.startswith("league/pool/")})

    before, copy = pool(nim.folder), shutil.copytree(nim, tmp_path / "copy")
    luban.train(resume=copy, steps=nim.steps + 1, quiet=True)
    assert len(before) == len(pool(copy)) == 5
    assert len(set(before) & set(pool(copy))) == 4


def test_other_algorithms_play_a_bot(train):
    run = train(
        "rules:Nim", algo="dqn", hidden=(16,), steps=60_000, settings={"opponent": "perfect", "seat": 0}
    )
    assert run.evaluation.win_rate == 1


def test_an_outside_game_never_consults_a_bot_that_is_held_out(train, named):
    quick = {"steps": 4000, "hidden": (16,), "rollout": 16, "learning_rate": 0.01}
    run = train("outside_game:HighCard", recommended=False, **quick)
    assert load_target(named("outside_game:HighCard")).creator.consulted == {"random", "low"}
    assert luban.evaluate(run, 10).win_rate == 1
    assert luban.evaluate(run, 10, opponent="high").draw_rate == 1


def test_ratings_recover_those_that_made_the_results():
    policies, bots = np.array([-100, 150, 400]), {"random": 0, "fair": 300}
    results = [
        {bot: 1 / (1 + 10 ** ((rating - own) / 400)) for bot, rating in bots.items()} for own in policies
    ]
    fitted, fitted_bots = fit_ratings(results, games=100_000)
    np.testing.assert_allclose(fitted, policies, atol=0.5)
    assert fitted_bots == pytest.approx(bots, abs=0.5)
    assert 700 < fit_ratings([{"random": 1.0}], games=50)[0][0] < 900
