"""The entropy of a window's clusters, and those of many windows of a small set."""

import math

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.kernels.bits import KEY_MASK, KEY_SHIFT
from comove.kernels.forest import join, root_of
from comove.kernels.jit import kernel
from comove.kernels.pairs.verify import strength
from comove.kernels.windows.moments import FRESH


@kernel
def _counted(values: Ints, size: int) -> Ints:
    """As `np.bincount`, without the negative values."""
    counts = np.zeros(size, np.int64)
    for value in values:
        if value >= 0:
            counts[value] += 1
    return counts


@kernel
def entropy_of(labels: Ints) -> tuple[float, int, int]:
    """In bits, with the numbers of clusters and of series. Labels are below twice their number.

    It is summed by cluster size, so the order of the series cannot change a digit.
    """
    clusters = _counted(_counted(labels, 2 * len(labels)), len(labels) + 1)
    bits, count, series = 0.0, 0, 0
    for size in range(1, len(clusters)):
        count, series = count + clusters[size], series + clusters[size] * size
    for size in range(1, len(clusters)):
        if clusters[size]:
            bits += clusters[size] * size / series * math.log2(series / size)
    return bits, count, series


@kernel
def _number_by_size(labels: Ints) -> None:
    """Each label is its cluster's first member, or -1. Number the clusters by size instead, and then by that member."""
    sizes = _counted(labels, len(labels))
    numbers, larger = _counted(sizes, len(labels) + 1), 0
    for size in range(len(labels), 0, -1):
        numbers[size], larger = larger, larger + numbers[size]
    for member in range(len(labels)):
        if labels[member] == member:
            labels[member] = numbers[sizes[member]]
            numbers[sizes[member]] += 1
        elif labels[member] >= 0:
            labels[member] = labels[labels[member]]


@kernel
def cluster_all(r: Floats, keys: Ints, statuses: Array, sign: int, threshold: float) -> tuple[Ints, Floats]:
    """Each window's labels and mean r, from the r of all its pairs."""
    labels, means, forest = np.empty(statuses.shape, np.int64), np.empty(len(r)), np.empty(statuses.shape[1], np.uint32)
    for window in range(len(r)):
        for series in range(len(forest)):
            forest[series] = series
        total, count = 0.0, 0
        for index in range(len(keys)):
            if not math.isnan(r[window, index]):
                total, count = total + r[window, index], count + 1
                if strength(r[window, index], sign) >= threshold:
                    join(forest, keys[index] >> KEY_SHIFT, keys[index] & KEY_MASK)
        for series in range(len(forest)):
            labels[window, series] = root_of(forest, series) if statuses[window, series] <= FRESH else -1
        _number_by_size(labels[window])
        means[window] = total / count if count else np.nan
    return labels, means
