"""Small Luban classes to train on."""

from enum import IntEnum

import luban


class Tool(IntEnum):
    WAIT = 0
    PICK = 1
    TURN = 2


class Bench(luban.Env):
    """One step. Where there is a slot to pick, pick it; otherwise turn the knob to the temperature."""

    action = luban.Heads(
        tool=luban.Discrete(Tool),
        slot=luban.Discrete(3, given="tool"),
        knob=(0.0, 100.0),
        uses={Tool.PICK: ["slot"], Tool.TURN: ["knob"]},
    )
    max_steps = 1

    wanted: int = luban.observed(0, 3, one_hot=True)  # 3 for none
    temperature: float = luban.observed(-20.0, 120.0)
    done: float = luban.reward()

    def reset(self):
        self.wanted = min(3, self.rng.integers(0, 6))
        self.temperature = self.rng.uniform(20.0, 80.0)

    def legal(self, mask):
        mask.tool[Tool.PICK] = self.wanted < 3
        mask.slot[Tool.PICK, (self.wanted + 1) % 3] = False

    def step(self, action):
        if action.tool == Tool.PICK and action.slot == self.wanted:
            self.done = 1.0
        elif action.tool == Tool.TURN and self.wanted == 3:
            self.done = 1.0 - abs(action.knob - self.temperature) / 100
        self.finish(success=self.done > 0.9)


class Walk(luban.Env):
    """Walk right to the goal, with shaping."""

    action = luban.Discrete(2)
    max_steps = 12
    train_options = {"algo": "ppo", "gamma": 0.9, "hidden": (8,)}  # noqa: RUF012

    goal: int = luban.setting(4, low=1, high=9)
    x: int = luban.observed(0, 9)
    farthest: int = luban.metric()
    arrived: float = luban.reward(weight=2.0)

    def step(self, action):
        self.x = max(0, self.x + 2 * action - 1)
        self.farthest = max(self.farthest, self.x)
        if self.x == self.goal:
            self.arrived = 1.0
            self.finish(success=True)

    def potential(self):
        return self.x - 5.0

    def draw(self, canvas):
        canvas.circle(self.x / 10, 0.0, radius=0.1)


class Nim(luban.Env):
    """Take one to three; the last one wins. The first to move can always win, and `perfect` knows how."""

    seats = 2
    action = luban.Discrete(3)
    train_options = {"bots": ["random", "greedy"]}  # noqa: RUF012

    heap: int = luban.observed(0, 10, default=10, one_hot=True)
    won: float = luban.reward()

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
    def greedy(self, seat):
        return min(3, self.heap) - 1

    @luban.bot
    def perfect(self, seat):
        return max(1, self.heap % 4) - 1


class Taught(Walk):
    train_options = Walk.train_options | {"curriculum": {"goal": [1, 5]}}
