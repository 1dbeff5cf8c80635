import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.ray

CHECKS = [
    "episodes_are_those_of_single_envs",
    "every_kind_of_space_is_sampled",
    "masks_keep_every_action_legal",
    "seats_that_act_at_once_are_agents",
    "mistakes_are_refused_at_once",
    "a_remote_runner_gets_a_class_from_the_running_script",
    "ppo_learns_aim",
    "masked_ppo_beats_a_perfect_bot",
    "self_play_beats_a_perfect_bot",
]


@pytest.fixture(scope="module")
def failures(offline, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rllib")
    offline(Path(__file__).with_name("rllib_checks.py"), *CHECKS, cwd=folder)
    return json.loads((folder / "failures.json").read_text())


@pytest.mark.parametrize("check", CHECKS)
def test_rllib(failures, check):
    assert check not in failures, failures[check]
