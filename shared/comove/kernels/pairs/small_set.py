"""Many windows of a small set in one call, since Python's share of a window would be nearly all of its cost.

Their r come as windows x pairs, in the order of the keys, with NaN where a member sits out.
"""

from typing import Any

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.kernels.bits import KEY_MASK, KEY_SHIFT, copy
from comove.kernels.jit import kernel, loop_kernel
from comove.kernels.pairs.support import Workspace, supported
from comove.kernels.pairs.verify import Room, Thresholds, Verified, check, follow, prefer, strength
from comove.kernels.windows.moments import HOLE, Ring, Side, advance, push


@kernel
def verify_all(
    strides: Floats,
    step: int,
    arrays: tuple[Floats, Floats, Floats, Floats, Array],
    marks: Ints,
    limits: Floats,
    evaluations: int,
    state: tuple[Any, Any, Any],
    out: Floats,
    statuses: Array,
    support: tuple[Ints, Workspace, Flags] | None,
) -> None:
    """Give `out` the r after each of `strides`, or else in the current window. The first six are `Window.hand_over`'s.

    `state` has the `Thresholds`, the `Verified` pairs of the window before, which are brought up to date, and a `Room`:
    as plain tuples, which numba takes in sooner. `statuses` gets each window's. `support` has the suspects and the
    workspace of `supported`, and a row of flags for it to fill for each window.
    """
    levels, pairs, room = Thresholds(*state[0]), Verified(*state[1]), Room(*state[2])
    values, departed, moments, change, status = arrays
    series, r = len(values), pairs.correlations
    for window in range(len(out)):
        step += strides.shape[1] if len(strides) else 0
        now = Side(Ring(values, departed, step, 0), moments, change, status, None)
        if len(strides):
            push(
                strides[window], step + 1 - strides.shape[1], values, marks, change, 0 if change.size else -1, 0, series
            )
            if not change.size:
                status.fill(HOLE)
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


@loop_kernel
def at_best_lags(
    ahead: Floats, behind: Floats, order: Ints, levels: Thresholds, r: Floats, lags: Ints, scratch: Floats
) -> int:
    """Fill `r` and `lags`, row by row. Unless they have room for every entry, only with those above the diagonal.

    `ahead` is windows x lags, longest first, x rows x columns. `behind` is the same for the negative lags, with the
    columns before the rows. Returns how many r are in doubt.
    """
    windows, _, rows, columns = ahead.shape
    doubtful = 0
    for window in range(windows):
        best, chosen = r[window], lags[window]
        for index in range(len(best)):
            best[index], chosen[index] = np.nan, 0
        for lag in order:
            place, stop = abs(order[-1]) - abs(lag), 0
            for row in range(rows):
                first = row + 1 if len(best) < rows * columns else 0
                start, stop = stop, stop + columns - first
                if lag >= 0:
                    copy(scratch, start, ahead[window, place, row], first, stop - start)
                for index in range(stop - start if lag < 0 else 0):
                    scratch[np.uint64(start + index)] = behind[window, place, np.uint64(first + index), row]
            prefer(scratch, lag, levels.sign, best, chosen)
        for index in range(len(best)):
            best[index] = -1.0 if best[index] < -1 else 1.0 if best[index] > 1 else best[index]
            doubtful += abs(strength(best[index], levels.sign) - levels.threshold) < levels.doubt
    return doubtful


@kernel
def reaching(r: Floats, lags: Ints, keys: Ints, sign: int, threshold: float, counts: Ints) -> tuple[Ints, Floats]:
    """Count each window's pairs that reach the threshold. Returns rows of their two series and lags, and their r.

    No `lags` means all 0.
    """
    total = 0
    for window in range(len(r)):
        count = 0
        for index in range(len(keys)):
            count += strength(r[window, index], sign) >= threshold
        counts[window], total = count, total + count
    pairs, their_r, found = np.empty((3, total), np.int64), np.empty(total), 0
    for window in range(len(r)):
        for index in range(len(keys) if counts[window] else 0):
            if strength(r[window, index], sign) >= threshold:
                pairs[0, found], pairs[1, found] = keys[index] >> KEY_SHIFT, keys[index] & KEY_MASK
                pairs[2, found], their_r[found] = lags[window, index] if len(lags) else 0, r[window, index]
                found += 1
    return pairs, their_r
