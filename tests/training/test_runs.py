"""Run folders survive kills, full disks and damage, and are never overwritten."""

import errno
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from safetensors.numpy import load_file

import luban
from luban.training import session
from luban.training.runs import open_target
from luban.training.runs.metrics import read_metrics
from luban.training.seeds import MAX_COPIES, Use, env_seed

QUICK = {"algo": "ppo", "hidden": (16,), "rollout": 16, "minibatch": 64, "learning_rate": 0.01}


@pytest.fixture
def copy(dial_run, tmp_path):
    return shutil.copytree(dial_run, tmp_path / "copy")


def edit_record(folder, **changes):
    path = folder / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_folder_holds_the_whole_story(train, capsys):
    run = train("rules:Walk", steps=20_000, media=True, quiet=False)
    names = {"run.json", "summary.json", "metrics.csv", "curve.png", "policy.gif", "best.safetensors"}
    assert names <= {path.name for path in run.folder.iterdir()}
    record = json.loads((run.folder / "run.json").read_text())
    assert (record["format"], record["options"]["gamma"]) == (1, 0.9)
    assert record["versions"]["numpy"] == np.__version__
    assert load_file(run.folder / "latest.safetensors")["weights/hidden0.weight"].shape == (1, 8)
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("PPO (as the env recommends)", "random", "do nothing", " left"))
    assert "\x1b" not in printed
    assert all(start in run._repr_html_() for start in ("png;base64,iVBORw0K", "gif;base64,R0lGOD"))


def test_tensorboard_reads_the_events(dial_run):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    events = reader.EventAccumulator(str(dial_run.folder)).Reload().Scalars("return")
    rows = [(row["steps"], pytest.approx(row["return"], rel=1e-5)) for row in read_metrics(dial_run)]
    assert [(event.step, event.value) for event in events] == rows


@pytest.mark.parametrize("options", [QUICK, QUICK | {"algo": "sac"}], ids=["ppo", "sac"])
def test_one_seed_gives_one_result_even_with_global_random_numbers(train, options):
    runs = [
        train("tiny:Dial", settings={"noisy": True}, steps=600, seed=seed, **options) for seed in (1, 1, 2)
    ]
    first, again, other = ((run.folder / "latest.safetensors").read_bytes() for run in runs)
    assert first == again != other


def test_no_two_streams_share_a_seed():
    firsts = np.sort([env_seed(seed, use) for seed in range(20) for use in Use])
    assert np.diff(firsts).min() > 4096
    for use in Use:
        assert all(use * 2**29 <= env_seed(seed, use) < (use + 1) * 2**29 - MAX_COPIES for seed in range(50))


def test_a_run_is_never_overwritten(train, copy, tmp_path, monkeypatch):
    before = {path: path.read_bytes() for path in copy.iterdir()}
    with pytest.raises(luban.InputError, match=r"never overwritten.*--resume"):
        train("tiny:Match", out=copy)
    assert before == {path: path.read_bytes() for path in copy.iterdir()}
    monkeypatch.chdir(tmp_path)
    assert [train("tiny:Match", out=None, steps=1).folder.name for _ in range(2)] == ["Match-1", "Match-2"]


