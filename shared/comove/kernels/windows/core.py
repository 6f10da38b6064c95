"""A stretch of the window, standardised alone, and how much of each series a later window has outside it."""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Floats, Ints, Singles
from comove.kernels.bits import prefetch
from comove.kernels.jit import loop_kernel, vector_kernel
from comove.kernels.windows.moments import FRESH, LOADING, SCALE, Ring, Side, centred, window_of

# Far more than a running scale can be off by.
_ERROR = 1e-7
# A sum of squares beyond this, either way, is taken again with the values scaled by it.
_SAFE = 2.0**600
# So many of the next series' values are asked for while one is worked on.
_PREFETCHED = 1024


class Sizes(NamedTuple):
    """For each series' centred core: its product with the core's factor, and the length of what is left of it."""

    along: Floats
    length: Floats


@vector_kernel
def _shift(values: Floats, reference: float, unit: float, out: Floats) -> tuple[float, float]:
    total = squares = 0.0
    for index in range(len(values)):
        out[index] = value = centred(values[index], reference, 0.0, unit)
        total, squares = total + value, squares + value * value
    return total, squares


@vector_kernel
def _standardise(earlier: Floats, later: Floats, factor: Floats, values: Floats, out: Singles) -> tuple[float, float]:
    """Of the values in two parts. Returns the `Sizes`, which are 0 if they are constant or have a hole.

    They are taken from their first, so their sum of squares is at most their number times the centred one.
    """
    unit = 1.0
    while True:
        total, squares = _shift(earlier, earlier[0], unit, values)
        more = _shift(later, earlier[0], unit, values[len(earlier) :])
        total, squares = total + more[0], squares + more[1]
        if unit != 1 or not (squares < 1 / _SAFE or squares > _SAFE):
            break
        unit = _SAFE if squares < 1 else 1 / _SAFE
    mean, along = total / len(values), 0.0
    squares -= total * mean
    if len(factor):
        for index in range(len(values)):
            along += centred(values[index], mean, 0.0, 1.0) * factor[index]
        squares = 0.0
        for index in range(len(values)):
            values[index] = centred(values[index], mean, 0.0, 1.0) - along * factor[index]
            squares += values[index] * values[index]
        mean = 0.0
    scale = 1 / math.sqrt(squares)
    for index in range(len(values)):
        out[index] = centred(values[index], mean, 0.0, scale) if squares > 0 else 0.0
    return along / unit if squares >= 0 else 0.0, 1 / scale / unit if squares > 0 else 0.0


@loop_kernel
def standardise(
    ring: Ring, first: int, factor: Floats, rows: Ints, sizes: Sizes, scratch: Floats, out: Singles
) -> None:
    """The core starts at ring position `first`, and `out` gets it in the order of time. `factor` may be empty.

    `scratch` has room for a window and the core.
    """
    length = ring.values.shape[1]
    values = scratch[length:]
    turn = min(len(values), length - first)
    for place in range(len(rows)):
        row, window = rows[place], window_of(ring, rows[place], scratch[:length])
        following = rows[min(place + 1, len(rows) - 1)] * length
        for offset in range(first, first + min(len(values), _PREFETCHED), 8):
            prefetch(ring.values, following + offset - length * (offset >= length))
        earlier, later = window[first : first + turn], window[: len(values) - turn]
        sizes.along[row], sizes.length[row] = _standardise(earlier, later, factor, values, out[place])


@loop_kernel
def halve(values: Singles, out: Singles) -> None:
    """The coordinates along each two neighbours' sum."""
    for index in range(len(out)):
        out[index] = (values[2 * index] + values[2 * index + 1]) * np.float32(math.sqrt(0.5))


@loop_kernel
def outside(side: Side, sizes: Sizes, least: float, out: Ints) -> int:
    """List and count the series whose core is shorter than `least`, on the scale of their standardised windows."""
    count = np.uint64(0)
    for series in range(len(sizes.length)):
        out[count] = series
        short = sizes.length[series] * side.moments[series, SCALE] < least + _ERROR
        count += np.uint64(short & (side.status[series] <= FRESH))
    return np.int64(count)  # type: ignore[return-value]


@loop_kernel
def drifted(side: Side, sizes: Sizes, moved: float, overlap: float, most: float, out: Ints) -> int:
    """List and count the residuals that now have more than `most` on the core's steps, beside their core.

    There the factor has `moved` so far from the direction of the core's. Unless its `overlap` with that direction is
    NaN, what a residual has along it counts too.
    """
    count = 0
    for series in range(len(sizes.length)):
        loading = side.moments[series, LOADING]
        along = 0.0 if math.isnan(overlap) else sizes.along[series] * side.moments[series, SCALE] - loading * overlap
        if side.status[series] <= FRESH and not (loading * moved) ** 2 + along**2 <= most**2:
            out[count] = series
            count += 1
    return count
