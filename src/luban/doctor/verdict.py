"""Turns what the probes saw into a report: one finding for one fault, with its culprit and its line."""

import re
from dataclasses import replace
from itertools import groupby

import numpy as np

from luban.doctor.catalogue import RULES
from luban.doctor.harness.controls import plain
from luban.doctor.harness.episode import Episode
from luban.doctor.harness.lab import DRAWING, Halt, Inapplicable, Lab, Sighting, Stop
from luban.doctor.inspection.source import SourceLine, names_in
from luban.doctor.probes.gaming.contest import GAMES
from luban.doctor.probes.rendering import NO_SCREEN
from luban.doctor.process.job import Death
from luban.doctor.report import Report
from luban.doctor.report.charts import chart_data
from luban.doctor.report.findings import SEVERITIES, Finding, Skip

MOST_PER_RULE = 3
ONE_CAUSE = ("legacy-api", "angle-unwrapped", "reset-in-step", "look-ahead")  # several signs of one fault
MOST_NUMBERS = 50_000  # in the actions of one finding

# A fault, and the rules that it tends to set off as well. Those are then reported as notes.
EXPLAINS = {
    "legacy-api": ("timeout-as-terminal",),
    "non-finite": ("obs-scale", "reward-scale", "reward-cumulative"),
    "never-ends": ("memory-growth", "reward-sparse", "reward-loop"),
    "obs-aliasing": ("obs-stale",),
    "obs-stale": ("hidden-state",),
    "reward-cumulative": ("hidden-state", "reward-misleads", *GAMES),
    "reward-constant": GAMES,
    "reward-sparse": ("idle-wins-constant",),
    "timeout-as-terminal": ("hidden-state", "failure-as-truncated"),
    "action-ignored": ("idle-wins", "quitting-wins"),
    "action-scale": ("idle-wins", "reward-sparse", "reward-scale"),
    "starts-solved": ("idle-wins",),
    "obs-collision": ("hidden-state",),
    "angle-unwrapped": ("hidden-state", "reward-misleads"),
    "reset-in-step": (
        "obs-stale",
        "hidden-state",
        "timeout-as-terminal",
        "never-ends",
        "failure-as-truncated",
    ),
    "reward-pole": ("reward-scale", *GAMES),
    "reward-dead-term": ("reward-sparse", "reward-constant", *GAMES),
    "reward-lost": ("reward-sparse", "reward-constant", *GAMES),
    "reward-misleads": GAMES,
    "reward-for-nothing": GAMES,
    "success-continues": GAMES,
}
EXPLAINS_FEATURE = {"obs-out-of-bounds": "non-finite", "obs-scale": "obs-out-of-bounds"}  # effect: cause


def verdict(lab: Lab, stops: dict[str, list[Stop | None]]) -> Report:
    """`stops` has, for each rule to be listed, what cut each of its probes short."""
    for death in lab.job.deaths:
        _sight_death(lab, death)
    sightings = [_demoted(lab, sighting) for sighting in lab.sightings.values()]
    order = list(RULES)
    sightings.sort(key=lambda s: (SEVERITIES.index(s.severity), order.index(s.rule)))
    report = Report(lab.target.name, steps=lab.steps, charts=chart_data(lab))
    for _, group in groupby(sightings, lambda s: (s.severity, s.rule)):
        alike = list(group)
        is_one = alike[0].rule in ONE_CAUSE or (
            alike[0].severity == "note" and alike[0].rule != "obs-constant"
        )
        is_one |= (
            alike[0].rule in ("hidden-state", "render-broken")
            and len({sighting.place for sighting in alike}) == 1
        )
        most = 1 if is_one else MOST_PER_RULE
        findings = [_finding(lab, sighting) for sighting in alike[:most]]
        if more := [sighting.culprit for sighting in alike[most:]]:
            findings[
                -1
            ].message += f". Likewise {', '.join(more[:8])}{f' and {len(more) - 8} more' * (len(more) > 8)}"
        report.findings += [finding for finding in findings if finding.rule not in lab.job.ignore]
    if not lab.has_masks and not (lab.is_luban and "action_mask" in lab.info_types):
        lab.unchecked.setdefault("action-mask", "it gives no action mask")
    for rule in map(RULES.__getitem__, stops):
        if rule.name in lab.job.ignore:
            report.skipped.append(Skip(rule.name, "ignored on request"))
        elif any(finding.rule == rule.name for finding in report.problems):
            continue
        elif skip := _skip(lab, rule.name, stops[rule.name]):
            report.skipped.append(skip)
        elif not any(finding.rule == rule.name for finding in report.findings):
            report.passed.append(rule.name)
    return report


