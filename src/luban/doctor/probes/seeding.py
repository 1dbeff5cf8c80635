"""Whether the seed, and nothing else, decides an episode."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType
from typing import Any

from luban.doctor.harness import policies
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Subject
from luban.doctor.inspection import attributes
from luban.doctor.inspection.global_rng import state_of, states_of
from luban.doctor.inspection.source import SourceLine

SHORT = 40  # steps, where only the start of an episode matters
SEEDS = 8
MAKES_GENERATOR = r"default_rng\(|RandomState\(|Random\(|Generator\(|np_random\(|\.seed\(|seed\s*=\s*\d"
DRAWS_AT_ONCE = r"(default_rng|RandomState|Random)\((?!seed\b)[^()]*\)\.\w+\("
OUTSIDE = r"urandom|SystemRandom|secrets\.|uuid|time\.\w+\(|datetime\.|getpid|\bid\("


def seeding(lab: Lab) -> None:
    episodes = lab.need_episodes()
    _global_generators(lab, episodes)
    suspects = [episode for episode in episodes if episode.stray][:3]
    allowance = lab.allow(1200)
    trials = [episode.start(300) for episode in dict.fromkeys([*episodes[:2], *suspects, *episodes[2:6]])]
    for trial in trials[: 2 if lab.is_slow_to_build else None]:
        if allowance and not _two_instances(lab, trial):
            break
    if not lab.broke("seed-ignored"):
        _one_instance_twice(lab, trials[1 % len(trials)])
    if lab.repeatable and _seeds_differ(lab, trials[0].start(SHORT)) and not lab.broke("seed-ignored"):
        _unseeded_resets(lab, trials[0].start(SHORT))
    lab.pin = lab.broke("seed-ignored") and not lab.is_luban


def _fresh(lab: Lab, trial: Episode, salt: int = 0, pin: bool = False) -> Episode:
    with Subject(lab, salt) as subject:
        subject.pin = pin
        return subject.replay(trial)


def _line_that_changes(lab: Lab, read: Callable[[], Any], run: Callable[[], Any]) -> SourceLine | None:
    """The first line of the env after which `read` gives something new, the doctor's own resets aside."""
    found: list[SourceLine] = []
    last = [read()]
    fix = lab.ambient.fix

    def fix_unnoticed(*arguments: Any) -> None:
        fix(*arguments)
        last[0] = read()

    def visit(place: SourceLine, _: FrameType) -> None:
        if not found and read() != last[0]:
            found.append(place)

    lab.ambient.fix = fix_unnoticed  # type: ignore[method-assign, assignment]
    try:
        with lab.source.tracing(visit):
            run()
    finally:
        del lab.ambient.fix
    return found[0] if found else None


def _global_generators(lab: Lab, episodes: list[Episode]) -> None:
    lab.ambient.fix("constructor")
    before = lab.ambient.states()
    lab.close(lab.build())
    at_birth = [name for name, now in lab.ambient.states().items() if now != before.get(name, now)]
    for name, generator in lab.ambient.generators().items():
        users = [episode for episode in episodes if name in episode.stray]
        if users or name in at_birth:
            _report_global(
                lab, name, generator, (min(users[:5], key=len) if users else episodes[0].start(SHORT))
            )
            if not users and not lab.broke("global-rng") and name in lab.ambient.module_generators:
                del lab.sightings["global-rng", name]


def _report_global(lab: Lab, name: str, generator: Any, episode: Episode) -> None:
    trial = episode.start(1000)
    runs = []
    place = _line_that_changes(
        lab, lambda: state_of(generator), lambda: runs.append(_fresh(lab, trial, pin=True))
    )
    lab.ambient.global_salt = 1
    try:
        other = _fresh(lab, trial, pin=True)
    finally:
        lab.ambient.global_salt = 0
    call = re.search(r"[\w.]*(random|torch|rng|RNG)[\w.]*(?=\()", place.code) if place else None
    culprit = call[0] if call else f"`{place.code:.100}`" if place else "the env"
    # A generator held by a class is state that its instances share, rather than a global one.
    rule = "shared-state" if "." in name and name in lab.ambient.module_generators else "global-rng"
    kind = "which all instances share" if name in lab.ambient.module_generators else "which is global"
    if (step := runs[0].parts_from(other)) is not None:
        contrast = runs[0].contrast(other, step, lab.features.names)
        text = f"{culprit} draws from {name}, {kind}, so one seed gives different episodes: {contrast}"
        lab.sight(rule, name, text, trial.start(step), place=place)
    elif place and "seed" in place.code:
        text = (
            f"{culprit} reseeds {name}, {kind}, and so disturbs the "
            "trainer and every other env in the process"
        )
        lab.sight(rule, name, text, trial.start(0), place=place)
    elif place or name in episode.stray:
        lab.warn(rule, name, f"{culprit} draws from {name}, {kind}", trial, place=place)


