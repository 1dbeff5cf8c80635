"""The table of probes, and what the doctor does about games, slow envs and errors that do not recur."""

import casebook
import pytest
from casebook import all_but

import luban
from luban.doctor.catalogue import RULES
from luban.doctor.probes.table import PROBES, schedule

ONE_ENTRY = """
from luban.doctor.probes.table import PROBES, Probe

def toy(lab):
    if lab.freezer is not None:  # which only the probe that it needs can have set
        lab.warn("obs-constant", "toy", f"the longest episode has {lab.horizon} steps")

PROBES.insert(0, Probe("toy", toy, "toying", 1, rules="obs-constant", needs="copying"))
"""


def test_a_probe_is_added_in_one_place(toy, tmp_path):
    target = toy()
    with (tmp_path / "toy.py").open("a") as file:  # the child process imports this file
        file.write(ONE_ENTRY)
    report = luban.check(target, ignore=all_but("obs-constant"))
    assert [finding.message for finding in report.findings] == ["the longest episode has 20 steps"]


def test_every_rule_has_a_probe_and_every_probe_follows_what_it_needs():
    checked = {rule for probe in PROBES for rule in probe.rules.split()}
    assert checked == set(RULES)
    for rule in RULES:
        names = [probe.name for probe in schedule([rule])]
        assert all(set(probe.needs.split()) <= set(names[:at]) for at, probe in enumerate(schedule([rule])))


def test_an_error_that_does_not_recur_is_only_a_warning(toy, tmp_path):
    target = toy(f"""
        def hook(self):
            if self.t == 9 and not os.path.exists({str(tmp_path / "once")!r}):
                os.mkdir({str(tmp_path / "once")!r})
                raise OSError("the licence server is busy")
    """)
    (finding,) = luban.check(target, ignore=all_but("action-crash")).findings
    assert (finding.severity, finding.seed) == ("warning", None)


def test_a_finding_about_the_observation_cites_a_line_that_builds_it(toy):
    target = toy("""
        def step(self, action):
            terminated = False
            if self.t > 5:
                terminated = True
            self.t += 1
            if terminated:
                return self.result(True)
            return self.result(False)
        def result(self, over):
            view = np.float32([self.t])
            return view, 0.0, over, False, {}
    """)
    (finding,) = luban.check(target, ignore=all_but("obs-out-of-bounds")).findings
    assert finding.code == "view = np.float32([self.t])"


def test_a_slow_env_gets_its_contract_and_seeding_checked_by_two_processes(toy):
    target = toy("""
        def hook(self):
            time.sleep(0.01)
            self.x = 1.5 if self.t == 19 else self.x
    """)
    report = luban.check(target, budget=12, ignore=all_but("obs-out-of-bounds", "obs-shape", "seed-ignored"))
    assert [finding.rule for finding in report.findings] == ["obs-out-of-bounds"]
    assert sorted(report.passed) == ["obs-shape", "seed-ignored"]


RACE = """
import luban

class Race(luban.Env):
    seats, action, max_steps, compiled = 2, luban.Discrete(3), 15, False
    places: luban.Array[float] = luban.array(2)
    mine: float = luban.observed(-20, 20)
    ahead: float = luban.reward()
    def reset(self):
        self.places[0] = self.places[1] = self.rng.uniform(-1, 1)
    def step(self, action):
        for seat in range(2):
            self.places[seat] += action[seat] - 1
            self.ahead[seat] = -abs(self.places[seat]) / 9
    def observe(self, seat):
        self.mine = self.places[{whose}]
"""


@pytest.mark.parametrize(("whose", "rules"), [("seat", []), ("0", ["shared-view"])])
def test_every_seat_of_a_luban_game_is_taken(tmp_path, whose, rules):
    (tmp_path / "race.py").write_text(RACE.format(whose=whose))
    report = luban.check(tmp_path / "race.py", ignore=all_but("shared-view"))
    assert [finding.rule for finding in report.findings] == rules
    assert not report.unfinished


def test_a_declared_table_may_be_seen_ahead(tmp_path):
    case = next(case for case in casebook.load("reports") if case.name == "grainwindow_a")
    (path := tmp_path / "grain.py").write_text(f"{case.source}\n    forecasts = ['prices']\n")
    assert luban.check(path, ignore=all_but("look-ahead")).passed == ["look-ahead"]
