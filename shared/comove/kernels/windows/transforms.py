"""Gap filling and transforms."""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.kernels.jit import inner_kernel, kernel

NONE, DIFF, RETURNS, LOG_RETURNS, RATE = range(5)
PRESENT, CARRIED, UNUSABLE = range(3)

# Beyond this, the difference of two values or the sum of a window could overflow.
LARGEST = 1e290
# A counter that falls less than this has been corrected, or read from a replica that lags, and has not restarted.
RESET_BELOW = 0.9
_PIECE, _ORDINARY = 128, 1e140


class Memory(NamedTuple):
    """For each series: its last value, the steps missed since, and the time that has passed since, in steps.

    A counter also has its last measured rate, and that rate's age in steps.
    """

    previous: Floats
    missed: Ints
    waited: Floats
    rate: Floats
    age: Ints


@inner_kernel
def _is_ordinary(block: Floats, step: int, columns: range, is_price: bool, memory: Memory) -> bool:
    """Whether each of these series has a usable value, as in the step before. Such pieces take a vectorised loop."""
    least, odd = 1 / _ORDINARY if is_price else -_ORDINARY, 0
    for series in columns:
        value, before = block[step, series], memory.previous[series]
        is_usable = (value > least) & (value < _ORDINARY) & (before > least) & (before < _ORDINARY)
        odd |= memory.missed[series] | (not is_usable)
    return not odd


@kernel
def prepare(
    block: Floats,
    elapsed: Floats,
    transforms: Array,
    max_gap: int,
    memory: Memory,
    counts: Ints,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """Fill and transform columns `start:stop`. A hole comes out as NaN, and is never carried forward."""
    previous, missed, waited, rate, age = memory
    shared = transforms[start] if start < stop else NONE
    for series in range(np.uint64(start), np.uint64(stop)):
        shared = shared if transforms[series] == transforms[start] else RATE  # Which has no quick way either.
    is_price = shared == RETURNS
    pieces = -(-(stop - start) // _PIECE)
    for piece in range(block.shape[0] * pieces):
        step, first = piece // pieces, start + piece % pieces * _PIECE
        spacing, columns = elapsed[step], range(np.uint64(first), np.uint64(min(first + _PIECE, stop)))
        if shared <= RETURNS and spacing < np.inf and _is_ordinary(block, step, columns, is_price, memory):
            for series in columns:
                value, before = block[step, series], previous[series]
                out[step, series] = value / before - 1 if is_price else value - before if shared == DIFF else value
                previous[series] = value
                counts[PRESENT, series] += 1
            continue
        for series in columns:
            value, before, transform = block[step, series], previous[series], transforms[series]
            span = 0.0  # Since the value that this one is compared with. 0 if there is no new change.
            if math.isnan(value):
                missed[series] += 1
                waited[series] += spacing
                if missed[series] <= max_gap and not math.isnan(before):
                    value = before
                    counts[CARRIED, series] += 1
            else:
                counts[PRESENT, series] += 1
                if abs(value) > LARGEST or (transform >= RETURNS and (value < 0 if transform == RATE else value <= 0)):
                    value = np.nan
                    counts[UNUSABLE, series] += 1
                span = waited[series] + spacing
                if math.isinf(span) and not math.isnan(before):
                    before, span = value, 0.0
                missed[series], waited[series] = 0, 0.0
            previous[series] = value
            if transform == DIFF:
                value -= before
            elif transform == RETURNS:
                value = value / before - 1
            elif transform == LOG_RETURNS:
                value = math.log(value / before)
            elif transform == RATE:
                # A rate of 0 and then a double one would pair all the counters that missed the same scrape.
                age[series] += 1
                if span or math.isnan(value):
                    rise = value if value < RESET_BELOW * before else value - before
                    rate[series], age[series] = rise / (span or 1.0), 0
                value = rate[series] if age[series] <= max_gap + 1 else np.nan
            if abs(value) > LARGEST:
                value = np.nan
                counts[UNUSABLE, series] += 1
            out[step, series] = value
