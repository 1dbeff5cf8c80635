"""The numbers behind the plots of a report."""

from typing import Any

import numpy as np

from luban.doctor.harness import stats
from luban.doctor.harness.lab import Lab

MOST_FEATURES = 40


def _rounded(values: Any) -> list[float | None]:
    return [float(f"{value:.5g}") if abs(value) < 1e30 else None for value in values]


def chart_data(lab: Lab) -> dict[str, Any]:
    episodes = [episode for episode in lab.episodes if len(episode) and len(episode.observations) > 1]
    if not episodes:
        return {}
    _, rewards, observations = stats.transitions(episodes)
    shown = np.flatnonzero(np.isin(lab.features.kinds, ["number", "category"])).tolist()
    flagged = {sighting.feature for sighting in lab.sightings.values() if sighting.severity != "note"}
    shown = sorted(sorted(shown, key=lambda feature: feature not in flagged)[:MOST_FEATURES])
    limits = lab.features.limits()
    counts, edges = np.histogram(
        rewards.clip(-1e30, 1e30), 40 if np.ptp(rewards) > 1e-6 * abs(rewards[0]) else 1
    )
    random = [episode for episode in episodes if episode.policy == "random"]
    terms = dict.fromkeys(name for episode in random for name in episode.terms)
    return {
        "features": [
            {
                "name": lab.describe(int(feature)),
                "declared": _rounded(limits[:, feature]),
                "seen": _rounded(
                    np.percentile(observations[:, feature], [0, 5, 50, 95, 100]).clip(-1e29, 1e29)
                ),
                "flagged": bool(feature in flagged),
            }
            for feature in shown
        ],
        "rewards": {"counts": counts.tolist(), "edges": _rounded(edges.clip(-1e29, 1e29))},
        "terms": {name: _rounded([np.mean([e.terms.get(name, 0.0) for e in random])])[0] for name in terms},
        "returns": {name: _rounded(totals) for name, totals in lab.returns.items() if totals},
    }
