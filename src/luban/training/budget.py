"""How far a run has come, and how fast it should still learn."""

from dataclasses import dataclass

from luban.training.algorithms.algorithm import Algorithm

COOLING = 0.3  # of the steps so far
SLOWEST_PACE = 0.02


@dataclass
class Budget:
    steps: int = 0
    seconds: float = 0.0
    last_step: int | None = None  # once the run is ending early
    cooling_from: tuple[int, float] = (0, 1.0)  # the step, and the pace there

    def progress(self, options: Algorithm) -> float:
        by_clock = self.seconds / (60 * options.minutes) if options.minutes else 0.0
        return min(1.0, max(by_clock, self.steps / (self.last_step or options.steps)))

    def pace(self, options: Algorithm) -> float:
        """The share of the peak learning rate."""
        if self.last_step:
            start, pace = self.cooling_from
            pace *= (self.last_step - self.steps) / max(1, self.last_step - start)
        else:
            pace = (1 - self.progress(options)) / options.anneal if options.anneal else 1.0
        return min(1.0, max(SLOWEST_PACE, pace))

    def cool_down(self, options: Algorithm) -> None:
        """End soon, with the rate falling to zero: that last fall sharpens a policy."""
        if not self.last_step and (last := round(self.steps * (1 + COOLING))) < options.steps:
            self.cooling_from, self.last_step = (self.steps, self.pace(options)), last
