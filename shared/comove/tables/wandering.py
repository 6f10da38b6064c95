"""Levels that wander correlate by chance, so their changes are to be compared instead."""

import numpy as np

from comove.base.arrays import Floats
from comove.windows.transforms import Transform

_FEWEST_STEPS = 15
# A series that falls no more often than this, for each rise, is a counter.
_RESETS = 0.02


def suitable_transform(values: Floats, sample: int = 200) -> Transform:
    """For steps x series, judged on about `sample` of the series."""
    wandering, positive, rising = [], [], []
    for column in values[:, :: 1 + values.shape[1] // sample].T:
        present = column[np.abs(column) < 1e290]
        if len(present) >= _FEWEST_STEPS and (spread := np.ptp(present)) > 0:
            scaled, changes = (present - present[0]) / spread, np.diff(present)
            autocorrelation = 1 - np.var(np.diff(scaled)) / (2 * np.var(scaled))
            # That of a random walk is about 1 - 5 / steps, and seldom below 1 - 20 / steps.
            wandering.append(autocorrelation >= np.clip(1 - 20 / len(present), 0.6, 0.9))
            positive.append(present.min() > 0)
            rising.append(present.min() >= 0 and np.sum(changes < 0) <= _RESETS * np.sum(changes > 0))
    if not wandering or np.mean(wandering) < 0.5:
        return "none"
    if np.mean(rising) > 0.95:
        return "rate"
    return "returns" if np.mean(positive) > 0.95 else "diff"