def _active_generators(lab: Lab, subject: Subject, trial: Episode) -> tuple[dict[str, Any], set[str]]:
    """Replay; give each generator's state after the reset, and the names of those that were drawn from."""
    held = lab.generators_of(subject.env)
    before = states_of(held)
    subject.reset(trial.seed)
    now = lab.generators_of(subject.env)
    started = states_of(now)
    subject.follow(trial.actions)
    drawn = {
        name
        for name, generator in held.items()
        if now.get(name) is generator and started[name] != before[name]
    }
    drawn |= {
        name for name, generator in now.items() if held.get(name) is not generator and _was_used(generator)
    }
    later = states_of(lab.generators_of(subject.env))
    return started, drawn | {name for name in later if later[name] != started.get(name)}


def _was_used(generator: Any) -> bool:
    """Whether a generator has moved on from its seed. Only NumPy's new kind can deny that."""
    bits = getattr(generator, "bit_generator", None)
    return bits is None or bits.seed_seq is None or repr(type(bits)(bits.seed_seq).state) != repr(bits.state)


def _blame(lab: Lab, names: list[str], fallback: str = MAKES_GENERATOR) -> tuple[str, SourceLine | None]:
    own = [name for name in names if name != "self.np_random"]
    if own and not own[0].endswith("_space.np_random"):
        return own[0], lab.source.definition(own[0], "reset")
    if own:
        return own[0], lab.source.find(r"_space\.sample\(")
    place = lab.source.find(fallback, within="reset") or lab.source.find(fallback)
    return (names or ["reset"])[0], place or lab.source.method("reset")


def _two_instances(lab: Lab, trial: Episode) -> bool:
    """Whether two new instances, given one seed, play the same episode."""
    runs, generators = [], []
    for salt in (0, 1):
        with Subject(lab, salt) as subject:
            subject.pin = False
            subject.replay(trial)
            generators.append(states_of(lab.generators_of(subject.env)))
            runs.append(subject.episode)
    if (step := runs[0].parts_from(runs[1])) is None:
        return True
    contrast = runs[0].contrast(runs[1], step, lab.features.names)
    text = f"two new instances given seed {trial.seed} and the same actions differ: {contrast}"
    lab.sight(
        "seed-ignored", "seed", text, trial.start(step)
    )  # in case time runs out before the cause is found
    with Subject(lab) as subject:
        subject.pin = False
        unlike = [name for name in generators[0] if generators[0][name] != generators[1].get(name)]
        subject.reset(trial.seed)
        started = states_of(lab.generators_of(subject.env))
    with Subject(lab, 1) as subject:
        subject.pin = False
        subject.reset(trial.seed)
        other = states_of(lab.generators_of(subject.env))
    unlike = [name for name in unlike if name not in started or started[name] != other.get(name)]
    if _fresh(lab, trial, pin=True).parts_from(_fresh(lab, trial, pin=True)) is not None:
        lab.repeatable = False
        culprit, place = _blame(lab, unlike, OUTSIDE)
        place = lab.source.find(OUTSIDE) or place
        text += ". Something outside the env, such as the clock, decides it"
    else:
        culprit, place = _blame(lab, unlike)
        other_seed = Episode(lab.seed(1), "", trial.actions)
        if trial.seed == 0 and _fresh(lab, other_seed).parts_from(_fresh(lab, other_seed, salt=1)) is None:
            text += ". Other seeds repeat, so seed 0 is being taken for no seed"
            place = lab.source.find(r"if (not )?seed\b(?! is)|seed or ") or place
    if unlike:
        text += f". The seed does not reach {culprit}"
    elif place:
        text += f". See `{place.code}`"
    del lab.sightings["seed-ignored", "seed"]
    lab.sight("seed-ignored", culprit, text, trial.start(step), place=place)
    return False


def _one_instance_twice(lab: Lab, trial: Episode) -> None:
    with Subject(lab) as subject:
        subject.pin = False
        first, drawn = _active_generators(lab, subject, trial)
        runs = [subject.episode]
        second, drawn_again = _active_generators(lab, subject, trial)
        runs.append(subject.episode)
    unlike = [name for name in first if name in drawn | drawn_again and first[name] != second.get(name)]
    if (step := runs[0].parts_from(runs[1])) is None or not unlike:
        return
    with Subject(lab) as subject:  # a leak also moves the generators on; fixing them tells the two apart
        subject.pin = True
        subject.reset(trial.seed)
        if subject.replay(trial).parts_from(subject.replay(trial)) is not None:
            return
    culprit, place = _blame(lab, unlike)
    contrast = runs[0].contrast(runs[1], step, lab.features.names)
    text = f"a second reset(seed={trial.seed}) does not reseed {culprit}, so the episode differs: {contrast}"
    lab.sight("seed-ignored", culprit, text, trial.start(step), place=place)


