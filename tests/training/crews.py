"""Small games of teams, as Luban classes and as PettingZoo envs."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

import luban


class Echo(luban.Env):
    """Each seat repeats the number that it is shown, for two rounds. All are paid for each right answer."""

    crew: int = luban.constant(3)
    seats = crew
    action = luban.Discrete(3)
    max_steps = 2

    cues: luban.Array[int] = luban.array(crew)
    cue: int = luban.observed(0, 2, one_hot=True)
    pay: float = luban.reward()

    def reset(self):
        for seat in range(self.crew):
            self.cues[seat] = self.rng.integers(3)

    def observe(self, seat):
        self.cue = self.cues[seat]

    def step(self, actions):
        for seat in range(self.crew):
            self.pay += actions[seat] == self.cues[seat]
        self.reset()


class Doubles(Echo):
    """Seats 0 and 2 against 1 and 3, for one round. Only one seat of a team is named as the winner."""

    crew = 4

    def step(self, actions):
        lead = 0
        for seat in range(4):
            lead += (actions[seat] == self.cues[seat]) * (1 - 2 * (seat % 2))
        for seat in range(4):
            self.pay[seat] = lead * (1 - 2 * (seat % 2))
        if lead:
            self.finish(winner=2 if lead > 0 else 1)
        else:
            self.finish()


class Secret(luban.Env):
    """One step, which pays what only the rules know."""

    compiled = False
    action = luban.Discrete(2)
    clock: int = luban.observed(0, 1)
    prize: float
    pay: float = luban.reward()

    def reset(self):
        self.prize = self.rng.random()

    def step(self, action):
        self.pay = self.prize
        self.finish()


class Unlike(ParallelEnv):
    """A scout and a porter repeat their cues, in different spaces. The scout leaves after one round."""

    metadata = {"name": "unlike"}  # noqa: RUF012
    possible_agents = ("scout", "porter")

    def __init__(self, porter=None):
        self.choices = {"scout": spaces.Discrete(2, start=5), "porter": porter or spaces.Discrete(4)}

    def observation_space(self, agent):
        return self.choices[agent]

    action_space = observation_space

    def deal(self):
        self.cues = {"scout": 5 + self.rng.integers(2), "porter": self.rng.integers(4)}
        return {agent: self.cues[agent] for agent in self.agents}

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        return self.deal(), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents and all(self.choices[a].contains(actions[a]) for a in actions)
        rewards = {agent: float(actions[agent] == self.cues[agent]) for agent in actions}
        seen, leaver = self.deal(), self.agents.pop(0)
        return seen, rewards, {a: a == leaver for a in actions}, dict.fromkeys(actions, False), {}


class Matches(AECEnv):
    """Take one or two of four matches in turn. The last one wins, so the first player takes one."""

    metadata = {"name": "matches"}  # noqa: RUF012
    possible_agents = ("first", "second")

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Discrete(5), action_mask=spaces.MultiBinary(2))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.left = list(self.possible_agents), "first", 4
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        mask = np.int8([self.left > 0, self.left > 1]) * (agent == self.agent_selection)
        return {"observation": self.left, "action_mask": mask}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        self.left -= action + 1
        assert self.left >= 0
        self.agent_selection = "second" if mover == "first" else "first"
        if not self.left:
            self.rewards = {mover: 1, self.agent_selection: -1}
            self.terminations = dict.fromkeys(self.agents, True)


def matches():
    return Matches()
