"""What the trainers' views of an ordinary env share: a vector env that answers copy by copy."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate
from gymnasium.wrappers.vector import DictInfoToList

from luban.adapters.targets import Target
from luban.spaces.masks import batch_masks, choice_counts


class OrdinaryCopies:
    """Its copies are reset only on request, and its infos are lists."""

    def __init__(self, target: Target, num_envs: int, options: dict[str, Any]) -> None:
        self.envs: Any = target.make_vec(num_envs, AutoresetMode.DISABLED, **options)
        self.count, self._lister = self.envs.num_envs, DictInfoToList(self.envs)
        self.observations: Any = None
        self._info: dict[str, Any] = {}
        self._masks = np.ones((self.count, sum(choice_counts(self.envs.single_action_space))), bool)
        self._unread = np.zeros(self.count, bool)  # the copies whose mask is still in `_info`

    def numbers(self, ids: Any) -> np.ndarray:
        return np.arange(self.count) if ids is None else np.arange(self.count)[np.ravel(ids).astype(int)]

    def reset(
        self, ids: Any = None, seed: Any = None, options: dict[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        chosen = np.isin(np.arange(self.count), self.numbers(ids))
        if not chosen.all():
            options = {**(options or {}), "reset_mask": chosen}
        self.observations, info = self.envs.reset(seed=seed, options=options or None)
        return self._listed(info, chosen)

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        self.observations, rewards, terminated, truncated, info = self.envs.step(actions)
        return rewards, terminated, truncated, self._listed(info, np.ones(self.count, bool))

    def masks(self) -> np.ndarray:
        self._read_masks()
        return self._masks.copy()

    def observation_of(self, ids: np.ndarray) -> list[Any]:
        rows = list(iterate(self.envs.observation_space, self.observations))
        return [rows[index] for index in ids]

    def get_attr(self, name: str, ids: Any) -> list[Any]:
        if name in ("observation_space", "action_space"):
            return [getattr(self.envs, f"single_{name}")] * len(self.numbers(ids))
        if name in ("render_mode", "metadata"):
            return [getattr(self.envs, name)] * len(self.numbers(ids))
        values = self.envs.unwrapped.get_attr(name)
        return [values[index] for index in self.numbers(ids)]

    def set_attr(self, name: str, value: Any, ids: Any) -> None:
        chosen = set(self.numbers(ids).tolist())
        before = [None] * self.count if len(chosen) == self.count else self.get_attr(name, None)
        self.envs.unwrapped.set_attr(name, [value if at in chosen else old for at, old in enumerate(before)])

    def _listed(self, info: dict[str, Any], fresh: np.ndarray) -> list[dict[str, Any]]:
        if (
            self._unread & ~fresh
        ).any() and "action_mask" in self._info:  # a partial reset does not repeat it
            self._read_masks()
        self._info, self._unread = info, self._unread | fresh
        return self._lister._convert_info_to_list(info) if info else [{} for _ in range(self.count)]

    def _read_masks(self) -> None:
        if self._unread.any():
            given = batch_masks(self.envs, self.observations, self._info)
            self._masks[self._unread] = True if given is None else given[self._unread]
            self._unread[:] = False
