"""Gap filling and transforms."""

import math

import numpy as np

from comove.arrays import Floats, Ints
from comove.kernels.jit import kernel

NONE, DIFF, RETURNS, LOG_RETURNS = range(4)
PRESENT, CARRIED, UNUSABLE = range(3)

# Beyond this, the difference of two values or the sum of a window could overflow.
LARGEST = 1e290


@kernel
def prepare(
    block: Floats,
    transform: int,
    max_gap: int,
    previous: Floats,
    missed: Ints,
    counts: Ints,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """Fill and transform columns `start:stop`. A hole comes out as NaN, and is never carried forward."""
    for step in range(block.shape[0]):
        for series in range(np.uint64(start), np.uint64(stop)):
            value, before = block[step, series], previous[series]
            if math.isnan(value):
                missed[series] += 1
                if missed[series] <= max_gap and not math.isnan(before):
                    value = before
                    counts[CARRIED, series] += 1
            else:
                missed[series] = 0
                counts[PRESENT, series] += 1
                if abs(value) > LARGEST or (transform >= RETURNS and value <= 0):
                    value = np.nan
                    counts[UNUSABLE, series] += 1
            previous[series] = value
            if transform == DIFF:
                value -= before
            elif transform == RETURNS:
                value = value / before - 1
            elif transform == LOG_RETURNS:
                value = math.log(value / before)
            if abs(value) > LARGEST:
                value = np.nan
                counts[UNUSABLE, series] += 1
            out[step, series] = value
