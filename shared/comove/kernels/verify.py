"""Exact correlations of candidate and followed pairs."""

from typing import NamedTuple

import numpy as np

from comove.arrays import Array, Floats, Ints
from comove.kernels.bits import KEY_MASK, KEY_SHIFT
from comove.kernels.jit import kernel, vector_kernel
from comove.kernels.moments import DECAY, FRESH, UPDATED, correlate, standardise_one, two_pass

# Far more than a running r can be off by. Closer than this to a level, it is computed afresh.
_DOUBT = 1e-7
_NO_KEY = np.iinfo(np.int64).max


class Side(NamedTuple):
    """The arrays of one `Window`."""

    ring: Floats
    moments: Floats
    change: Floats
    status: Array


class Levels(NamedTuple):
    """`sign` is 1, -1, or 0 for both. A pair that is not a candidate is followed down to `keep`."""

    sign: int
    threshold: float
    release: float
    keep: float


@kernel
def strength(r: float, sign: int) -> float:
    return r * sign if sign else abs(r)


@vector_kernel
def _gain(left: Floats, a: int, right: Floats, b: int) -> float:
    every = np.uint64(left.shape[1] // 2)
    total = 0.0
    for index in range(every):
        total += left[a, index] * right[b, index] - left[a, every + index] * right[b, every + index]
    return total


@kernel
def follow(
    left: Side, right: Side, levels: Levels, known: Ints, known_r: Floats, proposed: Ints
) -> tuple[Ints, Floats]:
    """Merge two sorted lists of keys, and give each pair worth keeping its r in the current window."""
    left_ring, left_moments, left_change, left_status = left
    right_ring, right_moments, right_change, right_status = right
    keys = np.empty(len(known) + len(proposed), np.int64)
    correlations = np.empty(len(keys))
    standardised, standardised_row = np.empty(left_ring.shape[1]), -1
    kept = at_known = at_proposed = 0
    while at_known < len(known) or at_proposed < len(proposed):
        next_known = known[at_known] if at_known < len(known) else _NO_KEY
        next_proposed = proposed[at_proposed] if at_proposed < len(proposed) else _NO_KEY
        key = min(next_known, next_proposed)
        at_known += key == next_known
        at_proposed += key == next_proposed
        a, b = key >> KEY_SHIFT, key & KEY_MASK
        status = max(left_status[a], right_status[b])
        if status > FRESH:
            continue
        if status == UPDATED and key == next_known and not np.isnan(known_r[at_known - 1]):
            r = known_r[at_known - 1] * left_moments[a, DECAY] * right_moments[b, DECAY]
            r += _gain(left_change, a, right_change, b)
        else:
            if a != standardised_row:
                standardise_one(left_ring[a], left_moments[a], standardised)
                standardised_row = a
            r = correlate(standardised, right_ring[b], right_moments[b])
        size = strength(r, levels.sign)
        if min(abs(size - levels.threshold), abs(size - levels.release)) < _DOUBT:
            r = two_pass(left_ring[a], right_ring[b])
        keys[kept], correlations[kept] = key, r
        kept += (key == next_proposed) | (strength(r, levels.sign) >= levels.keep)
    return keys[:kept], correlations[:kept]


@kernel
def count_reaching(correlations: Floats, levels: Levels) -> int:
    count = 0
    for index in range(len(correlations)):
        count += strength(correlations[index], levels.sign) >= levels.threshold
    return count


@kernel
def select_reaching(keys: Ints, correlations: Floats, levels: Levels, a: Ints, b: Ints, r: Floats) -> None:
    """Fill `a`, `b` and `r`, whose length is `count_reaching`."""
    found = index = 0
    while found < len(r):
        a[found], b[found] = keys[index] >> KEY_SHIFT, keys[index] & KEY_MASK
        r[found] = max(-1.0, min(1.0, correlations[index]))
        found += strength(correlations[index], levels.sign) >= levels.threshold
        index += 1


@kernel
def recompute(left: Floats, right: Floats, keys: Ints) -> Floats:
    out = np.empty(len(keys))
    for index in range(len(keys)):
        out[index] = two_pass(left[keys[index] >> KEY_SHIFT], right[keys[index] & KEY_MASK])
    return out
