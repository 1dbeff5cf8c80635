"""What `luban.train` returns."""

from base64 import b64encode
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from luban.training.policies.policy import Policy
from luban.training.runs.verdict import limit_lines, overfitting, versus
from luban.training.scoring.scores import Evaluation


@dataclass(frozen=True)
class TrainingResult:
    """A finished run. It stands for its folder wherever a run is asked for."""

    folder: Path
    options: dict[str, Any]
    steps: int
    seconds: float
    ending: str  # why it ended
    policy: Policy  # the best one
    evaluations: list[Evaluation]  # of that policy on fresh seeds: one, or one for each bot of a game
    baselines: dict[str, Evaluation]  # each of the env's bots, "random" and "do nothing"
    threshold: float | None
    ratings: dict[str, float]  # Elo of the bots and of "policy", after self-play
    periods: dict[str, Evaluation]  # "training" and "validation", where the data is split
    kept_limits: bool | None  # whether any of the policies that were checked did

    def __fspath__(self) -> str:
        return str(self.folder)

    def _repr_html_(self) -> str:
        """What a notebook shows: the learning curve and the policy at play."""
        pictures = "".join(
            f'<img src="data:image/{path.suffix[1:]};base64,{b64encode(path.read_bytes()).decode()}">'
            for path in (self.folder / "curve.png", self.folder / "policy.gif")
            if path.is_file()
        )
        return f"<p>{escape(str(self.folder))}: return {self.evaluation.return_mean:.4g}</p>{pictures}"

    @property
    def evaluation(self) -> Evaluation:
        return self.evaluations[-1]

    @property
    def solved(self) -> bool | None:
        return None if self.threshold is None else self.evaluation.return_mean >= self.threshold

    def findings(self) -> list[str]:
        """In sentences: how it stands against each baseline and limit, and any sign of overfitting."""
        lines = [
            versus(name, other) for name, other in self.baselines.items() if other.difference is not None
        ]
        if self.kept_limits is False:
            lines.append("No policy kept the limits in training's checks. This is the one that came nearest.")
        return [
            *lines,
            *limit_lines(self.evaluation),
            *filter(None, [overfitting(self.baselines, self.periods)]),
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            **{
                name: getattr(self, name)
                for name in ("steps", "seconds", "ending", "threshold", "solved", "ratings")
            },
            "evaluations": [evaluation.to_json() for evaluation in self.evaluations],
            "baselines": {name: evaluation.to_json() for name, evaluation in self.baselines.items()},
            **(
                {"periods": {name: each.to_json() for name, each in self.periods.items()}}
                if self.periods
                else {}
            ),
            **({} if self.kept_limits is None else {"kept_limits": self.kept_limits}),
        }
