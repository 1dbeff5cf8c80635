"""Water a bed of plants from four sensors. Its lesson: scale readings by their physical range."""

import math
from typing import Any

import luban

STEPS_A_DAY = 8
BEST_MOISTURE, TOLERANCE = 55.0, 9.0  # percent
LONGEST_MINUTES, PERCENT_A_MINUTE = 20.0, 1.0
FULL_SUN_LUX, GLINT_LUX = 10_000.0, 60_000.0


def blend(first: tuple[int, ...], second: tuple[int, ...], share: float) -> list[int]:
    return [round(a + (b - a) * share) for a, b in zip(first, second, strict=True)]


class Irrigation(luban.Env):
    """Every three hours for a week, choose how long to water.

    Observation: soil moisture, light, temperature and air humidity, then the time of day as a point on a
    circle. The light sensor now and then catches a glint far above its range.
    Action: the valve's time, from 0 to 20 minutes. Sunshine takes part of the water before it soaks in.
    Reward: growth, up to 1 a step at 55% moisture, less the water used and a penalty for watering in frost.
    Truncated after 56 steps.
    """

    action = luban.Continuous(minutes=(0.0, LONGEST_MINUTES))
    max_steps = 7 * STEPS_A_DAY
    fps = 4
    train_options = {"steps": "1M", "hidden": (32, 32), "gamma": 0.9, "learning_rate": 0.006}  # noqa: RUF012

    raw: bool = luban.constant(False)  # hand over the readings as they come
    glint_chance: float = luban.setting(0.03, low=0.0, high=1.0)

    moisture: float = luban.observed(0.0, 100.0, raw=raw)
    light: float = luban.observed(0.0, lambda env: GLINT_LUX if env.raw else FULL_SUN_LUX, raw=raw)
    temperature: float = luban.observed(-20.0, 50.0, raw=raw)
    humidity: float = luban.observed(0.0, 100.0, raw=raw)
    daytime: float = luban.observed(-1.0, 1.0)  # 1 at noon, -1 at midnight
    morning: float = luban.observed(-1.0, 1.0)

    watch: int  # the part of the day, from midnight
    warmth: float  # the day's mean temperature
    minutes: float
    rain: float
    water_minutes: float = luban.metric()

    growth: float = luban.reward(1.0)
    water: float = luban.reward(-0.02)
    frost: float = luban.reward(-0.1)

    def reset(self) -> None:
        self.moisture, self.humidity = self.rng.uniform(25, 75), self.rng.uniform(20, 95)
        self.watch, self.warmth = self.rng.integers(STEPS_A_DAY), self.rng.uniform(-5, 38)
        self.read_sensors()

    def step(self, action: Any) -> None:
        self.minutes = self.water = action.minutes
        self.water_minutes += action.minutes
        self.frost = action.minutes if self.temperature < 0 else 0.0
        raining = self.rng.random() < (self.humidity - 75) / 50
        self.rain = self.rng.uniform(2, 10) if raining else 0.0
        gain = action.minutes * self.soak_rate() + self.rain
        self.moisture = min(max(self.moisture + gain - self.drying(), 0.0), 100.0)
        self.growth = 1 / (1 + ((self.moisture - BEST_MOISTURE) / TOLERANCE) ** 2)

        self.watch = (self.watch + 1) % STEPS_A_DAY
        self.warmth = min(max(self.warmth + self.rng.uniform(-2, 2), -12.0), 42.0)
        self.humidity += 0.05 * (55 - self.humidity) + self.rng.uniform(-12, 12)
        self.humidity = min(max(self.humidity, 5.0), 100.0)
        self.read_sensors()

    def sunshine(self) -> float:
        """From 0 to 1. Humid air brings cloud."""
        return max(self.daytime, 0.0) * (1 - 0.7 * self.humidity / 100)

    def drying(self) -> float:
        """The points of moisture that the next three hours will take."""
        heat = max(self.temperature, 0.0) / 30
        return (
            self.moisture
            / BEST_MOISTURE
            * (0.5 + (6 * heat + 10 * self.sunshine()) * (1.2 - self.humidity / 100))
        )

    def soak_rate(self) -> float:
        return PERCENT_A_MINUTE * (1 - 0.6 * self.sunshine())

    def read_sensors(self) -> None:
        angle = math.tau * self.watch / STEPS_A_DAY
        self.daytime, self.morning = -math.cos(angle), math.sin(angle)
        self.temperature = self.warmth + 6 * self.daytime
        glint = self.rng.uniform(FULL_SUN_LUX, GLINT_LUX)
        self.light = glint if self.rng.random() < self.glint_chance else FULL_SUN_LUX * self.sunshine()

    @luban.bot
    def baseline(self, action: Any) -> None:
        """Replaces the deficit and what the weather is about to take, except in frost."""
        needed = (BEST_MOISTURE - self.moisture + self.drying()) / self.soak_rate()
        action.minutes = 0.0 if self.temperature < 0 else min(max(needed, 0.0), LONGEST_MINUTES)

    def controls(self, keys: "luban.Keys") -> list[float] | None:
        """Press 0 to 9 to water for twice that many minutes."""
        digits = [int(key) for key in keys.pressed if key.isdigit()]
        return [4 * digits[0] / LONGEST_MINUTES - 1] if digits else None

    def draw(self, canvas: "luban.Canvas") -> None:
        canvas.view(0, 0, 12, 9)
        day, wet = (self.daytime + 1) / 2, self.moisture / 100
        canvas.rect(3.75, 4.5, 7.5, 9, blend((20, 28, 55), (90, 153, 215), day))
        canvas.circle(3.75 - 2.8 * self.morning, 3 + 4.6 * self.daytime, 0.55, "yellow")
        for x, radius in ((4.9, 0.5), (5.6, 0.7), (6.3, 0.5)):
            canvas.circle(x, 7.2, radius * self.humidity / 70, (200, 205, 215))
        for drop in range(int(self.rain)):
            x, y = 4.7 + 0.2 * drop, 6.2 - 0.7 * (drop % 3)
            canvas.line(x, y, x - 0.08, y - 0.4, "cyan")
        canvas.rect(3.75, 1.5, 7.5, 3, blend((190, 150, 105), (40, 25, 15), wet))
        droop = min(abs(self.moisture - BEST_MOISTURE) / 30, 1.0)
        leaf = blend((88, 196, 112), (198, 156, 72), droop)
        for x in (2.4, 3.8, 5.2, 6.6):
            canvas.line(x, 3, x, 4.3, leaf, stroke=3)
            for side, y in ((-1, 3.8), (1, 4.2)):
                canvas.rect(
                    x + 0.28 * side, y + 0.15 - 0.35 * droop, 0.6, 0.2, leaf, angle=side * (0.5 - 1.2 * droop)
                )
        canvas.line(0.7, 3, 0.7, 4.2, "grey", stroke=5)
        for jet in range(round(self.minutes / 4)):
            arc = [(0.7 + (1.5 + 1.1 * jet) * t / 10, 4.2 + 0.58 * t - 0.07 * t * t) for t in range(11)]
            canvas.path(arc, "cyan", stroke=1.5, alpha=0.7)
        gauges = (
            (f"soil {self.moisture:.0f}%", wet, "green"),
            (f"light {self.light:,.0f} lux", self.light / FULL_SUN_LUX, "yellow"),
            (f"air {self.temperature:.0f} C", (self.temperature + 20) / 70, "orange"),
            (f"humidity {self.humidity:.0f}%", self.humidity / 100, "blue"),
            (f"valve {self.minutes:.1f} min", self.minutes / LONGEST_MINUTES, "cyan"),
        )
        for row, (label, fraction, color) in enumerate(gauges):
            canvas.text(8, 8.1 - 1.6 * row, label, align="left")
            canvas.bar(9.75, 7.5 - 1.6 * row, 3.5, 0.35, fraction, color)
        canvas.line(8 + 0.035 * BEST_MOISTURE, 7.2, 8 + 0.035 * BEST_MOISTURE, 7.8)
        canvas.caption(f"day {self.steps // STEPS_A_DAY + 1}, {3 * self.watch:02}:00")
