"""Exact correlations of candidates, and of the pairs that are tracked from window to window."""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.kernels.bits import KEY_MASK, KEY_SHIFT, prefetch
from comove.kernels.jit import inner_kernel, kernel, loop_kernel, vector_kernel
from comove.kernels.windows.moments import DECAY, FRESH, Side, correlate, standardise_one, two_pass_without, window_of

# How many pairs ahead memory is asked for.
_AHEAD = 4
_BATCH = 128
# A longer lag must win by more than a running r can be off by, or ties would fall differently after a restart.
LAG_TIE = 1e-10


class Thresholds(NamedTuple):
    """`sign` is 1, -1, or 0 for both. Closer than `doubt` to either level, an r is computed afresh by two passes."""

    sign: int
    threshold: float
    release: float
    doubt: float


class Verified(NamedTuple):
    """Sorted keys, and their r. NaN is an r that is not known, or whose pair sits out."""

    keys: Ints
    correlations: Floats


@kernel
def strength(r: float, sign: int) -> float:
    return r * sign if sign else abs(r)


@loop_kernel
def merge(known: Verified, candidates: Ints, sign: int, keep: float, out: Verified) -> int:
    """Fill `out` with the candidates, and the known pairs that are not weaker than `keep`. Returns their number.

    A `keep` below -1 also keeps those that sit out.
    """
    keys, r = known
    one, at, kept = np.uint64(1), np.uint64(0), np.uint64(0)
    for index in range(len(candidates) + 1):
        key = candidates[index] if index < len(candidates) else 2**63 - 1
        while at < len(keys) and keys[at] < key:
            if keep < -1 or strength(r[at], sign) >= keep:
                out.keys[kept], out.correlations[kept] = keys[at], r[at]
                kept += one
            at += one
        if index < len(candidates):
            is_known = at < len(keys) and keys[at] == key
            out.keys[kept], out.correlations[kept] = key, r[at] if is_known else np.nan
            kept, at = kept + one, at + np.uint64(is_known)
    return np.int64(kept)  # type: ignore[return-value]


@inner_kernel
def _members(key: int) -> tuple[int, int]:
    return (key >> KEY_SHIFT) & KEY_MASK, key & KEY_MASK


@inner_kernel
def _fetch(values: Floats, key: int) -> None:
    for offset in range(0, min(values.shape[1], 64), 8):
        prefetch(values, (key & KEY_MASK) * values.shape[1] + offset)


