"""A depot charges eight vans from noon to noon, at hourly prices and under a grid limit."""

import numpy as np

import luban

VANS, CHARGER_KW, HOURS_KNOWN = 8, 11.0, 16


class Van(luban.Struct):
    plugged: bool = luban.observed()
    need_kwh: float = luban.observed(0, 70)
    hours_left: int = luban.observed(0, 18)
    arrives: int
    leaves: int
    trip_kwh: float


class Depot(luban.Env):
    action = luban.Continuous(kw=(0.0, CHARGER_KW, VANS))
    max_steps = 24

    data: luban.Array[float] = luban.table("site.csv")
    row: int = luban.window(data, max_steps + HOURS_KNOWN, at="12:00")
    grid_kw: float = luban.setting(70.0, low=0)
    margin: float = luban.setting(1.0, low=0.1)  # the spare hours of the bot `cheapest`, as a factor

    vans: luban.Array[Van] = luban.array(VANS)
    hour_sin: float = luban.observed(-1, 1)
    hour_cos: float = luban.observed(-1, 1)
    headroom: float = luban.observed(0, 110)
    prices: luban.Array[float] = luban.observed(0.0, 0.5, shape=HOURS_KNOWN)

    cost: float = luban.reward(weight=-1.0)
    unmet: float = luban.reward(weight=-2.0)
    missing_kwh: float = luban.metric()
    short: bool = luban.metric()  # the day's vans left with over 1 kWh missing
    site_kw: float = luban.info()

    def reset(self):
        cold = max(0.0, 10 - self.data["temp_c"][self.row])
        for van in self.vans:
            van.arrives = int(np.clip(self.rng.normal(5.5, 1.5), 1, 10))
            van.leaves = int(np.clip(self.rng.normal(19, 1.2), 16, 23))
            van.trip_kwh = np.clip(self.rng.normal(38 + cold, 10), 5, 66)

    def observe(self):
        now = self.data[self.row]
        angle = now["timestamp"].hour * np.pi / 12
        self.hour_sin, self.hour_cos = np.sin(angle), np.cos(angle)
        self.headroom = max(0.0, self.grid_kw - now["building_kw"] + now["solar_kw"])
        self.prices = self.data["price"][self.row : self.row + HOURS_KNOWN]

    @luban.safeguard
    def within_limits(self, action):
        for i, van in enumerate(self.vans):
            action.kw[i] = min(action.kw[i], van.need_kwh if van.plugged else 0.0)
        if action.kw.sum() > self.headroom:
            action.kw *= self.headroom / action.kw.sum()

    def step(self, action):
        now, hour = self.data[self.row], self.steps + 1
        self.site_kw = now["building_kw"] - now["solar_kw"] + action.kw.sum()
        self.cost = now["price"] * action.kw.sum()
        self.row += 1
        for van, kw in zip(self.vans, action.kw, strict=True):
            van.need_kwh -= kw
            if hour == van.arrives:
                van.plugged, van.need_kwh = True, van.trip_kwh
            if hour == van.leaves:
                self.unmet += van.need_kwh
                van.plugged, van.need_kwh = False, 0.0
            van.hours_left = van.leaves - hour if van.plugged else 0
        self.missing_kwh += self.unmet
        self.short = self.missing_kwh > 1
        if hour == 24:
            self.finish()

    @luban.bot
    def asap(self, action):
        action.kw[:] = CHARGER_KW

    @luban.bot
    def cheapest(self, action):
        """Each van charges if now is among the cheapest hours that it needs before it leaves."""
        for i, van in enumerate(self.vans):
            hours_needed = van.need_kwh / CHARGER_KW * self.margin
            cheaper_hours = np.sum(self.prices[: van.hours_left] < self.prices[0])
            action.kw[i] = CHARGER_KW * (
                np.clip(hours_needed - cheaper_hours, 0, 1) if van.hours_left > 1 else 1
            )
