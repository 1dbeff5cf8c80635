"""From site.csv to a controller: train, compare with the tuned house rule, and decide one hour."""

import pandas as pd
from depot import Depot

import luban

run = luban.train(
    Depot, split=("2025-01-01", "2025-07-01"), limit="short<=1%", tune="margin=1,1.5,2,2.5,3,4", steps="6M"
)

result = luban.evaluate(run, against="cheapest", repeats=10, trajectories=True)
print(result.against["cheapest"].difference_interval, result.metrics["short"])
print(result.per_episode.groupby("player")["reward.cost"].mean())
print(result.trajectories.groupby("player")["site_kw"].max())

controller = luban.Controller(run)
vans = [{"plugged": True, "need_kwh": 30.0, "hours_left": 5}] * 4
vans += [{"plugged": False, "need_kwh": 0.0, "hours_left": 0}] * 4
prices = [0.10 + 0.01 * hour for hour in range(16)]
site = {"timestamp": pd.Timestamp("2026-01-05 02:00"), "price": prices, "building_kw": 45, "solar_kw": 0}
print(controller(vans=vans, data=site))
