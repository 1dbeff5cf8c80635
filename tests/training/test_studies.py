"""From split data to a controller: periods, baselines, paired comparisons, limits and the report."""

import json
import shlex
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import luban
from luban.adapters.targets import load_target
from luban_command import main

STUDIES = str(Path(__file__).with_name("studies.py"))
MARKET, CALM, FICKLE, PLANT = (f"{STUDIES}:{name}" for name in ("Market", "Calm", "Fickle", "Plant"))
DATA = sys.modules[load_target(MARKET).creator.__module__].DATA
PRICES = DATA.price.to_numpy().reshape(100, 4)
SPLIT = ("2024-03-01", "2024-03-21")  # days 60 and 80
TABULAR = {"algo": "q", "bins": 10, "gamma": 0.0, "steps": 150_000, "quiet": True}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = "\n".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert not {"src", "href"} & dict(attributes).keys()

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    days = set()
    result = luban.train(
        CALM,
        split=SPLIT,
        tune={"below": [0.1, 0.5, 0.9]},
        callback=lambda update: days.update(update.env.get("row") // 4),
        out=tmp_path_factory.mktemp("runs") / "<b>calm",
        **TABULAR,
    )
    return result, days


def test_each_period_keeps_to_its_own_days(study):
    result, days = study
    assert days == set(range(59))  # the window of day 59 would read a row of day 60
    assert set(result.periods["validation"].played["metric/day"]) == set(range(60, 79))
    assert result.evaluation.played["metric/day"].tolist() == np.repeat(range(80, 99), 52).tolist()
    assert (
        luban.evaluate(result).per_episode["start"].tolist()
        == pd.date_range("2024-03-21", periods=19).tolist()
    )


def test_bots_are_tuned_on_validation_and_measured_on_the_test(study):
    result, _ = study
    baselines = json.loads((result.folder / "summary.json").read_text())["baselines"]
    assert list(baselines) == ["thrifty", "dithering", "random", "do nothing"]
    assert baselines["thrifty"]["tuned"] == {"below": 0.5} and "tuned" not in baselines["dithering"]
    exact = (0.5 - PRICES[80:99]).clip(0).sum(1).mean()
    assert baselines["thrifty"]["return_mean"] == pytest.approx(exact)
    assert luban.evaluate(result, against="thrifty").against["thrifty"].return_mean == pytest.approx(exact)


def test_other_data_is_played_whole(study):
    assert luban.evaluate(study[0], settings={"data": DATA[:41]}).windows == 10


def test_a_paired_difference_is_that_of_the_days_whatever_the_players_draw():
    others = {"idle": lambda obs: int(np.random.random() < 0), "dithering": "dithering"}
    result = luban.evaluate("thrifty", target=MARKET, against=others, repeats=20)
    gains = ((0.5 - PRICES) * (PRICES < 0.9)).sum(1)[:99]
    for other in result.against.values():
        assert other.difference_interval == pytest.approx(stats.ttest_1samp(gains, 0).confidence_interval())
    assert np.ptp(result.return_interval) > 5


def test_episodes_of_any_length_are_paired_in_an_ordinary_env():
    players = {"left": lambda obs: 0, "leaning": lambda obs: int(obs[2] > 0)}
    result = luban.evaluate(lambda obs: 1, 40, target="CartPole-v1", against=players, trajectories=True)
    steps = result.trajectories
    starts = steps[steps.step == 0].pivot(index="episode", columns="player", values="observation[2]")
    assert (starts.nunique(axis=1) == 1).all() and starts["left"].nunique() == 40
    env, episode = (
        gym.make("CartPole-v1").unwrapped,
        steps[(steps.player == "leaning") & (steps.episode == 33)],
    )
    seen = episode.filter(like="observation").to_numpy()
    env.reset()
    env.state = seen[0]
    np.testing.assert_allclose([env.step(a)[0] for a in episode.action][:5], seen[1:6], atol=1e-5)


def test_trajectories_hold_the_fields_in_their_own_units():
    result = luban.evaluate("thrifty", target=MARKET, against="random", trajectories=True)
    steps = result.trajectories
    own = steps[steps.player == "thrifty"]
    assert own.time.tolist() == DATA.time[:396].tolist() and own.price.tolist() == DATA.price[:396].tolist()
    assert own.action.tolist() == np.where(own.price < 0.9, "BUY", "WAIT").tolist()
    totals = steps.groupby(["player", "episode"]).reward.sum()
    np.testing.assert_allclose(totals, result.per_episode["return"])


def test_the_command_compares_and_keeps_a_name_from_becoming_a_formula(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("=rule.py").write_text("def buy(obs):\n    return 1\n")
    main_arguments = [
        "eval",
        "thrifty",
        "--target",
        CALM,
        "--against",
        "=rule.py:buy",
        "--tune",
        "below=0.5,1",
    ]
    with pytest.raises(SystemExit, match="0"):
        main([*main_arguments, "--per-episode", "days.csv", "--trajectories", "steps.parquet"])
    assert "Better than =rule.py:buy" in capsys.readouterr().out
    assert set(pd.read_csv("days.csv").player) == {"thrifty", "'=rule.py:buy"}
    assert len(pd.read_parquet("steps.parquet")) == 2 * 396


def test_an_sb3_file_plays_as_its_model_with_nothing_unpickled(tmp_path, monkeypatch):
    import cloudpickle
    import torch
    from stable_baselines3 import PPO

    shape = {"net_arch": {"pi": [8], "vf": [4]}, "activation_fn": torch.nn.ReLU}
    model = PPO("MlpPolicy", luban.sb3_env(CALM), policy_kwargs=shape, seed=1)
    for layer in (model.policy.mlp_extractor.policy_net[0], model.policy.action_net):
        layer.weight.data[:] = torch.eye(*layer.weight.shape)
    model.policy.action_net.bias.data[1] = 0.2
    model.save(tmp_path / "model.zip")
    monkeypatch.setattr(cloudpickle, "loads", None)
    one_by_one = lambda obs: model.predict(obs, deterministic=True)[0]  # noqa: E731
    result = luban.evaluate(tmp_path / "model.zip", target=CALM, against=[model, one_by_one])
    assert [other.difference for other in result.against.values()] == [0, 0]
    assert 0 < result.metrics["bought"] < 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"split": ("2024-03-01", "2030-01-01")}, "leaves the test period empty"),
        ({"split": ("2024-03-01", "2024-03-02")}, "in the validation period.* no window of 5 fits"),
        ({"split": "01/03/2024,02/04/2024"}, "as 2025-01-01,2025-07-01"),
        ({"split": (0.5, 0.2, 0.1)}, "add up to 1"),
        ({"limit": "baught<=1"}, "no field declared with luban.metric.*bought"),
        ({"limit": "bought"}, "short<=0.01"),
        ({"tune": "beelow=1,2"}, "beelow is not.*below"),
    ],
)
def test_a_bad_study_is_refused_before_a_run_is_made(options, cause, tmp_path):
    with pytest.raises(luban.InputError, match=cause):
        luban.train(CALM, out=tmp_path / "run", **TABULAR, **options)
    assert not (tmp_path / "run").exists()


