"""Gives a Luban class a Gymnasium id."""

import sys
from typing import Any

import gymnasium as gym

from luban.errors import InputError
from luban.model.env import Env

VECTOR_ENTRY_POINT = "luban.adapters.vector:BatchEnv"


def register(
    id: str,
    rules: type[Env] | str,
    *,
    max_episode_steps: int | None = None,
    reward_threshold: float | None = None,
    **settings: Any,
) -> None:
    """Let `gymnasium.make` and `make_vec` build `rules`, a class or a `module:Class` to import when needed.

    `max_episode_steps` replaces the class's `max_steps`. Training reports `reward_threshold` as solved.
    """
    if not isinstance(rules, str) and not (isinstance(rules, type) and issubclass(rules, Env)):
        raise InputError(f"luban.register takes an id and a subclass of luban.Env, not {rules!r}")
    # With several seats the rules' steps need not be the agent's, which are all that TimeLimit can count.
    if (
        max_episode_steps is None
        and isinstance(rules, type)
        and rules.seats == 1
        and type(rules.max_steps) is int
    ):
        max_episode_steps = rules.max_steps
    gym.register(
        id,
        entry_point=f"luban.adapters.single:{'UnlimitedEnv' if max_episode_steps else 'SingleEnv'}",
        vector_entry_point=VECTOR_ENTRY_POINT,
        max_episode_steps=max_episode_steps,
        reward_threshold=reward_threshold,
        kwargs={"rules": _by_name(rules), **settings},
        order_enforce=False,  # the engine makes these checks itself
        disable_env_checker=True,
    )


def _by_name(rules: type[Env] | str) -> type[Env] | str:
    """`module:Class` where an import would find the class, so that the spec can be written as JSON."""
    if isinstance(rules, str) or rules.__module__ == "__main__" or rules.__module__.startswith("_luban_"):
        return rules
    is_found = getattr(sys.modules.get(rules.__module__), rules.__qualname__, None) is rules
    return f"{rules.__module__}:{rules.__qualname__}" if is_found else rules
