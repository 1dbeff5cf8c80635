"""Envs that hang, die, flood or cannot be loaded."""

import psutil
import pytest
from casebook import all_but

import luban
from luban.errors import InputError


def only(report):
    (finding,) = report.problems
    return finding


@pytest.mark.parametrize(
    ("line", "cause"),
    [("os._exit(7)", "exit code 7"), ("os.abort()", "SIGABRT"), ("while True: pass", "hangs")],
)
def test_a_death_in_step_is_a_finding_that_reproduces(toy, line, cause):
    report = luban.check(toy(f"def hook(self):\n    if self.t == 13:\n        {line}"), budget=6)
    finding = only(report)
    assert (finding.rule, finding.seed, len(finding.actions)) == ("action-crash", 0, 13)
    assert cause in finding.message
    assert "seed-ignored" in {skip.rule for skip in report.skipped}


def test_a_death_in_render_does_not_hide_later_faults(toy):
    target = toy("""
        kept = []
        def render(self):
            os.abort()
        def hook(self):
            self.kept.append([self.x])
    """)
    report = luban.check(target, ignore=all_but("render-broken", "memory-growth"))
    assert [(finding.rule, finding.severity) for finding in report.findings] == [
        ("render-broken", "error"),
        ("memory-growth", "warning"),
    ]
    assert report.findings[0].code == "os.abort()"


def test_an_env_that_eats_memory_is_stopped(toy):
    target = toy(
        "def hook(self):\n    kept = []\n    while len(kept) < 150: "
        "kept.append(np.ones(10**6))\n    time.sleep(9)"
    )
    finding = only(luban.check(target, memory_gb=0.4))
    assert finding.rule == "memory-growth"
    assert "limit of 0.4 GB" in finding.message


def test_no_process_is_left_behind(toy, tmp_path):
    target = toy(f"""
        def __init__(self):
            import subprocess
            helper = subprocess.Popen(["sleep", "60"], start_new_session=True)
            with open({str(tmp_path / "pids")!r}, "a") as file:
                print(helper.pid, file=file)
    """)
    assert only(luban.check(target, ignore=all_but("resource-leak"))).rule == "resource-leak"
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    _, alive = psutil.wait_procs([psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)], timeout=0.5)
    assert pids
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def test_a_slow_env_gets_progress_and_an_honest_list(toy):
    seen = []
    report = luban.check(
        toy("def hook(self): time.sleep(0.05)"), budget=3, progress=lambda *now: seen.append(now)
    )
    assert 0 < report.steps < 1000
    assert any(doing == "exploring" and steps for doing, _, steps in seen)
    assert "obs-shape" not in report.passed
    assert "time ran out" in next(skip.reason for skip in report.skipped if skip.rule == "idle-wins")
    assert not report.problems


def test_a_reset_that_sometimes_fails(toy):
    target = toy("""
        def reset(self, *, seed=None, options=None):
            result = super().reset(seed=seed)
            return result if self.x < 0.9 else sys.exit("no room")
    """)
    assert "no room" in only(luban.check(target, ignore=all_but("reset-crash"))).message


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("def __init__(self, size): pass", r"'size'.*--set name=value"),
        ("def __init__(self): raise OSError('no licence')", r"OSError: no licence \(.*toy.py:\d+\)"),
        ("os._exit(3)", "loading it ends the process with exit code 3"),
        ("os.abort()", r"(?s)SIGABRT.*toy.py:\d+ \| os.abort"),
        ("def oops(:", "SyntaxError"),
        ("action_space = None", "--action-space"),
    ],
)
def test_what_cannot_be_loaded_names_the_cause(toy, body, cause):
    with pytest.raises(InputError, match=cause):
        luban.check(toy(body))


@pytest.mark.parametrize(
    "options", [{"budget": 0}, {"budget": float("nan")}, {"ignore": ["obs-scael"]}, {"seed": -1}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        luban.check("CartPole-v1", **options)


def test_a_wrong_shape_does_not_hide_a_seeding_fault(toy):
    target = toy("""
        observation_space = gym.spaces.Box(-1.0, 1.0, (2,), np.float32)
        def hook(self):
            self.x *= np.random.random()
    """)
    report = luban.check(target, ignore=all_but("obs-shape", "global-rng"))
    assert [finding.rule for finding in report.findings] == ["obs-shape", "global-rng"]


def test_a_slow_env_still_has_its_seeding_checked(toy):
    target = toy("""
        def hook(self):
            time.sleep(0.05)
            self.x *= np.random.default_rng().random()
    """)
    assert only(luban.check(target, budget=8, ignore=all_but("seed-ignored"))).rule == "seed-ignored"