def _skip(lab: Lab, rule: str, stops: list[Stop | None]) -> Skip | None:
    if rule in lab.unchecked:
        return Skip(rule, lab.unchecked[rule])
    causes = [stop for stop in (*stops, lab.cut_short.get(rule)) if stop]
    failures = [stop for stop in causes if not isinstance(stop, Inapplicable | Halt)]
    return Skip(rule, str((failures or causes)[-1]), bool(failures)) if causes else None


def _demoted(lab: Lab, sighting: Sighting) -> Sighting:
    labels = {sighting.rule, f"{sighting.rule}-{sighting.culprit}"}
    causes = [cause for cause, effects in EXPLAINS.items() if labels & set(effects) and lab.broke(cause)]
    if sighting.feature is not None and (cause := EXPLAINS_FEATURE.get(sighting.rule)):
        causes += [
            cause
            for other in lab.sightings.values()
            if (other.rule, other.feature) == (cause, sighting.feature)
        ]
    if (
        sighting.rule == "seed-ignored"
        and ("legacy-api", "reset") in lab.sightings
        and lab.broke("global-rng")
    ):
        causes.append("legacy-api")
    causes = [cause for cause in causes if cause not in lab.job.ignore]
    if causes and sighting.severity != "note":
        return replace(sighting, severity="note", text=f"{sighting.text}. This may follow from {causes[0]}")
    return sighting


def _finding(lab: Lab, sighting: Sighting) -> Finding:
    text, place, culprit = sighting.text, sighting.place, sighting.culprit
    source = lab.feature_sources.get(sighting.feature) if sighting.feature is not None else None
    if source and sighting.feature is not None:
        text = text.replace(lab.features.names[sighting.feature], lab.describe(sighting.feature), 1)
    if lab.is_luban and sighting.feature is not None and not place:
        field = re.search(r"\((\w+)", lab.features.names[sighting.feature])
        place = lab.source.definition(f"self.{field[1]}") if field else None
    if sighting.position is not None:
        on_reset = sighting.episode is not None and not sighting.episode.actions and sighting.position == 0
        statements = lab.source.flow(sighting.position, "reset" if on_reset else "step")
        statements = [s for s in statements if source and source.partition("[")[0] in s.names] or statements
        place = place or (statements[0].place if statements else lab.source.last_return("step"))
        names = [
            name
            for name in names_in([s for s in statements if s.depth <= 1] or statements)
            if name not in text
        ]
        if names and not source and "self." not in text and not lab.is_luban:
            text += f". It is computed from {', '.join(names)}"
    elif sighting.rule == "action-mutated":
        place = lab.source.find(
            r"\bactions?(\[.*\])?\s*([-+*/]=|\.(pop|sort|fill|clip\(.*out))|\bactions?\[.*\]\s*=[^=]|out="
        )
    elif sighting.rule == "action-mask":
        place = place or lab.source.last_return("action_masks") or lab.source.find("action_mask")
    elif sighting.rule == "info-key":
        place = (
            place or lab.source.find(rf"[\"']{culprit}[\"']|\b{culprit}=")
            if culprit.replace(".", "").isidentifier()
            else None
        )
    elif sighting.rule in ("action-crash", "reset-crash") and place:
        names = lab.source.names_at(place)
        text += f". The line uses {', '.join(names)}" if names else ""
    elif sighting.rule in ("legacy-api", "bad-return"):
        place = place or lab.source.last_return("reset" if culprit == "reset" else "step")
    place = place or (lab.source.method("step") if sighting.rule == "action-mutated" else None)
    finding = Finding(
        sighting.rule, sighting.severity, text, culprit=source or culprit, help=RULES[sighting.rule].mend
    )
    if place:
        finding.file, finding.line, finding.code = place.file, place.line, place.code
    episode = sighting.episode
    if episode and episode.seed is not None and len(episode.actions) * lab.controls.size <= MOST_NUMBERS:
        finding.seed, finding.actions = (
            episode.seed,
            [plain(lab.controls.build(action)) for action in episode.actions],
        )
    return finding


def _sight_death(lab: Lab, death: Death) -> None:
    if death.call == "render" or (death.probe in DRAWING and death.call != "close"):
        if NO_SCREEN.search(death.output) or ("ends" in death.cause and NO_SCREEN.search(str(death.stack))):
            lab.unchecked["render-broken"] = "its graphics library cannot start without a display"
            return
        rule = "render-broken"
    else:
        rules = {
            "step": "action-crash",
            "reset": "reset-crash",
            "close": "resource-leak",
            "copying": "unpicklable",
        }
        rule = "memory-growth" if "memory" in death.cause else rules.get(death.call, "reset-crash")
    place = next((SourceLine(file, line) for file, line in death.stack if lab.source.is_own(file)), None)
    episode = Episode(death.seed, actions=[np.array(action) for action in death.actions or []])
    call = {"constructor": "a later call of the constructor", "checking": "the env"}.get(
        death.call, death.call
    )
    lab.sight(
        rule, death.call, f"{call} {death.cause}", episode, place=place or lab.source.method(death.call)
    )
