"""Measurements cover the env's data, leave out shaping, and count each game once."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import luban
from luban.training.runs.metrics import read_metrics

QUICK = {"quiet": True, "media": False, "steps": 1}


class Days(luban.Env):
    """Pays each hour's price, whatever is played, over 700 days of 6 hours."""

    prices: luban.Array[float] = luban.table(np.repeat(np.arange(700.0), 6))
    action = luban.Discrete(2)
    max_steps = 6
    hour: int = luban.persistent()
    luck: float = luban.persistent()
    first_luck: float = luban.metric()
    seen: int = luban.observed(0, 1, discrete=True)
    income: float = luban.reward()

    def reset(self):
        self.first_luck = self.luck

    def step(self, action):
        self.income = self.prices[self.hour]
        self.hour = (self.hour + 1) % len(self.prices)
        self.luck += action


class ByEpisode(Days):
    """The cursor moves at each reset, and the play decides how long an episode is."""

    compiled = False

    def reset(self):
        self.hour = (self.hour + 6 * 37) % len(self.prices)

    def step(self, action):
        if action == 1 or self.seen:
            self.income = 6 * self.prices[self.hour]
            self.finish()
        self.seen = 1


class Calendar(luban.Struct):
    day: float


class InStruct(Days):
    compiled = False
    calendar: Calendar = luban.persistent()

    def step(self, action):
        self.income = 6 * self.calendar.day
        self.calendar.day = (self.calendar.day + 1) % 700
        self.finish()


@pytest.mark.parametrize("rules", [Days, ByEpisode, InStruct])
def test_checks_and_evaluations_cover_the_data_of_a_cursor(rules, tmp_path):
    run, truth = luban.train(rules, out=tmp_path, **QUICK), 6 * 699 / 2
    for result in (run.evaluation, run.baselines["random"], luban.evaluate(run, 100)):
        assert result.return_interval[0] < truth < result.return_interval[1]
        assert result.return_mean == pytest.approx(truth, rel=0.1)
    assert read_metrics(run)[-1]["eval/return"] == pytest.approx(truth, rel=0.1)
    whole = luban.evaluate(run, 700)
    assert whole.return_mean == pytest.approx(truth)
    assert rules is not Days or whole.metrics["first_luck"] == 0  # it depends on the play, so it is no cursor


class OutsideDays(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.day = 0 if seed is not None else self.day
        return 0, {}

    def step(self, action):
        self.day = self.day % 100 + 1
        return 0, float(self.day), True, False, {}


def test_one_copy_walks_through_the_data_of_an_outside_env(tmp_path):
    run = luban.train(OutsideDays, out=tmp_path, **QUICK)
    assert run.evaluation.return_mean == luban.evaluate(run, 100).return_mean == 50.5
    assert luban.evaluate(run, 10).return_mean == 5.5


class Shaped(luban.Env):
    compiled = False
    action = luban.Discrete(2)
    seen: int = luban.observed(0, 1, discrete=True)
    ticks: int = luban.metric()
    pay: float = luban.reward()

    def step(self, action):
        self.pay, self.ticks = 1.0, self.ticks + 1

    def potential(self):
        return 100.0


class ShapedGame(Shaped):
    seats = 2

    def step(self, action):
        self.pay[0], self.pay[1], self.ticks = 1.0, 1.0, self.ticks + 1

    def potential(self, seat):
        return 100.0 * (seat + 1)


@pytest.mark.parametrize(("rules", "settings"), [(Shaped, {}), (ShapedGame, {"opponent": "random"})])
def test_a_cut_episode_reports_its_terms_and_no_shaping(rules, settings, tmp_path):
    run = luban.train(rules, out=tmp_path, settings=settings, episode_limit=10, eval_episodes=4, **QUICK)
    for result in (run.evaluation, luban.evaluate(run, 4)):
        assert (result.return_mean, result.cut_episodes) == (pytest.approx(10), 4)
        assert (result.reward_terms["pay"], result.metrics["ticks"]) == (10, 10)


class Race(luban.Env):
    """Each runs 0 to 3 paces a step, for 12 steps. Seat 0 wins a tie."""

    compiled = False
    seats, max_steps = 2, 12
    action = luban.Discrete(4)
    lead: int = 0
    time: int = 0
    gap: int = luban.observed(-8, 8, discrete=True)
    won: float = luban.reward()

    def observe(self, seat):
        self.gap = self.lead

    def step(self, action):
        self.lead, self.time = self.lead + action[0] - action[1], self.time + 1
        if self.time == 12:
            self.finish(winner=int(self.lead < 0))

    @luban.bot
    def still(self, seat):
        return 0


@pytest.fixture(scope="module")
def stands_still(tmp_path_factory):
    settings = {"opponent": "still", "seat": 0}
    run = luban.train(Race, out=tmp_path_factory.mktemp("run"), settings=settings, eval_episodes=20, **QUICK)
    run.policy.weights["table"][:] = [1, 0, 0, 0]
    run.policy.save(run.folder / "best.safetensors")
    return run


def test_repeated_games_do_not_narrow_the_interval(stands_still):
    result = luban.evaluate(stands_still, 200, openings=0)
    assert [seat["win_rate"] for seat in result.seats] == [1, 0]
    assert (result.distinct_games, stands_still.evaluation.distinct_games) == (2, 1)
    assert result.win_interval == pytest.approx(stats.binomtest(1, 2).proportion_ci(method="wilson"))


def test_deterministic_players_get_varied_openings(stands_still):
    result = luban.evaluate(stands_still, 400)
    assert result.openings == 4 and result.distinct_games > 200
    paces = np.ones(4) / 4
    for _ in range(7):
        paces = np.convolve(paces, np.ones(4) / 4)
    assert result.seats[0]["win_rate"] == pytest.approx(paces[12:].sum(), abs=0.1)


def test_games_against_chance_are_all_counted(stands_still):
    result = luban.evaluate(stands_still, 50, opponent="random")
    assert (result.openings, result.distinct_games) == (0, 50)
