"""The Kaiwu adapter, with a double of the SDK in a real Python 3.9. The game core cannot be run in tests."""

import json
import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from pettingzoo.test import parallel_api_test

import luban
from luban.adapters.kaiwu import KaiwuEnv, KaiwuGames
from luban.adapters.kaiwu.process import KaiwuError

WAIT, ATTACK = [1, 0, 0, 0, 0, 0], [3, 0, 0, 0, 0, 7]


@pytest.fixture(scope="module")
def python():
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    found = [
        os.environ.get("LUBAN_TEST_PYTHON39"),
        *pyenv.glob("versions/3.9*/bin/python"),
        shutil.which("python3.9"),
    ]
    if shutil.which("uv"):
        found.append(
            subprocess.run(["uv", "python", "find", "3.9"], capture_output=True, text=True).stdout.strip()
        )
    for path in filter(None, found):
        if subprocess.run([path, "-V"], capture_output=True, text=True).stdout.startswith("Python 3.9"):
            return str(path)
    pytest.skip("no Python 3.9 was found; set LUBAN_TEST_PYTHON39")


@pytest.fixture(autouse=True)
def journal(tmp_path, monkeypatch):
    """The double's calls of one kind. Every process that made one must be gone after the test."""
    file = tmp_path / "journal"
    file.touch()
    monkeypatch.setenv("DOUBLE_JOURNAL", str(file))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("kaiwu_double")))

    def calls(name):
        return [entry for entry in map(json.loads, file.read_text().splitlines()) if entry["call"] == name]

    yield calls
    assert not any(psutil.pid_exists(entry["pid"]) for entry in calls("init"))


def play(env, **actions):
    env.reset()
    steps = 0
    while env.agents:
        *_, terminated, truncated, infos = env.step(actions)
        steps += 1
    return steps, terminated, truncated, infos


@pytest.mark.parametrize("common_ai", [None, 0])
def test_passes_pettingzoos_api_test(python, common_ai):
    with closing(KaiwuEnv(python=python, common_ai=common_ai)) as env:
        parallel_api_test(env, num_cycles=40)


@pytest.mark.parametrize("length", [705, 725])
def test_has_the_duels_interface_and_a_measured_observation(python, monkeypatch, length):
    monkeypatch.setenv("DOUBLE_LENGTH", str(length))
    duel = luban.parallel_env("luban/Duel-v0", compiled=False)
    with closing(KaiwuEnv(python=python)) as env:
        (observations, infos), ours = env.reset(), duel.reset()[1]
        assert env.agents == duel.agents and env.action_space("player_0") == duel.action_space("player_0")
        assert observations["player_1"].shape == env.observation_space("player_1").shape == (length,)
        assert infos["player_0"].keys() == ours["player_0"].keys()
        assert infos["player_0"]["legal_action"].shape == ours["player_0"]["legal_action"].shape == (172,)
        assert env.game.action_layout.uses[5].tolist() == [1, 0, 0, 1, 1, 1]
        assert env.step({"player_0": ATTACK, "player_1": WAIT})[1] == {"player_0": 1.0, "player_1": -1.0}


def test_the_seat_whose_crystal_stands_wins(python, journal):
    with closing(KaiwuEnv(python=python, heroes=(112, 169))) as env:
        for first, second, outcomes in [
            (ATTACK, WAIT, [1, -1]),
            (WAIT, ATTACK, [-1, 1]),
            (ATTACK, ATTACK, [0, 0]),
        ]:
            steps, terminated, truncated, infos = play(env, player_0=first, player_1=second)
            assert steps == 6 and all(terminated.values()) and not any(truncated.values())
            assert [info["outcome"] for info in infos.values()] == outcomes
    assert len(journal("reset")) == len(journal("close_game")) == 4  # one measures the spaces
    assert journal("reset")[0]["heroes"] == [[{"hero_id": 112}], [{"hero_id": 169}]]


@pytest.mark.parametrize(("limit", "expected"), [(4, 4), (1000, 30)])
def test_a_game_without_a_fallen_crystal_is_truncated(python, limit, expected):
    with closing(KaiwuEnv(python=python, max_steps=limit)) as env:
        steps, terminated, truncated, infos = play(env, player_0=WAIT, player_1=WAIT)
    assert steps == expected and all(truncated.values()) and not any(terminated.values())
    assert infos["player_0"]["outcome"] == 0


@pytest.mark.parametrize("common_ai", [0, 1])
def test_the_common_ai_holds_a_seat(python, common_ai):
    agent = f"player_{1 - common_ai}"
    with closing(KaiwuEnv(python=python, common_ai=common_ai)) as env:
        assert env.possible_agents == [agent]
        assert play(env, **{agent: ATTACK})[3][agent]["outcome"] == 1
        assert play(env, **{agent: WAIT})[3][agent]["outcome"] == -1