def test_a_limit_is_held_at_little_more_than_its_cost(tmp_path):
    result = luban.train(
        CALM, limit="bought<=1", out=tmp_path / "run", media=False, **TABULAR | {"steps": 400_000}
    )
    best = np.sort(0.5 - PRICES[:99].ravel())[-99:].sum() / 99
    assert result.evaluation.limits == {"bought<=1.0": True} and result.kept_limits
    assert 0.75 * best < result.evaluation.return_mean <= best


class Spender(gym.Env):
    """Pays what it shows, from 1 to 5, to whoever spends. Spending on the two best earns 9 for 2."""

    observation_space, action_space = gym.spaces.Discrete(5, start=1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.offers, self.spent = self.np_random.permutation(5).tolist(), 0
        return self.offers[-1] + 1, {}

    def step(self, action):
        self.spent += int(action)
        reward, info = float(action * (self.offers.pop() + 1)), {"spent": self.spent}
        return (self.offers or [0])[-1] + 1, reward, not self.offers, False, info


def test_replayed_steps_are_charged_the_present_price_in_an_ordinary_env(tmp_path):
    result = luban.train(
        Spender,
        limit="spent<=2.5",
        steps=400_000,
        gamma=0.0,
        eval_episodes=20,
        out=tmp_path / "run",
        media=False,
        quiet=True,
    )
    assert (result.evaluation.return_mean, result.evaluation.metrics) == (9, {"spent": 2})


def test_a_limit_that_cannot_be_held_is_said_so(tmp_path, capsys):
    luban.train(CALM, limit={"day": 5}, out=tmp_path / "run", **TABULAR | {"steps": 20_000, "quiet": False})
    assert "No policy kept the limits" in capsys.readouterr().out
    assert "does not keep the limit day<=5" in Page(tmp_path / "run" / "report.html").text


def test_the_report_stands_alone_and_its_command_repeats_the_run(study, tmp_path):
    result, _ = study
    page = Page(result.folder / "report.html")
    assert {"svg", "table"} <= page.tags and "script" not in page.tags and "<b>calm" in page.text
    assert "thrifty (below=0.5)" in page.text and "worst earned 0 from 2024-" in page.text
    assert "much better" not in page.text
    command = next(line for line in page.text.splitlines() if line.startswith("luban train"))
    with pytest.raises(SystemExit, match="0"):
        main([*shlex.split(command)[1:], "--out", str(tmp_path / "again"), "--no-media", "--quiet"])
    assert (luban.load(tmp_path / "again").table == result.policy.table).all()


def test_the_report_tells_of_a_policy_that_only_suits_its_training_data(tmp_path):
    luban.train(FICKLE, split=(0.6, 0.2, 0.2), out=tmp_path / "run", **TABULAR)
    text = Page(tmp_path / "run" / "report.html").text
    assert "no better than doing nothing" in text and "much better on the data that it trained on" in text


def test_a_policy_refuses_raw_readings(study):
    with pytest.raises(luban.InputError, match=r"price is 35, far outside the -1 to 1.*Controller"):
        luban.load(study[0])(np.array([35.0]))


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "plant"
    return luban.train(PLANT, steps=4096, num_envs=32, hidden=(8,), out=out, quiet=True, media=False)


@pytest.mark.parametrize("compiled", [True, False])
def test_a_controller_agrees_with_the_simulator_at_every_step(plant, compiled):
    controller, policy, env = (
        luban.Controller(plant, settings={"compiled": compiled}),
        luban.load(plant),
        luban.make(PLANT),
    )
    assert controller.needs == ["pumps.heat", "gear", "locked", "cap"]
    capped = 0
    for seed in range(8):
        (obs, info), _, _ = env.reset(seed=seed), policy.reset(), controller.reset()
        for _ in range(12):
            action = controller({name: env.get(name) for name in controller.needs})
            obs, _, _, _, info = env.step(policy(obs, info["action_mask"]))
            assert action == {
                "gear": ["LOW", "HIGH"][int(info["given"][0])],
                "flow": pytest.approx(info["given"][1]),
            }
            capped += info["given"][1] == env.get("cap")
    assert 0 < capped < 96


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"pumps": {"wear": [0, 0]}}, "pumps.heat is missing"),
        ({"pumps": [{"heat": 1.0}]}, r"shape \(2,\)"),
        ({"cap": np.nan}, "cap holds a NaN"),
        ({"gear": "reverse"}, "one of low, high"),
        ({"lockd": True}, "no field 'lockd'.*locked"),
    ],
)
def test_a_controller_refuses_doubtful_readings(plant, changes, cause):
    readings = {"pumps": [{"heat": 1.0}, {"heat": 2.0}], "gear": "low", "locked": False, "cap": 2.0}
    controller = luban.Controller(plant)
    with pytest.raises(luban.InputError, match=cause):
        controller(readings | changes)
    assert controller(**readings)["gear"] == "HIGH"


def test_a_controller_reads_fresh_rows_and_imports_no_jax(study):
    program = f"""
import sys, luban
controller = luban.Controller({str(study[0].folder)!r})
assert controller.needs == ["data.price"]
for price in (0.05, [0.95, 0.1], 0.15):
    print(controller(data={{"price": price}})["action"])
print("jax" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [
        "BUY",
        "WAIT",
        "BUY",
        "False",
    ]
