import numpy as np
import pytest
from small_envs import Board, Doors, Gearbox, Match, Rooms, Walk

import luban

sb3 = pytest.importorskip("stable_baselines3")
from sb3_contrib import MaskablePPO  # noqa: E402
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported  # noqa: E402
from stable_baselines3.common.callbacks import EvalCallback  # noqa: E402
from stable_baselines3.common.env_checker import check_env  # noqa: E402
from stable_baselines3.common.evaluation import evaluate_policy  # noqa: E402
from stable_baselines3.common.monitor import Monitor  # noqa: E402
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize  # noqa: E402

pytestmark = pytest.mark.usefixtures("one_thread")


def stock(rules, count, **options):
    return DummyVecEnv([lambda: Monitor(luban.make(rules, **options))] * count)


def random_actions(env, rng):
    env.action_space.seed(int(rng.integers(1 << 30)))
    return np.array([env.action_space.sample() for _ in range(env.num_envs)])


@pytest.mark.parametrize("rules", [Walk, Match, Doors, Board, Rooms])
def test_it_plays_as_sb3s_own_vec_env_over_single_envs(rules):
    ours, theirs, rng = luban.sb3_env(rules, 5), stock(rules, 5), np.random.default_rng(0)
    assert ours.seed(7) == theirs.seed(7)
    np.testing.assert_equal(dict(ours=ours.reset()), dict(ours=theirs.reset()))
    endings = set()
    for _ in range(40):
        actions = random_actions(ours, rng)
        *got, infos = ours.step(actions)
        *wanted, wanted_infos = theirs.step(actions)
        np.testing.assert_equal(got, wanted)
        assert [got[1].dtype, got[2].dtype] == [np.float32, bool]
        for done, info, expected in zip(got[2], infos, wanted_infos, strict=True):
            expected.pop("action_mask", None)
            if done:
                endings.add(info["TimeLimit.truncated"])
                episode, recorded = info.pop("episode"), expected.pop("episode")
                assert (episode["r"], episode["l"]) == (pytest.approx(recorded["r"], abs=1e-6), recorded["l"])
                np.testing.assert_equal(info, expected)
            else:
                assert info == {key: expected[key] for key in ["moved"] * (rules is Walk)}
        if rules is not Match:
            np.testing.assert_equal(get_action_masks(ours), get_action_masks(theirs))
    assert len(endings) == (2 if rules is Walk else 1)


def test_what_a_step_returns_is_the_callers_to_keep():
    env = luban.sb3_env("luban/CartPole-v0", 8192, seed=0)
    env.reset()
    first = env.step(np.zeros(8192, int))
    kept = [array.copy() for array in first[:3]]
    first[3][0]["mine"] = 1
    later = [env.step(np.ones(8192, int))[3] for _ in range(6)]
    np.testing.assert_equal(list(first[:3]), kept)
    assert not first[3][1] and not any("mine" in infos[0] for infos in later)


def test_seeds_and_options_serve_one_reset():
    env = luban.sb3_env(Walk, 3, seed=4)
    env.set_options([{"x": -5}, {}, {"x": 2}])
    env.reset()
    second = luban.make(Walk)
    second.reset(seed=5)
    assert env.get_attr("x") == [-5, second.get("x"), 2]
    env.reset()
    second.reset()
    assert min(env.get_attr("x")) >= 0 and env.get_attr("x", 1) == [second.get("x")]


def test_attributes_reach_the_rules_of_the_copies_named():
    env = luban.sb3_env(Walk, 3)
    env.set_attr("stride", 2, indices=[1])
    assert env.get_attr("stride") == [1, 2, 1]
    env.reset()
    env.set_attr("x", -4)
    env.step(np.ones(3, int))
    assert env.get_attr("x", [2, 1]) == [-3, -2]
    assert (env.get_attr("steps"), env.get_attr("max_steps", 0)) == ([1, 1, 1], [6])
    assert env.env_method("get_wrapper_attr", "x", indices=0) == [-3]
    assert not env.has_attr("nothing")
    with pytest.raises(AttributeError, match="Did you mean 'stride'"):
        env.set_attr("strid", 2)
    with pytest.raises(luban.InputError, match="from 1 to 5"):
        env.set_attr("stride", 9)


@pytest.mark.parametrize("compiled", [True, False])
def test_the_authors_methods_can_be_called_and_their_changes_stay(compiled):
    env = luban.sb3_env(Walk, 2, compiled=compiled)
    env.env_method("configure", stride=3, indices=1)
    env.reset()
    env.env_method("jump", -6)
    assert env.env_method("distance", goal=4) == [10, 10]
    _, rewards, _, _ = env.step(np.ones(2, int))
    assert env.env_method("get", "x") == [-5, -3]
    assert rewards[0] == pytest.approx(-0.1 + 0.99 * -0.5 + 0.6)  # shaping starts from where it jumped to
    assert env.env_method("get", "stride") == [1, 3]
    with pytest.raises(AttributeError, match="no helper method 'step'"):
        env.env_method("step", 1)


