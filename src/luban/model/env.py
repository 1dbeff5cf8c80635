"""The base class that an author's rules inherit from."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar

from luban.model.rng import Rng
from luban.model.struct import Function

NO_WINNER = -1


class Env:
    """The rules of one copy of a world. Declare fields, `action` and `step`; Luban does the rest.

    Optional hooks, which take a `seat` first where there are several seats:

    - `observe()` fills in derived observed fields before each observation is read.
    - `legal(mask)` clears the flags of the actions that are not allowed now.
    - `potential()` returns how promising the state is, for shaping that keeps the best policy.
    - `redraw_hidden()` draws anew all that the agent cannot see, so that a search cannot use it.
    - `draw(canvas)` draws a copy of the state, as ordinary Python.
    - `open()` and `close()` make and free outside resources, in a class with `compiled = False`.
    """

    action: ClassVar[Any] = None  # a Discrete, Continuous or Heads
    max_steps: ClassVar[Any] = None  # the episode is truncated after this many steps
    seats: ClassVar[Any] = 1
    in_turns: ClassVar[bool | None] = None  # by default, whether the rules assign `self.turn`
    default_opponent: ClassVar[str] = "random"  # the bot that takes the other seats in `make`
    reward_bound: ClassVar[float | None] = None  # the sum of the terms is clipped to plus or minus this
    compiled: ClassVar[bool] = True
    fps: ClassVar[float] = 30
    canvas_size: ClassVar[tuple[int, int]] = (480, 360)
    train_options: ClassVar[dict[str, Any] | None] = None
    trained: ClassVar[Mapping[str, Path]] = MappingProxyType({})  # policies that ship with the class, by name
    discretise: ClassVar[Any] = None  # a static method from observations to states below `num_states`
    num_states: ClassVar[int | None] = None

    rng: Rng
    steps: int  # steps completed in this episode
    turn: int  # the seat to act, in a game played in turns
    is_success: bool
    _finished: bool
    _winner: int

    def reset(self) -> None:
        """Set up an episode. Every field has just returned to its default."""

    def step(self, action: Any) -> None:
        """Advance the world by one action."""
        raise NotImplementedError

    def finish(self, *, success: bool | None = None, winner: int | None = None) -> None:
        """End the episode when this step returns: a true ending, after which nothing can be earned."""
        self._finished = True
        if success is not None:
            self.is_success = bool(success)
        if winner is not None:
            self._winner = winner


def bot(method: Function) -> Function:
    """Marks a method as a scripted player, compiled with the rules.

    It takes `seat` where there are several. It returns its choice where the action is one `Discrete`,
    and otherwise fills in a last parameter, `action`, in physical units.
    """
    method.is_bot = True  # type: ignore[attr-defined]
    return method


def safeguard(method: Function) -> Function:
    """Marks the method that corrects each action before `step`, in simulation and in a `luban.Controller`.

    It changes its parameter `action` in place or, where the action is one `Discrete`, returns the choice.
    """
    method.is_safeguard = True  # type: ignore[attr-defined]
    return method