def _seeds_differ(lab: Lab, trial: Episode) -> bool:
    runs, starts, drawn = [], [], set()
    with ExitStack() as stack:
        for number in range(SEEDS):
            if not (number and lab.is_slow_to_build):
                stack.close()
                subject = stack.enter_context(Subject(lab))
            subject.pin = False
            started, used = _active_generators(lab, subject, Episode(lab.seed(number), "", trial.actions))
            runs.append(subject.episode)
            starts.append(started)
            drawn |= used
    alike = all(runs[0].parts_from(run) is None for run in runs[1:])
    stuck = [name for name in starts[0] if len({repr(start.get(name)) for start in starts}) <= SEEDS // 2]
    if stuck := [name for name in stuck if name in drawn]:
        culprit, place = _blame(lab, stuck)
        effect = "they all give the same episode" if alike else "what it draws repeats in every episode"
        text = f"{SEEDS} different seeds leave {culprit} in the same state, so {effect}"
        lab.sight("seed-ignored", culprit, text, trial, place=place, severity="error" if alike else "warning")
    elif alike and not drawn and not _varies_later(lab):
        _report_sameness(lab, trial)
    return all(runs[i].parts_from(runs[j]) is not None for i in range(3) for j in range(i))


def _varies_later(lab: Lab) -> bool:
    with Subject(lab) as subject:
        return any(
            subject.replay(Episode(lab.seed(901), "", episode.actions[:200])).parts_from(episode) is not None
            for episode in lab.episodes[:4]
        )


def _report_sameness(lab: Lab, trial: Episode) -> None:
    """Sameness is a fault where the env draws numbers, and a choice where it draws none."""
    places: list[SourceLine] = []

    def visit(place: SourceLine, frame: FrameType) -> None:
        held = [value for value in frame.f_locals.values() if isinstance(value, attributes.GENERATORS)]
        if any(map(_was_used, held)) or re.search(DRAWS_AT_ONCE, place.code):
            places.append(place)

    with Subject(lab) as subject, lab.source.tracing(visit):
        subject.replay(trial.start(3))
    text = f"{SEEDS} different seeds all give the same episode"
    if places:
        text += f", because the generator in `{places[0].code}` does not follow the seed"
        lab.sight("seed-ignored", "reset", text, trial, place=places[0])
    else:
        text += ". That is right for a fixed puzzle; otherwise the agent will learn one episode by heart"
        lab.note("seed-ignored", "reset", text, place=lab.source.method("reset"))


def _always_alike(lab: Lab, trial: Episode) -> bool:
    """A few short episodes may be alike by chance. Many are not, nor is the state of a generator."""
    with Subject(lab) as subject:
        subject.pin, runs, states = False, [], []
        subject.reset(lab.seed(2))
        for _ in range(4 if lab.is_slow else 60):
            runs.append(subject.play(None, policies.cycle(trial.actions), len(trial.actions)))
            states.append(states_of(lab.generators_of(subject.env)))
    repeats = not states[0] or any(state == states[-2].get(name) for name, state in states[-1].items())
    return repeats and all(runs[0].parts_from(run) is None for run in runs[1:])


def _unseeded_resets(lab: Lab, trial: Episode) -> None:
    """Trainers seed the first reset only. The later ones must follow from it, and differ from each other."""
    series, generators = [], []
    policy = policies.cycle(trial.actions)
    for salt in (0, 1):
        with Subject(lab, salt) as subject:
            subject.pin = False
            subject.play(lab.seed(1), policy, len(trial.actions))
            series.append([subject.play(None, policy, len(trial.actions)) for _ in range(5)])
            generators.append(states_of(lab.generators_of(subject.env)))
    for first, second in zip(*series, strict=True):
        if (step := first.parts_from(second)) is not None:
            culprit, place = _blame(
                lab, [name for name, now in generators[0].items() if now != generators[1][name]]
            )
            text = (
                f"after reset(seed={lab.seed(1)}), a reset without a seed "
                f"starts {culprit} afresh instead of going on "
                f"with it, so two runs differ: {first.contrast(second, step, lab.features.names)}"
            )
            lab.sight("seed-ignored", culprit, text, place=place)
            return
    if all(series[0][0].parts_from(later) is None for later in series[0][1:]) and _always_alike(lab, trial):
        culprit, place = _blame(lab, list(generators[0]), rf"reset\(seed=(?!seed\))|{MAKES_GENERATOR}")
        text = (
            f"every reset without a seed reseeds {culprit} alike, so a trainer sees one episode over and over"
        )
        lab.sight("seed-ignored", culprit, text, place=place)
