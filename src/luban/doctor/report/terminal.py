"""A report as text."""

import json
import os
import re
from itertools import groupby

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from luban.doctor.report.findings import Finding, Findings

COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """With control characters spelled out, so that an env's text cannot drive the terminal."""
    return CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def location(finding: Finding) -> str:
    if not finding.file:
        return ""
    inside = finding.file.startswith(os.getcwd() + os.sep)
    return f"{os.path.relpath(finding.file) if inside else finding.file}:{finding.line}"


def recipe(finding: Finding, most: int = 6) -> str:
    """The seed and the actions, with runs of one action counted."""
    actions = finding.actions or []
    if not actions:
        return f"reset(seed={finding.seed})"
    shown = [re.sub(r"(\.\d{3})\d+", r"\1", json.dumps(action)) for action in actions]
    runs = [(text if len(text) < 50 else f"{text[:45]}...", len(list(same))) for text, same in groupby(shown)]
    parts = [text if count == 1 else f"{text} x{count}" for text, count in runs[:most]]
    rest = ", ... (all are in --json)" if len(runs) > most else ""
    return (
        f"reset(seed={finding.seed}), then {len(actions)} "
        f"step{'s' * (len(actions) > 1)}: {', '.join(parts)}{rest}"
    )


def skips(report: Findings) -> dict[str, dict[str, list[str]]]:
    """The rules that were not checked in full, by heading and reason."""
    sections: dict[str, dict[str, list[str]]] = {}
    for skip in sorted(report.skipped, key=lambda skip: skip.unfinished):
        heading = "did not finish" if skip.unfinished else "skipped"
        sections.setdefault(heading, {}).setdefault(skip.reason, []).append(skip.rule)
    return sections


def _indented(label: str, text: str, style: str = "") -> RenderableType:
    return Padding(Text.assemble((label, "bold"), (harmless(text), style)), (0, 0, 0, 2), expand=False)


def render(report: Findings) -> RenderableType:
    parts: list[RenderableType] = []
    for finding in report.findings:
        heading = (f"{finding.severity} {finding.rule}", f"bold {COLOURS[finding.severity]}")
        parts += [
            Text.assemble(heading, "  ", harmless(location(finding))),
            _indented("", f"{finding.message}."),
        ]
        if finding.severity != "note":
            if finding.code:
                parts.append(_indented("", f"{finding.line} | {finding.code[:200]}", "dim"))
            if finding.seed is not None:
                parts.append(_indented("reproduce: ", recipe(finding)))
            parts.append(_indented("help: ", finding.help))
        parts.append(Text())
    for title, reasons in skips(report).items():
        parts.append(Text(title, "bold"))
        parts += [_indented("", f"{', '.join(rules)}: {reason}") for reason, rules in reasons.items()]
        parts.append(Text())
    if report.output:
        lines = [line[:200] for line in report.output.splitlines()[-3:]]
        parts += [Text("the env printed, at the end", "bold"), _indented("", "\n".join(lines), "dim"), Text()]
    colour = "red" if report.errors else "yellow" if report.problems or report.unfinished else "green"
    parts.append(Text.assemble(harmless(report.target), ": ", (report.summary(), f"bold {colour}")))
    if report.problems:
        parts.append(Text(f"`luban explain {report.problems[0].rule}` says more.", "dim"))
    if any("time" in skip.reason for skip in report.unfinished):
        parts.append(Text("To finish, give it a larger budget, or ignore the rules that do not fit.", "dim"))
    return Group(*parts)
