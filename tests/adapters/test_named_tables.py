"""Tables with names, times and categories, and episodes as windows of them. pandas is the reference."""

import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import luban
from luban.adapters.settings import parse_settings
from luban.adapters.targets import load_target
from luban.tables.files import read_table

HOURS = pd.date_range("2024-02-27", periods=24 * 20, freq="h")
SITE = pd.DataFrame({"time": HOURS, "price": np.arange(len(HOURS)) / 8})
SITE["tariff"] = np.where(HOURS.hour > 16, "peak", "base")
PARTS = ("year", "month", "day", "hour", "minute", "second", "day_of_year", "day_of_week")


def hour_of(time):
    return time.hour


class Reader(luban.Env):
    action = luban.Discrete(2)
    max_steps = 6
    data: luban.Array[float] = luban.table(SITE)
    row: int = luban.window(data, 7)
    x: float = luban.observed(0, 1)
    paid: float = luban.reward()
    seen: luban.Array[float] = luban.info(shape=17)

    def observe(self):
        now, later = self.data[self.row], self.data[self.row : self.row + 1]
        t = now["time"]
        self.seen[:8] = (t.year, t.month, t.day, hour_of(t), t.minute, t.second, t.dayofyear, t.weekday())
        self.seen[8:11] = (now["price"], self.data["price"][self.row], self.data[self.row, "price"])
        self.seen[11:14] = (now.price, later["price"].sum(), self.data[self.row, 1])
        self.seen[14] = now["tariff"] == "peak"
        self.seen[15] = self.data["tariff"][self.row] in ("base", "unheard of")
        self.seen[16] = self.data["time"][self.row] > self.data["time"][0]

    def step(self, action):
        self.row += 1


class Daily(Reader):
    row: int = luban.window("data", 24, at="12:00", behind=3)


def starts(rules, data, **options):
    windows = luban.make_vec(rules, data=data, compiled=False, **options).batch.blueprint.windows
    return data["time"].iloc[windows.starts]


@pytest.mark.parametrize("compiled", [True, False])
def test_the_rules_read_what_pandas_does(compiled):
    rng = np.random.default_rng(0)
    times = pd.to_datetime(np.sort(rng.integers(-2 * 10**9, 5 * 10**9, 300)), unit="s")
    times = times.union(
        pd.to_datetime(["2000-02-29", "2100-02-28", "2100-03-01", "2024-12-31", "1970-01-01"])
    )
    data = pd.DataFrame({"tariff": rng.choice(["peak", "base", "aaa"], len(times)), "time": times})
    data["price"] = rng.random(len(times))

    class Anywhen(Reader):
        row: int = luban.window("data", 1, gaps=True)

    count = len(data)
    envs = luban.make_vec(Anywhen, count, data=data, window=np.arange(count), compiled=compiled)
    wanted = [getattr(times, part) for part in PARTS] + [data.price] * 6
    wanted += [data.tariff == "peak", data.tariff == "base", np.arange(count) > 0]
    np.testing.assert_array_equal(envs.reset(seed=0)[1]["seen"], np.column_stack(wanted))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (lambda self, action: self.data["prize"], "no column 'prize'.*price"),
        (lambda self, action: self.data[0]["time"] * 2.0, "a time"),
        (lambda self, action: self.data[0]["tariff"] == 1, "category with a text"),
    ],
)
def test_a_misread_column_does_not_compile(line, cause):
    with pytest.raises(luban.DefinitionError, match=cause):
        luban.make(type("Wrong", (Reader,), {"step": line}))


