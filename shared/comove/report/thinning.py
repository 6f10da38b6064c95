"""Fewer points for a chart, with every peak and trough among them."""

import numpy as np

from comove.base.arrays import Floats, Ints


def extreme_steps(values: Floats, stretches: int) -> Ints:
    """For steps x series: the first step, the last, and those where a series is lowest or highest in its stretch.

    >>> extreme_steps(np.array([[1.0, 1, 9, 1, 1, 1, 1, -9, 1, 1]]).T, stretches=1).tolist()
    [0, 2, 7, 9]
    """
    steps, width = len(values), -(-len(values) // stretches)
    if width <= 2:
        return np.arange(steps)
    padded = np.pad(values, ((0, -steps % width), (0, 0)), mode="edge").reshape(-1, width, values.shape[1])
    holes, starts = np.isnan(padded), width * np.arange(len(padded))[:, None]
    lowest, highest = np.where(holes, np.inf, padded).argmin(axis=1), np.where(holes, -np.inf, padded).argmax(axis=1)
    return np.unique(np.r_[0, (starts + lowest).ravel(), (starts + highest).ravel(), steps - 1])
