"""`luban compare`, `luban bench` and `luban play`."""

import dataclasses
import json as jsonlib
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import luban
from luban.adapters.settings import parse_settings
from luban.cli.common import Interpreted, Settings

Flag = Annotated[bool, Parameter(negative=())]
MOST_DIFFERENCES = 12


def _settings(settings: list[str] | None, interpreted: bool, **options: Any) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value is not None}
    return parse_settings(settings) | given | ({"compiled": False} if interpreted else {})


def compare(
    original: str,
    port: str,
    /,
    *,
    settings: Settings = None,
    set_port: Annotated[list[str] | None, Parameter(negative=())] = None,
    seed: int = 0,
    seconds: float = 60,
    json: Flag = False,
) -> None:
    """Say whether a port behaves as its original. Exits with 0 if they are alike and 1 if not.

    Parameters
    ----------
    original
        A Gymnasium id, module:id, module:Class or path/file.py:Class.
    port
        The same, for the env to hold against it.
    set_port
        As --set, for the port alone. Without it, --set applies to both.
    seconds
        The most time to spend on slow envs.
    """
    with redirect_stdout(sys.stderr):
        result = luban.compare(
            original,
            port,
            settings=parse_settings(settings),
            port_settings=parse_settings(set_port or settings),
            seed=seed,
            seconds=seconds,
        )
    if json:
        print(jsonlib.dumps({"alike": result.alike, **dataclasses.asdict(result)}))
    else:
        print("Alike: no difference was found." if result.alike else "Different:")
        for difference in result.differences[:MOST_DIFFERENCES]:
            print(f"- {difference}")
        if more := result.differences[MOST_DIFFERENCES:]:
            print(f"- and {len(more)} more; --json lists them all")
        print(*result.notes, sep="\n")
    sys.exit(0 if result.alike else 1)


def bench(
    target: str,
    /,
    *,
    settings: Settings = None,
    copies: Annotated[list[int] | None, Parameter(negative=(), consume_multiple=True)] = None,
    threads: int | None = None,
    seconds: float = 0.5,
    interpreted: Interpreted = False,
    json: Flag = False,
) -> None:
    """Measure steps per second by batch size, under random legal actions.

    Parameters
    ----------
    target
        A Gymnasium id, module:id, module:Class or path/file.py:Class.
    copies
        The batch sizes. By default from 1 up to 65536, as suits the env.
    threads
        The most threads that a compiled batch may use.
    seconds
        The time to spend on each size.
    """
    with redirect_stdout(sys.stderr):
        speed = luban.bench(
            target, copies, settings=_settings(settings, interpreted, threads=threads), seconds=seconds
        )
    if json:
        print(jsonlib.dumps(dataclasses.asdict(speed)))
        return
    state = "compiled and ready" if speed.compiled else "ready, uncompiled,"
    print(f"{speed.target}: {state} in {speed.seconds_to_build:.2f} s")
    print(f"{'copies':>12} {'steps a second':>16} {'µs a call':>12}")
    for label, size, rate in [
        ("single env", 1, speed.single),
        *((f"{n:,}", n, r) for n, r in speed.batched.items()),
    ]:
        print(f"{label:>12} {rate:>16,.0f} {1e6 * size / rate:>12,.1f}")
    if speed.share_left_to_python is not None:
        print(f"{speed.share_left_to_python:.2%} of steps were left to Python.")
    if speed.causes:
        print("These lines do not compile. docs/your-env.md says what to write instead.")
        print(*(f"  {cause}" for cause in speed.causes), sep="\n")


def play(
    target_or_run: str,
    /,
    *,
    settings: Settings = None,
    player: str | None = None,
    opponent: str | None = None,
    network: str | None = None,
    search: int | None = None,
    upper_bound: Flag = False,
    gif: Path | None = None,
    explain: Flag = False,
    window: Annotated[bool | None, Parameter(negative=())] = None,
    episodes: int | None = None,
    seed: int = 0,
    interpreted: Interpreted = False,
) -> None:
    """Watch a policy or play yourself.

    Parameters
    ----------
    target_or_run
        An environment, or a run folder whose policy plays.
    player
        human, random, a bot's name, a run, or search:N. By default you, if the env has controls.
    opponent
        The same, for the other seats of a game. `--set seat=1` changes sides.
    network
        file.py:Class, if the run was trained with a network of your own.
    search
        Try this many futures before each move of the policy.
    upper_bound
        Let a search use what an agent cannot see. The result is labelled so.
    gif
        Write the play to this file, and open no window.
    explain
        Print each step's observation, action and reward terms, and open no window.
    window
        Open a window even with --gif or --explain.
    episodes
        By default one or, in a window, until it is closed.
    """
    if network:
        luban.load(player or target_or_run, network=network)
    played = luban.play(
        target_or_run,
        player=player,
        opponent=opponent,
        search=search,
        upper_bound=upper_bound,
        settings=_settings(settings, interpreted),
        episodes=episodes,
        seed=seed,
        gif=gif,
        explain=explain,
        window=window,
    )
    for number, episode in enumerate(played, start=1):
        ending = {1: ", won", 0: ", drawn", -1: ", lost"}.get(episode.info.get("outcome"), "")  # type: ignore[arg-type]
        ending += ", success" * bool(episode.info.get("is_success"))
        ending += " (upper bound)" if upper_bound else ""
        print(f"episode {number}: return {episode.total:.4g} in {episode.steps:,} steps{ending}")
    if gif:
        print(f"wrote {gif}")
