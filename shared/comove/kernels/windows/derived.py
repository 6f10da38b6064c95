"""Windows that are worked out afresh: what several factors leave of a series, and its ranks."""

import math

from comove.base.arrays import Array, Floats, Ints
from comove.kernels.jit import loop_kernel, vector_kernel
from comove.kernels.vectors import dot
from comove.kernels.windows.moments import CONSTANT, EXPLAINED, FRESH, HOLE

# Of a series' length. Rounding is a billionth of such a residual.
_LEAST_LEFT = 1e-7
_SMALLEST_SPREAD = 1e-290


@vector_kernel
def _totals(values: Floats) -> tuple[float, float]:
    total = size = 0.0
    for index in range(len(values)):
        total += values[index]
        size += abs(values[index])
    return total, size


@loop_kernel
def _shift_and_scale(values: Floats, shift: float, scale: float, out: Floats) -> None:
    for index in range(len(values)):
        out[index] = (values[index] - shift) * scale


@loop_kernel
def _regress(values: Floats, basis: Floats) -> float:
    """Take the orthonormal rows of `basis` out of `values`, and return the length that is left."""
    for row in range(len(basis)):
        factor = basis[row]
        loading = dot(values, factor)
        for index in range(len(values)):
            values[index] -= loading * factor[index]
    return math.sqrt(dot(values, values))


@loop_kernel
def orthonormalise(factors: Floats) -> None:
    """Windows x factors x steps, each of length 1 or 0. One that those before it explain becomes zeros."""
    for window in range(len(factors)):
        for row in range(factors.shape[1]):
            factor = factors[window, row]
            _regress(factor, factors[window, :row])
            left = _regress(factor, factors[window, :row])
            _shift_and_scale(factor, 0.0, 1 / left if left > _LEAST_LEFT else 0.0, factor)


@loop_kernel
def standardise(
    values: Floats, starts: Ints, bases: Floats, units: Floats, status: Array, sizes: Floats, first: int, last: int
) -> None:
    """For the series from `first` to `last`, the windows that begin at `starts` and wrap round the end of `values`.

    `units` gets what each window's basis leaves of them, with mean 0 and length 1, and `sizes` the length it had.
    """
    length = units.shape[2]
    for series in range(first, last):
        for window in range(len(starts)):
            unit, row, start = units[window, series], values[series], starts[window]
            straight = min(length, len(row) - start)
            _shift_and_scale(row[start : start + straight], row[start], 1.0, unit)
            _shift_and_scale(row[: length - straight], row[start], 1.0, unit[straight:])
            total, spread = _totals(unit)
            outcome, left = HOLE if math.isnan(spread) else CONSTANT, 0.0
            if spread > _SMALLEST_SPREAD:
                _shift_and_scale(unit, total / length, 1 / spread, unit)
                whole = math.sqrt(dot(unit, unit))
                left = _regress(unit, bases[window]) if bases.shape[1] else whole
                outcome = FRESH if left > _LEAST_LEFT * whole else EXPLAINED
            _shift_and_scale(unit, 0.0, 1 / left if outcome == FRESH else math.nan, unit)
            status[window, series], sizes[window, series] = outcome, left * spread if outcome == FRESH else 0.0


@loop_kernel
def centred_ranks(values: Floats, order: Ints, other: Floats, count: int, out: Floats) -> None:
    """Rank the `count` steps in which neither `values` nor `other` is NaN, and give the rest 0.

    Equal values share the mean of their ranks, as in pandas. `order` sorts `values`.
    """
    below = start = 0
    while start < len(order):
        value, stop = values[order[start]], start + 1
        ties = (value == value) & (other[order[start]] == other[order[start]])
        if stop == len(order) or values[order[stop]] != value:
            out[order[start]] = (below + (1 - count) / 2) * ties
            below, start = below + ties, stop
            continue
        tied = 0
        while stop < len(order) and values[order[stop]] == value:
            stop += 1
        for place in range(start, stop):
            tied += other[order[place]] == other[order[place]]
        for place in range(start, stop):
            out[order[place]] = (below + (tied - count) / 2) * (other[order[place]] == other[order[place]])
        below, start = below + tied, stop


@loop_kernel
def rank(values: Floats, order: Ints, status: Array, units: Floats) -> None:
    """Give each row of `units` that takes part the standardised ranks of that of `values`."""
    for row in range(len(values)):
        if status[row] == FRESH:
            unit = units[row]
            centred_ranks(values[row], order[row], values[row], len(unit), unit)
            _shift_and_scale(unit, 0.0, 1 / math.sqrt(dot(unit, unit)), unit)
