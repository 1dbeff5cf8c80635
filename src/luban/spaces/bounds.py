"""The range in which a control is varied."""

import numpy as np

OPEN = 1e30  # envs also write an open side as the largest float32


def finite_bounds(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An open side lies two units from the other, and a control with no bounds lies in [-1, 1]."""
    low, high = (np.where(np.abs(bound) < OPEN, bound, np.nan) for bound in (low, high))
    low = np.where(np.isnan(low), np.where(np.isnan(high), -1, high - 2), low)
    return low, np.where(np.isnan(high), low + 2, high)
