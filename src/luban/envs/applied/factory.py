"""Dispatch jobs to a two-machine line. Its lessons: masks, and learning against dispatch rules."""

import math

import luban

SLOTS, FAMILIES, BUFFER, ORDERS = 6, 3, 2, 30
SHORTEST, LONGEST, REPAIR = 1.0, 9.0, 10.0  # minutes
SLACK_SCALE, CHANGEOVER_SCALE = 5.0, 1.0  # minutes; the baseline's best on a grid of 16 pairs
COLORS = ("blue", "orange", "purple")


class Job(luban.Struct):
    waiting: bool = luban.observed()
    family: int = luban.observed(0, FAMILIES - 1, one_hot=True)
    changeover: float = luban.observed(0.0, 10.0)  # what the press would need first
    press: float = luban.observed(0.0, LONGEST)
    oven: float = luban.observed(0.0, LONGEST)
    due_in: float = luban.observed(-60.0, 60.0)


class Factory(luban.Env):
    """Choose the next job each time that the press comes free, so that few minutes are lost to lateness.

    A job goes through the press, a buffer of two places and the oven. The press needs a changeover between
    families, and is blocked while the buffer is full. Either machine may break down.
    Observation: six slots of waiting jobs, the most urgent first; when the oven will finish each of the
    last three jobs; the family that the press is set for; and the orders still to come.
    Action: a slot. Empty ones are masked or, without `masks`, waste a minute.
    Reward: -0.02 for each minute that each job is late, charged as it accrues.
    Ends when all 30 orders are under way, and is truncated after 120 steps.
    """

    action = luban.Discrete(SLOTS)
    max_steps = 4 * ORDERS
    fps = 2
    train_options = {"steps": "2M"}  # noqa: RUF012

    masks: bool = luban.setting(True)
    changeover_minutes: float = luban.setting(4.0, low=0.0, high=10.0)
    breakdown_chance: float = luban.setting(0.04, low=0.0, high=1.0)  # for each job on each machine
    minutes_between_orders: float = luban.setting(6.0, low=1.0, high=60.0)

    queue: luban.Array[Job] = luban.array(SLOTS)
    baked_in: luban.Array[float] = luban.observed(0.0, 40.0, shape=BUFFER + 1)  # the oldest first
    family: int = luban.observed(0, FAMILIES - 1, one_hot=True)
    orders_left: int = luban.observed(0, ORDERS, default=ORDERS)

    baking: luban.Array[int] = luban.array(BUFFER + 1)  # their families, for the drawing
    broke_down: bool
    minutes: float = luban.metric()
    late_jobs: int = luban.metric()
    changeovers: int = luban.metric()

    lateness: float = luban.reward(-0.02)

    def reset(self) -> None:
        self.family = self.rng.integers(FAMILIES)
        self.take_orders(3)

    def legal(self, mask: luban.Array[bool]) -> None:
        for slot in range(1, SLOTS):
            mask[slot] = self.queue[slot].waiting or not self.masks

    def step(self, action: int) -> None:
        elapsed = self.dispatch(action) if self.queue[action].waiting else 1.0
        arrivals = self.rng.poisson(elapsed / self.minutes_between_orders)
        if not self.queue[0].waiting and not self.orders_left:
            self.finish()
        elif not self.queue[0].waiting and not arrivals:
            elapsed, arrivals = elapsed + self.rng.exponential(self.minutes_between_orders), 1
        self.pass_time(elapsed)
        self.take_orders(arrivals)

    def dispatch(self, slot: int) -> float:
        """Send a job down the line, and return the minutes until the press is free again."""
        job = self.queue[slot]
        self.broke_down = False
        pressed = job.changeover + job.press + self.repair()
        released = max(pressed, self.baked_in[0])
        baked = max(released, self.baked_in[BUFFER]) + job.oven + self.repair()
        self.lateness += max(baked - max(job.due_in, 0.0), 0.0)
        self.late_jobs += baked > job.due_in
        self.changeovers += job.family != self.family
        for place in range(BUFFER):
            self.baked_in[place], self.baking[place] = self.baked_in[place + 1], self.baking[place + 1]
        self.baked_in[BUFFER], self.baking[BUFFER], self.family = baked, job.family, job.family
        for later in range(slot, SLOTS - 1):
            self.queue[later] = self.queue[later + 1]
        self.queue[SLOTS - 1].clear()
        return released

    def repair(self) -> float:
        if self.rng.random() >= self.breakdown_chance:
            return 0.0
        self.broke_down = True
        return self.rng.exponential(REPAIR)

    def pass_time(self, minutes: float) -> None:
        self.minutes += minutes
        for place in range(BUFFER + 1):
            self.baked_in[place] = max(self.baked_in[place] - minutes, 0.0)
        for job in self.queue:
            if job.waiting:
                self.lateness += max(minutes - max(job.due_in, 0.0), 0.0)
                job.due_in -= minutes

    def take_orders(self, count: int) -> None:
        """Orders that find the queue full come back later. Sorting gives each slot a steady meaning."""
        for _ in range(min(count, self.orders_left)):
            if self.queue[SLOTS - 1].waiting:
                break
            slot, due_in = SLOTS - 1, self.rng.uniform(15.0, 60.0)
            while slot and (not self.queue[slot - 1].waiting or self.queue[slot - 1].due_in > due_in):
                self.queue[slot] = self.queue[slot - 1]
                slot -= 1
            job = self.queue[slot]
            job.waiting, job.family, job.due_in = True, self.rng.integers(FAMILIES), due_in
            job.press, job.oven = self.rng.uniform(SHORTEST, LONGEST), self.rng.uniform(SHORTEST, LONGEST)
            self.orders_left -= 1
        for job in self.queue:
            job.changeover = self.changeover_minutes * (job.waiting and job.family != self.family)

    @luban.bot
    def earliest_due(self) -> int:
        return 0

    @luban.bot
    def shortest_job(self) -> int:
        return min(range(SLOTS), key=lambda i: self.queue[i].press if self.queue[i].waiting else math.inf)

    @luban.bot
    def baseline(self) -> int:
        """Apparent tardiness cost with setups, the textbook rule for this shop."""
        return max(range(SLOTS), key=lambda slot: self.urgency(self.queue[slot]))

    def urgency(self, job: Job) -> float:
        if not job.waiting:
            return -math.inf
        slack = max(job.due_in - job.press - job.oven, 0.0)
        return -math.log(job.press) - slack / SLACK_SCALE - job.changeover / CHANGEOVER_SCALE

    def controls(self, keys: "luban.Keys") -> int | None:
        """Press 1 to 6 to send that job."""
        return next((slot for slot in range(SLOTS) if str(slot + 1) in keys.pressed), None)

    def draw(self, canvas: "luban.Canvas") -> None:
        canvas.view(0, 0, 12, 9)
        canvas.text(1.1, 7.8, "press + oven minutes", "grey", size=12, align="left")
        for slot, job in enumerate(self.queue):
            y = 7.2 - 0.7 * slot
            canvas.text(0.6, y, slot + 1, "white" if job.waiting else "dark")
            if job.waiting:
                canvas.rect(1.1 + 0.2 * job.press, y, 0.4 * job.press, 0.45, COLORS[job.family])
                canvas.rect(
                    1.15 + 0.4 * job.press + 0.2 * job.oven,
                    y,
                    0.4 * job.oven,
                    0.45,
                    COLORS[job.family],
                    alpha=0.5,
                )
                late = job.due_in < 0
                label = f"{-job.due_in:.0f} min late" if late else f"due in {job.due_in:.0f} min"
                canvas.text(11.5, y, label, "red" if late else "white", align="right")
        canvas.line(1.5, 1.7, 10.5, 1.7, "grey", stroke=3)
        canvas.rect(1.9, 1.7, 2, 1.4, "dark")
        canvas.rect(1.9, 1.7, 2, 1.4, COLORS[self.family], stroke=3)
        places = ((9.9, 2), (6.6, 1.1), (5.2, 1.1))
        for x, width in places:
            canvas.rect(x, 1.7, width, 0.7 * width, "dark")
        on_line = [family for family, left in zip(self.baking, self.baked_in, strict=True) if left > 0]
        for family, (x, _) in zip(on_line, places, strict=False):
            canvas.rect(x, 1.7, 0.7, 0.45, COLORS[family])
        for x, name in ((1.9, "press"), (5.9, "buffer"), (9.9, "oven")):
            canvas.text(x, 0.55, name, "grey")
        if self.broke_down:
            canvas.text(5.9, 2.7, "breakdown", "red")
        canvas.caption(f"minute {self.minutes:.0f}, {self.orders_left} orders to come, {self.late_jobs} late")
