"""Writes site.csv: three years of made-up hourly prices, sunshine, building load and temperature."""

from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
times = pd.date_range("2023-01-01", "2025-12-31 23:00", freq="h")
hour, weekend = times.hour.to_numpy(), times.day_of_week.to_numpy() >= 5
winter = np.cos(2 * np.pi * times.day_of_year.to_numpy() / 365)


def drift(memory, spread):
    shocks, values = rng.normal(0, spread, len(times)), np.zeros(len(times))
    for i in range(1, len(times)):
        values[i] = memory * values[i - 1] + shocks[i]
    return values


def bump(centre, width):
    return np.exp(-((hour - centre) ** 2) / width)


temp = 11 - 9 * winter + 4 * np.sin((hour - 9) * np.pi / 12) + drift(0.98, 0.6)
sun = np.sin((hour - 6) * np.pi / 12).clip(0) * (28 - 15 * winter) * (0.7 + drift(0.95, 0.1)).clip(0.05, 1)
price = 0.16 + 0.03 * winter + 0.09 * bump(18.5, 6) + 0.05 * bump(8, 4) - 0.05 * bump(3, 8) - 0.02 * weekend
price += drift(0.85, 0.018)
price += (rng.random(len(times)) < 0.005) * rng.exponential(0.3, len(times))
load = 12 + 22 * ((hour >= 7) & (hour < 19) & ~weekend) + 0.7 * (10 - temp).clip(0) + drift(0.7, 2)

columns = {"timestamp": times, "price": price.round(4), "solar_kw": sun.round(2)}
columns |= {"building_kw": load.clip(2).round(2), "temp_c": temp.round(1)}
pd.DataFrame(columns).to_csv(Path(__file__).with_name("site.csv"), index=False, date_format="%Y-%m-%d %H:%M")
