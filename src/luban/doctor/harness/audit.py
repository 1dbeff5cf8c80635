"""Checks what each call returns, and repairs it enough for the examination to go on."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from luban.adapters.legacy import has_info, split_done
from luban.doctor.harness.features import Complain
from luban.doctor.inspection.source import INFO, REWARD, TERMINATED, TRUNCATED
from luban.spaces.masks import MaskMethod, masks_given

OWNERS = {
    "episode": "Monitor and RecordEpisodeStatistics",
    "terminal_observation": "Stable-Baselines3's vector envs",
    "TimeLimit.truncated": "Stable-Baselines3's vector envs",
    "final_obs": "Gymnasium's vector envs",
    "final_observation": "Gymnasium's older vector envs",
    "final_info": "Gymnasium's vector envs",
    "env_id": "Tianshou's collector",
}
FLAGS = (bool, np.bool_)


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    shown = str(value) if isinstance(value, np.generic) else repr(value)
    return "None" if value is None else f"the {type(value).__name__} {shown:.40}"


def reset_result(result: Any, space: spaces.Space, complain: Complain) -> tuple[Any, Any]:
    if has_info(result):
        return result
    if result is None:
        complain("bad-return", "reset", "reset returns None, not (observation, info)")
    elif isinstance(result, tuple | list) and not isinstance(space, spaces.Tuple) and _holds_parts(result):
        kinds = ", ".join(type(item).__name__ for item in result)
        complain(
            "bad-return", "reset", f"reset returns a {type(result).__name__} ({kinds}), not (obs, info dict)"
        )
        return result[isinstance(result[0], dict) and not isinstance(space, spaces.Dict)], {}
    else:
        complain("legacy-api", "reset", "reset returns the observation alone, not (observation, info)")
    return result, {}


def _holds_parts(result: Any) -> bool:
    return len(result) > 1 and any(
        item is None or isinstance(item, np.ndarray | dict | list) for item in result
    )


def step_result(result: Any, complain: Complain) -> tuple[Any, float, bool, bool, Any] | None:
    if not isinstance(result, tuple | list) or len(result) not in (4, 5):
        what = f"{len(result)} items" if isinstance(result, tuple | list) else describe(result)
        complain("bad-return", "step", f"step returns {what}, not (obs, reward, terminated, truncated, info)")
        return None
    if len(result) == 4 and isinstance(result[3], FLAGS):
        complain("bad-return", "info", "step returns four items and no info", position=INFO)
        result = (*result, {})
    elif len(result) == 4:
        complain("legacy-api", "step", "step returns four items, with one done flag for both kinds of ending")
        *result, info = split_done(result)
        result.append({k: v for k, v in info.items() if k != "TimeLimit.truncated"} if info else {})
    observation, reward, terminated, truncated, info = result
    if not isinstance(info, dict):
        complain("bad-return", "info", f"the info is {describe(info)}, not a dict", position=INFO)
        info = {}
    return (
        observation,
        _reward(reward, complain),
        _flag(terminated, "terminated", TERMINATED, complain),
        _flag(truncated, "truncated", TRUNCATED, complain),
        info,
    )


def _reward(reward: Any, complain: Complain) -> float:
    if not isinstance(reward, float | int | np.floating | np.integer):
        complain("bad-return", "reward", f"the reward is {describe(reward)}, not a number", position=REWARD)
        try:
            reward = np.sum(np.asarray(reward if reward is not None else 0.0, float))
        except (TypeError, ValueError, RuntimeError):
            return 0.0
    if not math.isfinite(reward):
        complain("non-finite", "reward", f"the reward is {reward}", position=REWARD)
    return float(reward)


def _flag(value: Any, name: str, position: int, complain: Complain) -> bool:
    if isinstance(value, FLAGS):
        return bool(value)
    complain("bad-return", name, f"{name} is {describe(value)}, not a bool", position=position)
    return bool(value.any() if isinstance(value, np.ndarray) else value)


def check_info(info: dict[Any, Any], ended: bool, types: dict[Any, str], complain: Complain) -> None:
    for key, value in info.items():
        kind = _kind(value)
        first = types.setdefault(key, kind)
        if key in OWNERS:
            recorded = (
                key == "episode" and ended and isinstance(value, Mapping) and {"r", "l"} <= value.keys()
            )
            if not recorded and not (
                key == "TimeLimit.truncated" and isinstance(value, FLAGS) and (ended or not value)
            ):
                text = f"info[{key!r}] holds {describe(value)}, but that key belongs to {OWNERS[key]}"
                complain("info-key", key, text)
        elif not isinstance(key, str):
            complain("info-key", str(key), f"the info key {key!r} is not a string")
        elif key.startswith("_") and key[1:] in info:
            complain(
                "info-key", key, f"vector envs overwrite info[{key!r}] with the mask of info[{key[1:]!r}]"
            )
        elif key == "is_success" and kind not in ("a whole number", "None") and not _is_binary(value):
            complain(
                "info-key", key, f"info['is_success'] is {describe(value)}, but loggers average it as a bool"
            )
        elif kind != first:
            scalar = {kind, first} <= {"a whole number", "a fraction", "None"}
            mild = scalar or {kind, first} <= {"None", "an object"}
            text = (
                f"info[{key!r}] is sometimes {first} and sometimes {kind}; vector envs store it as one type"
            )
            complain("info-key", key, text, severity="note" if mild else "warning")


def _is_binary(value: Any) -> bool:
    return isinstance(value, float | np.floating | np.ndarray) and np.size(value) == 1 and value in (0, 1)


def _kind(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return "a fraction"
    if isinstance(value, int | np.integer | np.bool_):
        return "a whole number"
    if isinstance(value, np.ndarray):
        return describe(value)
    return "None" if value is None else "a dict" if isinstance(value, dict) else "an object"


def read_mask(
    method: MaskMethod | None, observation: Any, info: Any, heads: list[int], complain: Complain
) -> np.ndarray | None:
    """The legal choices of all heads, end to end, from wherever the env gives them."""
    given, agreed = dict(masks_given(observation, info, method)), None
    for name, mask in given.items():
        if mask.size != sum(heads):
            complain("action-mask", name, f"{name} has {mask.size} flags for {sum(heads)} choices")
        elif mask.dtype != bool and ((mask != 0) & (mask != 1)).any():
            complain("action-mask", name, f"{name} holds values other than 0 and 1")
        elif not np.logical_or.reduceat(mask, np.cumsum([0, *heads[:-1]])).all():
            complain("action-mask", name, f"{name} allows no action although the episode goes on")
        elif agreed is not None and (agreed != mask).any():
            complain("action-mask", name, f"{name} disagrees with {next(iter(given))}")
        else:
            agreed = mask.astype(bool)
    return agreed


def fingerprint(value: Any) -> Any:
    """A value that changes when a mutable part of `value` is overwritten."""
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, dict):
        return {key: fingerprint(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return [fingerprint(part) for part in value[:32]]
    return value if isinstance(value, int | float | str | np.generic) and value == value else None
