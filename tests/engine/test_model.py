"""Each declaration against numbers worked out by hand, compiled and interpreted."""

import enum
import math

import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

import luban


@pytest.fixture(params=[True, False], ids=["compiled", "interpreted"])
def compiled(request):
    return request.param


class Suit(enum.Enum):
    CLUBS = 1
    HEARTS = 4

    @property
    def trumps(self):
        return self is Suit.HEARTS


class Card(luban.Struct):
    rank: int = luban.observed(0, 10, default=5)
    suit: Suit = luban.observed()
    secret: float


class Shown(luban.Env):
    width: int = luban.constant(3, low=2)
    action = luban.Discrete(1)
    heat: float = luban.observed(-20, 60, default=40)
    light: float = luban.observed(0, 100, raw=True, default=250)
    lane: int = luban.observed(0, width - 1, one_hot=True, default=1)
    hand: luban.Array[Card] = luban.array(2)
    doubled: float = luban.observed(0, 160)
    board: luban.Array[np.uint8] = luban.observed(0, 3, shape=(2, width))
    row: int = luban.observed(1, 3, discrete=True, default=2)
    lit: bool = luban.observed(discrete=True, default=True)
    score: float = luban.reward()

    def step(self, action):
        self.hand[1].suit, self.hand[1].rank = Suit.HEARTS, 10
        self.board[1, -1] = 9 * self.hand[1].suit.trumps

    def observe(self):
        self.doubled = 2 * self.heat


def test_observations(compiled):
    env = luban.make(Shown, compiled=compiled, count_clipped=True)
    env.reset()
    seen = env.step(0)[0]
    assert seen in env.observation_space
    assert dict(zip(env.feature_names["features"], seen["features"].tolist(), strict=True)) == {
        **{"heat": 0.5, "light": 100, "lane=0": 0, "lane=1": 1, "lane=2": 0},
        **{"hand[0].rank": 0, "hand[0].suit=CLUBS": 1, "hand[0].suit=HEARTS": 0},
        **{"hand[1].rank": 1, "hand[1].suit=CLUBS": 0, "hand[1].suit=HEARTS": 1, "doubled": 0},
    }
    assert seen["board"].tolist() == [[0, 0, 0], [0, 0, 3]] and seen["board"].dtype == np.uint8
    assert (seen["state"], env.observation_space["state"]) == (1 * 2 + 1, spaces.Discrete(6))
    assert {name: count for name, count in env.clipped().items() if count} == {"light": 2, "board": 1}
    assert luban.make(Shown, compiled=compiled, width=5).observation_space["board"].shape == (2, 5)


class Probe(luban.Struct):
    near: float = luban.observed(0, 4)
    far: float = luban.observed(-1, 3, raw=True)


class Wide(luban.Env):
    action = luban.Discrete(1)
    first: bool = luban.observed()
    probes: luban.Array[Probe] = luban.array(20)
    last: float = luban.observed(0, 2, default=2)
    score: float = luban.reward()

    def step(self, action):
        for i, probe in enumerate(self.probes):
            probe.near = probe.far = i


def test_a_long_run_of_floats_is_scaled_like_any_other(compiled):
    env = luban.make(Wide, compiled=compiled)
    env.reset()
    assert env.step(0)[0].tolist() == [0, *(v for i in range(20) for v in (min(i / 2 - 1, 1), min(i, 3))), 1]


class Button(enum.IntEnum):
    WAIT = 0
    MOVE = 1
    FIRE = 2


class Gunner(luban.Env):
    action = luban.Heads(
        button=luban.Discrete(Button, fallback=Button.WAIT),
        target=luban.Discrete(3, given="button"),
        stride=(0.0, 10.0, 2),
        uses={Button.MOVE: ["stride"], Button.FIRE: ["target"]},
    )
    loaded: bool = luban.observed(default=True)
    taken: luban.Array[float] = luban.info(shape=4)
    score: float = luban.reward()

    def legal(self, mask):
        mask.button[Button.FIRE] = self.loaded
        mask.target[Button.FIRE, 0] = False

    def step(self, action):
        self.taken = [action.button, action.target, action.stride[0], action.stride[1]]
        self.loaded &= action.button is not Button.FIRE


def test_heads_masks_and_illegal_actions(compiled):
    env = luban.make(Gunner, compiled=compiled)
    assert env.reset()[1]["action_mask"].tolist() == [1, 1, 1, *[1, 1, 1], *[1, 1, 1], *[0, 1, 1]]

    def taken(button, target):
        info = env.step({"button": button, "target": target, "stride": [0.0, 3.0]})[4]
        return info["taken"].tolist(), info["illegal_actions"]

    assert taken(Button.MOVE, 2) == ([1, 0, 5, 10], 0)
    assert taken(Button.FIRE, 0) == ([0, 0, 0, 0], 1)
    assert taken(Button.FIRE, 2) == ([2, 2, 0, 0], 1)
    assert taken(Button.FIRE, 2) == ([0, 0, 0, 0], 2)
    strict = luban.make(Gunner, compiled=compiled, strict_masks=True)
    strict.reset()
    with pytest.raises(ValueError, match="not legal"):
        strict.step({"button": 2, "target": 0, "stride": [0, 0]})


