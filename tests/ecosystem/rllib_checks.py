"""What test_rllib.py runs inside a network namespace. It is one script, as starting Ray takes long."""

import io
import json
import runpy
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest
import ray
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from small_envs import Board, Doors, Gearbox, Match, Pennies, Rooms, Walk

import luban
from luban.adapters.vector import BatchEnv

EXAMPLES = Path(__file__).parents[2] / "examples" / "libraries"
sys.path.append(str(EXAMPLES))


def configured(target, num_envs=4, **options):
    config = PPOConfig().env_runners(num_env_runners=0).rl_module(model_config={"fcnet_hiddens": [8]})
    return luban.rllib_config(config.debugging(seed=5), target, num_envs, **options)


def example_return(name):
    with redirect_stdout(printed := io.StringIO()):
        runpy.run_path(str(EXAMPLES / name))
    return float(printed.getvalue().split()[-1])


def episodes_are_those_of_single_envs():
    runner = SingleAgentEnvRunner(config=configured(Walk, stride=2))
    assert isinstance(runner.env.unwrapped, BatchEnv)
    episodes, single = runner.sample(num_episodes=40), luban.make(Walk, stride=2)
    assert {episode.is_terminated for episode in episodes} == {True, False}
    for episode in episodes:
        single.reset(options={"x": round(10 * episode.get_observations(0)[0])})
        steps = [single.step(int(action)) for action in episode.get_actions()]
        np.testing.assert_allclose(episode.get_rewards(), [step[1] for step in steps], atol=1e-6)
        assert steps[-1][2] == episode.is_terminated and (steps[-1][2] or steps[-1][3])
        assert episode.get_observations(-1)[0] == steps[-1][0][0]
        assert episode.get_infos(-1)["rights"] == steps[-1][4]["rights"]


def every_kind_of_space_is_sampled():
    for rules, length in [(Match, 1), (Board, 4), (Rooms, 4), (Gearbox, 5), (Doors, 3)]:
        episodes = SingleAgentEnvRunner(config=configured(rules)).sample(num_episodes=8)
        assert [len(episode) for episode in episodes] == [length] * 8, rules


def masks_keep_every_action_legal():
    for masks in (True, False):
        episodes = SingleAgentEnvRunner(config=configured(Doors, masks=masks)).sample(num_episodes=20)
        assert any(episode.get_infos(-1)["illegal_actions"] for episode in episodes) != masks


def seats_that_act_at_once_are_agents():
    config = configured(Pennies, 2, multi_agent=True, masks=True)
    for episode in MultiAgentEnvRunner(config=config).sample(num_episodes=6):
        first, second = (episode.agent_episodes[f"player_{seat}"] for seat in range(2))
        matched = np.equal(first.get_actions(), second.get_actions())
        assert 2 not in [*first.get_actions(), *second.get_actions()]
        assert len(matched) == 5 and first.get_return() == -second.get_return() == (2 * matched - 1).sum()


def mistakes_are_refused_at_once():
    for options, message in [
        ({"masks": True}, "masks only discrete"),
        ({"colour": 1}, "no setting 'colour'"),
    ]:
        with pytest.raises(luban.InputError, match=message):
            configured(Match, **options)
    with pytest.raises(luban.InputError, match="module of your own"):
        luban.rllib_config(DQNConfig(), Doors, masks=True)


def a_remote_runner_gets_a_class_from_the_running_script():
    class Long(Walk):
        max_steps = 2

        def reset(self):
            self.x = -9

    runner = ray.remote(SingleAgentEnvRunner).remote(config=configured(Long))
    assert [len(episode) for episode in ray.get(runner.sample.remote(num_episodes=4))] == [2] * 4
    ray.kill(runner)


def ppo_learns_aim():
    assert (found := example_return("rllib_ppo.py")) >= 18, found


def masked_ppo_beats_a_perfect_bot():
    assert example_return("rllib_masked.py") == 1


def self_play_beats_a_perfect_bot():
    assert example_return("rllib_self_play.py") == 1


if __name__ == "__main__":
    ray.init(num_cpus=1, include_dashboard=False, runtime_env={"env_vars": {"PYTHONPATH": sys.path[0]}})
    failures = {}
    for name in sys.argv[1:]:
        try:
            globals()[name]()
        except BaseException:
            failures[name] = traceback.format_exc()
    ray.shutdown()
    Path("failures.json").write_text(json.dumps(failures))
