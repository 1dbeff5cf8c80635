"""Branches, loops and ways out, over variables that hold values of any kind."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from luban.compiler.emitting.builder import TYPES, ZEROS, BasicBlock, Builder, Condition
from luban.compiler.emitting.module import CAUSE_BITS, FIRST_EXCEPTION, LEAVES, UNLIKELY, Module, Place
from luban.compiler.knowledge.facts import Facts
from luban.compiler.knowledge.kinds import (
    BOOL,
    INT,
    MISSING,
    NONE,
    Kind,
    Number,
    Register,
    Union,
    Unsupported,
    Value,
    Virtual,
    const,
)
from luban.compiler.knowledge.sites import Fact

Variables = dict[tuple[int, Any], Value]  # by scope and name
Step = Callable[[], Any]


class Unreachable(Exception):
    """Nothing can follow, as after `return` or `raise`."""


class Refused(Unsupported):
    """With this code in it, no copy can run compiled."""


class End(NamedTuple):
    """A path that waits to be joined with others."""

    block: BasicBlock
    variables: Variables
    value: Value = NONE


class Function:
    """One Python function, for one row of argument kinds."""

    def __init__(self, python: Any, kinds: tuple[Kind, ...], number: int, caller: Place) -> None:
        self.python, self.kinds, self.caller = python, kinds, caller
        self.symbol = f'@"{python.__name__.encode("ascii", "replace").decode()}.{number}"'
        self.result = Fact()
        self.is_stale, self.is_open, self.is_recursive = True, False, False
        self.must_inline = Fact(False)  # it returns a closure or generator
        self.text = ""
        self.callees: dict[Function, None] = {}
        self.helpers: dict[str, str] = {}  # small functions that only its text refers to
        self.unsupported: dict[Place, None] = {}
        self.paths: dict[Any, int] = {}  # numbers for the places within it, which last from pass to pass
        self.notes: dict[int, Any] = {}  # by path, what earlier passes learnt

    @property
    def result_type(self) -> str:
        layout = self.result.value.layout if self.result.value else ""
        return "{" + ", ".join(["i64", *(TYPES[letter] for letter in layout)]) + "}"


class Flow(Builder):
    def __init__(self, module: Module, facts: Facts, function: Function) -> None:
        super().__init__(module)
        self.facts, self.function = facts, function
        self.result_type = function.result_type
        self.variables: Variables = {}
        self.place = function.caller
        self.path = 0
        self.catchers: tuple[list[End], ...] = ()
        self.frame: Any = None
        self.depth = 0  # how many run-time branches and loops are around this point
        self._visits: dict[Any, int] = {}
        self._scopes: dict[int, int] = {}  # in the order of their making
        self._scope_count = 0

    def convert(self, value: Value, kind: Kind) -> Value:
        raise NotImplementedError

    def here(self, label: Any) -> int:
        """A number for this point of the code, the same in every pass."""
        visit = self._visits[self.path, label] = self._visits.get((self.path, label), 0) + 1
        return self.function.paths.setdefault((self.path, label, visit), len(self.function.paths) + 1)

    def note(self, label: Any, make: Callable[[], Any]) -> Any:
        path = self.here(label)
        if path not in self.function.notes:
            self.function.notes[path] = make()
        return self.function.notes[path]

    def new_scope(self, label: Any) -> int:
        scope = self.here(label)
        self._scopes[scope], self._scope_count = self._scope_count, self._scope_count + 1
        return scope

    def close_scope(self, scope: int) -> None:
        self.variables = {key: value for key, value in self.variables.items() if key[0] != scope}

    @property
    def scopes_made(self) -> int:
        return self._scope_count

    def older(self, variables: Variables, scopes_made: int) -> Variables:
        """Without the variables of any scope that has been made since."""
        if scopes_made == self._scope_count:
            return variables
        return {key: value for key, value in variables.items() if self._scopes.get(key[0], 0) < scopes_made}

    def merge_older(self, ends: Sequence[End], scopes_made: int) -> Value:
        return self.merge([end._replace(variables=self.older(end.variables, scopes_made)) for end in ends])

    def park(self, value: Value = NONE) -> End:
        return End(self.block, dict(self.variables), value)

    def jump(self, ends: list[End], value: Value = NONE) -> NoReturn:
        ends.append(self.park(value))
        raise Unreachable

    def attempt(self, step: Step, ends: list[End], start: End | None = None, label: Any = None) -> None:
        """Write one path, and add it to `ends` if it goes on."""
        outer = self.path, self.place, self.catchers, self.frame, self.depth
        if start:
            self.block, self.variables = start.block, dict(start.variables)
            self.depth += 1
        if label is not None:
            self.path = self.here(label)
        try:
            ends.append(self.park(step() or NONE))
        except Unreachable:
            pass
        except Unsupported as error:
            self.give_up(error)
        except Exception as error:  # a fault of the compiler's must not cost the user a working env
            if os.environ.get("LUBAN_RAISE_COMPILER_FAULTS"):
                raise
            self.give_up(Unsupported(f"this does not compile ({type(error).__name__}: {error})"))
        finally:
            self.path, self.place, self.catchers, self.frame, self.depth = outer

    def give_up(self, error: Unsupported) -> None:
        place = self.place._replace(reason=str(error), is_fatal=isinstance(error, Refused))
        self.function.unsupported[place] = None
        self.exit(self.module.place(place) << CAUSE_BITS | LEAVES)

    def merge(self, ends: Sequence[End]) -> Value:
        if not ends:
            raise Unreachable
        if len(ends) == 1:
            self.block, self.variables = ends[0].block, dict(ends[0].variables)
            return ends[0].value
        merged: dict[Any, Value] = {}
        columns: dict[Any, tuple[Kind, list[Value]]] = {}
        for key in dict.fromkeys([None, *(key for end in ends for key in end.variables)]):
            values = [end.value if key is None else end.variables.get(key, MISSING) for end in ends]
            if all(value is values[0] or value == values[0] for value in values):
                merged[key] = values[0]
                continue
            kind = None
            for value in values:
                kind = self.facts.join(kind, value.kind)
            assert kind
            columns[key] = kind, values
        joined, sources = self.new_block(), []
        for at, end in enumerate(ends):
            self.block, self.variables = end.block, end.variables
            for kind, values in columns.values():
                values[at] = self.convert(values[at], kind)
            sources.append(self.block)
            self.end(f"br label {joined.name}")
        self.block = joined
        for key, (kind, values) in columns.items():
            rows = zip(*(value.registers for value in values), strict=True)
            merged[key] = Value(
                kind, tuple(self._phi(x, row, sources) for x, row in zip(kind.layout, rows, strict=True))
            )
        result = merged.pop(None)
        self.variables = merged
        return result

    def _phi(self, letter: str, row: Sequence[Register], sources: Sequence[BasicBlock]) -> Register:
        if all(register == row[0] for register in row):
            return row[0]
        pairs = ", ".join(f"[{r}, {block.name}]" for r, block in zip(row, sources, strict=True))
        return self.emit(f"phi {TYPES[letter]} {pairs}")

    def fork(self, condition: Condition, hint: str = "") -> tuple[End, End]:
        yes, no = self.new_block(), self.new_block()
        self.end(f"br i1 {condition}, label {yes.name}, label {no.name}{hint}")
        return End(yes, dict(self.variables)), End(no, dict(self.variables))

    def choose(self, condition: Condition, then: Step, otherwise: Step = lambda: NONE) -> Value:
        if isinstance(condition, bool):
            return (then if condition else otherwise)() or NONE
        ends: list[End] = []
        for start, step, label in zip(self.fork(condition), (then, otherwise), ("yes", "no"), strict=True):
            self.attempt(step, ends, start, label)
        return self.merge(ends)

    def switch(self, number: Register, cases: dict[int, Step]) -> Value:
        """The last case also takes any number that is not listed."""
        if isinstance(number, int) or len(cases) == 1:
            return cases.get(number, [*cases.values()][-1])() or NONE
        starts = {case: End(self.new_block(), self.variables) for case in cases}
        *listed, last = starts.items()
        labels = " ".join(f"i64 {case}, label {start.block.name}" for case, start in listed)
        self.end(f"switch i64 {number}, label {last[1].block.name} [{labels}]")
        ends: list[End] = []
        for case, step in cases.items():
            self.attempt(step, ends, starts[case], ("case", case))
        return self.merge(ends)

    def member(self, value: Value, kind: Kind) -> Value:
        return Value(kind, tuple(value.registers[at] for at in value.kind.places(kind.layout)))

    def dispatch(self, value: Value, step: Callable[[Value], Any]) -> Value:
        """Write `step` once for each kind that the value may have."""
        if not isinstance(value.kind, Union):
            return step(value) or NONE
        cases = {
            self.facts.tag(kind): lambda k=kind: step(self.member(value, k)) for kind in value.kind.members
        }
        return self.switch(value.register, cases)  # type: ignore[arg-type]

    def dispatch_all(self, values: Sequence[Value], step: Callable[[list[Value]], Any]) -> Value:
        at = next((at for at, value in enumerate(values) if isinstance(value.kind, Union)), None)
        if at is None:
            return step(list(values)) or NONE
        return self.dispatch(
            values[at], lambda one: self.dispatch_all([*values[:at], one, *values[at + 1 :]], step)
        )

    def is_among(self, value: Value, test: Callable[[Kind], bool]) -> Condition:
        """Whether the value's kind passes a test."""
        passing = [kind for kind in value.kind.members if test(kind)]
        if len(passing) in (0, len(value.kind.members)):
            return bool(passing)
        if 2 * len(passing) > len(value.kind.members):
            return self.negate(self.is_among(value, lambda kind: not test(kind)))
        found: Condition = False
        for kind in passing:
            found = self.either(found, self.compare(value.register, "==", self.facts.tag(kind)))
        return found

    def narrow(self, value: Value, test: Callable[[Kind], bool]) -> Value:
        """The value, where it is known that its kind passes a test."""
        members = [kind for kind in value.kind.members if test(kind)]
        if len(members) == len(value.kind.members):
            return value
        if len(members) == 1:
            return self.member(value, members[0])
        kind = Union(members)
        return Value(
            kind, (value.register, *(value.registers[at] for at in value.kind.places(kind.layout[1:])))
        )

    def kept(self, scope: int, name: Any) -> Value:
        """A variable of a generator. It is absent only on paths where the generator is too."""
        value = self.variables.get((scope, name), MISSING)
        return value if value == MISSING else self.narrow(value, lambda kind: kind != MISSING.kind)

    def loop(self, body: Step, changing: dict[Any, Kind] | None = None) -> None:
        """Repeat `body` until it jumps away. The caller joins the jumps. `changing` saves a pass."""
        carried: dict[Any, Kind] = self.note("loop", dict)
        for key, kind in (changing or {}).items():
            carried[key] = self.facts.join(carried.get(key), kind)
        for key in carried:
            carried[key] = self.facts.join(carried[key], self.variables.get(key, MISSING).kind)
        entering = {
            key: self.convert(self.variables.get(key, MISSING), kind) for key, kind in carried.items()
        }
        edges, header, outer_scopes = [(self.block, entering)], self.new_block(), self._scope_count
        self.end(f"br label {header.name}")
        phis = {key: Value(kind, tuple(self.name() for _ in kind.layout)) for key, kind in carried.items()}
        start, ends = End(header, self.variables | phis), list[End]()
        self.attempt(body, ends, start, "body")
        try:
            for end in ends:
                self.block, self.variables = end.block, end.variables
                self._widen_loop(carried, start.variables, outer_scopes)
                if not self.function.is_stale:
                    values = {k: self.convert(end.variables.get(k, phi), phi.kind) for k, phi in phis.items()}
                    edges.append((self.block, values))
                    self.end(f"br label {header.name}")
        except Unsupported as error:
            self.give_up(error)
        header.lines[:0] = [
            f"{name} = phi {TYPES[letter]} "
            + ", ".join(f"[{values[key].registers[at]}, {block.name}]" for block, values in edges)
            for key, phi in phis.items()
            for at, (name, letter) in enumerate(zip(phi.registers, phi.kind.layout, strict=True))
        ]

    def _widen_loop(self, carried: dict[Any, Kind], before: Variables, outer_scopes: int) -> None:
        for key, value in self.variables.items():
            old = before.get(key, MISSING)
            if value is old or value == old or self._scopes[key[0]] >= outer_scopes:
                continue
            if any(isinstance(kind, Virtual) for kind in value.kind.walk()):
                raise Unsupported("a function or generator made in a loop is kept for its next round")
            joined = self.facts.join(old.kind, value.kind)
            if key not in carried or joined != carried[key]:
                carried[key], self.function.is_stale = joined, True

    def count(
        self, length: Callable[[], Register], body: Callable[[Register], Any], changing: Any = None
    ) -> None:
        """Run `body` on 0, 1, 2 and so on. The test comes last, so that a loop that must run is known to."""
        done, key = list[End](), (self.new_scope("count"), "index")
        if (runs := self.compare(0, "<", length())) is False:
            return
        self.exit_unless(runs, done)

        def once() -> None:
            index = self.variables[key].register
            body(index)
            self.variables[key] = Value(INT, (following := self.add(index, 1),))
            self.exit_unless(self.compare(following, "<", length()), done)

        self.variables[key] = Value(INT, (0,))
        self.loop(once, {key: INT, **(changing or {})})
        self.merge_older(done, self._scopes[key[0]])

    def exit_unless(self, condition: Condition, ends: list[End]) -> None:
        if condition is False:
            self.jump(ends)
        if condition is not True:
            yes, no = self.fork(condition)
            ends.append(no)
            self.block = yes.block

    def boolean(self, condition: Condition, cls: type = bool) -> Value:
        if isinstance(condition, bool):
            return const(cls(condition))
        return Value(BOOL if cls is bool else Number(cls), (self.emit(f"zext i1 {condition} to i64"),))

    def exit(self, status: Register, registers: Sequence[Register] = ()) -> None:
        layout = self.function.result.value.layout if registers else ""
        result = self.emit(f"insertvalue {self.result_type} poison, i64 {status}, 0")
        for at, (letter, register) in enumerate(zip(layout, registers, strict=True), 1):
            result = self.emit(f"insertvalue {self.result_type} {result}, {TYPES[letter]} {register}, {at}")
        self.end(f"ret {self.result_type} {result}")

    def status(self, cause: int | type[BaseException]) -> int:
        if not isinstance(cause, int):
            known = self.facts.exceptions
            known.update(known.value + (cause,) * (cause not in known.value))
            cause = FIRST_EXCEPTION + known.value.index(cause)
        return self.module.place(self.place) << CAUSE_BITS | cause

    def throw(self, status: Register) -> NoReturn:
        if self.catchers and not (isinstance(status, int) and status % (1 << CAUSE_BITS) < FIRST_EXCEPTION):
            self.jump(self.catchers[-1], Value(INT, (status,)))
        self.exit(status)
        raise Unreachable

    def fail(self, cause: int | type[BaseException] = LEAVES) -> NoReturn:
        """Raise what Python would. Unless compiled code catches it, Python takes the step again."""
        self.throw(self.status(cause))

    def fail_if(self, condition: Condition, cause: int | type[BaseException] = LEAVES) -> None:
        self.unlikely(condition, lambda: self.fail(cause))

    def unlikely(self, condition: Condition, step: Step) -> None:
        """Take a way out, which does not come back."""
        if condition is True:
            step()
        elif condition is not False:
            yes, no = self.fork(condition, f", {UNLIKELY}")
            self.attempt(step, [], yes)
            self.block, self.variables = no.block, no.variables

    def zeros(self, layout: str) -> list[Register]:
        return [ZEROS[letter] for letter in layout]
