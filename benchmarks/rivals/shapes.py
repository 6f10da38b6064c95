"""All of a series' distances as one matrix.

At this length that is faster than `stumpy.stump`, which also compiles in every process. `stumpy.stumpi` gives other
answers, as it keeps neighbours that have left the window.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

LENGTH = 20


@cache
def _overlapping(count):
    return np.abs(np.arange(count)[:, None] - np.arange(count)) < LENGTH


def squared_distances(values):
    """Infinite between subsequences that overlap, or that have a hole."""
    shapes = sliding_window_view(values, LENGTH)
    shapes = shapes - shapes[:, :1]
    shapes = (shapes - shapes.mean(axis=1, keepdims=True)) / np.maximum(shapes.std(axis=1, keepdims=True), 1e-145)
    holes = np.isnan(shapes[:, 0])
    shapes[holes] = 0
    energy = np.where(holes, np.inf, np.square(shapes).sum(axis=1))
    squared = -2 * shapes @ shapes.T
    squared += energy
    squared += energy[:, None]
    np.putmask(squared, _overlapping(len(shapes)), np.inf)
    return squared


def discord_of(squared):
    """The start, the neighbour and the distance, or None."""
    nearest = squared.min(axis=1)
    nearest[np.isinf(nearest)] = -1
    start = nearest.argmax()
    return (start, squared[start].argmin(), max(0, nearest[start]) ** 0.5) if nearest[start] > -1 else None