def test_a_killed_run_loads_and_goes_on(named, tmp_path):
    folder = tmp_path / "run"
    script = (
        "import sys, luban, luban.training.session as s; s.SECONDS_BETWEEN_CHECKPOINTS = 0;"
        "luban.train(sys.argv[1], out=sys.argv[2], steps=10**9, media=False, quiet=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script, named("tiny:Match"), folder]) as process:
        try:
            while process.poll() is None and not (
                (folder / "run.json").exists() and len(read_metrics(folder)) > 5
            ):
                time.sleep(0.02)
            with pytest.raises(luban.InputError, match="another process"):
                luban.train(resume=folder)
        finally:
            process.kill()
    with (folder / "metrics.csv").open("a") as file:
        file.write("99999999,0.")
    assert [luban.load(folder, which)(2) for which in ("best", "latest")] == [2, 2]
    reached = read_metrics(folder)[-1]["steps"]
    run = luban.train(resume=folder, steps=reached + 2000, quiet=True)
    steps = [row["steps"] for row in read_metrics(folder)]
    assert steps == sorted(set(steps)) and steps[0] < reached < steps[-1] == run.steps


@pytest.mark.parametrize("fault", ["interrupt", "full disk"])
def test_a_stopped_run_keeps_its_checkpoint(train, tmp_path, monkeypatch, fault):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    def stop(update):
        if update.steps > 3000 and fault == "interrupt":
            raise KeyboardInterrupt
        if update.steps > 3000:
            patch.setattr(os, "fsync", full)

    monkeypatch.setattr(session, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    error, words = (KeyboardInterrupt, None) if fault == "interrupt" else (luban.LubanError, "No space left")
    with monkeypatch.context() as patch, pytest.raises(error, match=words):
        train("tiny:Dial", out=tmp_path, steps=4000, callback=stop, **QUICK)
    assert not list(tmp_path.glob("*.partial"))
    seen = []
    run = luban.train(resume=tmp_path, quiet=True, callback=lambda update: seen.append(update.steps))
    assert seen == [3072, 3328, 3584, 3840, 4096]
    assert run.evaluation.return_mean > -0.5


@pytest.mark.parametrize("writes", range(7))
def test_a_full_disk_at_the_start_does_not_strand_the_folder(train, tmp_path, monkeypatch, writes):
    def fill(descriptor):
        if not next(left, 0):
            raise OSError(errno.ENOSPC, "No space left on device")

    left, options = iter([1] * writes), {"out": tmp_path, "steps": 600, "settings": {"table": np.eye(2)}}
    with monkeypatch.context() as patch, pytest.raises(luban.LubanError, match="No space left"):
        patch.setattr(os, "fsync", fill)
        train("tiny:make_match", **options)
    with pytest.raises(luban.InputError, match="stopped before its first step"):
        luban.train(resume=tmp_path)
    assert train("tiny:make_match", **options).evaluation.return_mean == 1


def test_a_run_that_lost_its_record_is_not_taken_for_a_false_start(train, copy):
    (copy / "run.json").unlink()
    with pytest.raises(luban.InputError, match="never overwritten"):
        train("tiny:Match", out=copy)


def test_a_resume_leaves_the_event_file_that_tensorboard_is_following(train):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run = train("tiny:Match", steps=2000)
    following = reader.EventAccumulator(str(run.folder)).Reload()
    luban.train(resume=run, steps=4000, quiet=True)
    steps = [event.step for event in following.Reload().Scalars("seconds")]
    assert steps == [row["steps"] for row in read_metrics(run)] and steps[-1] >= 4000


def test_a_reader_that_locks_files_for_a_while_ends_no_run(train, monkeypatch):
    """As on Windows."""

    def locked(method, is_locked):
        def attempt(path, *arguments, **options):
            if is_locked(path):
                raise PermissionError(errno.EACCES, "Access is denied")
            return method(path, *arguments, **options)

        return attempt

    renames, seen = iter([True, False] * 5), []
    monkeypatch.setattr(Path, "replace", locked(Path.replace, lambda path: next(renames, False)))
    monkeypatch.setattr(Path, "open", locked(Path.open, lambda p: p.name == "metrics.csv" and len(seen) == 3))
    run = train("tiny:Match", steps=4000, callback=lambda update: seen.append(update.steps))
    assert [row["steps"] for row in read_metrics(run)] == seen


def test_a_resumed_run_keeps_its_options(copy):
    with pytest.raises(luban.InputError, match="gamma cannot change"):
        luban.train(resume=copy, gamma=0.5)
    assert "already finished" in luban.train(resume=copy, quiet=True).ending


def test_init_starts_from_the_trained_policy(dial_run, tmp_path):
    run = luban.train(init=dial_run, out=tmp_path, steps=1, learning_rate=1e-6, quiet=True, media=False)
    np.testing.assert_allclose(luban.load(run, "latest")([500.0]), dial_run.policy([500.0]), atol=0.02)
    with pytest.raises(luban.InputError, match="has hidden"):
        luban.train(init=dial_run, hidden=(4,))


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ({"broken_after": 100}, {}, "nan as its reward in copy"),
        ({"scale": 1e25}, {"normalise": False}, "rewards that add up to"),
        ({}, {"learning_rate": 1e9, "target_kl": 0}, "learning rate that is too high"),
    ],
)
def test_a_nan_names_its_cause_and_keeps_a_good_policy(train, tmp_path, settings, options, cause):
    with pytest.raises(FloatingPointError, match=f"{cause}.*last good policy"):
        train("tiny:Dial", out=tmp_path, settings=settings, steps=4000, **QUICK | options)
    assert all(np.isfinite(luban.load(tmp_path, which)([500.0])) for which in ("best", "latest"))


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-3] + b"\1\2\3"])
@pytest.mark.parametrize("name", ["best.safetensors", "checkpoint.safetensors", "run.json"])
def test_a_damaged_file_is_named(copy, name, damage):
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    with pytest.raises(luban.InputError, match=f"{name} is damaged"):
        luban.train(resume=copy) if name.startswith("checkpoint") else luban.evaluate(copy)


