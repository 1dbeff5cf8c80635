"""A batch of a Luban class as a Gymnasium `VectorEnv`."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from luban.adapters.base import ENDED, FIRST_OBSERVED, REWARD, TERMINATED, TRUNCATED, Rules
from luban.adapters.per_copy import SeparateCopies
from luban.engine.batch import Rows
from luban.errors import InputError, suggest


class BatchEnv(SeparateCopies, VectorEnv):
    """Copy i of a batch seeded s plays as a single env seeded s + i. Every array returned is the caller's."""

    def __init__(
        self,
        rules: Rules,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self.autoreset_mode = autoreset_mode_of(autoreset_mode)
        self._open_copies(rules, num_envs, render_mode, options)
        self.num_envs = self.batch.count
        self.metadata["autoreset_mode"] = self.autoreset_mode
        self._restarts = self.autoreset_mode is AutoresetMode.NEXT_STEP
        self._resets_at_once = self.autoreset_mode is AutoresetMode.SAME_STEP

    def __getattr__(self, name: str) -> Any:
        # Batched spaces hold bounds for every copy, which can outweigh the state; most trainers never ask.
        if name not in ("observation_space", "action_space"):
            return super().__getattr__(name)  # type: ignore[misc]
        vars(self)[name] = batch_space(getattr(self, f"single_{name}"), self.num_envs)
        return getattr(self, name)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`options` may hold `reset_mask`, and fields to set by name after the rules' own `reset`."""
        rows = self._reset(seed, options)
        super().reset(seed=int(seed) if isinstance(seed, int | np.integer) else None)
        if self.render_mode == "human":
            self.viewer.show()
        return self.observation_in(rows), self._masked_info(rows, False)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        rows, any_ended = self.batch.step(actions, self._restarts)
        if any_ended and self._resets_at_once:
            info = self._reset_ended(rows)
        else:
            info = self._masked_info(rows, any_ended) if any_ended or self._step_infos else {}
        if self.render_mode == "human":
            self.viewer.show()
        observation = self.observation_in(rows) if self._keys else rows[FIRST_OBSERVED]
        return observation, rows[REWARD], rows[TERMINATED], rows[TRUNCATED], info

    def render(self) -> Any:
        if self.render_mode == "rgb_array":
            return tuple(self.viewer.frame(index) for index in range(self.num_envs))
        return self._render()

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """For each copy, what a method returns or the value of an attribute."""
        return tuple(item(*args, **kwargs) if callable(item) else item for item in self._read(name, None))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """A list or tuple holds one value for each copy. Anything else is given to all."""
        if isinstance(values, list | tuple) and len(values) != self.num_envs:
            raise InputError(f"give one value for each of the {self.num_envs} copies, not {len(values)}")
        self._assign(name, values)

    def close_extras(self, **kwargs: Any) -> None:
        self._close()

    def _masked_info(self, rows: Rows, any_ended: int, every: np.ndarray | None = None) -> dict[str, Any]:
        """The info with Gymnasium's `_key` masks. Episode totals are marked for the copies that ended."""
        info: dict[str, Any] = {}
        if self._step_infos and every is None:
            every = np.ones(self.num_envs, bool)
        for key, index in self._step_infos:
            info[key], info["_" + key] = rows[index], every
        if any_ended:
            ended, terms = rows[ENDED], {}
            for key, index in self._episode_infos:
                info[key], info["_" + key] = rows[index], ended
            for key, index in self._term_totals:
                terms[key], terms["_" + key] = rows[index], ended
            info["reward_terms"], info["_reward_terms"] = terms, ended
        return info

    def _reset_ended(self, rows: Rows) -> dict[str, Any]:
        ended = rows[ENDED]
        ids = ended.nonzero()[0]
        final = rows.copy()
        for _, index in self._step_infos:
            final[index] = rows[index].copy()
        final_obs = np.empty(self.num_envs, object)
        final_obs[ids] = np.fromiter(self.restart(rows, ids), object, len(ids))
        final_info = self._masked_info(final, True, ended)
        extras = {"final_obs": final_obs, "_final_obs": ended, "final_info": final_info, "_final_info": ended}
        return self._masked_info(rows, False) | extras


def autoreset_mode_of(mode: AutoresetMode | str) -> AutoresetMode:
    for known in AutoresetMode:
        if mode in (known, known.value, known.name, known.name.lower()):
            return known
    raise InputError(
        f"there is no autoreset mode {mode!r}. {suggest(str(mode), (m.value for m in AutoresetMode))}"
    )
