import numpy as np
import pytest

import luban
from luban.envs.applied.grid import parse_map, value_iteration

CLEAN = "S.#\n.X.\n..G"
CELLS = [[2, 0, 1], [0, 4, 0], [0, 0, 3]]


def grid(**settings):
    return luban.make("luban/Grid-v0", compiled=False, **settings)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n") + "\r\n",
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        f"\ufeff\r\n \n{CLEAN}\n\n\t\n",
        "  " + CLEAN.replace("\n", " \n  "),
    ],
)
def test_a_map_loads_however_it_was_saved(text, tmp_path):
    assert grid(map=text).get("cells").tolist() == CELLS
    for encoding in ("utf-8", "utf-16"):
        (tmp_path / "map.txt").write_bytes(text.encode(encoding))
        assert grid(file=tmp_path / "map.txt").get("cells").tolist() == CELLS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\nS..\n..\n..G", "line 4: this row has 2 cells, but line 3 has 3"),
        ("S..\n\n..G", "line 2: this row has 0 cells"),
        ("\r\nS..\r\n.?G", r"line 3: unknown symbol '\?' in cell 2"),
        ("S.#.\n..#G", "line 2: the goal in cell 4 cannot be reached"),
        ("SXG", "line 1: the goal in cell 3 cannot be reached"),
        ("S.G\n###\n.S.", "line 3: no goal can be reached from the start in cell 2"),
        ("S..", "has no goal"),
        ("..G", "has no start"),
        (" \n", "is empty"),
        ("maze.txt", "pass file=PATH"),
        pytest.param("SG" + "." * 1_000_000, "up to 1,000,000 cells", id="huge"),
    ],
)
def test_a_bad_map_is_named_with_its_line(text, message):
    with pytest.raises(luban.InputError, match=message):
        grid(map=text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(luban.InputError, match=r"cannot read the map .*gone\.txt"):
        grid(file=tmp_path / "gone.txt")


def test_a_large_map_gets_a_longer_limit():
    text = "\n".join(["S" + "." * 199, *["." * 200] * 198, "." * 199 + "G"])
    assert parse_map(text).shape == (200, 200)
    env = grid(map=text, slip=0.0)
    env.reset(seed=0)
    assert [env.step(env.suggest("baseline"))[2:4] for _ in range(398)][-2:] == [
        (False, False),
        (True, False),
    ]


def test_value_iteration_on_a_corridor():
    values = value_iteration(grid(map="S.G", slip=0.0), gamma=0.5)
    assert values[:2, 1] == pytest.approx([-0.01 + 0.5 * 0.99, 0.99])
    assert value_iteration(grid(map="SG", slip=0.2), gamma=0.5)[0, 1] == pytest.approx(0.79 / (1 - 0.2 * 0.5))


def test_the_exact_value_is_what_the_env_pays():
    values, env = value_iteration(grid()), luban.make_vec("luban/Grid-v0", 20_000, autoreset_mode="Disabled")
    states, _ = env.reset(seed=0)
    exact, paid, weights = values[states[0]].max(), 0.0, np.ones(20_000)
    while weights.any():
        states, reward, terminated, truncated, _ = env.step(values.argmax(1)[states])
        paid += (weights * reward).mean()
        weights *= 0.99 * ~(terminated | truncated)
    assert paid == pytest.approx(exact, abs=0.005)


def test_q_learning_finds_the_exact_value(tmp_path):
    run = luban.train("luban/Grid-v0", steps=300_000, out=tmp_path / "run", media=False, quiet=True)
    start = grid().reset(seed=0)[0]
    exact = value_iteration(grid(), run.options["gamma"])[start].max()
    assert run.policy.weights["table"][start].max() == pytest.approx(exact, abs=0.03)
