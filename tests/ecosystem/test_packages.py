import json
import os
import subprocess
import sys

import gymnasium as gym
import pytest

import luban
from luban.cli import main

NAMES = {"rover": False, "outside": True}  # and whether each is plain


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Both kinds of package, built by their own backend and installed into a folder of their own."""
    pytest.importorskip("hatchling")
    home = tmp_path_factory.mktemp("packages")
    folders = [luban.new(name, plain=plain, parent=home) for name, plain in NAMES.items()]
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--target", home / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, *folders], check=True)
    return home


def python(home, *arguments, **variables):
    env = os.environ | {"PYTHONPATH": str(home / "site"), **variables}
    return subprocess.run([sys.executable, *arguments], cwd=home, env=env, capture_output=True, text=True)


@pytest.fixture
def installed(home, monkeypatch):
    before = set(gym.registry)
    monkeypatch.syspath_prepend(home / "site")
    monkeypatch.delenv("CI", raising=False)
    yield
    for id in gym.registry.keys() - before:
        del gym.registry[id]
    for name in [name for name in sys.modules if name.partition(".")[0] in NAMES]:
        del sys.modules[name]


@pytest.mark.parametrize("name", NAMES)
def test_a_new_package_passes_its_own_tests_and_the_doctor(home, name):
    done = python(home, "-m", "pytest", "-q", name, CI="true")
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(("name", "steps"), [("rover", 60_000), ("outside", 12_000)])
def test_a_new_package_loads_draws_and_trains(name, steps, tmp_path):
    env = gym.make(f"{name}:{name}/Starter-v0", render_mode="rgb_array")
    env.reset(seed=0)
    assert env.render().std() > 0
    run = luban.train(f"{name}:{name}/Starter-v0", steps=steps, out=tmp_path / "run", media=False, quiet=True)
    assert run.evaluation.success_rate > 0.9 > 2 * run.baselines["random"].success_rate


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize(("name", "message"), [("rover", "at step"), ("outside", "reward was 0.99")])
def test_the_recording_notices_a_change(home, monkeypatch, name, message):
    monkeypatch.setattr(f"{name}.starter.REACH", 0.12)
    with pytest.raises(AssertionError, match=f"{message}(?s:.*)new version"):
        luban.assert_unchanged(f"{name}/Starter-v0", home / name / "tests" / "trajectories")


@pytest.mark.usefixtures("installed")
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_versions_live_side_by_side_and_each_gets_a_recording(tmp_path, monkeypatch):
    import rover

    luban.register("rover/Starter-v1", rover.Starter, stride=0.05)
    assert [gym.make(f"rover/Starter-v{n}").unwrapped.settings["stride"] for n in (0, 1)] == [0.1, 0.05]
    with monkeypatch.context() as under_ci, pytest.raises(AssertionError, match="has no recording"):
        under_ci.setenv("CI", "true")
        luban.assert_unchanged("rover/Starter-v1", tmp_path)
    luban.assert_unchanged("rover/Starter-v1", tmp_path)
    (tmp_path / "Starter-v1.json").rename(tmp_path / "Starter-v0.json")
    with pytest.raises(AssertionError, match=r"stride was 0\.05 and is now 0\.1"):
        luban.assert_unchanged("rover/Starter-v0", tmp_path)


def test_installed_packages_are_listed_despite_broken_ones(home, tmp_path):
    broken = {"raises": "print('noise'); 1 / 0", "exits": "raise SystemExit(3)"}
    broken["hollow"] = "import luban; luban.register('hollow/Gone-v0', 'hollow:Gone')"
    for name, code in broken.items():
        (tmp_path / f"{name}.py").write_text(code)
        (record := tmp_path / f"{name}-1.dist-info").mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (record / "entry_points.txt").write_text(f"[luban.envs]\n{name} = {name}\n")
    path = os.pathsep.join(map(str, [home / "site", tmp_path]))
    done = python(
        home, "-m", "luban", "list", "--json", PYTHONPATH=path, LUBAN_CACHE_DIR=str(tmp_path / "cache")
    )
    listed = json.loads(done.stdout)
    envs = {env.pop("id"): tuple(env.values()) for env in listed["envs"]}
    assert envs["rover:rover/Starter-v0"] == (1, "Box(4)", "Discrete(4)", "Drive a rover to a flag.")
    assert envs["outside:outside/Starter-v0"] == (1, "-", "-", "Drive a rover to a flag.")
    assert envs["luban/Duel-v0"][0] == 2
    assert listed["broken"].keys() == {"raises", "exits", "hollow:hollow/Gone-v0"}
    assert "ZeroDivisionError" in listed["broken"]["raises"]
    assert not (tmp_path / "cache").exists()  # nothing was compiled


def test_the_list_is_a_table(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["list"])
    [line] = [line for line in capsys.readouterr().out.splitlines() if "luban/CartPole-v0" in line]
    assert " ".join(line.split()) == "luban/CartPole-v0 1 Box(4) Discrete(2) Keep a pole upright on a cart."


@pytest.mark.parametrize(
    "name",
    [
        "",
        "my-env",
        "2d",
        "a b",
        "../up",
        "a.b",
        "_x",
        "x_",
        "é",
        "x\n",
        "x" * 65,
        "class",
        "json",
        "numpy",
        "luban",
    ],
)
def test_a_bad_name_is_refused_and_nothing_is_made(name, tmp_path):
    with pytest.raises(luban.InputError):
        luban.new(name, parent=tmp_path)
    assert not any(tmp_path.iterdir())


def test_only_an_empty_folder_is_filled(tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / ".hidden").write_text("mine")
    with pytest.raises(luban.InputError, match="not an empty folder"):
        luban.new("taken", parent=tmp_path)
    assert [path.name for path in (tmp_path / "taken").iterdir()] == [".hidden"]
    (tmp_path / "taken" / ".hidden").unlink()
    assert (luban.new("taken", parent=tmp_path) / ".github" / "workflows" / "test.yml").is_file()


@pytest.mark.parametrize(
    ("module", "call", "extra"),
    [
        ("stable_baselines3", lambda: luban.sb3_env("luban/Aim-v0"), "sb3"),
        ("tianshou", lambda: luban.tianshou_env("luban/Aim-v0"), "tianshou"),
        ("ray", lambda: luban.rllib_config(None, "luban/Aim-v0"), "ray"),
    ],
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, module, call, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf'pip install "luban-rl\[{extra}\]"'):
        call()