def test_a_later_format_is_refused(copy):
    edit_record(copy, format=2)
    with pytest.raises(luban.InputError, match="has format 2"):
        luban.evaluate(copy)


def test_an_env_that_changed_shape_is_refused(train):
    with pytest.raises(
        luban.InputError, match=r"observation choices of \[3\], but the env now has choices of \[4\]"
    ):
        luban.evaluate(train("tiny:Match", steps=1), settings={"size": 4})


def test_a_policy_file_scores_as_its_run_does_once_the_env_is_named(dial_run, tmp_path):
    file = shutil.copy(Path(dial_run) / "best.safetensors", tmp_path / "shared.safetensors")
    assert luban.evaluate(file, 1, target="tiny:Dial") == luban.evaluate(dial_run, 1)
    with pytest.raises(luban.InputError, match="Name it with --target"):
        luban.evaluate(file)
    with pytest.raises(luban.InputError, match="the env now has"):
        luban.evaluate(file, target="tiny:Match")


def test_no_code_in_a_run_folder_is_run(copy, monkeypatch):
    (copy / "stray.py").write_text("raise SystemExit('it ran')")
    monkeypatch.chdir(copy)
    for target in (f"{copy}/stray.py:Env", "stray.py", "stray:Env"):
        edit_record(copy, target=target)
        assert luban.load(copy)([500.0]).shape == (1,)
        with pytest.raises(luban.InputError, match="never run"):
            luban.evaluate(copy)


def test_a_policy_loads_and_acts_without_jax(dial_run):
    script = (
        "import sys, luban; luban.load(sys.argv[1])([500.0]); assert not {'jax', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, dial_run], check=True)


def test_settings_come_back_as_they_were_given(train):
    settings = {
        "a": (1, [2.5, None]),
        "b": luban.Range(1, 3),
        "c": {1: "x"},
        "table": np.eye(2),
        "odd": object(),
    }
    run = train("tiny:make_match", settings=settings, steps=1)
    with pytest.raises(luban.InputError, match="odd was <object"):
        open_target(run)
    np.testing.assert_equal(dict(open_target(run, {"odd": 0}).settings), settings | {"odd": 0})


def test_a_script_finds_its_own_classes_without_running_twice(named, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        Path(named("tiny:Match").rpartition(":")[0]).read_text()
        + "import luban\nprint('ran')\n"
        + "luban.train(Match, out='run', steps=1, quiet=True, media=False)\n"
        + "luban.training.runs.IN_HAND.clear()\nluban.evaluate('run')\n"
    )
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True) == "ran\n"


def test_an_env_that_cannot_be_imported_is_found_in_the_same_process(tmp_path):
    options = {"steps": 1, "quiet": True, "media": False, "num_states": 2, "eval_episodes": 2}
    run = luban.train(lambda: gym.make("CartPole-v1"), out=tmp_path, discretise=first_is_positive, **options)
    assert luban.evaluate(run, 3).episodes == 3


def first_is_positive(observations):
    return observations[:, 0] > 0
