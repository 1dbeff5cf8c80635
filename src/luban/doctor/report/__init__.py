"""What a check returns."""

import io
from typing import Any

from luban.doctor.report.findings import Finding, Findings, Skip

__all__ = ["Finding", "Report"]


class Report(Findings):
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
