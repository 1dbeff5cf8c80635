"""The little statistics that the probes share."""

import numpy as np

from luban.doctor.harness.episode import Episode


def standardise(table: np.ndarray) -> np.ndarray:
    """The columns that vary, at mean 0 and deviation 1."""
    spread = table.std(axis=0)
    varying = spread > 1e-12 * (1 + np.abs(table.mean(axis=0)))
    return (table[:, varying] - table[:, varying].mean(axis=0)) / spread[varying]


def correlations(column: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The absolute correlation of `column` with each column of `table`; 0 where either is constant."""
    if len(column) < 8 or np.ptp(column) == 0:
        return np.zeros(table.shape[1])
    column, centred = column - column.mean(), table - table.mean(axis=0)
    norms = np.linalg.norm(column) * np.linalg.norm(centred, axis=0)
    return np.where(np.ptp(table, axis=0) > 0, np.abs(column @ centred) / np.maximum(norms, 1e-300), 0.0)


def residuals(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    design = np.column_stack([np.ones(len(inputs)), standardise(inputs)])
    return targets - design @ np.linalg.lstsq(design, targets, rcond=1e-9)[0]


def expand(table: np.ndarray) -> np.ndarray:
    """Terms enough for a linear fit to follow distances and other smooth functions."""
    table = table[:, np.ptp(table, axis=0) > 0][:, :96]
    terms = [table, np.abs(table), table**2]
    if table.shape[1] <= 12:
        first, second = np.triu_indices(table.shape[1], 1)
        terms += [table[:, first] * table[:, second], np.abs(table[:, first] - table[:, second])]
    return np.hstack(terms)


def predictability(inputs: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """How much of each target's variance `inputs` explain, in groups that the fit has not seen."""
    design = np.column_stack([np.ones(len(inputs)), standardise(expand(inputs))])
    errors = np.zeros_like(targets, float)
    for fold in range(4):
        unseen = groups % 4 == fold
        known = design[~unseen]
        weights = np.linalg.solve(known.T @ known + 1e-3 * np.eye(known.shape[1]), known.T @ targets[~unseen])
        errors[unseen] = targets[unseen] - design[unseen] @ weights
    variance = np.maximum(targets.var(axis=0), 1e-300)
    score = 1 - (errors**2).mean(axis=0) / variance
    # Where inputs recur in other groups, a table predicts better than any curve.
    _, kinds = np.unique(inputs, axis=0, return_inverse=True)
    kinds = kinds.ravel()
    low, high = np.full(kinds.max() + 1, np.inf), np.full(kinds.max() + 1, -np.inf)
    np.minimum.at(low, kinds, groups)
    np.maximum.at(high, kinds, groups)
    recurs = (low != high)[kinds]
    if recurs.mean() > 0.3:
        sums = np.zeros((len(low), targets.shape[1]))
        np.add.at(sums, kinds, targets)
        spread = (targets - (sums / np.bincount(kinds)[:, None])[kinds])[recurs]
        score = np.where((spread**2).mean(axis=0) < 1e-9 * variance, 1.0, score)
    return score


def transitions(episodes: list[Episode]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The actions, rewards and next observations of all steps that gave finite ones."""
    steps = [(e, min(len(e), len(e.observations) - 1)) for e in episodes if len(e)]
    actions = np.concatenate([e.actions[:n] for e, n in steps if n])
    rewards = np.concatenate([e.rewards[:n] for e, n in steps if n])
    observations = np.concatenate([e.observations[1 : n + 1] for e, n in steps if n])
    finite = np.isfinite(observations).all(axis=1)
    finite |= not finite.any()
    return actions[finite], rewards[finite], np.nan_to_num(observations[finite])


def action_terms(actions: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """The forms in which an action is usually charged for."""
    choices = [actions[:, [i]] == np.unique(actions[:, i])[:32] for i in np.flatnonzero(whole)[:8]]
    smooth = actions[:, ~whole]
    return np.hstack([*choices, smooth, np.abs(smooth), smooth**2, np.linalg.norm(smooth, axis=1)[:, None]])


def clock_features(episodes: list[Episode]) -> np.ndarray:
    """Flags the features that have the same value at the same step of every episode."""
    longest = sorted(episodes, key=len)[::-1][:8]
    steps = min(len(episode.observations) for episode in longest[:3])
    longest = [episode for episode in longest if len(episode.observations) >= steps]
    stack = np.nan_to_num(np.array([episode.observations[:steps] for episode in longest]))
    return (np.ptp(stack, axis=0).max(axis=0) < 1e-6) & (np.ptp(stack[0], axis=0) > 0) & (len(longest) > 1)
