"""A batch of an ordinary env as a Tianshou vector env."""

from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from tianshou.data import Batch
from tianshou.env import BaseVectorEnv

from luban.adapters.targets import Target
from luban.adapters.trainers.flat import flat_space, flattened, is_flat
from luban.adapters.trainers.ordinary import OrdinaryCopies
from luban.errors import InputError
from luban.spaces.masks import sample_legal
from luban.spaces.nesting import built, part_at


class OrdinaryTianshouPool(BaseVectorEnv):
    """Takes the options of `TianshouPool`.

    A vector env steps all its copies. A collector leaves one out only when it has done with its episode, so
    that copy plays on at random, and must be reset before it is named again.
    """

    is_async = False
    __getattribute__ = object.__getattribute__  # the base class asks its workers for the spaces

    def __init__(
        self,
        target: Target,
        num_envs: int = 1,
        seed: int | None = None,
        *,
        flatten: bool = True,
        masks: bool = False,
        infos: bool = True,
        **options: Any,
    ) -> None:
        self._copies = OrdinaryCopies(target, num_envs, options)
        envs = self._copies.envs
        self.env_num, self.is_closed, self.compiled = num_envs, False, envs.unwrapped.compiled
        self._declared, self.single_action_space = envs.single_observation_space, envs.single_action_space
        self._flattens, self._has_masks, self._has_infos = (
            flatten and not is_flat(self._declared),
            masks,
            infos,
        )
        self.single_observation_space = flat_space(self._declared) if self._flattens else self._declared
        self.observation_space = [self.single_observation_space] * num_envs
        self.action_space = [self.single_action_space] * num_envs
        self._left_out, self._rng = np.zeros(num_envs, bool), np.random.default_rng(0)
        if seed is not None:
            self.seed(seed)

    def seed(self, seed: Any = None) -> list[Any]:
        """Seed copy i with `seed + i`, or with `seed[i]`. As in Tianshou's own, that resets it."""
        seeds = (
            list(seed) if np.ndim(seed) else [None if seed is None else seed + i for i in range(len(self))]
        )
        self.reset(seed=seeds)
        self.single_action_space.seed(None if seeds[0] is None else int(seeds[0]))
        return [[each] for each in seeds]

    def reset(self, env_id: Any = None, **kwargs: Any) -> tuple[Any, np.ndarray]:
        ids = self._copies.numbers(env_id)
        self._left_out[ids] = False
        return self._seen(ids, self._copies.reset(ids, **kwargs))

    def step(self, action: Any, id: Any = None) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        copies, ids, space = self._copies, self._copies.numbers(id), self.single_action_space
        if self._left_out[ids].any():
            raise InputError(f"copy {ids[self._left_out[ids]][0]} was left out of a step, so reset it first")
        if not np.array_equal(ids, np.arange(self.env_num)):
            self._left_out[:], self._left_out[ids] = True, False
            given, masks = dict(zip(ids.tolist(), action, strict=True)), copies.masks()
            each = [
                given[i] if i in given else sample_legal(space, masks[i], self._rng) for i in range(len(self))
            ]
            rows: Any = create_empty_array(space, self.env_num)
            action = concatenate(space, each, rows)
        rewards, terminated, truncated, infos = copies.step(action)
        observations, reports = self._seen(ids, infos)
        if len(idle := np.flatnonzero(self._left_out & (terminated | truncated))):
            copies.reset(idle)
        return observations, rewards[ids], terminated[ids], truncated[ids], reports

    def get_env_attr(self, key: str, id: Any = None) -> list[Any]:
        return self._copies.get_attr(key, id)

    def set_env_attr(self, key: str, value: Any, id: Any = None) -> None:
        self._copies.set_attr(key, value, id)

    def render(self, **kwargs: Any) -> list[Any]:
        return list(self._copies.envs.render())

    def close(self) -> None:
        self._copies.envs.close()
        self.is_closed = True

    def _seen(self, ids: np.ndarray, infos: list[dict[str, Any]]) -> tuple[Any, np.ndarray]:
        seen = built(self._declared, lambda path, _: part_at(self._copies.observations, path)[ids])
        seen = flattened(self._declared, seen) if self._flattens else seen
        if self._has_masks:
            seen = Batch(obs=seen, mask=self._copies.masks()[ids])
        reports: list[dict[str, Any]] = [
            infos[index] | {"env_id": index} if self._has_infos else {} for index in ids.tolist()
        ]
        return Batch(seen) if isinstance(seen, dict) else seen, np.fromiter(reports, object, len(ids))
