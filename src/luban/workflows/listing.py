"""`luban.list_envs`: the envs of Luban and of the packages that announce theirs."""

import inspect
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points

import gymnasium as gym
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from luban.adapters.registry import VECTOR_ENTRY_POINT
from luban.adapters.targets import load_target
from luban.engine.declared.blueprint import Blueprint
from luban.engine.declared.definition import OPTION_NAMES, Mode

ENTRY_POINTS = "luban.envs"
NOT_SETTINGS = {"rules", "compiled", "strict_masks", *OPTION_NAMES}


@dataclass(frozen=True)
class ListedEnv:
    """One env or, where `problem` says why it could not be read, one env or package."""

    id: str
    module: str  # the one to import, so that `module:id` works anywhere
    seats: int | None = None
    observation: spaces.Space | None = None  # None for an env that only declares it once built
    action: spaces.Space | None = None
    summary: str = ""
    problem: str = ""

    @property
    def target(self) -> str:
        return self.id if self.module in ("luban", self.id) else f"{self.module}:{self.id}"


def list_envs() -> list[ListedEnv]:
    """Luban's own envs, and then each installed package's. No env is compiled or built."""
    modules: dict[str, str] = {}
    broken = []
    with redirect_stdout(sys.stderr):
        for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
            before = set(gym.registry)
            try:
                entry.load()
            except (Exception, SystemExit) as error:
                broken.append(ListedEnv(entry.name, entry.name, problem=_said(error)))
                modules |= dict.fromkeys(gym.registry.keys() - before, "")  # registered before it failed
                continue
            own = (id for id, spec in gym.registry.items() if id not in before or _belongs(spec, entry))
            modules |= dict.fromkeys(own, entry.module)
        native = [id for id, spec in gym.registry.items() if spec.vector_entry_point == VECTOR_ENTRY_POINT]
        modules = {id: "luban" for id in native if id not in modules} | modules
        return [*(_describe(id, module) for id, module in modules.items() if module), *broken]


def _belongs(spec: EnvSpec, entry: EntryPoint) -> bool:
    """Whether an id is a package's, which may have been imported before."""
    creator = spec.kwargs["rules"] if spec.vector_entry_point == VECTOR_ENTRY_POINT else spec.entry_point
    module = creator if isinstance(creator, str) else getattr(creator, "__module__", "")
    package = entry.module.partition(".")[0]
    return package in (spec.namespace, module.partition(":")[0].partition(".")[0])


def _describe(id: str, module: str) -> ListedEnv:
    try:
        target = load_target(id)
        summary = inspect.cleandoc(target.creator.__doc__ or "").partition("\n")[0]
        if not target.luban_class:
            declared = (getattr(target.creator, f"{kind}_space", None) for kind in ("observation", "action"))
            observation, action = (space if isinstance(space, spaces.Space) else None for space in declared)
            return ListedEnv(id, module, 1, observation, action, summary)
        given = {name: value for name, value in gym.spec(id).kwargs.items() if name not in NOT_SETTINGS}
        blueprint = Blueprint(target.luban_class, given, Mode())
        return ListedEnv(
            id, module, blueprint.seats, blueprint.observation.space(), blueprint.action.space(), summary
        )
    except (Exception, SystemExit) as error:
        return ListedEnv(id, module, problem=_said(error))


def _said(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
