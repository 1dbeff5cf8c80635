"""What a check returns."""

import io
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
class Report:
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

    def to_dict(self) -> dict[str, Any]:
        return {"version": 1, **asdict(self)}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Report":
        report = cls(**{key: value for key, value in data.items() if key != "version"})
        report.findings = [Finding(**finding) for finding in data["findings"]]
        report.skipped = [Skip(**skip) for skip in data["skipped"]]
        return report

    def __str__(self) -> str:
        from rich.console import Console

        from luban.doctor.report.terminal import render

        console = Console(file=io.StringIO(), width=110, color_system=None, force_jupyter=False)
        with console.capture() as capture:
            console.print(render(self))
        return "\n".join(line.rstrip() for line in capture.get().splitlines())

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        """What a notebook shows."""
        printer.text(str(self))

    def html(self) -> str:
        """One page, with its plots, that needs no other file."""
        from luban.doctor.report.page import page

        return page(self)
