"""Pieces of rules from the language's corners give plain Python's answer, or an error that names their line.

Each probe in `probes.txt` is the body of a step. Only one that is marked `may fail` can give the error.
"""

import functools
import linecache
import re
import textwrap
import warnings
from pathlib import Path

import numpy as np
import pytest

import luban
from luban.engine import runners
from luban.engine.object_backend.kernel import ObjectKernel

HEADER, *SECTIONS = Path(__file__).with_name("probes.txt").read_text().split("\n## ")
BODIES = {section.split()[0]: section.partition("\n")[2] for section in SECTIONS}
MAY_FAIL = [section.split()[0] for section in SECTIONS if section.partition("\n")[0].endswith("may fail")]
MUST_BE_RIGHT = tuple(name for name in BODIES if name not in MAY_FAIL)


@functools.cache
def module_of(names):
    """Probes share one class, which compiles faster than one for each. The action chooses among them."""
    source = HEADER + "\n"
    for name in names:
        source += f"def {name}(self, n, x):\n{textwrap.indent(BODIES[name], '    ')}\n"
    source += "def run(self, probe):\n    n = self.three\n"
    source += "".join(f"    if probe == {i}: {name}(self, n, n / 2)\n" for i, name in enumerate(names))
    scope = {"__name__": "probes", "COUNT": len(names)}
    exec(compile(source, "probes.py", "exec"), scope)
    return source, scope


@functools.cache
def env_of(names, compiled):
    return luban.make(module_of(names)[1]["Declared"], compiled=compiled)


def outcome(run):
    with warnings.catch_warnings(action="ignore"):
        try:
            return run()
        except Exception as error:
            return error


def outcomes(names, name, compiled):
    def in_python():
        scope = module_of(names)[1]
        scope["run"](plain := scope["Plain"](), names.index(name))
        return np.array(plain.out, float)

    def in_luban():
        env = env_of(names, compiled)
        env.reset(seed=0)
        env.step(names.index(name))
        return env.get("out")

    return outcome(in_python), outcome(in_luban)


@pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "interpreted"])
@pytest.mark.parametrize("name", BODIES)
def test_a_probe(name, compiled):
    names = (name,) if name in MAY_FAIL else MUST_BE_RIGHT
    expected, found = outcomes(names, name, compiled)
    if isinstance(found, Exception):
        assert name in MAY_FAIL or type(found) is type(expected), found
        line = module_of(names)[0].splitlines()[int(re.search(r"probes\.py:(\d+)", str(found))[1]) - 1]
        assert line.strip() in BODIES[name], found
    else:
        assert not isinstance(expected, Exception), expected
        np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "interpreted"])
@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("self.out[0] = np.count_nonzero(self.ks == Kind.A)", "IntEnum, or compare the items in a loop"),
        ("self.out[0] = (Kind.A != self.ks).sum()", "IntEnum, or compare the items in a loop"),
        ("self.three = self.k", "Use its .value"),
        ("self.out[0] = self.k", "Use its .value"),
        ("self.u8[:3] = self.ks", "Use its .value"),
        ("self.u8[:2] = [self.k, Kind.B]", "Use its .value"),
    ],
)
def test_a_plain_enum_is_refused_where_it_would_pass_for_a_number(line, remedy, compiled):
    source = f"{HEADER}\ndef run(self, probe):\n    {line}\n"
    scope = {"__name__": "probes", "COUNT": 1}
    exec(compile(source, "probes.py", "exec"), scope)
    with pytest.raises(luban.DefinitionError, match=remedy) as raised:
        env = luban.make(scope["Declared"], compiled=compiled)
        env.reset(seed=0)
        env.step(0)
    assert f"probes.py:{len(source.splitlines())}" in str(raised.value)


ONLY_FOR_NUMBA = (
    *("iterators_are_used_up", "generator_used_twice", "strict_zip_of_iterators"),
    *("enum_arrays_rearranged", "enum_arrays_are_true", "enum_order", "enum_as_an_index"),
)
MAY_STOP = [*MAY_FAIL, "small_arrays_wrap", "nan_wins"]


def test_the_probes_with_the_compiler_for_objects(monkeypatch):
    names = tuple(name for name in BODIES if name not in ONLY_FOR_NUMBA)
    source = module_of(names)[0]
    monkeypatch.setitem(
        linecache.cache, "probes.py", (len(source), None, source.splitlines(True), "probes.py")
    )
    monkeypatch.setattr("luban.compiler.reading.source._TEXTS", {})  # other probes had no source
    monkeypatch.setattr(runners, "compiled_runner", ObjectKernel)
    for name in names:
        expected, found = outcomes(names, name, compiled=True)
        if isinstance(found, Exception):
            assert name in MAY_STOP or type(found) is type(expected), (name, found)
            assert str(found).splitlines()[-1].strip() in BODIES[name], (name, found)
        else:
            np.testing.assert_allclose(found, expected, rtol=1e-12, err_msg=name)
