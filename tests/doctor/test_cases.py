"""A faulty env for each rule, and every healthy one. benchmarks/doctor.py runs every case in full."""

import casebook
import numpy as np
import pytest

import luban
from luban.adapters.targets import load_target
from luban.doctor.catalogue import RULES

CASES = {case.name: case for name in casebook.set_names() for case in casebook.load(name)}
FAULTY = [case.name for name in casebook.FOLDERS for case in casebook.load(name) if case.rule]
ADDED = [
    *("lift-total", "kiln-ez", "bakery-nomove", "golf-gimme", "shares-yesterday", "household-future"),
    *("tug-backwards", "tug-restarts", "tug-overwritten", "dish-winds", "sluice-inner", "hives-air"),
    *("sticks-never", "sticks-second", "gliders-unpaid", "gliders-third"),
]
HEALTHY = [name for name, case in CASES.items() if not case.rule]


@pytest.mark.parametrize("name", FAULTY + ADDED)
def test_the_fault_is_found_and_its_culprit_named(name, tmp_path):
    case = CASES[name]
    report = luban.check(case.write(tmp_path), ignore=casebook.all_but(case.rule), budget=300)
    assert case.named(report), report
    assert all(finding.line for finding in case.found(report))


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_env_raises_no_alarm(name, tmp_path):
    case = CASES[name]
    report = casebook.examine(case.write(tmp_path))
    assert not case.unrelated(report) and not report.unfinished, report
    listed = {*report.passed, *(each.rule for each in report.skipped + report.findings)}
    assert listed == set(RULES)
    assert {"obs-shape", "seed-ignored"} <= listed - {skip.rule for skip in report.skipped}


def test_a_finding_reproduces_and_every_run_is_the_same(tmp_path):
    target = CASES["junction_b"].write(tmp_path)
    first, second = (luban.check(target) for _ in range(2))
    assert (first.findings, first.steps) == (second.findings, second.steps)
    (finding,) = first.problems
    env = load_target(target).make()
    env.reset(seed=finding.seed)
    largest = [np.max(env.step(action)[0]) for action in finding.actions]
    assert largest[-1] > 1 >= max(largest[:-1])


def test_every_label_is_a_rule():
    assert {rule for case in CASES.values() for rule in (case.rule, *case.also_ok) if rule} <= set(RULES)
