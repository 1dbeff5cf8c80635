"""Tables and settings as people save and type them."""

from pathlib import Path

import numpy as np
import pytest

import luban
from luban.adapters.settings import parse_settings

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
        ("a;b\n1,5;2\n", "'1,5'"),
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
