"""The command line, the Python calls and the three forms of a report."""

import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from casebook import all_but

import luban
from luban.cli import main
from luban.doctor.catalogue import reference

HOSTILE = "<script>alert(1)</script> [bold]x[/bold] \x1b[2J"
QUICK = all_but("obs-scale", "action-crash", "legacy-api", "obs-constant", "action-enumerates")


def run(capfd, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(arguments))
    return (stop.value.code or 0, *capfd.readouterr())


def test_json_is_one_object_and_the_envs_text_stays_text(toy, tmp_path, capfd):
    target = toy(
        f"def hook(self):\n    os.write(1, b'{{noise')\n    if self.t == 3: raise ValueError({HOSTILE!r})"
    )
    page = tmp_path / "report.html"
    code, out, _ = run(capfd, "check", target, "--json", "--html", str(page), "--ignore", ",".join(QUICK))
    report = json.loads(out)
    assert code == 1
    assert {"rule", "severity", "message", "file", "line"} <= report["findings"][0].keys()
    assert HOSTILE in report["findings"][0]["message"]
    assert report["skipped"][0].keys() == {"rule", "reason", "unfinished"}

    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, *dict(attributes)))
    parser.feed(page.read_text())
    assert sum(tag[0] == "svg" for tag in tags) == 2
    assert not {"script", "src", "href"} & {word for tag in tags for word in tag}

    text = str(luban.doctor.Report.from_dict(report))
    assert "\x1b" not in text
    assert "[bold]x[/bold]" in text


def test_exit_codes(toy, capfd):
    target = toy("action_space = gym.spaces.Box(0, 9, ())")
    ignore = ("--ignore", ",".join(all_but("action-scale")))
    assert run(capfd, "check", target, *ignore)[0] == 0
    assert run(capfd, "check", target, *ignore, "--strict")[0] == 1
    code, _, error = run(capfd, "check", "missing.py:Env")
    assert code == 2
    assert "there is no file" in error


def test_html_never_overwrites_the_env(toy, capfd):
    target = toy()
    assert run(capfd, "check", target, "--html", target.removesuffix(":Env"))[0] == 2


def test_explain(capfd):
    assert "How to mend it" in run(capfd, "explain", "idle-wins")[1]
    code, _, error = run(capfd, "explain", "idle-win")
    assert code == 2
    assert "Did you mean 'idle-wins'" in error


def test_the_reference_is_current():
    assert (Path(__file__).parents[2] / "docs" / "rules.md").read_text() == reference()


class Dial(gym.Env):
    action_space = gym.spaces.Discrete(21)
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)

    def __init__(self, unit=1.0):
        self.unit = unit

    def reset(self, *, seed=None, options=None):
        self.x = self.t = 0
        return np.float32([0, 1]), {}

    def step(self, action):
        self.x, self.t = self.x + (action - 10) / 100, self.t + 1
        return np.float32([self.x * self.unit, 1]), 0.0, False, self.t >= 20, {}


def test_assert_healthy_takes_a_class_from_a_test_file():
    report = luban.assert_healthy(Dial, ignore=QUICK)
    assert {finding.rule for finding in report.findings} == {"obs-constant", "action-enumerates"}


@pytest.mark.parametrize("target", [Dial(1e4), lambda: Dial(1e4), "Dial-v0"])
def test_instances_functions_and_ids_keep_their_settings(target, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Dial-v0", Dial, kwargs={"unit": 1e4})
    monkeypatch.setitem(gym.registry, spec.id, spec)
    with pytest.raises(AssertionError, match="obs-scale"):
        luban.assert_healthy(target, ignore=QUICK)


class Bare:
    def reset(self):
        self.t = 0
        return [0.0]

    def step(self, action):
        self.t += 1
        return [500.0 * action], 0, self.t == 5, {}


def test_a_bare_class_is_examined_through_the_adapter():
    report = luban.check(Bare, action_space="Discrete(2)", ignore=QUICK)
    assert {finding.rule for finding in report.problems} == {"legacy-api", "obs-scale"}


def test_a_survival_task_may_pay_a_constant():
    report = luban.check("CartPole-v1", ignore=all_but("reward-constant", "vector-autoreset"))
    assert set(report.passed) == {"vector-autoreset", "reward-constant"}


class Mislabelled(gym.vector.SyncVectorEnv):
    def __init__(self, real, declared, keeps_final=True):
        super().__init__([lambda: gym.make("CartPole-v1")] * 2, autoreset_mode=real)
        self.metadata, self.keeps_final = {"autoreset_mode": declared}, keeps_final

    def step(self, actions):
        observations, *rest, infos = super().step(actions)
        return (
            observations,
            *rest,
            infos if self.keeps_final or not infos else infos | {"final_obs": observations},
        )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"real": "SameStep", "declared": "SameStep"}, None),
        ({"real": "SameStep", "declared": "NextStep"}, "resets in the same step"),
        ({"real": "NextStep", "declared": "SameStep"}, "no info['final_obs']"),
        ({"real": "SameStep", "declared": "SameStep", "keeps_final": False}, "true last one is lost"),
    ],
)
def test_vector_envs(settings, words):
    report = luban.check(Mislabelled, settings, ignore=all_but("vector-autoreset", "info-key"))
    assert [words in finding.message for finding in report.findings] == [True] * bool(words)
    assert words or "vector-autoreset" in report.passed


SLOW = """
def hook(self):
    time.sleep(0.05)
"""


def test_a_check_that_ran_out_of_time_is_not_healthy(toy):
    with pytest.raises(AssertionError, match=r"(?s)0 errors, 0 warnings.* 1 did not finish"):
        luban.assert_healthy(toy(SLOW), budget=0.5, ignore=all_but("non-finite"))
    for flags, code in ([], 0), (["--strict"], 1):
        with pytest.raises(SystemExit) as ended:
            main(["check", toy(SLOW), "--budget", "0.5", "--ignore", ",".join(all_but("non-finite")), *flags])
        assert ended.value.code == code


SCRIPT = """
import gymnasium as gym, luban

class Fixed(luban.Env):
    action, max_steps, compiled = luban.Discrete(2), 5, False
    x: float = luban.observed(0, 5)
    paid: float = luban.reward()
    def reset(self):
        self.x = 1
    def step(self, action):
        self.x += action
        self.paid = 0.1 * action

print([(finding.severity, finding.line) for finding in luban.check(Fixed, ignore={ignore}).findings])
"""


def test_a_class_in_the_running_script_is_not_blamed_for_the_doctors_own_code(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT.format(ignore=list(all_but("seed-ignored"))))
    assert subprocess.check_output([sys.executable, script], text=True).strip() == "[('note', 8)]"


def test_an_env_may_print_what_the_consoles_encoding_lacks(toy, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    report = luban.check(toy("def hook(self): print('\\u2713')"), ignore=all_but("action-crash"))
    assert report.passed == ["action-crash"] and report.output.endswith("\u2713")
