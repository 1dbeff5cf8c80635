"""One game as a PettingZoo env: parallel for seats that act at once, AEC for turns."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from luban.adapters.attributes import RulesAttributes
from luban.adapters.base import Rules, first_of
from luban.adapters.games import GameBatch
from luban.errors import InputError


class SeatedGame(RulesAttributes):
    """What both views share: seats as agents named `player_0`, `player_1` and so on."""

    def __init__(self, rules: Rules, render_mode: str | None = None, **options: Any) -> None:
        game = self.game = GameBatch(rules, 1, render_mode, **options)
        self.render_mode, self.metadata = (
            render_mode,
            game.metadata | {"is_parallelizable": not game.in_turns},
        )
        self.possible_agents = [f"player_{seat}" for seat in range(game.seats)]
        self.agents: list[str] = []
        blueprint = game.batch.blueprint
        self._per_seat = {column.key for column in blueprint.outputs if column.shape[:1] == blueprint.lead}
        self._per_seat -= {
            name for name in (*blueprint.metrics, *blueprint.infos) if not blueprint.is_per_seat(name)
        }
        self.action_spaces = {agent: blueprint.action.space() for agent in self.possible_agents}
        self.observation_spaces = {agent: blueprint.observation.space() for agent in self.possible_agents}
        # PettingZoo's tools sample a Discrete with the mask that they find in the observation.
        self._mask_is_observed = blueprint.masked and blueprint.action.bare
        if self._mask_is_observed:
            for agent, space in self.observation_spaces.items():
                mask = spaces.Box(0, 1, (blueprint.action.mask_width,), np.int8)
                self.observation_spaces[agent] = spaces.Dict(observation=space, action_mask=mask)

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        self.game.close()

    def _start(
        self, seed: int | None, options: dict[str, Any] | None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        # PettingZoo's own tests pass options that mean nothing, so only the names of fields are taken.
        fields = {name: value for name, value in (options or {}).items() if name != "options"}
        observation, info = self.game.reset(seed=seed, options=fields)
        self.agents = self.possible_agents.copy()
        return self._by_agent(observation, info)

    def _play(self, actions: list[Any]) -> tuple[dict[str, Any], ...]:
        if isinstance(actions[0], dict):
            joint: Any = {head: [[action.get(head) for action in actions]] for head in actions[0]}
        else:
            joint = [actions]
        observation, rewards, terminated, truncated, info = self.game.step(joint)
        observations, infos = self._by_agent(observation, info)
        flags = (dict.fromkeys(self.possible_agents, bool(flag[0])) for flag in (terminated, truncated))
        return observations, dict(zip(self.possible_agents, rewards[0].tolist(), strict=True)), *flags, infos

    def _by_agent(self, observation: Any, info: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        observation, info = first_of(observation), first_of(info)
        self._turn = info.pop("turn", 0)
        observations, infos = {}, {}
        for seat, agent in enumerate(self.possible_agents):
            own = infos[agent] = {
                key: _of_seat(value, seat) if key in self._per_seat or key == "reward_terms" else value
                for key, value in info.items()
            }
            observations[agent] = _of_seat(observation, seat)
            if "action_mask" in own and self.game.in_turns and seat != self._turn:
                own["action_mask"] = np.zeros_like(own["action_mask"])
            if self._mask_is_observed:
                observations[agent] = {
                    "observation": observations[agent],
                    "action_mask": own["action_mask"].copy(),
                }
            elif "action_mask" in own:  # PettingZoo would pass this key's flat flags to `space.sample`
                own["legal_action"] = own.pop("action_mask")
        return observations, infos


def _of_seat(value: Any, seat: int) -> Any:
    return {key: item[seat] for key, item in value.items()} if isinstance(value, dict) else value[seat]


class ParallelGame(SeatedGame, ParallelEnv):
    def __init__(self, rules: Rules, render_mode: str | None = None, **options: Any) -> None:
        super().__init__(rules, render_mode, **options)
        if self.game.in_turns:
            raise InputError(f"{self.game.rules.__name__} is played in turns; use luban.aec_env")

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict, dict]:
        return self._start(seed, options)

    def step(self, actions: dict[str, Any]) -> Any:
        if not self.agents and not actions:
            return {}, {}, {}, {}, {}
        if set(actions) != set(self.possible_agents):
            raise InputError(f"give one action for each of {', '.join(self.possible_agents)}")
        outcome = self._play([actions[agent] for agent in self.possible_agents])
        if any(outcome[2].values()) or any(outcome[3].values()):
            self.agents = []
        return outcome


class TurnGame(SeatedGame, AECEnv):
    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self._observations, self.infos = self._start(seed, options)
        self.rewards, self._cumulative_rewards = (
            dict.fromkeys(self.agents, 0.0),
            dict.fromkeys(self.agents, 0.0),
        )
        self.terminations, self.truncations = (
            dict.fromkeys(self.agents, False),
            dict.fromkeys(self.agents, False),
        )
        self.agent_selection = self.possible_agents[self._turn]

    def observe(self, agent: str) -> Any:
        return self._observations[agent]

    def step(self, action: Any) -> None:
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        outcome = self._play([action] * self.game.seats)
        self._observations, self.rewards, self.terminations, self.truncations, self.infos = outcome
        self._cumulative_rewards[mover] = 0.0
        self._accumulate_rewards()
        self.agent_selection = self.possible_agents[self._turn]
