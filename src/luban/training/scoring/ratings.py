"""Elo ratings of a run's policies, from their games against fixed bots."""

from collections.abc import Mapping, Sequence

import numpy as np

ELO_PER_LOGIT = 400 / np.log(10)


def fit_ratings(results: Sequence[Mapping[str, float]], games: int) -> tuple[list[float], dict[str, float]]:
    """The ratings of the policies and of the bots, with the first bot at zero.

    `results[i][bot]` is the share of points that policy i took from that bot in `games` games. This is a
    Bradley-Terry fit, with one more game in each pairing, drawn, so that a clean sweep stays finite.
    """
    bots = list(results[0])
    shares = (np.array([[result[bot] for bot in bots] for result in results]) * games + 0.5) / (games + 1)
    policies, fixed = np.zeros(len(results)), np.zeros(len(bots))
    for _ in range(200):
        for ratings, axis, sign in ((policies, 1, 1), (fixed, 0, -1)):
            expected = 1 / (1 + np.exp(fixed - policies[:, None]))
            step = (shares - expected).sum(axis) / (expected * (1 - expected)).sum(axis)
            ratings += sign * np.clip(step, -1, 1)
    scaled = [((ratings - fixed[0]) * ELO_PER_LOGIT).tolist() for ratings in (policies, fixed)]
    return scaled[0], dict(zip(bots, scaled[1], strict=True))
