"""Times a few steps, to tell whether the env is too slow for every probe to do all that it would."""

import time

from luban.doctor.harness import policies
from luban.doctor.harness.lab import Lab
from luban.doctor.harness.subject import Subject

USUAL_STEPS, USUAL_BUILDS = 25_000, 120  # of a whole examination


def pace(lab: Lab) -> None:
    seconds: list[float] = []
    started = time.monotonic()
    with Subject(lab) as subject:
        lab.is_slow_to_build = (time.monotonic() - started) * USUAL_BUILDS > lab.job.seconds
        subject.tampered = True
        episode, policy = subject.reset(0), policies.uniform(lab.rng("pace"))
        while not episode.over and len(seconds) < 4:
            started = time.monotonic()
            subject.step(policy(subject))
            seconds.append(time.monotonic() - started)
    lab.step_seconds = min(seconds, default=0.0)  # the least, as other programs and warming up only add
    lab.is_slow = lab.step_seconds * USUAL_STEPS > lab.job.seconds