@pytest.mark.parametrize(
    "write",
    [
        lambda frame, path: frame.to_csv(path := path / "a.csv", index=False) or path,
        lambda frame, path: (
            frame.to_csv(
                path := path / "a.csv", sep=";", decimal=",", index=False, date_format="%d.%m.%Y %H:%M"
            )
            or path
        ),
        lambda frame, path: (
            frame.to_csv(path := path / "a.csv", index=False, date_format="%m/%d/%y %I:%M %p") or path
        ),
        lambda frame, path: (
            frame.to_csv(path := path / "a.csv", index=False, date_format="%d %b %Y %H:%M") or path
        ),
        lambda frame, path: frame.set_index("time").to_parquet(path := path / "a.parquet") or path,
        lambda frame, path: frame.to_excel(path := path / "a.xlsx", index=False, startrow=2) or path,
    ],
)
def test_every_form_of_file_gives_the_same_table(write, tmp_path):
    pd.testing.assert_frame_equal(read_table(str(write(SITE, tmp_path))).to_frame(), SITE, check_dtype=False)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2025", "01/03/2025"], "line 2, column 1 .* could be swapped"),
        (["13/01/2025", "01/14/2025", "15/01/2025"], "line 3, column 1 .* no date"),
        (["2025-01-01", "", "2025-01-03"], "line 3, column 1 is empty"),
        (["2025-01-01", "2025-02-30", "2025-03-01"], "line 3, column 1 .* no date"),
        (["2025-01-01", "2025-13-01", "2025-03-01"], "line 3, column 1 .* no date"),
    ],
)
def test_a_doubtful_date_is_refused_with_its_line(cells, cause, tmp_path):
    (path := tmp_path / "a.csv").write_text("time,price\n" + "".join(f"{cell},1.5\n" for cell in cells))
    with pytest.raises(luban.InputError, match=cause):
        read_table(str(path))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (SITE[::-1], "not in order of time"),
        (pd.concat([SITE[:30], SITE[29:]]), "holds the time 2024-02-28 05:00 twice"),
        (SITE.assign(time=SITE.time.where(SITE.index != 7)), "gap in the row labelled 7"),
        (SITE.drop(columns="price"), "one column named 'price'"),
        (SITE.assign(tariff=SITE.tariff.where(SITE.index != 7, "Base")), "labelled 7 holds 'Base'"),
        (SITE[:30], "30 rows, in which no window of 27 fits"),
        (SITE[SITE.time.dt.hour != 3], "gap from 2024-02-27 02:00 to 2024-02-27 04:00.*gaps=True"),
    ],
)
def test_a_table_that_would_be_misread_is_refused(data, cause):
    with pytest.raises(luban.InputError, match=cause):
        starts(Daily, data)


def test_windows_keep_the_clock_and_avoid_gaps():
    with pytest.warns(UserWarning, match="gap from 2024-03-02 03:00"):
        found = starts(Daily, SITE.drop(index=[100, 101]))
    noons = pd.date_range("2024-02-27 12:00", "2024-03-16 12:00")
    assert found.tolist() == noons.drop("2024-03-01 12:00").tolist()


def test_a_change_of_clocks_is_no_gap_and_no_repeat(tmp_path):
    zoned = SITE.assign(time=pd.date_range("2024-10-20", periods=len(SITE), freq="h", tz="Europe/Berlin"))
    zoned.to_csv(tmp_path / "a.csv", index=False)
    assert starts(Daily, zoned).dt.hour.tolist() == [12] * 19
    from_file = luban.make_vec(Daily, data=tmp_path / "a.csv", compiled=False).batch.blueprint.windows.starts
    assert from_file.tolist() == starts(Daily, zoned).index.tolist()


def test_a_period_holds_whole_windows_and_nothing_beyond_can_be_read():
    assert starts(Daily, SITE, table_rows=(35, 132)).index.tolist() == [60, 84, 108]
    envs = luban.make_vec(Reader, table_rows=(0, 7), max_episode_steps=-1)
    envs = pickle.loads(pickle.dumps(envs))
    envs.reset()
    with pytest.raises(IndexError):
        for _ in range(7):
            envs.step([0])


def test_a_series_with_no_window_is_still_held_to_its_order():
    class Free(Reader):
        row: int = luban.persistent()

    with pytest.raises(luban.InputError, match="not in order"):
        luban.make(Free, data=SITE.sample(frac=1, random_state=0), compiled=False)


def test_a_file_is_held_once(tmp_path):
    SITE.to_csv(path := tmp_path / "a.csv", index=False)
    first, second = (luban.make_vec(Reader, 2, data=path, compiled=False).get("data")[0] for _ in range(2))
    assert np.shares_memory(first, second)


class Shop(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, sales=None, weights=None):
        self.history, self.weights = sales, weights

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(self.history["sold"].iloc[1] * self.weights[0, 1]), True, False, {}


def test_an_ordinary_env_gets_a_frame_where_it_expects_one_and_its_run_keeps_it(tmp_path):
    (path := tmp_path / "a.csv").write_text("sold,price\n3,1.5\n4,2.5\n")
    settings = load_target(Shop, parse_settings([f"sales=@{path}", f"weights=@{path}"])).settings
    pd.testing.assert_frame_equal(settings["sales"], pd.read_csv(path))
    run = luban.train(
        Shop, settings=settings, steps=50, num_envs=2, out=tmp_path / "run", quiet=True, media=False
    )
    path.unlink()
    assert luban.evaluate(run, 2).return_mean == 6
