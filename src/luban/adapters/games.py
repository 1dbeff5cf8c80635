"""A batch of games in which the caller plays every seat."""

from typing import Any

import numpy as np

from luban.adapters.base import REWARD, TERMINATED, TRUNCATED, ManyCopies, Rules


class GameBatch(ManyCopies):
    """Observations, actions, rewards and masks have the axes [copy, seat]; the flags have [copy].

    A game that has ended stays as it is until `reset(options={"reset_mask": ...})`. In a game of turns,
    only the action of the seat in `info["turn"]` is used.
    """

    def __init__(
        self, rules: Rules, num_envs: int = 1, render_mode: str | None = None, **options: Any
    ) -> None:
        self._open(rules, num_envs, render_mode, options | {"solo": False})
        blueprint = self.batch.blueprint
        self.num_envs, self.seats, self.in_turns = self.batch.count, blueprint.seats, blueprint.in_turns
        self.single_observation_space = blueprint.observation.space()
        self.single_action_space = blueprint.action.space()

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        rows = self._reset(seed, options)
        if self.render_mode == "human":
            self.viewer.show()
        return self.observation_in(rows), self.info_in(rows, False)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        rows, any_ended = self.batch.step(actions)
        if self.render_mode == "human":
            self.viewer.show()
        info = self.info_in(rows, bool(any_ended))
        return self.observation_in(rows), rows[REWARD], rows[TERMINATED], rows[TRUNCATED], info

    def render(self) -> Any:
        """Draw the first game."""
        return self._render()

    def close(self) -> None:
        self._close()
