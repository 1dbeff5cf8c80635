"""Takes an env out of a script that also trains or plays it, without running that part."""

import ast
import dis
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

RUNS = {"step", "learn", "train", "fit", "run", "play", "check_env", "evaluate_policy", "assert_healthy"}
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)


@dataclass
class TopLevel:
    """One statement at the top level of a file."""

    node: ast.stmt
    reads: set[str]  # global names, also from within its functions
    binds: set[str]
    calls: set[str]  # the last part of each name that it calls

    @property
    def is_env(self) -> bool:
        return isinstance(self.node, ast.ClassDef) and any(
            isinstance(member, ast.FunctionDef) and member.name == "step" for member in self.node.body
        )


def without_running(tree: ast.Module, wanted: str = "") -> int | None:
    """Cut from `tree` what would run the env, and give the line of that. `wanted` names what must stay.

    A missing library that only other parts of the file use is no longer an error either.
    """
    statements = [_described(node) for node in tree.body]
    envs = {name for each in statements if each.is_env for name in each.binds}
    if not envs:
        return None
    after = statements[next(i for i, each in enumerate(statements) if each.is_env) :]
    defined = [each for each in statements if isinstance(each.node, DEFINITIONS)]
    loose = [
        each for each in after if not isinstance(each.node, DEFINITIONS + IMPORTS) and not _is_guard(each)
    ]
    makers = _spread(envs | {"make"}, [each for each in statements if not _is_guard(each)])
    runners = _spread(set(), [each for each in defined if not each.is_env], RUNS)
    runs = [
        each
        for each in loose
        if (each.reads | each.calls) & makers
        and each.calls & (RUNS | runners)
        and "register" not in each.calls
    ]
    roots = envs | {wanted} | {n for each in loose if "register" in each.calls for n in each.reads}
    needed, kept = _needed(roots, statements, runs, makers - envs)
    if runs := [each for each in runs if each not in kept]:
        statements = [each for each in statements if each not in loose or each in kept]
    ran = [each for each in statements if not isinstance(each.node, DEFINITIONS) and not _is_guard(each)]
    needed = _needed(needed | {name for each in ran for name in each.reads}, statements, [], set())[0]
    used = {name.id for name in ast.walk(tree) if isinstance(name, ast.Name)}
    spare = [each for each in statements if not each.binds & needed]
    imports = [each for each in spare if isinstance(each.node, IMPORTS) and each.binds & used]
    lacking = _spread({name for each in imports for name in each.binds}, spare)
    users = [each for each in spare if isinstance(each.node, DEFINITIONS) and each.reads & lacking]
    tree.body = [
        _optional(each.node) if each in imports or each in users else each.node for each in statements
    ]
    return runs[0].node.lineno if runs else None


def _needed(
    names: set[str], statements: list[TopLevel], runs: list[TopLevel], instances: set[str]
) -> tuple[set[str], list[TopLevel]]:
    """All the names that `names` rest on, and the statements that set or may change them."""
    imported = {name for each in statements if isinstance(each.node, IMPORTS) for name in each.binds}
    bound = {name for each in statements for name in each.binds}
    kept: list[TopLevel] = []
    while True:
        more = [
            each
            for each in statements
            if each not in kept
            and not _is_guard(each)
            and (
                (each.binds & names and (each not in runs or not _bound_elsewhere(each, names, statements)))
                or "register" in each.calls
                or (
                    _changed_by(each.node) & (names & bound) - imported
                    and each not in runs
                    and not each.reads & instances
                )
            )
        ]
        if not more:
            return names, kept
        kept += more
        names = names.union(*(each.reads for each in more))


def _bound_elsewhere(run: TopLevel, names: set[str], statements: list[TopLevel]) -> bool:
    return run.binds & names <= {name for each in statements if each is not run for name in each.binds}


def _changed_by(statement: ast.stmt) -> set[str]:
    """The names whose items or attributes a statement assigns, or whose methods it calls."""
    names = set()
    for node in () if isinstance(statement, DEFINITIONS) else ast.walk(statement):
        target = node.func if isinstance(node, ast.Call) else node
        if isinstance(target, ast.Attribute | ast.Subscript) and (
            target is not node or isinstance(target.ctx, ast.Store)
        ):
            names |= {part.id for part in ast.walk(target.value) if isinstance(part, ast.Name)}
    return names


def _spread(names: set[str], statements: list[TopLevel], calls: frozenset | set = frozenset()) -> set[str]:
    """`names`, and all that is bound by a statement that uses one of them or makes one of `calls`."""
    while more := {
        name
        for each in statements
        if (each.reads | each.calls) & names or each.calls & calls
        for name in each.binds - names
    }:
        names = names | more
    return names


def _described(node: ast.stmt) -> TopLevel:
    code = compile(ast.Module([node], []), "<script>", "exec", dont_inherit=True)
    reads = {step.argval for step in _instructions(code) if step.opname in ("LOAD_NAME", "LOAD_GLOBAL")}
    binds = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_NAME"}
    binds |= {step.argval for step in _instructions(code) if step.opname == "STORE_GLOBAL"}
    called = [each.func for each in ast.walk(node) if isinstance(each, ast.Call)]
    calls = {getattr(function, "attr", None) or getattr(function, "id", "") for function in called}
    return TopLevel(node, reads, binds, calls)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _is_guard(statement: TopLevel) -> bool:
    return isinstance(statement.node, ast.If) and "__name__" in ast.unparse(statement.node.test)


def _optional(node: ast.stmt) -> ast.stmt:
    is_import = isinstance(node, IMPORTS)
    if is_import and {"gym", "__future__"} & set(ast.unparse(node).replace(".", " ").split()):
        return node
    error = ast.Name("ModuleNotFoundError" if is_import else "NameError", ast.Load())
    handler = ast.ExceptHandler(error, None, [ast.Pass()])
    return ast.fix_missing_locations(ast.copy_location(ast.Try([node], [handler], [], []), node))
