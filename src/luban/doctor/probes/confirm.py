"""An error is a proof, so each one that exploring met is played again on a new instance."""

from dataclasses import replace

from luban.doctor.harness.lab import Lab, Sighting
from luban.doctor.harness.subject import Subject

REPLAYABLE = ("bad-return", "obs-shape", "obs-dtype", "obs-out-of-bounds", "non-finite", "obs-aliasing",
              "action-crash", "reset-crash", "action-mutated", "action-mask", "info-key")  # fmt: skip
MOST_PER_RULE = 3


def confirm(lab: Lab) -> None:
    for rule in REPLAYABLE:
        errors = [s for s in lab.sightings.values() if (s.rule, s.severity) == (rule, "error") and s.episode]
        for sighting in errors[:MOST_PER_RULE]:
            if not lab.features.is_lenient and not _recurs(lab, sighting):
                text = f"{sighting.text}. The same seed and actions do not bring it back on a new instance"
                lab.sightings[rule, sighting.culprit] = replace(
                    sighting, severity="warning", text=text, episode=None
                )


def _recurs(lab: Lab, sighting: Sighting) -> bool:
    assert sighting.episode
    known, lab.sightings = lab.sightings, {}
    try:
        with Subject(lab) as subject:
            subject.watchful, subject.may_renew = True, False
            if sighting.rule == "obs-aliasing":  # a reset can only overwrite what an earlier episode gave
                subject.replay(lab.episodes[0].start(3))
            subject.replay(sighting.episode)
        return any(seen.rule == sighting.rule for seen in lab.sightings.values())
    finally:
        lab.sightings = known