class Paid(luban.Env):
    action = luban.Discrete(2)
    max_steps = 3
    reward_bound = 5
    x: float = luban.observed(0, 10, default=1)
    pushes: int = luban.metric()
    prize: float = luban.reward(weight=10)
    effort: float = luban.reward(weight=-1)

    def step(self, action):
        self.x += 1
        self.effort += 2
        self.pushes += 1
        if action:
            self.prize = 1
            self.finish(success=True)

    def potential(self):
        return self.x


def test_terms_bound_shaping_and_endings(compiled):
    env = luban.make(Paid, compiled=compiled, discount=0.5, effort_weight=-0.5)
    env.reset()
    assert env.step(0)[1:4] == (-1 + (0.5 * 2 - 1), False, False)
    _, reward, terminated, truncated, info = env.step(1)
    assert (reward, terminated, truncated) == (5 + (0 - 2), True, False)
    assert info == {
        "pushes": 2,
        "is_success": True,
        "reward_terms": {"prize": 10, "effort": -2, "shaping": -2},
    }
    assert env.reward_terms() == {"prize": 10, "effort": -1, "shaping": -2}
    env.reset()
    *_, (_, reward, terminated, truncated, info) = (env.step(0) for _ in range(3))
    assert (reward, terminated, truncated, info["is_success"]) == (-1 + (0.5 * 4 - 3), False, True, False)


class Maze(luban.Env):
    action = luban.Discrete(4)
    lure: luban.Array[float] = luban.table()
    cell: int = luban.observed(0, 15, discrete=True)
    outcome_: float = luban.reward()

    def step(self, action):
        row, column = divmod(self.cell, 4)
        row, column = (
            min(max(row + (0, 1, 0, -1)[action], 0), 3),
            min(max(column + (1, 0, -1, 0)[action], 0), 3),
        )
        self.cell = 4 * row + column
        if self.cell in (5, 15):
            self.outcome_ = 1 if self.cell == 15 else -1
            self.finish()

    def potential(self):
        return self.lure[self.cell]


@pytest.mark.parametrize("seed", range(3))
def test_any_potential_keeps_the_best_policy(seed):
    lure = np.random.default_rng(seed).normal(0, 10, 16)

    def action_values(shaping_weight):
        envs = luban.make_vec(Maze, 64, lure=lure, discount=0.9, shaping_weight=shaping_weight)
        envs.reset(options={"cell": np.arange(64) // 4})
        after, rewards, ended, _, _ = envs.step(np.arange(64) % 4)
        values = np.zeros((16, 4))
        for _ in range(400):
            values = (rewards + 0.9 * ~ended * values.max(1)[after]).reshape(16, 4)
        return values

    assert action_values(0)[14, 0] == 1 and action_values(0)[13, 0] == pytest.approx(0.9)
    np.testing.assert_allclose(action_values(1), action_values(0) - lure[:, None], atol=1e-9)


class Tuned(luban.Env):
    action = luban.Discrete(1)
    max_steps = 2
    mass: float = luban.setting(2.0, low=0.1, high=9)
    gears: int = luban.setting(1)
    suit: Suit = luban.setting(Suit.CLUBS)
    felt: float = luban.observed(raw=True)
    cursor: int = luban.persistent(3)
    score: float = luban.reward()

    def reset(self):
        self.cursor += 1

    def step(self, action):
        self.felt = self.mass


def test_settings_per_copy_drawn_and_changed_between_episodes(compiled):
    envs = luban.make_vec(Tuned, 200, compiled=compiled, mass=np.linspace(1, 2, 200), gears=luban.Range(1, 3))
    envs.reset(seed=0)
    first, wait = envs.get("gears"), np.zeros(200, int)
    envs.configure(mass=luban.Range(5, 6), suit="hearts")
    np.testing.assert_allclose(envs.step(wait)[0][:, 0], np.linspace(1, 2, 200), rtol=1e-6)
    felt = [envs.step(wait) for _ in range(3)][-1][0]
    assert 5 <= felt.min() < 5.1 < 5.9 < felt.max() <= 6 and (envs.get("suit") == 4).all()
    assert set(first) == {1, 2, 3} and (envs.get("gears") != first).any()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"mass": 10}, "from 0.1 to 9"),
        ({"mass": math.nan}, "from 0.1 to 9"),
        ({"mass": "heavy"}, "expected a float"),
        ({"mass": (1, 2)}, "luban.Range"),
        ({"gears": 1.5}, "cannot hold 1.5"),
        ({"suit": "spades"}, "clubs, hearts"),
        ({"mass": luban.Range(3, 2)}, "lower one first"),
    ],
)
def test_a_bad_setting_names_the_cause_and_changes_nothing(settings, cause):
    envs = luban.make_vec(Tuned, 3, compiled=False)
    with pytest.raises(luban.InputError, match=cause):
        envs.configure(score_weight=7, **settings)
    envs.reset()
    assert (envs.get("score_weight") == 1).all()


