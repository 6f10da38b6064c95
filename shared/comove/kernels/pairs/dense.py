"""Passes over one band of float64 correlations."""

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.kernels.bits import KEY_SHIFT
from comove.kernels.jit import loop_kernel
from comove.kernels.pairs.verify import Verified, strength


@loop_kernel
def accumulate(sums: Floats, first: int, gain: Floats, row_decay: Floats, column_decay: Floats) -> None:
    """Update the columns of `sums` from `first` on, as many as `gain` has."""
    for row in range(len(sums)):
        some, decay = sums[row, first:], row_decay[row]
        for column in range(gain.shape[1]):
            some[column] = some[column] * decay * column_decay[column] + gain[row, column]


@loop_kernel
def collect(band: Floats, rows: Ints, columns: Ints, within: bool, sign: int, cut: float, out: Verified) -> int:
    """Put the entries that reach `cut` into `out`, and count them. If `within`, only those above the diagonal.

    The count is -1 if they might not fit.
    """
    found = np.uint64(0)
    for row in range(len(band)):
        if found + band.shape[1] > len(out.keys):
            return -1
        high = rows[row] << KEY_SHIFT
        for column in range(np.uint64(row + 1 if within else 0), np.uint64(band.shape[1])):
            out.keys[found], out.correlations[found] = high | columns[column], band[row, column]
            found += np.uint64(strength(band[row, column], sign) >= cut)
    return np.int64(found)  # type: ignore[return-value]
