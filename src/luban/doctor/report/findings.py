"""What a check finds."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass
class Finding:
    rule: str
    severity: Severity
    message: str
    file: str | None = None
    line: int | None = None
    code: str | None = None  # the text of that line
    culprit: str | None = None
    help: str = ""
    seed: int | None = None  # with `actions`, reproduces the finding on a new env
    actions: list[Any] | None = None


@dataclass
class Skip:
    rule: str
    reason: str
    unfinished: bool = False  # the rule applies, but its check ran out of time or failed


@dataclass
class Findings:
    """The content of a report, apart from the forms in which it is shown."""

    target: str
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    steps: int = 0
    seconds: float = 0.0
    output: str = ""  # the end of what the env printed
    charts: dict[str, Any] = field(default_factory=dict)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def problems(self) -> list[Finding]:
        """Errors and warnings."""
        return [finding for finding in self.findings if finding.severity != "note"]

    @property
    def unfinished(self) -> list[Skip]:
        """The rules that apply but were not checked to the end, so that a fault may have been missed."""
        return [skip for skip in self.skipped if skip.unfinished]

    def summary(self) -> str:
        counts = [(sum(f.severity == severity for f in self.findings), severity) for severity in SEVERITIES]
        found = ", ".join(f"{count} {severity}{'' if count == 1 else 's'}" for count, severity in counts)
        unfinished = f", {len(self.unfinished)} did not finish" if self.unfinished else ""
        skipped = len(self.skipped) - len(self.unfinished)
        return (
            f"{found}; {len(self.passed)} rules passed, {skipped} skipped{unfinished} "
            f"({self.steps:,} steps, {self.seconds:.1f} s)"
        )

    def take_in(self, other: "Findings") -> None:
        """Add what a second process found. It has the last word on the rules that it lists."""
        known = {(finding.rule, finding.severity) for finding in self.findings}
        self.findings += [each for each in other.findings if (each.rule, each.severity) not in known]
        self.findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
        found, broken = ({finding.rule for finding in group} for group in (self.findings, self.problems))
        theirs = {*other.passed, *(skip.rule for skip in other.skipped), *(f.rule for f in other.findings)}
        kept = [skip for skip in self.skipped if skip.rule not in theirs]
        self.skipped = [skip for skip in kept + other.skipped if skip.rule not in broken]
        self.passed = [r for r in self.passed if r not in theirs] + [
            r for r in other.passed if r not in found
        ]
        self.steps += other.steps
        self.charts |= {name: chart for name, chart in other.charts.items() if chart}

    def to_dict(self) -> dict[str, Any]:
        return {"version": 1, **asdict(self)}