def test_a_persistent_field_outlives_all_but_a_seeded_reset(compiled):
    env = luban.make(Tuned, compiled=compiled)
    cursors = []
    for seed in (0, None, None, 0):
        env.reset(seed=seed)
        cursors.append(env.get("cursor"))
    assert cursors == [4, 5, 6, 4]


class Dice(luban.Env):
    action = luban.Discrete(1)
    draws: luban.Array[float] = luban.observed(raw=True, shape=16)
    deck: luban.Array[int] = luban.array(3, default=[0, 1, 2])
    score: float = luban.reward()

    def reset(self):
        rng = self.rng
        rng.shuffle(self.deck)
        self.draws[:5] = [
            rng.uniform(2, 5),
            rng.normal(1, 3),
            rng.exponential(4),
            rng.integers(-1, 3),
            rng.poisson(3),
        ]
        self.draws[5:8] = [
            rng.poisson(80),
            rng.choice([7, 8, 9], p=[1, 0, 3]),
            3 * self.deck[0] + self.deck[1],
        ]
        self.draws[8:10] = rng.normal([5, 0], 1)
        self.draws[10:14] = rng.gamma(0.4, 2), rng.beta(2, 5), rng.lognormal(1, 0.5), rng.binomial(900, 0.02)
        pair, weighted = rng.choice(3, 2, replace=False), rng.choice(3, 2, replace=False, p=[1, 0, 3])
        self.draws[14:] = 3 * pair[0] + pair[1], 9 - weighted[1]

    def step(self, action):
        pass


def test_random_streams_follow_their_distributions():
    draws = luban.make_vec(Dice, 40_000).reset(seed=0)[0].T
    np.testing.assert_allclose(
        luban.make_vec(Dice, 50, compiled=False).reset(seed=0)[0].T, draws[:, :50], rtol=1e-6
    )
    for row, law in {
        0: stats.uniform(2, 3),
        1: stats.norm(1, 3),
        2: stats.expon(0, 4),
        9: stats.norm(),
    }.items():
        assert stats.kstest(draws[row], law.cdf).pvalue > 1e-3
    for row, law in {
        10: stats.gamma(0.4, 0, 2),
        11: stats.beta(2, 5),
        12: stats.lognorm(0.5, 0, math.e),
    }.items():
        assert stats.kstest(draws[row], law.cdf).pvalue > 1e-3
    laws = {13: stats.binom(900, 0.02), 3: stats.randint(-1, 3), 4: stats.poisson(3), 5: stats.poisson(80)}
    laws[6] = laws[15] = stats.rv_discrete(values=([7, 9], [0.25, 0.75]))
    laws[7] = laws[14] = stats.rv_discrete(values=([1, 2, 3, 5, 6, 7], [1 / 6] * 6))
    for row, law in laws.items():
        values, counts = np.unique(draws[row], return_counts=True)
        assert np.abs(counts.cumsum() / counts.sum() - law.cdf(values)).max() < 0.01
    assert abs(np.corrcoef(draws[0, 1:], draws[0, :-1])[0, 1]) < 0.02  # neighbouring seeds


class Base(luban.Env):
    action = luban.Discrete(1)
    GAIN = 2
    x: float = luban.observed(raw=True, default=1)
    score: float = luban.reward()

    def step(self, action):
        self.x *= self.gain

    @property
    def gain(self):
        return self.GAIN


class Derived(Base):
    GAIN = 3
    x = 2

    def step(self, action):
        super().step(action)
        if self.x > 0 and (half := self.half(self.x)):
            self.x += half

    @staticmethod
    def half(value):
        return value / 2


def test_inheritance(compiled):
    env = luban.make(Derived, compiled=compiled)
    env.reset()
    assert env.step(0)[0] == 2 * 3 * 1.5


class Simulated(Base):
    compiled = False
    log: list = []  # noqa: RUF012
    simulator: object
    closed = []  # noqa: RUF012

    def open(self):
        self.simulator = stats.norm(10, 1)

    def step(self, action):
        self.log.append(action)
        self.x = self.simulator.mean() + len(self.log)

    def close(self):
        self.closed.append(self.simulator)


def test_a_class_that_cannot_compile_keeps_objects_for_each_copy():
    envs = luban.make_vec(Simulated, 2, max_episode_steps=2)
    envs.reset()
    assert [envs.step([0, 0])[0][1, 0] for _ in range(4)] == [11, 12, 1, 11]
    saved = envs.snapshot()
    envs.step([0, 0])
    envs.restore(saved)
    assert envs.get("log") == [[0], [0]]
    envs.close()
    envs.close()
    assert len(Simulated.closed) == 2
