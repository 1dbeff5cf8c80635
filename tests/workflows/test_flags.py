"""Each flag of bench, play, compare and check has its effect, with every other flag at its default."""

import json

import pytest

import luban
from luban.cli import main
from luban.workflows import play
from luban.workflows.compare import compare

RULES = """
import luban

class Coin(luban.Env):
    action, max_steps = luban.Discrete(2), 3
    prize: float = luban.setting(1.0)
    x: float = luban.observed(0, 1)
    paid: float = luban.reward()

    def reset(self):
        self.x = self.rng.uniform(0, 1)

    def step(self, action):
        self.paid = self.prize * action

    @luban.bot
    def idle(self):
        return 0

    @luban.bot
    def keen(self):
        return 1

class Luck(Coin):
    def step(self, action):
        self.paid = self.x
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command beside the rules, and gives its exit code and what it printed."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flag_rules.py").write_text(RULES)

    def run(line):
        with pytest.raises(SystemExit) as ended:
            main(line.replace("COIN", "flag_rules.py:Coin").replace("LUCK", "flag_rules.py:Luck").split())
        return ended.value.code, capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--copies 3", "\n           3 "),
        ("--interpreted", "uncompiled"),
        ("--threads 2", "65,536"),
        ("--seconds 0.1", "4,096"),
        ("--set prize=2", "compiled and ready"),
        ("--json", '"compiled": true'),
    ],
)
def test_bench(run, monkeypatch, flag, words):
    monkeypatch.setattr("luban.workflows.bench._rate", lambda choose, step, _: (step(choose()), 1.0)[1])
    code, printed = run(f"bench COIN {flag}")
    assert code == 0 and words in printed


class Window:
    """Stays open for one episode."""

    def __init__(self, *_):
        self.is_open = True

    def show(self, frame, fps):
        self.is_open = fps != 1

    def close(self):
        pass


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("", "return 3 in 3 steps"),
        ("--set prize=2", "return 6 in"),
        ("--player idle", "return 0 in"),
        ("--interpreted", "return 3 in"),
        ("--window", "return 3 in"),
        ("--episodes 1", "episode 1"),
        ("--explain", "step 3"),
        ("--gif coin.gif", "wrote coin.gif"),
    ],
)
def test_play(run, monkeypatch, flag, words):
    monkeypatch.setattr(play, "Window", Window)
    code, printed = run(f"play COIN {flag}")
    assert code == 0 and words in printed


def test_play_seed_and_opponent(run, monkeypatch):
    monkeypatch.setattr(play, "Window", Window)
    assert run("play LUCK --seed 1") == run("play LUCK --seed 1") != run("play LUCK")
    assert run("play COIN --opponent idle")[0] == 2


@pytest.mark.parametrize(
    ("flag", "code", "words"),
    [
        ("--set prize=2", 0, "Alike"),
        ("--set-port prize=2", 1, "reward"),
        ("--seed 3", 0, "Alike"),
        ("--seconds 0.5", 0, "Alike"),
        ("--json", 0, '"alike": true'),
    ],
)
def test_compare(run, monkeypatch, flag, code, words):
    def briefly(*sides, seconds, **options):
        return compare(*sides, seconds=min(seconds, 0.6), **options)

    monkeypatch.setitem(vars(luban), "compare", briefly)
    result = run(f"compare COIN COIN {flag}")
    assert result[0] == code and words in result[1]


def test_check_seed_examines_other_episodes(run):
    first, second = (luban.check("flag_rules.py:Luck", seed=seed).charts for seed in (0, 1))
    assert first and json.dumps(first) != json.dumps(second)
