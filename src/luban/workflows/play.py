"""Plays episodes for a person to watch, read or take part in."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from luban.adapters.targets import Target, load_target
from luban.errors import InputError, suggest
from luban.render.gif import write_gif
from luban.render.window import Keys, Window
from luban.search.simulator import mapped
from luban.training import runs
from luban.training.policies.spec import Interface
from luban.training.runs.changes import check_fit
from luban.training.searching import SEARCH, UPPER_BOUND, Planner, simulations_named
from luban.training.stepping.teams import TOGETHER
from luban.workflows.stages import Moment, Stage, stage_for

HUMAN = "human"
MOST_CHOICES_SHOWN = 8
MOST_GIF_FRAMES = 600
MOST_UNWATCHED_STEPS = 100_000  # for an env that never ends


@dataclass
class PlayedEpisode:
    """`total` leaves out potential shaping."""

    steps: int = 0
    total: float = 0.0
    info: dict[str, Any] = field(default_factory=dict)  # of its last step


def play(
    target_or_run: Any,
    *,
    player: str | PathLike[str] | None = None,
    opponent: str | PathLike[str] | None = None,
    search: int | None = None,
    upper_bound: bool = False,
    settings: Mapping[str, Any] | None = None,
    episodes: int | None = None,
    seed: int = 0,
    gif: str | PathLike[str] | None = None,
    explain: bool = False,
    window: bool | None = None,
    say: Callable[[str], Any] = print,
) -> list[PlayedEpisode]:
    """Play in a window until it is closed or, with `gif` or `explain`, play one episode without a window.

    `player` and `opponent` are each "human", "random", a bot's name or a run. By default a run plays with its
    policy; an env is played by the person in a window if it has `controls`, and otherwise by its last bot.
    "search" or "search:N" is a search with no policy, and `search` makes each run search before it moves.
    """
    if isinstance(target_or_run, str | PathLike) and runs.is_run(target_or_run):
        advice = f"play it as `luban play TARGET --player {fspath(target_or_run)}`"
        target, player = runs.open_target(target_or_run, settings, advice=advice), player or target_or_run
        if runs.read_record(target_or_run).get("options", {}).get("teams") == [*TOGETHER]:
            opponent = opponent or target_or_run
    else:
        target = load_target(
            fspath(target_or_run) if isinstance(target_or_run, PathLike) else target_or_run, settings
        )
    has_window = not (gif or explain) if window is None else window
    if gif and not Path(gif).parent.is_dir():
        raise InputError(f"there is no folder {Path(gif).parent} to write the GIF in")
    with ExitStack() as resources:
        stage = resources.enter_context(closing(stage_for(target, draws=bool(has_window or gif))))
        show = Show(stage, say if explain else None, search, upper_bound)
        if has_window:
            show.window = resources.enter_context(closing(Window(Path(target.name).name, stage.size(seed))))
        player = player or (HUMAN if has_window and hasattr(target.creator, "controls") else stage.bots[-1])
        if stage.seats > 1:
            opponent = opponent or target.settings.get("opponent") or target.creator.default_opponent  # type: ignore[attr-defined]
        show.cast(fspath(player), fspath(opponent) if opponent else None, target, seed, say)
        moments = show.moments(seed, episodes or (None if has_window else 1))
        if gif:
            frames, stride = _thinned(stage, moments)
            write_gif(frames, gif, stage.fps / stride)
        for _ in moments:
            pass
        return show.episodes


class Show:
    def __init__(
        self, stage: Stage, explain: Callable[[str], Any] | None, search: int | None, upper_bound: bool
    ) -> None:
        self.search, self.upper_bound = search, upper_bound
        self._planners: dict[int, Planner] = {}  # by seat
        self.stage, self.explain = stage, explain
        self.window: Window | None = None
        self.episodes: list[PlayedEpisode] = []
        self._players: list[Callable[[Moment], Any]] = []
        self._policies: list[Any] = []

    def cast(
        self, player: str, opponent: str | None, target: Target, seed: int, say: Callable[[str], Any]
    ) -> None:
        if opponent and self.stage.seats == 1:
            raise InputError(f"{target.name} has one player, so it takes no opponent")
        self._target = target
        self._trained = target.luban_class.trained if target.luban_class else {}
        for seat in range(self.stage.seats):
            name = player if seat == self.stage.seat else opponent or "random"
            self._players.append(self._player(name, seat, np.random.default_rng([seed, seat])))
        if self.search is not None and not self._policies:
            raise InputError("--search improves a run's policy. With no run, name a player as search:N")
        if self.upper_bound and not self._planners:
            raise InputError("an upper bound is that of a search; add --search N")
        if self.upper_bound:
            say(UPPER_BOUND)
        if HUMAN in (player, opponent):
            say(inspect.getdoc(getattr(target.creator, "controls", _number_keys)) or "")
            say("Escape closes the window.")

    def _player(self, name: str, seat: int, rng: np.random.Generator) -> Callable[[Moment], Any]:
        stage = self.stage
        if name == HUMAN:
            if self.window is None:
                raise InputError("a person needs a window to play in; add --window")
            return lambda _: self._ask_person(seat)
        if name in stage.bots:
            return lambda _: stage.suggest(name, seat, rng)
        if not runs.is_run(name) and (simulations := simulations_named(name)):
            return self._searcher(seat, None, simulations, rng)
        name = fspath(self._trained.get(name, name))
        if not Path(name).expanduser().exists():
            raise InputError(
                f"{name!r} is neither a bot nor a run. "
                + suggest(name, [HUMAN, *stage.bots, *self._trained, SEARCH])
            )
        policy = runs.load_for(self._target, name)
        policy.fit_to(interface := Interface.of(stage.env, policy.interface.masked))
        check_fit(policy.interface, interface, name, self._target)
        policy.rng = rng
        self._policies.append(policy)
        if self.search is not None:
            return self._searcher(seat, policy, self.search, rng)
        return lambda moment: policy(moment.observation, moment.mask if policy.interface.masked else None)

    def _searcher(
        self, seat: int, policy: Any, simulations: int, rng: np.random.Generator
    ) -> Callable[[Moment], Any]:
        planner = Planner(self.stage.env, policy, simulations, upper_bound=self.upper_bound, seed=rng)
        self._planners[seat] = planner
        return lambda _: mapped(lambda part: part[0], planner.decide())

    def _ask_person(self, seat: int) -> Any:
        assert self.window
        keys = self.window.keys
        action = self.stage.controls(seat, keys, self.window.pointer, _number_keys)
        keys.pressed.clear()
        return action

    def moments(self, seed: int, episodes: int | None) -> Iterator[None]:
        """Pauses at each state that is worth a picture."""
        while self._is_watched() and len(self.episodes) != episodes:
            self.stage.reset(seed + len(self.episodes))
            for policy in self._policies:
                policy.reset()
            self.episodes.append(PlayedEpisode())
            yield from self._episode(self.episodes[-1])

    def _episode(self, episode: PlayedEpisode) -> Iterator[None]:
        stage, has_ended = self.stage, False
        yield
        while self._is_watched() and not has_ended and (self.window or episode.steps < MOST_UNWATCHED_STEPS):
            if self.window:
                self.window.show(stage.frame(), stage.fps)
            actions = {seat: self._players[seat](stage.moment(seat)) for seat in stage.acting()}
            if any(action is None for action in actions.values()):
                continue
            before = stage.moment(stage.seat)
            reward, has_ended, episode.info = stage.step(actions)
            terms = stage.terms() or {"reward": reward}
            episode.steps, episode.total = (
                episode.steps + 1,
                episode.total + reward - terms.get("shaping", 0.0),
            )
            if self.explain:
                self.explain(_explained(stage, episode.steps, before, actions, reward, terms))
                for seat in actions.keys() & self._planners.keys():
                    self.explain(_search_explained(stage, self._planners[seat].last))
            yield
        if self.window:
            self.window.show(stage.frame(), stage.fps)
            self.window.show(stage.frame(), 1)

    def _is_watched(self) -> bool:
        return self.window is None or self.window.is_open


def _number_keys(keys: Keys) -> int | None:
    """The keys 0 to 9 choose the action."""
    return next((int(key) for key in keys.pressed if key.isdigit()), None)


def _explained(
    stage: Stage, step: int, before: Moment, actions: dict[int, Any], reward: float, terms: dict
) -> str:
    def listed(values: Mapping[str, Any]) -> str:
        return "  ".join(
            f"{name}={value + 0:.4g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in values.items()
        )

    lines = [f"step {step}", f"  saw     {listed(stage.features(before.observation))}"]
    for seat, action in actions.items():
        lines.append(
            f"  {'did    ' if stage.seats == 1 else f'seat {seat} '} {listed(stage.described(action))}"
        )
    return "\n".join(
        [
            *lines,
            f"  reward  {reward:.4g}" + f"  ({listed(terms)})" * ("reward" not in terms or len(terms) > 1),
        ]
    )


def _search_explained(stage: Stage, decision: Any) -> str:
    """The search's value and, from a tree, its most visited choices."""
    lines = [f"  search  value {decision.value[0]:.4g}{' (upper bound)' if decision.is_upper_bound else ''}"]
    if decision.visits is not None:
        visits, values = decision.visits[0], decision.values[0]
        for choice in np.argsort(-visits, kind="stable")[: min(MOST_CHOICES_SHOWN, np.count_nonzero(visits))]:
            [label] = stage.described(choice).values()
            lines.append(f"          {label}: {visits[choice]:,} visits, value {values[choice]:+.3f}")
    return "\n".join(lines)


def _thinned(stage: Stage, moments: Iterator[None]) -> tuple[list[np.ndarray], int]:
    """Frames from the whole play. A long one keeps every second frame, then every fourth, and so on."""
    frames, stride = [], 1
    for count, _ in enumerate(moments):
        if count % stride == 0:
            frames.append(stage.frame())
        if len(frames) > MOST_GIF_FRAMES:
            frames, stride = frames[::2], 2 * stride
    return frames, stride
