"""Every probe, in the order in which they run: the likeliest faults first."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from luban.doctor.harness.lab import Lab
from luban.doctor.probes.anatomy import anatomy
from luban.doctor.probes.confirm import confirm
from luban.doctor.probes.copying import copying
from luban.doctor.probes.endings import endings
from luban.doctor.probes.explore import explore
from luban.doctor.probes.gaming import search
from luban.doctor.probes.hindsight import hindsight
from luban.doctor.probes.influence import influence
from luban.doctor.probes.isolation import leaks, sharing
from luban.doctor.probes.layers import layers
from luban.doctor.probes.look_ahead import look_ahead
from luban.doctor.probes.pace import pace
from luban.doctor.probes.rendering import rendering, try_graphics
from luban.doctor.probes.resources import memory, resources
from luban.doctor.probes.rewards import rewards
from luban.doctor.probes.seats import seats
from luban.doctor.probes.seats.protocol import protocol
from luban.doctor.probes.seeding import seeding
from luban.doctor.probes.survey import survey
from luban.doctor.probes.vector import vector


@dataclass(frozen=True)
class Probe:
    name: str
    run: Callable[[Lab], None]
    doing: str  # for the progress line
    share: float  # of the time; 0 for one that takes next to none, and always runs to its end
    rules: str = ""  # those that it checks, which count as unfinished if it is cut short
    needs: str = ""  # the probes whose results it reads from the lab
    after: str = ""  # the probes that go first if they run at all
    always: bool = False  # it runs whichever rules are ignored
    brief: bool = False  # on a slow env it is given only the start of each episode
    apart: bool = False  # on a slow env a second process does it
    solo: bool = False  # it cannot judge one agent among others that play at random


CONTRACT = (
    "runs-on-import legacy-api bad-return obs-shape obs-dtype "
    "obs-out-of-bounds non-finite obs-aliasing action-crash "
    "reset-crash action-mutated info-key never-ends action-mask"
)
SURVEYED = (
    "obs-scale obs-constant action-scale action-enumerates reward-scale reward-cumulative timeout-as-terminal"
)
REPLAYS = (
    "seeding leaks sharing resources copying"  # between them they learn how to repeat and copy an episode
)

# fmt: off
PROBES = [
    Probe("graphics", try_graphics, "rendering", 0, "render-broken", solo=True),
    Probe("protocol", protocol, "playing all agents", 3, "agent-vanishes turn-stuck", always=True),
    Probe("vector", vector, "stepping a batch", 3, "vector-autoreset", always=True),
    Probe("pace", pace, "timing a step", 0, always=True),
    # Gives lab.episodes and lab.horizon.
    Probe("explore", explore, "exploring", 30,
          f"{CONTRACT} {SURVEYED} global-rng reward-sparse reward-constant", always=True, apart=True),
    # Gives lab.repeatable and lab.pin.
    Probe("seeding", seeding, "trying seeds", 12, "global-rng seed-ignored", "explore", brief=True),
    # Gives lab.renew, and then explores again.
    Probe("leaks", leaks, "replaying episodes", 7, "reset-leak", "seeding", brief=True),
    Probe("survey", survey, "judging episodes", 0, SURVEYED, "explore", after="leaks", apart=True),
    Probe("confirm", confirm, "confirming errors", 2, needs="explore", after="leaks",
          always=True, apart=True),
    Probe("sharing", sharing, "running two instances", 4, "shared-state", "seeding", brief=True),
    Probe("seats", seats, "taking each seat", 4, "shared-view", "explore", after="seeding", always=True),
    Probe("layers", layers, "following wrappers", 3, "wrapper-order reward-lost reset-in-step",
          "explore", solo=True),
    Probe("hindsight", hindsight, "relabelling goals", 1, "goal-reward", solo=True),
    # Gives lab.holds_resources.
    Probe("resources", resources, "closing", 3, "resource-leak", "explore", brief=True),
    # Gives lab.freezer.
    Probe("copying", copying, "copying", 4, "unpicklable copy-differs", "seeding", after="sharing resources",
          brief=True, solo=True),
    Probe("rendering", rendering, "rendering", 6, "render-broken", "seeding", brief=True, solo=True),
    Probe("endings", endings, "varying endings", 2, "failure-as-truncated", "seeding leaks", solo=True),
    # Gives lab.feature_sources.
    Probe("anatomy", anatomy, "tracing the observation", 8,
          "obs-stale hidden-state obs-collision reset-in-step reward-for-nothing angle-unwrapped",
          REPLAYS, solo=True),
    Probe("look-ahead", look_ahead, "changing later data", 4, "look-ahead", "seeding leaks",
          after="anatomy", solo=True),
    Probe("memory", memory, "weighing memory", 5, "memory-growth", "explore", apart=True),
    # Gives lab.discoveries and lab.returns.
    Probe("search", search, "gaming the reward", 16,
          "starts-solved reward-sparse reward-constant idle-wins quitting-wins reward-loop",
          REPLAYS, solo=True),
    Probe("rewards", rewards, "learning from the reward", 8,
          "reward-misleads reward-dead-term reward-pole reward-lost reward-cumulative angle-unwrapped "
          "success-continues below-random", "anatomy", after="search", solo=True),
    Probe("influence", influence, "varying actions", 6, "action-ignored", REPLAYS, after="search", solo=True),
]
# fmt: on


def schedule(rules: Iterable[str]) -> list[Probe]:
    """The probes that these rules need, each after those that it follows."""
    by_name, wanted = {probe.name: probe for probe in PROBES}, set(rules)
    chosen = {probe.name for probe in PROBES if probe.always or wanted.intersection(probe.rules.split())}
    while more := {need for name in chosen for need in by_name[name].needs.split()} - chosen:
        chosen |= more
    order: dict[str, Probe] = {}

    def place(probe: Probe) -> None:
        if probe.name in chosen and probe.name not in order:
            for name in f"{probe.needs} {probe.after}".split():
                place(by_name[name])
            order[probe.name] = probe

    for probe in PROBES:
        place(probe)
    return list(order.values())
