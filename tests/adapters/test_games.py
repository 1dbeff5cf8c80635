"""Several seats: at once and in turns, against bots, and through PettingZoo's own tests."""

import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test

import luban

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
both_modes = pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "interpreted"])


class Nim(luban.Env):
    seats = 2
    action = luban.Discrete(3)
    size: int = luban.setting(21)
    heap: int = luban.observed(0, 21)
    won: float = luban.reward()

    def reset(self):
        self.heap = self.size

    def legal(self, seat, mask):
        for take in range(3):
            mask[take] = take < self.heap

    def step(self, action):
        self.heap -= action + 1
        if self.heap == 0:
            self.won[self.turn], self.won[1 - self.turn] = 1.0, -1.0
            self.finish(winner=self.turn)
        self.turn = 1 - self.turn

    @luban.bot
    def perfect(self, seat):
        return max(self.heap % 4, 1) - 1


class Auction(luban.Env):
    seats = luban.Env.seats + 2
    action = luban.Heads(bids=luban.Discrete(2), price=(0, 10))
    max_steps = 4
    purse: float = luban.observed(0, 40)
    purses: luban.Array[float] = luban.metric(40, shape=3)
    spent: float = luban.reward(weight=-1)

    def observe(self, seat):
        self.purse = self.purses[seat]

    def legal(self, seat, mask):
        mask.bids[1] = self.purse >= 10

    def step(self, actions):
        for seat, action in enumerate(actions):
            self.spent[seat] = action.bids * action.price
            self.purses[seat] -= self.spent[seat]

    @luban.bot
    def steady(self, seat, action):
        action.bids, action.price = 1, 2.5


def test_pettingzoos_own_tests_pass():
    for rules in (Nim, Auction):
        api_test(luban.aec_env(rules), num_cycles=50)
        seed_test(lambda rules=rules: luban.aec_env(rules))
    parallel_api_test(luban.parallel_env(Auction), num_cycles=50)
    parallel_seed_test(lambda: luban.parallel_env(Auction))
    with pytest.raises(luban.InputError, match="aec_env"):
        luban.parallel_env(Nim)


@both_modes
def test_each_seat_has_its_own_view_reward_and_metrics(compiled):
    env = luban.parallel_env(Auction, compiled=compiled)
    env.reset(seed=0)
    bids = {f"player_{seat}": {"bids": 1, "price": [price]} for seat, price in enumerate([-1, 0, 1])}
    seen, rewards, *_ = env.step(bids)
    assert [view[0] for view in seen.values()] == [1, 0.75, 0.5] and list(rewards.values()) == [0, -5, -10]
    *_, (_, _, terminated, truncated, infos) = (env.step(bids) for _ in range(3))
    assert all(truncated.values()) and not any(terminated.values()) and not env.agents
    assert [(info["purses"], info["reward_terms"]["spent"]) for info in infos.values()] == [
        (40, 0),
        (20, -20),
        (0, -40),
    ]


@both_modes
def test_bots_take_the_other_seats(compiled):
    env = luban.make(Auction, compiled=compiled, opponent="steady", seat=1)
    env.reset(seed=0)
    assert env.step({"bids": 1, "price": [1]})[1] == -10
    assert env.get("purses").tolist() == [37.5, 30, 37.5]
    assert env.suggest("steady")["price"] == [-0.5]


@both_modes
def test_perfect_nim_wins_exactly_when_it_moves_first(compiled):
    envs = luban.make_vec(Nim, 40, compiled=compiled, opponent="perfect", autoreset_mode="Disabled")
    envs.reset(seed=0)
    steps = [envs.step(envs.suggest("perfect")) for _ in range(7)]
    expected = 1 - 2 * envs.get("seat")
    assert set(expected) == {1, -1}
    assert (sum(step[1] for step in steps) == expected).all() and (steps[-1][4]["outcome"] == expected).all()


@both_modes
def test_a_game_that_the_bot_ends_before_the_agent_moves_is_still_paid(compiled):
    env = luban.make(Nim, compiled=compiled, opponent="perfect", seat=1, size=2)
    env.reset()
    assert env.step(0)[1:3] == (-1, True)


def test_a_batch_of_games_mixes_bots_by_copy_and_seat():
    games = luban.make_games(Nim, 200)
    games.reset(seed=0)
    bots = [["perfect", "random"]] * 100 + [["random", "perfect"]] * 100
    *_, (_, _, terminated, _, info) = (games.step(games.suggest(bots)) for _ in range(21))
    assert terminated.all() and not info["illegal_actions"].any()
    assert (info["outcome"][:100] == [1, -1]).all() and np.mean(info["outcome"][100:, 1] == 1) > 0.9
