"""Exercise 1: give a heater a physical action, scaled sensors and two named reward terms."""

import luban


class Thermostat(luban.Env):
    """Hold a room at 21 °C, whatever the weather."""

    action = luban.Continuous(kilowatts=(0.0, 4.0))
    max_steps = 48

    inside: float = luban.observed(0.0, 40.0)
    outside: float = luban.observed(-20.0, 20.0)  # it changes what a kilowatt achieves, so it must be seen

    discomfort: float = luban.reward(-0.1)
    energy: float = luban.reward(-0.01)

    def reset(self):
        self.inside, self.outside = self.rng.uniform(12, 26), self.rng.uniform(-10, 15)

    def step(self, action):
        self.inside += action.kilowatts + 0.1 * (self.outside - self.inside)
        self.discomfort, self.energy = abs(self.inside - 21), action.kilowatts

    @luban.bot
    def baseline(self, action):
        action.kilowatts = min(max(21 - self.inside - 0.1 * (self.outside - self.inside), 0.0), 4.0)