def test_resetting_one_copy_restarts_its_statistics():
    env = luban.sb3_env(Walk, 2)
    env.reset()
    env.step(np.zeros(2, int))
    [(observation, _)] = env.env_method("reset", seed=3, indices=1)
    np.testing.assert_equal(observation, luban.make(Walk).reset(seed=3)[0])
    infos = [env.step(np.zeros(2, int))[3] for _ in range(6)]
    assert (infos[4][0]["episode"]["l"], infos[5][1]["episode"]["l"]) == (6, 6)


def test_it_renders_a_tile_for_each_copy():
    env = luban.sb3_env(Walk, 4, render_mode="rgb_array")
    env.reset()
    assert env.render().shape == (2 * 360, 2 * 480, 3) and env.metadata["render_fps"] == Walk.fps


@pytest.mark.filterwarnings("ignore:.*(unconventional shape|image):UserWarning")
@pytest.mark.parametrize("rules", [Walk, Match, Doors, Board, Rooms, "luban/Aim-v0"])
def test_single_envs_pass_sb3s_checker(rules):
    check_env(luban.make(rules))


def test_a_dict_action_is_refused_with_the_way_round():
    with pytest.raises(luban.InputError, match="luban train"):
        luban.sb3_env(Gearbox)


def test_ppo_learns_aim(example_return):
    assert example_return("sb3_ppo.py") >= 18


def test_maskable_ppo_beats_a_perfect_bot(example_return):
    assert example_return("sb3_masked.py") == 1


def test_maskable_ppo_never_takes_an_illegal_action():
    assert not is_masking_supported(luban.sb3_env(Match))
    MaskablePPO("MlpPolicy", luban.sb3_env(Doors, 16, strict_masks=True), n_steps=8, n_epochs=1).learn(256)
    with pytest.raises(ValueError, match="not legal"):
        sb3.PPO("MlpPolicy", luban.sb3_env(Doors, 16, strict_masks=True), n_steps=8).learn(256)


def test_dqn_learns():
    env = luban.sb3_env(Walk, 16, discount=0.9)
    options = {"learning_rate": 3e-3, "gamma": 0.9, "target_update_interval": 256, "train_freq": 1}
    model = sb3.DQN("MlpPolicy", env, buffer_size=4000, seed=0, **options).learn(3000)
    assert np.mean(model.ep_success_buffer) > 0.95


def test_sac_learns():
    env = luban.sb3_env(Match, 8)
    options = {"learning_rate": 5e-3, "batch_size": 64, "ent_coef": 0.02, "policy_kwargs": {"net_arch": [32]}}
    model = sb3.SAC("MlpPolicy", env, buffer_size=4000, seed=0, **options).learn(2400)
    assert evaluate_policy(model, env, 64)[0] > -0.2  # answering 0 gives -0.75


@pytest.mark.filterwarnings("error::UserWarning")
def test_vec_normalize_and_eval_callback(tmp_path):
    def make():
        return VecNormalize(VecFrameStack(luban.sb3_env(Walk, 16, shaping_weight=0.0), 2))

    callback = EvalCallback(make(), n_eval_episodes=32, eval_freq=32, log_path=tmp_path, verbose=0)
    model = sb3.PPO("MlpPolicy", make(), n_steps=16, n_epochs=4, learning_rate=3e-3, seed=0)
    model.learn(2048, callback)
    assert np.load(tmp_path / "evaluations.npz")["successes"][-1].all()
    assert 0.7 <= callback.last_mean_reward <= 0.9  # one to three steps, in the env's own units
    model.get_env().save(tmp_path / "statistics.pkl")
    loaded = VecNormalize.load(tmp_path / "statistics.pkl", make().venv)
    assert loaded.obs_rms.count > 2000


def test_a_dict_observation_trains():
    model = sb3.PPO("MultiInputPolicy", luban.sb3_env(Board, 8), n_steps=8, n_epochs=1, seed=0).learn(64)
    assert [episode["l"] for episode in model.ep_info_buffer] == [4] * 16


class Shaped(luban.Env):
    action, max_steps, compiled = luban.Discrete(2), 4, False
    x: float = luban.observed(0, 1)
    paid: float = luban.reward()

    def step(self, action):
        pass

    def potential(self):
        return 1.0


@pytest.mark.filterwarnings("error:.*discount")
@pytest.mark.parametrize(
    ("build", "paid"),
    [
        (lambda: luban.make(Shaped), -0.5),
        (lambda: VecNormalize(luban.sb3_env(Shaped), norm_reward=False), -0.5),
        (lambda: luban.sb3_env(Shaped, discount=0.75), -0.25),
    ],
)
def test_shaping_takes_the_trainers_gamma_unless_it_was_given_one(build, paid):
    model = sb3.PPO("MlpPolicy", build(), gamma=0.5, n_steps=2, batch_size=2, n_epochs=1).learn(2)
    assert model.rollout_buffer.rewards.ravel().tolist() == [paid, paid]
