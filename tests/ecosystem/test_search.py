"""A sweep with a budget searches ranges, stops poor trials, and measures the winner again."""

import csv
import shutil

import gymnasium as gym
import pytest

import luban
from luban.training.storage import read_json
from luban.workflows.sweeps.job import SCORE


class Hill(gym.Env):
    """Whatever the policy, it pays more the nearer `place` is to 0.3, and a little more for the kind "b"."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, place=0.0, kind="a"):
        self.pay = (kind == "b") / 10 - abs(place - 0.3)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.pay, True, False, {}


VARY = {"place": luban.Range(0.0, 1.0), "kind": ["a", "b"], "n_step": luban.Range(1, 3)}
QUICK = {"steps": 1280, "rollout": 8, "eval_episodes": 2, "seeds": 2, "workers": 1, "quiet": True}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    return luban.sweep(f"{__file__}:Hill", VARY, budget=20, out=tmp_path_factory.mktemp("search"), **QUICK)


def test_a_search_closes_in_and_stops_poor_trials(searched):
    [winner], best = searched.rows, searched.trials[0]
    assert winner.variant == best.variant and winner.mean == pytest.approx(best.score) and best.score > 0.05
    assert [run.name for run in winner.runs] == ["seed-0", "seed-1"] and best.run.name not in (
        "seed-0",
        "seed-1",
    )
    stopped = [trial for trial in searched.trials if trial.stopped]
    assert len(stopped) >= 3 and all(trial.score < best.score for trial in stopped)
    assert all(read_json(trial.run / SCORE)["steps"] < 1280 for trial in stopped)
    assert {trial.variant.options["n_step"] for trial in searched.trials} == {1, 2, 3}
    with (searched.folder / "trials.csv").open() as file:
        assert [float(row["return"]) for row in csv.DictReader(file)] == [t.score for t in searched.trials]
    assert (searched.folder / "search.png").stat().st_size > 5000


def test_a_search_goes_on_where_it_stopped(searched, tmp_path):
    folder = shutil.copytree(searched.folder, tmp_path / "search")
    shutil.rmtree(next(folder.glob("trial-20/seed-*")))
    kept = {path: path.read_bytes() for path in folder.glob("trial-*/**/*.json")}
    result = luban.sweep(f"{__file__}:Hill", VARY, budget=21, out=folder, **QUICK)
    assert len(result.trials) == 21 and kept == {path: path.read_bytes() for path in kept}
    assert len(luban.sweep(f"{__file__}:Hill", VARY, budget="0.001s", out=folder, **QUICK).trials) == 21
    with pytest.raises(luban.InputError, match="holds another sweep"):
        luban.sweep(
            f"{__file__}:Hill", VARY | {"place": luban.Range(0.0, 2.0)}, budget=5, out=folder, **QUICK
        )


@pytest.mark.parametrize(
    ("vary", "budget", "message"),
    [
        ({"gamma": luban.Range(0.5, 0.9)}, None, "give that one range and a budget"),
        ({"gamma": luban.Range(0.5, 2)}, 5, "gamma must be a number from 0 to 1"),
        ({"gamma": luban.Range(0.9, 0.5)}, 5, "from a lower number"),
        ({"hidden": luban.Range(8, 64)}, 5, "takes a list of values"),
        ({"gamma": [0.5]}, "soon", "a number of trials"),
        ({}, 5, "needs something to vary"),
    ],
)
def test_a_search_that_cannot_run_is_refused(vary, budget, message, tmp_path):
    with pytest.raises(luban.InputError, match=message):
        luban.sweep("FrozenLake-v1", vary, budget=budget, out=tmp_path / "search")
    assert not (tmp_path / "search").exists()
