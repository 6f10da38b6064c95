"""Many windows of a small set in one call, since Python's share of a window would be nearly all of its cost."""

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.kernels.jit import kernel
from comove.kernels.pairs.support import Workspace, supported
from comove.kernels.pairs.verify import Room, Thresholds, Verified, check, follow
from comove.kernels.windows.moments import HOLE, Ring, Side, advance, push


@kernel
def verify_all(
    strides: Floats,
    side: Side,
    marks: Ints,
    limits: Floats,
    levels: Thresholds,
    keys: Ints,
    known: Verified,
    room: Room,
    statuses: Array,
    support: tuple[Ints, Workspace, Flags] | None,
) -> Floats:
    """Windows x `keys`: r in the current window and after each of `strides`, or NaN where a member sits out.

    `known` has the r of the window before, and `statuses` gets each window's. `support` has the suspects and
    the workspace of `supported`, and a row of flags for it to fill for each window.
    """
    ring, moments, change, status, _ = side
    series = len(ring.values)
    step = ring.step
    out = np.full((len(statuses), len(keys)), np.nan)
    for window in range(len(out)):
        now = side
        if window:
            push(strides[window - 1], step + 1, ring.values, marks, change, 0 if change.shape[1] else -1, 0, series)
            step += strides.shape[1]
            if not change.shape[1]:
                status.fill(HOLE)
            now = Side(Ring(ring.values, ring.departed, step, 0), moments, change, status, None)
            advance(now, marks, limits[window - 1], room.windows[0], 0, series)
        pairs = Verified(keys, out[window])
        if change.shape[1]:
            for index in range(len(keys)):
                pairs.correlations[index] = known.correlations[index]
            follow(now, now, pairs)
        check(now, now, levels, pairs, room)
        for row in range(series):
            statuses[window, row] = status[row]
        known = pairs
        if support is not None:
            supported(now, now, levels, known, support[0], support[1], support[2][window])
    return out
