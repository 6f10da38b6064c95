"""Windows that are worked out afresh: what several factors leave of a series, and its ranks."""

import math

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.kernels.jit import kernel, loop_kernel, vector_kernel
from comove.kernels.vectors import dot
from comove.kernels.windows.factor import AS_GOOD_AS_CONSTANT, FEWEST_IN_A_MEAN
from comove.kernels.windows.moments import (
    CONSTANT,
    EXPLAINED,
    FRESH,
    HOLE,
    IS_FACTOR,
    LEAST_LEFT,
    NO_FACTOR,
    SMALLEST_SPREAD,
)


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
def _add(values: Floats, weight: float, out: Floats) -> None:
    for index in range(len(values)):
        out[index] += weight * values[index]


@loop_kernel
def _regress(values: Floats, basis: Floats) -> float:
    """Take the orthonormal rows of `basis` out of `values`, and return the length that is left."""
    for row in range(len(basis)):
        _add(basis[row], -dot(values, basis[row]), values)
    return math.sqrt(dot(values, values))


@loop_kernel
def orthonormalise(factors: Floats) -> None:
    """Windows x factors x steps, each of length 1 or 0. One that those before it explain becomes zeros."""
    for window in range(len(factors)):
        for row in range(factors.shape[1]):
            factor = factors[window, row]
            _regress(factor, factors[window, :row])
            left = _regress(factor, factors[window, :row])
            _shift_and_scale(factor, 0.0, 1 / left if left > LEAST_LEFT else 0.0, factor)


@loop_kernel
def _standardise(row: Floats, start: int, basis: Floats, unit: Floats) -> tuple[int, float]:
    """Give `unit` what `basis` leaves of the window that begins at `start` and wraps round the end of `row`.

    It gets mean 0 and length 1, or else NaN. Returns its status, and the length that it had.
    """
    straight = min(len(unit), len(row) - start)
    _shift_and_scale(row[start : start + straight], row[start], 1.0, unit)
    _shift_and_scale(row[: len(unit) - straight], row[start], 1.0, unit[straight:])
    total, spread = _totals(unit)
    status, left = HOLE if math.isnan(spread) else CONSTANT, 0.0
    if spread > SMALLEST_SPREAD:
        _shift_and_scale(unit, total / len(unit), 1 / spread, unit)
        whole = math.sqrt(dot(unit, unit))
        left = _regress(unit, basis) if len(basis) else whole
        status = FRESH if left > LEAST_LEFT * whole else EXPLAINED
    _shift_and_scale(unit, 0.0, 1 / left if status == FRESH else math.nan, unit)
    return status, left * spread if status == FRESH else 0.0


@loop_kernel
def _is_among(series: int, named: Ints) -> bool:
    count = 0
    for place in range(len(named)):
        count += named[place] == series
    return count > 0


@kernel
def find_factors(values: Floats, starts: Ints, named: Ints, bases: Floats, defined: Flags) -> None:
    """For each window, an orthonormal basis of the `named` series and, if it has a row more, of the others' mean."""
    member, total, nothing = np.empty(bases.shape[2]), np.empty(bases.shape[2]), bases[0, :0]
    for window in range(len(starts)):
        defined[window] = True
        for row in range(bases.shape[1]):
            if row < len(named):
                status, size = _standardise(values[named[row]], starts[window], nothing, bases[window, row])
                least, is_defined = 0.0, status != HOLE
            else:
                count, largest = _add_up(values, starts[window], named, nothing, member, total)
                size = _standardise(total, 0, nothing, bases[window, row])[1]
                least, is_defined = AS_GOOD_AS_CONSTANT * largest, count >= FEWEST_IN_A_MEAN
            defined[window] &= is_defined
            if not size > least:
                bases[window, row].fill(0)
    orthonormalise(bases)


@loop_kernel
def _add_up(
    values: Floats, start: int, named: Ints, nothing: Floats, member: Floats, total: Floats
) -> tuple[int, float]:
    """The centred windows that take part and are not `named`. Returns their number and greatest length."""
    count, largest = 0, 0.0
    for index in range(len(total)):
        total[index] = 0.0
    for series in range(len(values)):
        status, size = _standardise(values[series], start, nothing, member)
        if status == FRESH and not _is_among(series, named):
            _add(member, size, total)
            count, largest = count + 1, max(largest, size)
    return count, largest


@loop_kernel
def standardise(
    values: Floats,
    starts: Ints,
    factors: tuple[Floats, Flags, Ints],
    out: tuple[Floats, Array, Floats],
    first: int,
    last: int,
) -> None:
    """Fill `Units` for the series from `first` to `last`, given their windows' `Factors`."""
    (bases, defined, named), (units, statuses, sizes) = factors, out
    for series in range(first, last):
        for window in range(len(starts)):
            unit = units[window, series]
            status, sizes[window, series] = _standardise(values[series], starts[window], bases[window], unit)
            if status == FRESH and not defined[window]:
                status = NO_FACTOR
                _shift_and_scale(unit, 0.0, math.nan, unit)
            statuses[window, series] = IS_FACTOR if status != HOLE and _is_among(series, named) else status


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
