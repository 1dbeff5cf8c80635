"""A batch of a Luban class as a Tianshou vector env."""

from typing import Any

import numpy as np
from tianshou.data import Batch
from tianshou.env import BaseVectorEnv

from luban.adapters.base import ENDED, REWARD, TERMINATED, TRUNCATED, Rules
from luban.adapters.per_copy import Info, SeparateCopies
from luban.adapters.trainers.flat import flat_space, flattened, is_flat
from luban.engine.batch import Rows
from luban.errors import InputError


class TianshouPool(SeparateCopies, BaseVectorEnv):
    """Steps and resets the copies that the collector names, and leaves the others as they are.

    `flatten` makes each observation one float vector. `masks` gives `Batch(obs=..., mask=...)`, which the
    DQN family reads. Without `infos` every info is empty, which spares the collector much of its work.
    """

    is_async = False
    __getattribute__ = object.__getattribute__  # the base class asks its workers for the spaces

    def __init__(
        self,
        rules: Rules,
        num_envs: int = 1,
        seed: int | None = None,
        *,
        flatten: bool = True,
        masks: bool = False,
        infos: bool = True,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self._open_copies(rules, num_envs, render_mode, options)
        self._refuse_mixed_actions("Tianshou")
        if masks and not self.action_layout.bare:
            raise InputError(
                f"Tianshou masks only a single Discrete, and {self.rules.__name__} has "
                f"{self.single_action_space}. Leave out masks=True, so that Luban replaces illegal actions, "
                "or use MaskablePPO or `luban train`"
            )
        self.env_num, self.is_closed = self.batch.count, False
        self._declared = self.single_observation_space
        self._flattens, self._has_masks, self._has_infos = (
            flatten and not is_flat(self._declared),
            masks,
            infos,
        )
        if self._flattens:
            self.single_observation_space = flat_space(self._declared)
        self.observation_space = [self.single_observation_space] * self.env_num
        self.action_space = [self.single_action_space] * self.env_num
        if seed is not None:
            self.seed(seed)

    def seed(self, seed: Any = None) -> list[Any]:
        """Seed copy i with `seed + i`, or with `seed[i]`. As in Tianshou's own, that resets it."""
        self.batch.reset(None, seed)
        seeds = (
            list(seed) if np.ndim(seed) else [None if seed is None else seed + i for i in range(len(self))]
        )
        self.single_action_space.seed(None if seeds[0] is None else int(seeds[0]))
        return [[each] for each in seeds]

    def reset(self, env_id: Any = None, **kwargs: Any) -> tuple[Any, np.ndarray]:
        if unknown := kwargs.keys() - {"seed", "options"}:
            raise InputError(f"reset takes seed and options, not {min(unknown)}")
        self._follow_trainer()
        rows = self.batch.reset(env_id, kwargs.get("seed"), kwargs.get("options"))
        return self._observations(rows), _objects(self._reports(rows, env_id))

    def step(self, action: Any, id: Any = None) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        rows = self.batch.step(action)[0] if id is None else self.batch.step_some(action, id)
        infos = self._reports(rows, id)
        if self._has_infos and len(ended := rows[ENDED].nonzero()[0]):
            self._add_totals([infos[row] for row in ended.tolist()], rows, ended)
        if self.render_mode == "human":
            self.viewer.show()
        return self._observations(rows), rows[REWARD], rows[TERMINATED], rows[TRUNCATED], _objects(infos)

    def get_env_attr(self, key: str, id: Any = None) -> list[Any]:
        """A field, a setting or an attribute of the single env, for each copy."""
        return self._read(key, id)

    def set_env_attr(self, key: str, value: Any, id: Any = None) -> None:
        """A field changes at once, and a setting from each copy's next episode on."""
        self._write(key, value, id)

    def render(self, **kwargs: Any) -> list[Any]:
        shown = range(self.env_num if self.render_mode == "rgb_array" else 1)
        return [self._call_one("render", index) for index in shown]

    def close(self) -> None:
        self._close()
        self.is_closed = True

    def _observations(self, rows: Rows) -> Any:
        observations = self.observation_in(rows)
        if self._flattens:
            observations = flattened(self._declared, observations)
        if self._has_masks:
            return Batch(obs=observations, mask=self._masks(rows))
        return Batch(observations) if isinstance(observations, dict) else observations

    def _reports(self, rows: Rows, ids: Any) -> list[Info]:
        if not self._has_infos:
            return [{} for _ in range(len(rows[0]))]
        infos = self._infos(rows)
        for info, index in zip(infos, self._numbers(ids).tolist(), strict=True):
            info["env_id"] = index
        return infos


def _objects(infos: list[Info]) -> np.ndarray:
    return np.fromiter(infos, object, len(infos))
