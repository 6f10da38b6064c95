"""Exact correlations of candidates, and of the pairs that are tracked from window to window."""

from typing import NamedTuple

import numpy as np

from comove.base.arrays import Flags, Floats, Ints
from comove.kernels.bits import KEY_MASK, KEY_SHIFT, prefetch
from comove.kernels.jit import inner_kernel, kernel, loop_kernel, vector_kernel
from comove.kernels.windows.moments import DECAY, FRESH, Side, correlate, standardise_one, two_pass_without, window_of

# How many pairs ahead memory is asked for.
_AHEAD = 3
_NO_KEY = np.iinfo(np.int64).max


class Thresholds(NamedTuple):
    """`sign` is 1, -1, or 0 for both. A pair that is not a candidate is tracked down to `keep`.

    Closer than `doubt` to the threshold or the release level, an r is computed afresh by two passes. If `current`,
    the known r are already those of this evaluation.
    """

    sign: int
    threshold: float
    release: float
    keep: float
    doubt: float
    current: bool = False


class Verified(NamedTuple):
    """Sorted keys, and their r. NaN is an r that is no longer known."""

    keys: Ints
    correlations: Floats


@kernel
def strength(r: float, sign: int) -> float:
    return r * sign if sign else abs(r)


@inner_kernel
def _fetch(side: Side, series: int) -> None:
    values = side.change if side.change.shape[1] else side.ring.values
    prefetch(side.moments, series * side.moments.shape[1] + DECAY)
    for offset in range(0, min(values.shape[1], 64), 8):
        prefetch(values, series * values.shape[1] + offset)


@vector_kernel
def _gain(left: Floats, a: int, right: Floats, b: int) -> float:
    every = np.uint64(left.shape[1] // 2)
    total = 0.0
    for index in range(every):
        total += left[a, index] * right[b, index] - left[a, every + index] * right[b, every + index]
    return total


@inner_kernel
def _in_doubt(r: float, levels: Thresholds) -> bool:
    size = strength(r, levels.sign)
    return min(abs(size - levels.threshold), abs(size - levels.release)) < levels.doubt


@loop_kernel
def doubtful(correlations: Floats, levels: Thresholds, flags: Flags) -> None:
    for index in range(len(correlations)):
        flags[index] = _in_doubt(correlations[index], levels)


@loop_kernel
def verify(
    left: Side, right: Side, levels: Thresholds, known: Verified, proposed: Ints, scratch: Floats, out: Verified
) -> int:
    """Merge two sorted lists of keys, and give each pair worth keeping its r in the current window.

    `scratch` has room for three windows. Returns how much of `out` was filled.
    """
    standardised, standardised_row = scratch[0], -1
    kept = at_known = at_proposed = 0
    while at_known < len(known.keys) or at_proposed < len(proposed):
        next_known = known.keys[np.uint64(at_known)] if at_known < len(known.keys) else _NO_KEY
        next_proposed = proposed[np.uint64(at_proposed)] if at_proposed < len(proposed) else _NO_KEY
        key = min(next_known, next_proposed)
        at_known += key == next_known
        at_proposed += key == next_proposed
        if key != next_proposed and levels.keep > 1:
            continue
        a, b = (key >> KEY_SHIFT) & KEY_MASK, key & KEY_MASK
        status = max(left.status[a], right.status[b])
        if status > FRESH:
            continue
        if at_proposed + _AHEAD < len(proposed) and not levels.current:
            _fetch(right, proposed[np.uint64(at_proposed + _AHEAD)] & KEY_MASK)
        r = known.correlations[np.uint64(at_known - 1)] if key == next_known else np.nan
        if np.isnan(r) or (status == FRESH and not levels.current):
            if a != standardised_row:
                standardise_one(window_of(left.ring, a, scratch[1]), left.moments[a], left.factor, standardised)
                standardised_row = a
            r = correlate(standardised, window_of(right.ring, b, scratch[2]), right.moments[b], right.factor)
        elif not levels.current:
            r = r * left.moments[a, DECAY] * right.moments[b, DECAY] + _gain(left.change, a, right.change, b)
        if _in_doubt(r, levels):
            x, y = window_of(left.ring, a, scratch[1]), window_of(right.ring, b, scratch[2])
            r = two_pass_without(x, left.factor, y, right.factor)
        out.keys[kept], out.correlations[kept] = key, r
        kept += (key == next_proposed) | (strength(r, levels.sign) >= levels.keep)
    return kept


@kernel
def count_reaching(correlations: Floats, levels: Thresholds) -> int:
    count = 0
    for index in range(len(correlations)):
        count += strength(correlations[index], levels.sign) >= levels.threshold
    return count


@kernel
def select_reaching(keys: Ints, correlations: Floats, levels: Thresholds, a: Ints, b: Ints, r: Floats) -> None:
    """Fill `a`, `b` and `r`, whose length is `count_reaching`."""
    found = index = 0
    while found < len(r):
        a[found], b[found] = keys[index] >> KEY_SHIFT, keys[index] & KEY_MASK
        r[found] = max(-1.0, min(1.0, correlations[index]))
        found += strength(correlations[index], levels.sign) >= levels.threshold
        index += 1


@kernel
def recompute(left: Floats, right: Floats, keys: Ints, factor: Floats | None = None) -> Floats:
    out = np.empty(len(keys))
    for index in range(len(keys)):
        out[index] = two_pass_without(left[keys[index] >> KEY_SHIFT], factor, right[keys[index] & KEY_MASK], factor)
    return out
