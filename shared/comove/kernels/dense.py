"""Passes over one band of float64 correlations."""

import numpy as np

from comove.arrays import Floats, Ints
from comove.kernels.bits import KEY_SHIFT
from comove.kernels.jit import loop_kernel
from comove.kernels.verify import Followed, strength


@loop_kernel
def accumulate(sums: Floats, gain: Floats, row_decay: Floats, column_decay: Floats) -> None:
    for row in range(sums.shape[0]):
        decay = row_decay[row]
        for column in range(sums.shape[1]):
            sums[row, column] = sums[row, column] * decay * column_decay[column] + gain[row, column]


@loop_kernel
def count(band: Floats, within: bool, sign: int, cut: float) -> int:
    """How many entries reach `cut`. If `within`, only those above the diagonal count."""
    total = 0
    for row in range(len(band)):
        for column in range(np.uint64(row + 1 if within else 0), np.uint64(band.shape[1])):
            total += strength(band[row, column], sign) >= cut
    return total


@loop_kernel
def collect(band: Floats, rows: Ints, columns: Ints, within: bool, sign: int, cut: float, out: Followed) -> None:
    """Put the entries that `count` counts into `out`, which has room for one more."""
    found = np.uint64(0)
    for row in range(len(band)):
        high = rows[row] << KEY_SHIFT
        for column in range(np.uint64(row + 1 if within else 0), np.uint64(band.shape[1])):
            out.keys[found], out.correlations[found] = high | columns[column], band[row, column]
            found += np.uint64(strength(band[row, column], sign) >= cut)
