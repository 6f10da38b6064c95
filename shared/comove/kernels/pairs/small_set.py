"""Many windows of a small set in one call, since Python's share of a window would be nearly all of its cost.

Their r come as windows x pairs, in the order of the keys, with NaN where a member sits out.
"""

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.kernels.bits import KEY_MASK, KEY_SHIFT
from comove.kernels.jit import kernel
from comove.kernels.pairs.support import Workspace, supported
from comove.kernels.pairs.verify import Room, Thresholds, Verified, check, follow, strength
from comove.kernels.windows.moments import HOLE, Ring, Side, advance, push


@kernel
def verify_all(
    strides: Floats,
    side: Side,
    marks: Ints,
    limits: Floats,
    evaluations: int,
    levels: Thresholds,
    pairs: Verified,
    room: Room,
    statuses: Array,
    support: tuple[Ints, Workspace, Flags] | None,
) -> Floats:
    """The r after each of `strides`, or without any in the current window. The first five are `Window.hand_over`'s.

    `pairs` has the r of the window before, and is brought up to date. `statuses` gets each window's. `support` has the
    suspects and the workspace of `supported`, and a row of flags for it to fill for each window.
    """
    ring, moments, change, status, _ = side
    series, step, r = len(ring.values), ring.step, pairs.correlations
    out = np.empty((len(statuses), len(r)))
    for window in range(len(out)):
        now = side
        if len(strides):
            push(strides[window], step + 1, ring.values, marks, change, 0 if change.shape[1] else -1, 0, series)
            step += strides.shape[1]
            if not change.shape[1]:
                status.fill(HOLE)
            now = Side(Ring(ring.values, ring.departed, step, 0), moments, change, status, None)
            advance(now, marks, limits[(evaluations + 1 + window) % len(limits)], room.windows[0], 0, series)
        if change.shape[1]:
            follow(now, now, pairs)
        else:
            r.fill(np.nan)
        check(now, now, levels, pairs, room)
        for index in range(len(r)):
            out[window, index] = -1.0 if r[index] < -1 else 1.0 if r[index] > 1 else r[index]
        for row in range(series):
            statuses[window, row] = status[row]
        if support is not None:
            supported(now, now, levels, pairs, support[0], support[1], support[2][window])
    return out


@kernel
def reaching(r: Floats, keys: Ints, sign: int, threshold: float) -> tuple[Ints, Ints, Ints, Floats]:
    """How many pairs of each window reach the threshold, and their two series and r."""
    counts, total = np.zeros(len(r), np.int64), 0
    for window in range(len(r)):
        count = 0
        for index in range(len(keys)):
            count += strength(r[window, index], sign) >= threshold
        counts[window], total = count, total + count
    a, b, chosen, found = np.empty(total, np.int64), np.empty(total, np.int64), np.empty(total), 0
    for window in range(len(r)):
        for index in range(len(keys) if counts[window] else 0):
            if strength(r[window, index], sign) >= threshold:
                a[found], b[found], chosen[found] = keys[index] >> KEY_SHIFT, keys[index] & KEY_MASK, r[window, index]
                found += 1
    return counts, a, b, chosen
