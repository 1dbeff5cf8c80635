from pathlib import Path

import numpy as np
import pytest

import luban

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_guide_begins_with_the_smallest_env():
    source = (EXAMPLES / "smallest.py").read_text()
    assert source in (EXAMPLES.parent / "docs/guide/first-env.md").read_text(encoding="utf-8")
    env = luban.make(f"{EXAMPLES}/smallest.py:Corridor")
    env.reset(seed=0)
    assert [env.step(action)[1:3] for action in (0, 1, 1, 1, 1, 1)] == [(0, False)] * 5 + [(1, True)]


def test_the_thermostats_baseline_holds_the_room():
    env = luban.make_vec(f"{EXAMPLES}/exercises/thermostat.py:Thermostat", 100)
    env.reset(seed=0)
    for _ in range(40):
        env.step(env.suggest("baseline"))
    assert env.get("inside") == pytest.approx(21, abs=1e-4)


@pytest.mark.parametrize(("name", "earned"), [("Farmable", 10), ("Courier", 0)])
def test_what_a_courier_earns_by_going_to_and_fro(name, earned):
    env = luban.make(
        f"{EXAMPLES}/exercises/courier.py:{name}", **({"discount": 1.0} if name == "Courier" else {})
    )
    env.reset(seed=0)
    assert sum(env.step(action)[1] for action in [1, 0] * 20) == pytest.approx(earned)


def test_the_stalls_baseline_earns_the_known_optimum():
    env = luban.make_vec(f"{EXAMPLES}/exercises/deadline.py:Stall", 20_000, autoreset_mode="Disabled")
    env.reset(seed=0)
    takings, ended = 0.0, np.zeros(20_000, bool)
    for _ in range(10):
        _, reward, terminated, _, _ = env.step(env.suggest("baseline"))
        takings, ended = takings + (reward * ~ended).mean(), ended | terminated
    assert ended.all()
    assert takings == pytest.approx(0.861, abs=0.005)  # Moser's problem with ten offers
