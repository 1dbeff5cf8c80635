"""Tables and settings as people save and type them."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import luban
from luban.adapters.settings import parse_settings
from luban.adapters.targets import load_target

BATTERY = str(Path(__file__).parents[2] / "examples" / "twins" / "battery.py")


def read(tmp_path, text, columns=""):
    (tmp_path / "电价 1.csv").write_bytes(text.encode())
    return parse_settings([f"prices=@{tmp_path / '电价 1.csv'}{columns}"])["prices"]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2\n-3,4\n",
        "\ufeffprice,load\r\n1.5,2\r\n-3,4\r\n\r\n",
        "Prices for May\n\nprice;load;\n1.5;2;\n-3;4;",
        '# exported\nprice\tload\n"1.5"\t 2\n-3e0\t+4',
        "Preise, 2024\nprice;load\n1,5;2\n-3,0;4\n;\n",
        "Site,North\n,\nprice,load\n1.5,2\n\n-3,4",
        'price,load\n"1,5",2\n-3,4',
        "# price,load\n1.5,2\n-3,4",
    ],
)
def test_a_file_reads_as_the_clean_one(tmp_path, text):
    assert read(tmp_path, text).tolist() == [[1.5, 2], [-3, 4]]


def test_columns_are_picked_by_name(tmp_path):
    assert read(tmp_path, "day,Price\n2026-05-01,1.5\n2026-05-02,2\n", ":price").tolist() == [1.5, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\n#DIV/0!\n3", "line 2"),
        ("n/a\n2\n3", "line 1"),
        ('1\n""\n3', "line 2"),
        ("a;b\n1,5;1.200\n", "line 2, column 2"),
        ("a\tb\n1\t1,200\n", "decimals or thousands"),
        ("price\n41.25\n\n47", "line 3, column 1 is empty"),
        ("price\n\n41.25\n47", "line 2, column 1 is empty"),
        ("a\tb\n1\t2\n\n\t\n3\t4", "line 4, column 1 is empty"),
        ("price\n41.25 EUR\n39.5", "line 2"),
        ("41.25 EUR\n39.5", "line 1"),
        ("price\nunknown\n39.5", "line 2"),
        ("a,b\nx,y\n1,2", "line 2"),
        ("price\n41.25\n#NV\n47", "line 3"),
        ("0,1\n41.25,1200\n39.5,1150", "line 1 .* header or data"),
        ("2023,2024\n41,1200\n39,1150", "line 1 .* header or data"),
        (",a,b\n0,1,2\n1,3,4", "column 1 has no name"),
        ("a,b\n1,2\n3,4,5", "line 3 has more cells"),
        ("a,b\n" + "1,2\n" * 300 + "3,4,5", "line 302"),
        ('a,b\n1,2\n"3,4\n5,6', "line 3"),
        ("a\n3\n1\n4\n1\n5\n14", "line 7 looks like a total"),
        ("a,b\n", "no rows"),
        ("price\n1,5\n2,5\n", "decimals with a point"),
        ("a,b\n1,2\n3\n", "line 3, column 2"),
        ("", "no rows"),
    ],
)
def test_no_value_is_dropped_or_guessed(tmp_path, text, cause):
    with pytest.raises(luban.InputError, match=cause):
        read(tmp_path, text)


def test_a_table_reaches_the_rules_and_keeps_its_form(tmp_path):
    np.save(tmp_path / "prices.npy", np.full(100, 0.375))
    settings = parse_settings([f"prices=@{tmp_path / 'prices.npy'}", "capacity=5..6"])
    env = luban.make(BATTERY, compiled=False, **settings)
    assert (env.reset()[0][1:] == 0.5).all() and 5 < env.get("capacity") < 6
    with pytest.raises(luban.InputError, match="name it"):
        luban.make(BATTERY, prices=np.ones((100, 2)))


@pytest.mark.parametrize("label", ["Total", "Yhteensä", ""])
def test_a_total_row_is_not_data(tmp_path, label):
    with pytest.raises(luban.InputError, match="line 4 looks like a total"):
        read(tmp_path, f"day,price\n2026-05-01,1.5\n2026-05-02,2\n{label},3.5", ":price")


def test_odd_labels_and_numeric_names_lose_no_row(tmp_path):
    assert read(tmp_path, "id,price\n#1,41.25\n#2,39.5\nx3,47", ":price").tolist() == [41.25, 39.5, 47]
    assert read(tmp_path, "0,1\n41.25,1200\n39.5,1150", ":1").tolist() == [1200, 1150]


SITE = pd.DataFrame({"price": [0.25, 0.5], "load": [30, 40]})


class Unnamed(luban.Env):
    action = luban.Discrete(2)
    max_steps = 1
    data: luban.Array[float] = luban.table()
    x: float = luban.observed(0, 1)
    paid: float = luban.reward()

    def step(self, action):
        self.paid = self.data[0, 0] + 100 * self.data[0, 1]


class Site(Unnamed):
    data: luban.Array[float] = luban.table(SITE)


class Loaded(Unnamed):
    data: luban.Array[float] = luban.table(lambda env: SITE)


@pytest.mark.parametrize("rules", [Site, Loaded])
def test_columns_are_matched_by_name(rules, tmp_path):
    from_file = pickle.loads(pickle.dumps(read(tmp_path, "Load,wind,Price\n30,1,0.25\n40,1,0.5")))
    for data in (
        SITE[["load", "price"]],
        SITE.reset_index().assign(day="Mon"),
        SITE.convert_dtypes(),
        from_file,
    ):
        env = luban.make(rules, data=data, compiled=False)
        env.reset()
        assert env.step(0)[1] == 3000.25


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (SITE.assign(load=[30, None]), r"data\['load'\] has a gap in the row labelled 1"),
        (SITE.rename(columns={"load": "demand"}), "one column named 'load'"),
        (SITE.assign(load=["30", "40"]), "numbers only"),
        (np.ones((2, 3)), "needs the 2 columns"),
        (SITE[:0], "empty"),
    ],
)
def test_a_frame_that_would_be_misread_is_refused(data, cause):
    with pytest.raises(luban.InputError, match=cause):
        luban.make(Site, data=data)


def test_a_run_remembers_the_columns_that_it_was_trained_on(tmp_path):
    run, settings = tmp_path / "run", {"data": SITE, "compiled": False}
    luban.train(Unnamed, settings=settings, algo="q", bins=2, steps=200, out=run, quiet=True, media=False)
    (episode,) = luban.play(run, settings={"data": SITE[["load", "price"]]}, explain=True, say=lambda _: None)
    assert episode.total == 3000.25


def test_an_ordinary_env_is_given_a_plain_array(tmp_path):
    target = load_target("CartPole-v1", {"data": read(tmp_path, "a,b\n1,2\n3,4")})
    assert type(target.settings["data"]) is np.ndarray
