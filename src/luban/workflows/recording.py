"""`luban.assert_unchanged`: pins what a version of an env does to a recording of it."""

import json
import os
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from luban.adapters.playing import PlayedEnv, declared_limit
from luban.adapters.targets import Target, load_target
from luban.spaces.nesting import parts_of
from luban.training.storage import FORMAT, read_json, reading, write_atomically, writing

STEPS_EACH = 150  # a player starts no episode after this many steps
LONGEST_EPISODE = 2000
MOST_NUMBERS = 16  # kept of one observation
Event = dict[str, Any]  # a reset, with its seed, or a step, with its action; and what came of it
Player = Callable[[Any], Any]


def assert_unchanged(
    target: Any, folder: str | PathLike[str], *, policy: Player | None = None, tolerance: float = 1e-5
) -> None:
    """Raise AssertionError if the env no longer does what its recording in `folder` shows.

    Where there is no recording, one is made of random play, each of a Luban class's bots, and `policy`,
    a function from an observation to an action. Under CI a missing recording fails instead.
    """
    __tracebackhide__ = True
    found = load_target(target)
    name = found.spec.id if found.spec else found.name
    path = Path(folder) / f"{name.replace(':', '/').rpartition('/')[2]}.json"
    if not path.exists() and os.environ.get("CI"):
        raise AssertionError(f"{name} has no recording. Run this test outside CI, and commit {path}")
    env = PlayedEnv(found.make())
    try:
        if not path.exists():
            _write(path, _outline(found, env), list(_record(env, policy)))
        recorded = read_json(path)
        with reading(path):
            outline, events = dict(recorded["outline"]), list(recorded["events"])
        change = _first_change(outline, _outline(found, env), tolerance) or _replay(env, events, tolerance)
    finally:
        env.close()
    if change:
        raise AssertionError(
            f"{name} has changed: {change}.\nResults from before no longer compare with new ones. Register "
            f"the changed env under a new version or, if nobody has used this one yet, delete {path}"
        )


def _outline(target: Target, env: Any) -> Event:
    """What episodes may not show."""
    outline = {
        "the observation space": _shown(env.observation_space),
        "the action space": _shown(env.action_space),
    }
    outline["the step limit"] = target.spec.max_episode_steps if target.spec else None
    if env.view:
        outline["the step limit"] = declared_limit(env)
        numbers = {name: value for name, value in env.view.settings.items() if isinstance(value, int | float)}
        outline |= {f"the setting {name}": float(value) for name, value in numbers.items()}
    return outline


def _shown(space: Any) -> Any:
    if isinstance(space, spaces.Box):
        return f"Box{space.shape} of {space.dtype} from {space.low.min():.6g} to {space.high.max():.6g}"
    if (parts := parts_of(space)) is not None:
        return f"({', '.join(f'{key}: {_shown(part)}' for key, part in parts)})"
    return str(space)


def _record(env: PlayedEnv, policy: Player | None) -> Iterator[Event]:
    rng = np.random.default_rng(0)
    players: list[Player] = [lambda _: env.random_action(rng)]
    if env.view:
        players += [lambda _, bot=bot: env.view.suggest(bot) for bot in env.view.bots[1:]]  # type: ignore[misc]
    seed = 0
    for player in [*players, *[policy] * bool(policy)]:
        steps = 0
        while steps < STEPS_EACH:
            observation, event = _happen(env, {"seed": (seed := seed + 1)})
            yield event
            for _ in range(LONGEST_EPISODE):
                action = env.action_space.to_jsonable([player(observation)])  # type: ignore[misc]
                observation, event = _happen(env, {"action": action})
                yield event
                steps += 1
                if event["terminated"] or event["truncated"]:
                    break


def _happen(env: Any, cause: Event) -> tuple[Any, Event]:
    if "seed" in cause:
        observation, _ = env.reset(seed=cause["seed"])
        event = {"seed": cause["seed"]}
    else:
        observation, reward, terminated, truncated, _ = env.step(
            env.action_space.from_jsonable(cause["action"])[0]
        )
        event = {"action": cause["action"], "reward": _rounded(reward)}
        event |= {"terminated": bool(terminated), "truncated": bool(truncated)}
    numbers = np.asarray(spaces.flatten(env.observation_space, observation), float)
    if len(numbers) > MOST_NUMBERS:  # a few weighted sums, which any change moves
        numbers = np.array(
            [np.cos((k + 1.0) * np.arange(len(numbers))) @ numbers for k in range(MOST_NUMBERS)]
        )
    return observation, event | {"observation": list(map(_rounded, numbers))}


def _rounded(number: Any) -> float:
    return float(f"{float(number):.7g}")


def _replay(env: Any, events: list[Event], tolerance: float) -> str:
    seed = step = 0
    for recorded in events:
        seed, step = (recorded["seed"], 0) if "seed" in recorded else (seed, step + 1)
        if change := _first_change(recorded, _happen(env, recorded)[1], tolerance):
            return f"with seed {seed}, at step {step}, {change}"
    return ""


def _first_change(before: Event, now: Event, tolerance: float) -> str:
    for key in before:
        old, new = before[key], now.get(key)
        if old == new or key == "action":
            continue
        are_numbers = isinstance(old, float | list) and new is not None and np.shape(old) == np.shape(new)
        if not (are_numbers and np.allclose(old, new, tolerance, tolerance / 100, equal_nan=True)):  # type: ignore[arg-type]
            return f"{key} was {old} and is now {new}"
    return ""


def _write(path: Path, outline: Event, events: list[Event]) -> None:
    """JSON with one event a line, so that it reads well in a diff."""
    lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in events)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    text = f'{{"format": {FORMAT},\n"outline": {json.dumps(outline)},\n"events": [\n{lines}\n]}}\n'
    write_atomically(path, text.encode())