def test_a_masked_action_is_a_counted_wait_and_the_sdk_sees_no_masked_choice(python, journal):
    with closing(KaiwuEnv(python=python, max_steps=3)) as env:
        infos = play(env, player_0=[3, 0, 0, 0, 0, 4], player_1=[2, 15, 8, 0, 0, 0])[3]
    assert [info["illegal_actions"] for info in infos.values()] == [3, 0]
    assert [entry["action"][:3] for entry in journal("action")[:2]] == [[1, 1, 1], [2, 15, 8]]
    assert not any(entry["masked"] for entry in journal("action"))


@pytest.mark.parametrize(
    "action", [[12, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, -1], [-1] * 6, [1, 0], [1.5] * 6, None]
)
def test_a_bad_action_is_refused_and_the_game_goes_on(python, action):
    with closing(KaiwuEnv(python=python)) as env:
        env.reset()
        with pytest.raises(luban.InputError, match="action"):
            env.step({"player_0": action, "player_1": WAIT})
        assert env.step({"player_0": ATTACK, "player_1": WAIT})[1]["player_0"] == 1


def test_games_have_their_own_ids_and_loopback_ports(python, journal):
    with closing(KaiwuGames(2, python, first_port=35150)), closing(KaiwuGames(1, python, first_port=35150)):
        addresses = sorted(address for entry in journal("init") for address in entry["addrs"])
    assert addresses == [f"tcp://127.0.0.1:{port}" for port in range(35150, 35156)]
    assert len({entry["runtime_id"] for entry in journal("init")}) == 3


def test_a_batch_seats_the_common_ai_by_the_first_actions(python):
    with closing(KaiwuGames(2, python)) as games:
        actions = games.suggest("common_ai")
        actions[0, 0], actions[1] = WAIT, [ATTACK, WAIT]
        ended = [games.step(actions) for _ in range(12)][-1]
        assert ended[4]["outcome"].tolist() == [[-1, 1], [1, -1]] and ended[1][1].tolist() == [0, 0]
        observations, _ = games.reset(options={"reset_mask": np.array([True, False])})
        assert observations[:, 0, :2].tolist() == [[1, 1], [1, 0]]
        games.step(actions)
        with pytest.raises(luban.InputError, match="first step"):
            games.step([[WAIT, WAIT]] * 2)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("hang", "did not answer in 0.5 s"),
        ("exit", "status 3(.|\n)*licence expired"),
        ("raise", "step failed: 7"),
    ],
)
def test_a_failing_sdk_is_reported_and_ended(python, monkeypatch, fault, message):
    monkeypatch.setenv("DOUBLE_FAULT", fault)
    with closing(KaiwuEnv(python=python)) as env:
        env.game._processes[0].timeout = 0.5 if fault == "hang" else 30
        with pytest.raises(KaiwuError, match=message):
            play(env, player_0=WAIT, player_1=WAIT)


def test_a_wrong_set_up_names_its_cause(python, monkeypatch, tmp_path):
    with pytest.raises(luban.InputError, match="cannot run"):
        KaiwuEnv(python=tmp_path / "python")
    with pytest.raises(luban.InputError, match="two hero ids"):
        KaiwuEnv(python=python, heroes=112)
    monkeypatch.setenv("DOUBLE_FAULT", "wide")
    with pytest.raises(KaiwuError, match="184 legal-action flags"):
        KaiwuEnv(python=python)
    monkeypatch.delenv("PYTHONPATH")
    with pytest.raises(luban.InputError, match="no Kaiwu SDK"):
        KaiwuEnv(python=python)


def test_training_learns_to_beat_the_common_ai(python, monkeypatch, tmp_path, journal):
    monkeypatch.setenv("DOUBLE_LENGTH", "8")
    options = {"steps": 3000, "rollout": 32, "learning_rate": 3e-3, "media": False, "quiet": True}
    target = "luban.adapters.kaiwu:KaiwuGames"
    result = luban.train(target, settings={"python": python}, out=tmp_path / "run", **options)
    assert result.evaluation.opponent == "common_ai" and result.evaluation.win_rate == 1
    seatings = {tuple(entry["common_ai"]) for entry in journal("reset")}
    assert seatings == {(False, False), (False, True), (True, False)}


def test_no_game_stands_open_before_the_first_reset(python, journal):
    games = KaiwuGames(2, python=python)
    try:
        assert len(journal("reset")) == len(journal("close_game")) == 1
        games.reset()
        assert len(journal("reset")) == 3
    finally:
        games.close()
