"""An env with old gym's spaces behind Gymnasium's, whose results are passed on untouched."""

from typing import Any

from luban.adapters.legacy import LegacyEnv, call_reset
from luban.adapters.targets.old_gym import timed_out


def declares_spaces(env: Any) -> bool:
    return hasattr(getattr(env, "observation_space", None), "contains")


class AsWritten(LegacyEnv):
    """`LegacyEnv` copies and casts observations, which would hide the faults in them."""

    def __init__(self, env: Any, action_space: Any, render_mode: str | None, limit: int | None) -> None:
        super().__init__(env, action_space, render_mode)
        self._max_episode_steps, self._steps = limit, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._steps = 0
        return call_reset(self.env, seed, options)

    def step(self, action: Any) -> Any:
        self._steps += 1
        result = self.env.step(action.item() if getattr(action, "ndim", 1) == 0 else action)
        result = (*result, {}) if isinstance(result, tuple) and len(result) == 3 else result
        return timed_out(result, self._steps == self._max_episode_steps)
