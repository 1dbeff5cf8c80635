"""Reads and checks what a class declares: its fields, action, hooks, bots and settings."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from luban.engine.capture import Reach
from luban.engine.declared.observations import lay_out_observation
from luban.engine.declared.settings import Constants, Setting, setting_of
from luban.engine.declared.windows import STARTS, cut_beforehand, lay_out_windows
from luban.engine.memory.layout import FLOAT, INT, Planner, Scalar, is_object, paths_in, scalar_of
from luban.errors import DefinitionError, InputError, suggest
from luban.model.actions import lay_out_action
from luban.model.declarations import Declaration, declarations_of, mistake_in
from luban.model.derived import resolve
from luban.model.env import Env
from luban.model.fields import Range, Role
from luban.model.rng import Rng
from luban.tables.named import rows_of
from luban.tables.periods import Rows, check_series

MAX_SEATS = 1024
HOOKS = ("reset", "step", "observe", "legal", "potential", "redraw_hidden")
ENV_NAMES = {*Env.__annotations__, *HOOKS, "finish", "draw"}
OPTION_NAMES = {
    "render_mode",
    "num_envs",
    "autoreset_mode",
    "max_episode_steps",
    "threads",
    "count_clipped",
    "strict_masks",
    "solo",
    "rules",
    "table_rows",
}
OWNED_INFO_KEYS = {
    *("episode", "final_obs", "final_info", "final_observation", "terminal_observation", "env_id"),
    *("action_mask", "reward_terms", "outcome", "illegal_actions"),
}


@dataclass(frozen=True)
class Mode:
    """The choices, other than constants, that change the code."""

    solo: bool = True  # one agent, with bots in any other seats
    count_clipped: bool = False
    strict_masks: bool = False


class Definition:
    def __init__(
        self, cls: type[Env], values: Mapping[str, Any], mode: Mode, table_rows: Rows | None = None
    ) -> None:
        if not (isinstance(cls, type) and issubclass(cls, Env)):
            raise InputError(f"expected a subclass of luban.Env, not {cls!r}")
        self.cls, self.mode = cls, mode
        self.declarations = declarations_of(cls)
        self._check_names()
        self._constants = Constants(
            self.declarations, values, cut_beforehand(self.declarations, values, table_rows)
        )
        self.constants = {
            field.name: getattr(self._constants, field.name) for field in self._with(Role.CONSTANT)
        }
        self.tables = {field.name: getattr(self._constants, field.name) for field in self._with(Role.TABLE)}
        self._fit_windows(table_rows)
        self.seats: int = self._count("seats", MAX_SEATS)
        self.max_steps: int | None = None if cls.max_steps is None else self._count("max_steps", 1 << 62)
        self.has_bot_seats = mode.solo and self.seats > 1
        self.lead = () if mode.solo else (self.seats,)  # the seat axis of per-agent columns
        try:
            self.action = lay_out_action(resolve(cls.action, self._constants), self._constants)
        except DefinitionError as error:
            raise mistake_in(cls, "action", str(error)) from None

        self.terms = [field.name for field in self._with(Role.REWARD)]
        self.metrics = [field.name for field in self._with(Role.METRIC)]
        self.infos = [field.name for field in self._with(Role.INFO)]
        self.hooks = {hook for hook in HOOKS if hasattr(cls, hook)}
        self.masked, self.shaped = "legal" in self.hooks, "potential" in self.hooks
        self.bots = ["random", *self._bots()]
        self.safeguard = self._safeguard()
        self._check_signatures()

        planner = Planner(self._constants)
        plain = self._with(Role.STATE, Role.METRIC, Role.INFO)
        self.objects = [field for field in plain if not cls.compiled and _is_plain_object(field)]
        self.slots = [planner.slot(field) for field in plain if field not in self.objects]
        self.observation = lay_out_observation(cls, self.slots, planner)
        self.rng = planner.struct(Rng)
        enums = [*planner.enums, *(head.enum for head in self.action.heads)]
        self.reach = Reach([cls, *planner.structs, *filter(None, enums)], cls.compiled)
        for name in (*HOOKS, *self.bots[1:], *filter(None, [self.safeguard])):
            self.reach.attribute(name)
        mentioned = self.reach.mentioned
        self.in_turns = self.seats > 1 and ("turn" in mentioned if cls.in_turns is None else cls.in_turns)
        self.has_success = bool(mentioned & {"success=", "is_success"})
        self.has_winner = "winner=" in mentioned
        self.settings = {setting.name: setting for setting in self._settings()}
        self.check_setting_names(values.keys() - self.constants.keys() - self.tables.keys())

    @property
    def open_settings(self) -> list[str]:
        """The settings that mean something in this mode."""
        unused = ("opponent", "seat") if self.seats > 1 and not self.mode.solo else ()
        return [name for name in self.settings if name not in unused]

    @property
    def field_paths(self) -> list[str]:
        """Each field that holds numbers, with those inside structs as `vans.need_kwh`."""
        return [path for slot in self.slots for path in paths_in(slot.name, slot.kind)]

    def check_setting_names(self, names: Any) -> None:
        for name in sorted(set(names) - set(self.open_settings)):
            if name in self.constants or name in self.tables:
                raise InputError(f"{name} is fixed when the env is made; make a new env to change it")
            known = [*self.open_settings, *self.constants, *self.whole_tables]
            raise InputError(f"{self.cls.__name__} has no setting {name!r}. {suggest(name, known)}")

    def _fit_windows(self, rows: Rows | None) -> None:
        self.windows = lay_out_windows(self.declarations, self._constants, rows)
        self.whole_tables = dict(self.tables)
        if self.windows:
            name = self.windows.table
            if rows:  # so that reading on into the next period raises
                self.tables[name] = rows_of(self.tables[name], 0, rows[1])
            self.tables[STARTS] = self.windows.starts
            return
        for name, table in self.tables.items():
            if any(heading.kind == "time" for heading in getattr(table, "headings", ())):
                check_series(name, table.times)

    def _with(self, *roles: Role) -> list[Declaration]:
        return [field for field in self.declarations.values() if field.field.role in roles]

    def _count(self, option: str, most: int) -> int:
        try:
            count = resolve(getattr(self.cls, option), self._constants)
        except (DefinitionError, AttributeError) as error:
            raise mistake_in(self.cls, option, str(error)) from None
        if not isinstance(count, int | np.integer) or not 1 <= count <= most:
            raise mistake_in(
                self.cls, option, f"{option} must be a whole number from 1 to {most:,}, not {count!r}"
            )
        return int(count)

    def _marked(self, mark: str) -> list[str]:
        names = dict.fromkeys(name for base in reversed(self.cls.__mro__) for name in vars(base))
        return [name for name in names if getattr(getattr(self.cls, name, None), mark, False) is True]

    def _safeguard(self) -> str | None:
        names = self._marked("is_safeguard")
        if names and (len(names) > 1 or self.seats > 1):
            raise mistake_in(
                self.cls, names[-1], "an env may have one safeguard, and only if it has one seat"
            )
        return names[0] if names else None

    def _bots(self) -> list[str]:
        bots = self._marked("is_bot")
        if "random" in bots:
            raise mistake_in(self.cls, "random", "a bot named random is built in; give this one another name")
        return bots

    def _settings(self) -> Iterator[Setting]:
        for field in self._with(Role.SETTING):
            if (scalar := scalar_of(field.annotation)) is None:
                raise field.mistake(
                    "a setting is a float, int, bool or enum. For others use luban.constant or table"
                )
            yield setting_of(field, scalar, self._constants)
        built_in = [Setting(f"{f.name}_weight", FLOAT, f.field.weight) for f in self._with(Role.REWARD)]
        if self.shaped:
            built_in += [Setting("discount", FLOAT, 0.99, 0, 1), Setting("shaping_weight", FLOAT, 1.0)]
        if self.windows:
            last = len(self.windows.starts) - 1
            built_in.append(Setting("window", INT, Range(0, last), 0, last))
        if self.seats > 1:
            opponents = IntEnum("Opponent", self.bots, start=0)  # type: ignore[misc]
            built_in.append(Setting("opponent", Scalar(INT.dtype, opponents), self.cls.default_opponent))
            built_in.append(Setting("seat", INT, Range(0, self.seats - 1), 0, self.seats - 1))
        for setting in built_in:
            taken = self.declarations.get(setting.name)
            if taken and taken.field.role in (Role.SETTING, Role.CONSTANT, Role.TABLE):
                raise taken.mistake(
                    f"Luban adds the setting {setting.name} itself; give this one another name"
                )
            yield setting

    def _check_names(self) -> None:
        for name, field in self.declarations.items():
            role = field.field.role
            if name in ENV_NAMES or (role is Role.REWARD and name == "shaping"):
                raise field.mistake(f"luban.Env already uses the name {name}; give this {role.value} another")
            if role in (Role.SETTING, Role.CONSTANT, Role.TABLE) and name in OPTION_NAMES:
                raise field.mistake(
                    f"{name} is an argument of make and make_vec; give this {role.value} another name"
                )
            if role in (Role.METRIC, Role.INFO) and (name in OWNED_INFO_KEYS or name.startswith("_")):
                raise field.mistake(
                    f"the info key {name!r} belongs to Luban or to a training library; rename it"
                )
            if role is Role.REWARD and scalar_of(field.annotation) not in (FLOAT, None):
                raise field.mistake("a reward term is a float")

    def _check_signatures(self) -> None:
        if self.cls.step is Env.step:
            raise mistake_in(self.cls, "", "write the rules in a method `step(self, action)`")
        if not self.terms:
            raise mistake_in(self.cls, "", "declare a reward term, as `score: float = luban.reward()`")
        seat = ["seat"] if self.seats > 1 else []
        wanted = {
            "reset": [],
            "step": ["action"],
            "observe": seat,
            "legal": [*seat, "mask"],
            "potential": seat,
            "redraw_hidden": seat,
        }
        wanted |= {bot: seat if self.action.bare else [*seat, "action"] for bot in self.bots[1:]}
        wanted |= {self.safeguard: ["action"]} if self.safeguard else {}
        for name, parameters in wanted.items():
            try:
                if hasattr(self.cls, name):
                    inspect.signature(getattr(self.cls, name)).bind("self", *parameters)
            except TypeError:
                advice = f"write it as `def {name}({', '.join(['self', *parameters])}):`"
                raise mistake_in(self.cls, name, advice) from None


def _is_plain_object(field: Declaration) -> bool:
    return is_object(field) and field.field.role is Role.STATE and not field.field.sight