@vector_kernel
def _gain(left: Floats, a: int, right: Floats, b: int) -> float:
    every = np.uint64(left.shape[1] // 2)
    total = 0.0
    for index in range(every):
        total += left[a, index] * right[b, index] - left[a, every + index] * right[b, every + index]
    return total


@loop_kernel
def follow(left: Side, right: Side, pairs: Verified) -> None:
    """Bring each r from the last evaluation to this one. It becomes NaN unless both series were updated."""
    (keys, r), ours, theirs = pairs, left.change, right.change
    if ours.shape[1] == 2:
        for index in range(len(keys)):
            a, b = _members(keys[index])
            decay = left.moments[a, DECAY] * right.moments[b, DECAY]
            r[index] = r[index] * decay + ours[a, 0] * theirs[b, 0] - ours[a, 1] * theirs[b, 1] if decay else np.nan
        return
    for index in range(len(keys)):
        if not math.isnan(r[index]):
            _fetch(theirs, keys[min(index + _AHEAD, len(keys) - 1)])
            a, b = _members(keys[index])
            decay = left.moments[a, DECAY] * right.moments[b, DECAY]
            r[index] = r[index] * decay + _gain(ours, a, theirs, b) if decay else np.nan


@inner_kernel
def _is_clear(r: float, levels: Thresholds) -> bool:
    """False for NaN too."""
    size = strength(r, levels.sign)
    return (abs(size - levels.threshold) >= levels.doubt) & (abs(size - levels.release) >= levels.doubt)


@loop_kernel
def _tally(r: Floats, levels: Thresholds) -> tuple[int, int]:
    """How many are clear, and how many reach the threshold."""
    clear = reaching = 0
    for index in range(len(r)):
        clear += _is_clear(r[index], levels)
        reaching += strength(r[index], levels.sign) >= levels.threshold
    return clear, reaching


@loop_kernel
def check(left: Side, right: Side, levels: Thresholds, pairs: Verified, scratch: Floats) -> int:
    """Take from the windows each r that is unknown or in doubt, and count those that reach the threshold.

    `scratch` has room for three windows.
    """
    (keys, r), standardised, standardised_row, total = pairs, scratch[0], -1, 0
    for start in range(0, len(keys), _BATCH):
        batch = r[start : start + _BATCH]
        clear, reaching = _tally(batch, levels)
        if clear < len(batch):
            for place in range(start, start + len(batch)):
                index = np.uint64(place)
                a, b = _members(keys[index])
                if _is_clear(r[index], levels) or max(left.status[a], right.status[b]) > FRESH:
                    continue
                if math.isnan(r[index]):
                    if math.isnan(r[np.uint64(min(place + _AHEAD, len(r) - 1))]):
                        _fetch(right.ring.values, keys[np.uint64(min(place + _AHEAD, len(r) - 1))])
                    if a != standardised_row:
                        standardise_one(window_of(left.ring, a, scratch[1]), left.moments[a], left.factor, standardised)
                        standardised_row = a
                    y = window_of(right.ring, b, scratch[2])
                    r[index] = correlate(standardised, y, right.moments[b], right.factor)
                if not _is_clear(r[index], levels):
                    x, y = window_of(left.ring, a, scratch[1]), window_of(right.ring, b, scratch[2])
                    r[index] = two_pass_without(x, left.factor, y, right.factor)
            _, reaching = _tally(batch, levels)
        total += reaching
    return total


@loop_kernel
def prefer(r: Floats, lag: int, levels: Thresholds, best: Floats, lags: Ints) -> int:
    """Where `r` beats the `best` so far, take it and its `lag`. Counts those that then reach the threshold."""
    for index in range(len(r)):
        wins = strength(r[index], levels.sign) > strength(best[index], levels.sign) + LAG_TIE
        if wins or (math.isnan(best[index]) and not math.isnan(r[index])):
            best[index], lags[index] = r[index], lag
    return _tally(best, levels)[1]


@loop_kernel
def crossings(pairs: Verified, were_open: Ints, levels: Thresholds, forming: Ints, closing: Ints) -> tuple[int, int]:
    """List and count the places of the pairs that newly reach the threshold, and of open ones that fall short."""
    (keys, r), at, formed, closed = pairs, np.uint64(0), 0, 0
    for index in range(len(keys)):
        was_open = at < len(were_open) and were_open[at] == keys[index]
        at += np.uint64(was_open)
        if (strength(r[index], levels.sign) >= (levels.release if was_open else levels.threshold)) != was_open:
            if was_open:
                closing[closed], closed = index, closed + 1
            else:
                forming[formed], formed = index, formed + 1
    return formed, closed


@kernel
def select_reaching(keys: Ints, correlations: Floats, levels: Thresholds, a: Ints, b: Ints, r: Floats) -> None:
    """Fill `a`, `b` and `r`, whose length is what `check` counted."""
    found = index = np.uint64(0)
    while found < len(r):
        a[found], b[found] = keys[index] >> KEY_SHIFT, keys[index] & KEY_MASK
        r[found] = max(-1.0, min(1.0, correlations[index]))
        found += np.uint64(strength(correlations[index], levels.sign) >= levels.threshold)
        index += np.uint64(1)


@kernel
def recompute(left: Floats, right: Floats, keys: Ints, factor: Floats | None = None) -> Floats:
    out = np.empty(len(keys))
    for index in range(len(keys)):
        out[index] = two_pass_without(left[keys[index] >> KEY_SHIFT], factor, right[keys[index] & KEY_MASK], factor)
    return out
