"""The sets of faulty and healthy envs, and how a report is scored against their (model-labelled) answers.

`cases/` holds pairs as files, and `reports/` pairs that were rebuilt from public bug reports.
Each `sets/NAME.toml` holds healthy envs, and edits that break them or that
change them harmlessly.
"""

import json
import multiprocessing
import os
import tempfile
import tomllib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from luban.adapters.targets.portable import Portable
from luban.doctor.catalogue import RULES
from luban.doctor.process.child import examine_with
from luban.doctor.process.job import Assignment
from luban.doctor.process.journal import Journal
from luban.doctor.process.supervisor import OFF_SCREEN

HERE = Path(__file__).parent
FOLDERS = {"first": "cases", "reports": "reports"}
HEADER = "import gymnasium as gym\nimport numpy as np\nfrom gymnasium import spaces\n\n"


@dataclass(frozen=True)
class Case:
    name: str
    source: str
    rule: str | None = None  # None for a healthy env
    also_ok: tuple[str, ...] = ()
    culprit: str | None = None

    def write(self, folder):
        path = Path(folder) / f"{self.name.replace('-', '_')}.py"
        path.write_text(self.source)
        return f"{path}:{'make' if 'def make(' in self.source else 'Env'}"

    def found(self, report):
        return [finding for finding in report.problems if finding.rule == self.rule]

    def named(self, report):
        return any((self.culprit or "") in finding.message for finding in self.found(report))

    def unrelated(self, report):
        return [finding for finding in report.problems if finding.rule not in (self.rule, *self.also_ok)]


def set_names():
    return [*FOLDERS, *sorted(path.stem for path in (HERE / "sets").glob("*.toml"))]


def load(name):
    if name not in FOLDERS:
        return _edited(tomllib.loads((HERE / "sets" / f"{name}.toml").read_text()))
    cases = []
    for pair in json.loads((HERE / FOLDERS[name] / "cases.json").read_text()):
        faulty, healthy = ((HERE / FOLDERS[name] / pair[side]).read_text() for side in ("faulty", "healthy"))
        cases.append(Case(pair["faulty"][:-3], faulty, pair["rule"], tuple(pair["also_ok"]), pair["culprit"]))
        cases.append(Case(pair["healthy"][:-3], healthy, also_ok=tuple(pair.get("healthy_has", ()))))
    return cases


def _edited(envs):
    cases = []
    for env, variants in envs.items():
        base = HEADER + variants.pop("source")
        cases.append(Case(env, base))
        for name, variant in variants.items():
            source = base
            for old, new in zip(variant["edit"][::2], variant["edit"][1::2], strict=True):
                assert old in source, (env, name, old)
                source = source.replace(old, new)
            labels = variant.get("rule"), tuple(variant.get("also_ok", ())), variant.get("culprit")
            cases.append(Case(f"{env}-{name}", source, *labels))
    return cases


def all_but(*rules):
    """What to ignore so that only the probes for these rules run."""
    return set(RULES) - set(rules)


def examine(target):
    """`luban.check` without its supervisor, in a fork of a process that has already imported the doctor."""
    context = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
    context.set_forkserver_preload(["luban.doctor.process.child", "pandas", "threadpoolctl"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_examine_here, target).result()


def _examine_here(target):
    os.environ.update(OFF_SCREEN)
    threadpool_limits(1)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, open(os.devnull, "w") as log:
        tempfile.tempdir = folder
        job = Assignment(Portable(target), seconds=300, patience=100, seed=0, ignore=frozenset())
        return examine_with(job, Journal(Path(folder) / "journal", create=True), log)
