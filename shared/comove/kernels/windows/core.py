"""A stretch of the window, standardised alone, and how much of each series a later window has outside it."""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Floats, Ints, Singles
from comove.kernels.jit import kernel, loop_kernel, vector_kernel
from comove.kernels.windows.moments import FRESH, LOADING, SCALE, Ring, Side, centred, centring_of, window_of

# Far more than a running scale can be off by.
_ERROR = 1e-7


class Sizes(NamedTuple):
    """For each series' centred core: its product with the core's factor, and the length of what is left of it."""

    along: Floats
    length: Floats


@vector_kernel
def _standardise(values: Floats, factor: Floats, out: Singles) -> tuple[float, float]:
    """`values` is overwritten. Returns the `Sizes`, which are 0 if it is constant or has a hole."""
    reference, offset, unit = centring_of(values)
    along = squares = 0.0
    for index in range(len(values)):
        values[index] = centred(values[index], reference, offset, unit)
        squares += values[index] * values[index]
    if len(factor):
        for index in range(len(values)):
            along += values[index] * factor[index]
        squares = 0.0
        for index in range(len(values)):
            values[index] -= along * factor[index]
            squares += values[index] * values[index]
    if not squares > 0:
        for index in range(len(values)):
            out[index] = 0.0
        return (along / unit if unit else 0.0), 0.0
    scale = 1 / math.sqrt(squares)
    for index in range(len(values)):
        out[index] = values[index] * scale
    return along / unit, 1 / scale / unit


@kernel
def standardise(ring: Ring, first: int, factor: Floats, rows: Ints, sizes: Sizes, out: Singles) -> None:
    """The core starts at ring position `first`, and `out` gets it in the order of time. `factor` may be empty."""
    scratch, values = np.empty(ring.values.shape[1]), np.empty(out.shape[1])
    turn = min(len(values), len(scratch) - first)
    later = values[turn:]
    for place in range(len(rows)):
        window = window_of(ring, rows[place], scratch)
        earlier = window[first:]
        for index in range(turn):
            values[index] = earlier[index]
        for index in range(len(later)):
            later[index] = window[index]
        sizes.along[rows[place]], sizes.length[rows[place]] = _standardise(values, factor, out[place])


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
