"""Sorting keys by counting, which is linear because series are numbered from 0."""

import numpy as np

from comove.arrays import Ints
from comove.kernels.bits import KEY_MASK, KEY_SHIFT
from comove.kernels.jit import kernel, loop_kernel


@loop_kernel
def series_count(keys: Ints) -> int:
    """At least one more than the greatest series in any key, and less than twice that."""
    bits = 0
    for index in range(len(keys)):
        bits |= keys[index]
    return (bits >> KEY_SHIFT | bits & KEY_MASK) + 1


@kernel
def row_starts(keys: Ints, series: int) -> Ints:
    """Where the keys of each first series begin once they are sorted, and then their end."""
    starts = np.zeros(series + 1, np.int64)
    for index in range(len(keys)):
        starts[np.uint64((keys[index] >> KEY_SHIFT) + 1)] += 1
    for row in range(series):
        starts[row + 1] += starts[row]
    return starts


@kernel
def sort_rows(keys: Ints, starts: Ints, first: int, stop: int, out: Ints) -> None:
    """Put the keys whose first series is in `first:stop` at their places in `out`: by second series, then by first."""
    places = np.zeros(len(starts), np.int64)
    for index in range(len(keys)):
        if first <= keys[index] >> KEY_SHIFT < stop:
            places[np.uint64((keys[index] & KEY_MASK) + 1)] += 1
    for series in range(len(places) - 1):
        places[series + 1] += places[series]
    rows = np.empty(places[-1], np.uint32)
    for index in range(len(keys)):
        row, column = keys[index] >> KEY_SHIFT, np.uint64(keys[index] & KEY_MASK)
        if first <= row < stop:
            rows[np.uint64(places[column])] = row
            places[column] += 1
    next_places, begin = starts.copy(), 0
    for series in range(len(places) - 1):
        for index in range(np.uint64(begin), np.uint64(places[series])):
            out[np.uint64(next_places[rows[index]])] = np.int64(rows[index]) << KEY_SHIFT | series
            next_places[rows[index]] += 1
        begin = places[series]


@loop_kernel
def lower_first(keys: Ints, out: Ints) -> int:
    kept = 0
    for index in range(len(keys)):
        a, b = keys[index] >> KEY_SHIFT, keys[index] & KEY_MASK
        out[np.uint64(kept)] = min(a, b) << KEY_SHIFT | max(a, b)
        kept += a != b
    return kept
