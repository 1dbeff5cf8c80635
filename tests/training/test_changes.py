"""A run notices how its env has changed, and runs nothing that a stranger's record names."""

import json
import shutil
import sys
from importlib import invalidate_caches
from itertools import count

import pytest
from gymnasium.spaces import Box

import luban
from luban.adapters.targets import load_target
from luban.training import runs
from luban.training.runs.fingerprint import fingerprint
from luban.training.storage import read_tensors

WALK = """
import enum
import luban

GOAL = 4.0

class Move(enum.IntEnum):
    LEFT = 0
    RIGHT = 1

class Walk(luban.Env):
    compiled = False
    action = luban.Discrete(Move)
    max_steps = 5
    reach: float = luban.constant(10.0)
    x: float = luban.observed(-10.0, lambda env: env.reach)
    tired: bool = luban.observed()
    near: float = luban.reward()

    def reset(self):
        self.x = self.rng.uniform(-8.0, 8.0)

    def step(self, action):
        self.x += 1.0 if action == Move.RIGHT else -1.0
        self.near = -abs(self.x - GOAL)
"""
QUICK = {"steps": 2000, "eval_episodes": 20, "quiet": True, "media": False}
NUMBERS = count()
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    def edited(old="", new=""):
        assert old in WALK
        path = tmp_path_factory.mktemp("env") / f"walk{next(NUMBERS)}.py"
        path.write_text(WALK.replace(old, new))
        return f"{path}:Walk"

    return edited


@pytest.fixture(scope="module")
def trained(edited, tmp_path_factory):
    return luban.train(edited(), bins=10, out=tmp_path_factory.mktemp("run"), **QUICK)


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def edit_record(folder, **changes):
    path = folder / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


USES = {
    "eval": lambda run, target: luban.evaluate(run, 2, target=target),
    "play": lambda run, target: luban.play(target, player=run, window=False),
    "resume": lambda run, target: luban.train(target, resume=run, quiet=True),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            "(-10.0, lambda",
            "(-30.0, lambda",
            "x was observed over -10 to 10 and is now observed over -30 to 10",
        ),
        ("env.reach)", "env.reach, raw=True)", "is now observed raw"),
        ("LEFT = 0\n    RIGHT = 1", "RIGHT = 0\n    LEFT = 1", "with RIGHT where LEFT was"),
        ("    x: float", "    tired: bool\n    x: float", "with tired where x was"),
    ],
)
def test_an_env_that_would_be_misread_is_refused(run, edited, use, old, new, words):
    with pytest.raises(luban.InputError, match=words):
        USES[use](run, edited(old, new))


@pytest.mark.parametrize("use", USES)
def test_new_rules_are_named_and_comments_are_not(run, edited, use):
    USES[use](run, edited("    def reset(self):", '    def reset(self):  # anywhere\n        """Start."""'))
    with pytest.warns(UserWarning, match="rules have changed"):
        USES[use](run, edited("GOAL = 4.0", "GOAL = 3.0"))


def test_a_range_may_follow_a_setting_that_the_user_changes(run):
    with pytest.warns(UserWarning, match="now observed over -10 to 20"):
        assert luban.evaluate(run, 2, settings={"reach": 20.0}).episodes == 2


def test_other_bounds_of_an_outside_envs_action_are_refused(dial_run, named):
    class Wider(load_target(named("tiny:Dial")).creator):
        action_space = Box(0, 20, (1,))

    with pytest.raises(luban.InputError, match="action ran from 0 to 10 and now from 0 to 20"):
        luban.evaluate(dial_run, target=Wider)


@pytest.mark.parametrize("has_fingerprint", [True, False])
def test_a_resume_under_new_rules_measures_again(run, trained, edited, has_fingerprint):
    if not has_fingerprint:
        edit_record(run, rules=None)
    harder = edited("-abs(self.x - GOAL)", "-abs(self.x + GOAL) - 100")
    with pytest.warns(UserWarning, match="changed"):
        resumed = luban.train(harder, resume=run, steps=12_000, quiet=True)
    assert trained.baselines["random"].return_mean > -50 > -500 > resumed.baselines["random"].return_mean
    assert resumed.evaluation.return_mean > resumed.baselines["random"].return_mean
    findings = read_tensors(run / "checkpoint.safetensors")[1]["findings"]
    assert (
        max(check["score"] for check in findings["checks"]) < -500 and findings["best_steps"] > trained.steps
    )


def test_the_fingerprint_follows_the_users_own_imports_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def of(helper, rest=""):
        name = f"physics{next(NUMBERS)}"
        for path, text in {"physics": helper, name: f"from physics import GOAL\n{rest}"}.items():
            (tmp_path / f"{path}.py").write_text(text + WALK.replace("GOAL = 4.0", "") * (path == name))
        invalidate_caches()
        try:
            return fingerprint(load_target(f"{name}:Walk"))
        finally:
            del sys.modules["physics"]

    same = of("HALF = 2\nGOAL = 2 * HALF")
    assert same == of("HALF = 2\nGOAL = 2 * HALF\nOTHER = 1", "action = print\n")
    assert same != of("HALF = 3\nGOAL = 2 * HALF")


@pytest.mark.parametrize(
    "record",
    [
        {"target": "numpy:savetxt", "settings": {"fname": "ran", "X": [1]}},
        {"target": "logging:FileHandler", "settings": {"filename": "ran"}},
        {"target": "beside.py:Env"},
        {"target": "beside.py"},
        {"target": "beside:Env"},
        {"target": "beside:CartPole-v1"},
        {"target": "numpy.f2py.__main__:Env"},
        {"target": "luban/CartPole-v0", "settings": {"rules": "beside:Env"}},
        {"target": "CartPole-v1", "settings": {"program": "beside.py"}},
    ],
)
def test_a_strangers_record_runs_nothing(run, tmp_path, monkeypatch, record):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "beside.py").write_text("open('ran', 'w').close()")
    edit_record(run, **record)
    for use in (
        luban.evaluate,
        luban.play,
        lambda run: luban.train(resume=run),
        lambda r: luban.train(init=r),
    ):
        with pytest.raises(luban.InputError, match="your own training did not record"):
            use(run)
    assert not (tmp_path / "ran").exists()


def test_functions_are_called_only_for_the_user_who_trained_with_them(train, named, tmp_path, monkeypatch):
    by_function = train("tiny:make_match", steps=1)
    options = {"discretise": named("tiny:angle_sign"), "num_states": 2, "steps": 1, "eval_episodes": 2}
    with_discretiser = train("CartPole-v1", **options)
    monkeypatch.setattr(runs, "IN_HAND", {})
    moved = shutil.copytree(by_function, tmp_path / "moved")
    assert luban.evaluate(moved, 2).episodes == luban.evaluate(with_discretiser, 2).episodes == 2

    monkeypatch.setattr("luban.training.runs.trust.user_state_dir", lambda name: tmp_path / "another user")
    with pytest.raises(luban.InputError, match=r"(?s)no env class.*--target"):
        luban.evaluate(moved)
    with pytest.raises(luban.InputError, match="pass it again as `discretise`"):
        luban.load(with_discretiser)
    assert luban.evaluate(moved, 2, target=named("tiny:make_match")).episodes == 2
