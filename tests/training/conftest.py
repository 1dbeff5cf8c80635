from pathlib import Path

import pytest

import luban
from luban.adapters.targets import load_target
from luban.cli import main
from luban.training.options import checked
from luban.training.plan import make_plan
from luban.training.session import Session
from luban.training.stepping.opening import World

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def named():
    """The target for a class in one of the files here, given as `file:Class`."""
    return lambda name: str(HERE / name.replace(":", ".py:"))


@pytest.fixture(scope="session")
def train(named, tmp_path_factory):
    def train(name, **options):
        quick = {"quiet": True, "media": False, "eval_episodes": 64, "out": tmp_path_factory.mktemp("run")}
        return luban.train(named(name) if ":" in name else name, **quick | options)

    return train


@pytest.fixture
def learner(named):
    """A learner after some updates, to look inside."""

    def learner(name, settings, updates, **options):
        plan = make_plan(load_target(named(name), settings), checked(options), True, None, None)
        with World(plan.target) as world:
            learner = Session(plan, world).learner
            for done in range(updates):
                learner.update(min(1, 2 * (1 - done / updates)), done / updates)
        return learner

    return learner


@pytest.fixture(scope="session")
def dial_run(train):
    return train(
        "tiny:Dial", algo="ppo", steps=12_000, hidden=(16,), rollout=16, minibatch=64, learning_rate=0.01
    )


@pytest.fixture(scope="session")
def bench_run(train):
    return train("rules:Bench", steps=300_000, hidden=(32,), learning_rate=0.01)


@pytest.fixture
def cli():
    def cli(arguments):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert not stop.value.code

    return cli
