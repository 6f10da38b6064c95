"""Sliding moments of many series, with a running bound on their rounding error.

A series is standardised as `(value - reference - offset) * scale`, which has mean 0 and length 1 over the
window. The mean is held in two parts so that a level of 1e9 costs no precision. In a view of residuals, it also
loses `loading * factor`. Kernels that take a factor are compiled apart for None, and then pay nothing for it.
"""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.kernels.bits import prefetch
from comove.kernels.jit import inline_kernel, inner_kernel, inner_vector_kernel, kernel, loop_kernel, vector_kernel

# Columns of `moments`. DECAY is the new scale over the old. ERROR bounds, in units of one rounding, the
# error of any running sum that this series is part of. Only residuals have a LOADING.
REFERENCE, OFFSET, SCALE, DECAY, ERROR, LOADING = range(6)
# Columns of `marks`: the last step with a hole, and the last step that differed from the one before it.
LAST_HOLE, LAST_CHANGE = range(2)
# Values of `status`. FRESH means recomputed from the window: whatever was derived from it must be too.
# The rest sit out. Residuals may do so because the factor leaves nothing, is undefined, or is the series itself.
UPDATED, FRESH, HOLE, CONSTANT, EXPLAINED, NO_FACTOR, IS_FACTOR = range(7)

# The mean may wander this many deviations from the reference before the reference is moved.
_FARTHEST_MEAN = 100.0
SMALLEST_SPREAD = 1e-290
# Of a series' length: one that its factors leave less of sits out. Rounding is a billionth of such a residual.
LEAST_LEFT = 1e-7
# BLAS adds up a long product in blocks no longer than this, which bounds the error that a sum starts with.
_LONGEST_SUM = 512
# Rings lie far apart, so each is asked for this many series before its turn.
_AHEAD = 12


class Ring(NamedTuple):
    """The windows that end `lag` steps before `step`. `departed` has the last values to leave, oldest first."""

    values: Floats
    departed: Floats
    step: int
    lag: int


class Side(NamedTuple):
    """The arrays of one `View`."""

    ring: Ring
    moments: Floats
    change: Floats
    status: Array
    factor: Floats | None


@inner_kernel
def _delay(ring: Ring, series: int, out: Floats) -> None:
    length = len(out)
    turn = ring.lag % length
    values, ahead = ring.values[series], out[turn:]
    for index in range(length - turn):
        ahead[index] = values[index]
    for index in range(turn):
        out[index] = values[length - turn + index]
    position = (ring.step + 1) % length
    for index in range(min(ring.lag, length)):
        out[position] = ring.departed[series, index - ring.lag]
        position = position + 1 if position + 1 < length else 0


@inline_kernel
def window_of(ring: Ring, series: int, scratch: Floats) -> Floats:
    """A series' window in ring order. Under a lag, each position has the value from that many steps earlier."""
    values: Floats = ring.values[series]
    if ring.lag:
        _delay(ring, series, scratch)
        values = scratch
    return values


@loop_kernel
def push(
    block: Floats, step: int, ring: Floats, marks: Ints, change: Floats, column: int, start: int, stop: int
) -> None:
    """Write `block`, which begins at `step`. From `column` on, `change` gets what entered, then what left."""
    length, every = ring.shape[1], change.shape[1] // 2
    first = step % length
    last = first + min(len(block), 64) - 1
    for series in range(start, stop):
        position = first
        for offset in range(first - 1, last + 8, 8):
            prefetch(ring, (series + _AHEAD) * length + min(offset, last))
        before = ring[series, position - 1]
        last_hole, last_change = marks[series, LAST_HOLE], marks[series, LAST_CHANGE]
        for row in range(block.shape[0]):
            value = block[row, np.uint64(series)]
            if column >= 0:
                change[np.uint64(series), np.uint64(column + row)] = value
                change[np.uint64(series), np.uint64(every + column + row)] = ring[
                    np.uint64(series), np.uint64(position)
                ]
            ring[np.uint64(series), np.uint64(position)] = value
            position = position + 1 if position + 1 < length else 0
            last_hole = step + row if math.isnan(value) else last_hole
            last_change = step + row if value != before else last_change
            before = value
        marks[series, LAST_HOLE], marks[series, LAST_CHANGE] = last_hole, last_change


@loop_kernel
def remember(block: Floats, step: int, ring: Floats, arrived: Floats, departed: Floats) -> None:
    """Before `block` is pushed at `step`: keep up the last values to enter and to leave each ring, oldest first."""
    length, kept = ring.shape[1], arrived.shape[1]
    for series in range(len(ring)):
        for place in range(kept):
            row = place + len(block) - kept
            if row < 0:
                arrived[series, place], departed[series, place] = arrived[series, row], departed[series, row]
            else:
                arrived[series, place] = block[row, series]
                left = ring[series, (step + row) % length] if row < length else block[row - length, series]
                departed[series, place] = left


@vector_kernel
def _total(values: Floats, reference: float) -> float:
    total = 0.0
    for index in range(len(values)):
        total += _minus(values[index], reference)
    return total


@inner_kernel
def _minus(value: float, reference: float) -> float:
    # Compiled strictly, so that a vector kernel cannot reorder the subtraction that removes the level.
    return value - reference


@inner_kernel
def centred(value: float, reference: float, offset: float, scale: float) -> float:
    return (value - reference - offset) * scale


@inner_kernel
def residual(value: float, by: tuple[float, float, float, float], factor: float) -> float:
    """`by` is the reference, offset, scale and loading."""
    return centred(value, by[0], by[1], by[2]) - by[3] * factor


@vector_kernel
def _product(x: Floats, x_by: tuple[float, float, float], y: Floats, y_by: tuple[float, float, float]) -> float:
    total = 0.0
    for index in range(len(x)):
        total += centred(x[index], x_by[0], x_by[1], x_by[2]) * centred(y[index], y_by[0], y_by[1], y_by[2])
    return total


@vector_kernel
def _centring(values: Floats) -> tuple[float, float, float]:
    """Reference, offset, and a power of two that brings the values near 1 (0 if they hardly differ)."""
    offset = _total(values, values[0]) / len(values)
    reference = _minus(values[0], -offset)
    offset = _total(values, reference) / len(values)
    spread = 0.0
    for index in range(len(values)):
        spread += abs(_minus(values[index], reference))
    return reference, offset, math.ldexp(1.0, -math.frexp(spread)[1]) if spread > SMALLEST_SPREAD else 0.0


@kernel
def two_pass(x: Floats, y: Floats) -> float:
    """Pearson's r from the values alone, with no running state."""
    x_by, y_by = _centring(x), _centring(y)
    r = _product(x, x_by, y, y_by) / math.sqrt(_product(x, x_by, x, x_by) * _product(y, y_by, y, y_by))
    return max(-1.0, min(1.0, r))


@vector_kernel
def _regression(values: Floats, factor: Floats) -> tuple[float, float, float, float]:
    reference, offset, unit = _centring(values)
    return reference, offset, unit, _product(values, (reference, offset, unit), factor, (0.0, 0.0, 1.0))


@vector_kernel
def _residual_two_pass(x: Floats, x_factor: Floats, y: Floats, y_factor: Floats) -> float:
    x_by, y_by = _regression(x, x_factor), _regression(y, y_factor)
    product = x_squares = y_squares = 0.0
    for index in range(len(x)):
        x_left, y_left = residual(x[index], x_by, x_factor[index]), residual(y[index], y_by, y_factor[index])
        product += x_left * y_left
        x_squares += x_left * x_left
        y_squares += y_left * y_left
    return max(-1.0, min(1.0, product / math.sqrt(x_squares * y_squares)))


@kernel
def two_pass_without(x: Floats, x_factor: Floats | None, y: Floats, y_factor: Floats | None) -> float:
    """`two_pass`, of what is left of each window by its standardised factor, if they have one."""
    if x_factor is None or y_factor is None:
        return two_pass(x, y)
    return _residual_two_pass(x, x_factor, y, y_factor)


@inner_vector_kernel
def _slide(moments: Floats, change: Floats, every: int, length: int, error_limit: float) -> bool:
    """Update one series, and standardise `change`. False if the result would not be precise enough.

    Centred on the midpoint of the old and the new mean, a sum of products changes by exactly the products
    that entered less those that left.
    """
    entered, left = change[:every], change[every:]
    reference, offset, scale = moments[REFERENCE], moments[OFFSET], moments[SCALE]
    shift = 0.0
    for index in range(every):
        shift += _minus(entered[index], left[index])
    shift *= 1 / length
    middle = offset + shift / 2
    gained = lost = 0.0
    for index in range(every):
        gained += centred(entered[index], reference, middle, scale) ** 2
        lost += centred(left[index], reference, middle, scale) ** 2
    ratio = 1 + gained - lost
    decay = 1 / math.sqrt(ratio)
    error = (moments[ERROR] + 6 + (2 * every + 2) * (gained + lost)) * decay * decay
    if not (ratio > 0 and error < error_limit):
        return False
    scale *= decay
    if abs(offset + shift) * scale * math.sqrt(length) > _FARTHEST_MEAN or scale * SMALLEST_SPREAD > 1:
        return False
    for index in range(2 * every):
        change[index] = centred(change[index], reference, middle, scale)
    moments[OFFSET], moments[SCALE], moments[DECAY], moments[ERROR] = offset + shift, scale, decay, error
    return True


@inner_kernel
def restart(side: Side, series: int) -> None:
    """For a series that was not updated: no sum carries over, and none gains anything."""
    side.moments[series, DECAY], side.moments[series, ERROR] = 0.0, min(side.ring.values.shape[1], _LONGEST_SUM)
    for index in range(side.change.shape[1]):
        side.change[series, index] = 0.0


@loop_kernel
def advance(side: Side, marks: Ints, error_limit: Floats, scratch: Floats, start: int, stop: int) -> None:
    """Bring the moments to the ring's windows. Only an UPDATED series keeps a `change`."""
    ring, moments, change, status, _ = side
    length, step, every = len(scratch), ring.step - ring.lag, change.shape[1] // 2
    for series in range(max(0, start), stop):  # So that no index can be negative, and need wrapping round.
        own, moved, limit = moments[series], change[series], error_limit[series & (len(error_limit) - 1)]
        if step - length < marks[series, LAST_HOLE] <= step:
            status[series] = HOLE
        elif marks[series, LAST_CHANGE] <= step - length + 1:
            status[series] = CONSTANT
        # Compiled apart for one step, which then needs no loops.
        elif status[series] <= FRESH and (
            _slide(own, moved, 1, length, limit) if every == 1 else _slide(own, moved, every, length, limit)
        ):
            status[series] = UPDATED
            continue
        else:
            values = window_of(ring, series, scratch)
            reference, offset, unit = centring = _centring(values)
            # Under a lag, a later hole hides this one from `marks`.
            status[series] = FRESH if unit else HOLE if math.isnan(offset) else CONSTANT
            moments[series, REFERENCE], moments[series, OFFSET] = reference, offset
            moments[series, SCALE] = unit / math.sqrt(_product(values, centring, values, centring))
        restart(side, series)


@inner_kernel
def standardise_one(values: Floats, moments: Floats, factor: Floats | None, out: Array) -> None:
    reference, offset, scale = moments[REFERENCE], moments[OFFSET], moments[SCALE]
    if factor is None:
        for index in range(len(values)):
            out[index] = centred(values[index], reference, offset, scale)
    else:
        by = reference, offset, scale, moments[LOADING]
        for index in range(len(values)):
            out[index] = residual(values[index], by, factor[index])


@loop_kernel
def standardise(side: Side, rows: Ints, scratch: Floats, out: Array) -> None:
    """The standardised windows of `rows`, in ring order. A series that sits out is all zeros."""
    for index in range(len(rows)):
        row = rows[index]
        if side.status[row] <= FRESH:
            standardise_one(window_of(side.ring, row, scratch), side.moments[row], side.factor, out[index])
        else:
            for position in range(out.shape[1]):
                out[index, position] = 0.0


@vector_kernel
def correlate(standardised: Floats, values: Floats, moments: Floats, factor: Floats | None) -> float:
    """r of a standardised window with a raw one. The first sums to 0, so the second's offset drops out."""
    reference = moments[REFERENCE]
    total = 0.0
    if factor is not None:
        by = reference, moments[OFFSET], moments[SCALE], moments[LOADING]
        for index in range(len(values)):
            total += standardised[index] * residual(values[index], by, factor[index])
        return total
    for index in range(len(values)):
        total += standardised[index] * _minus(values[index], reference)
    return total * float(moments[SCALE])


@vector_kernel
def correlate_four(
    left: Floats, ours: Floats, a: int, right: Floats, theirs: Floats, b: tuple[int, int, int, int]
) -> tuple[float, float, float, float]:
    """`correlate`, of row `a` of one ring with rows `b` of another. `ours` and `theirs` are their plain moments."""
    row, b0, b1, b2, b3 = np.uint64(a), np.uint64(b[0]), np.uint64(b[1]), np.uint64(b[2]), np.uint64(b[3])
    reference, offset, scale = ours[row, REFERENCE], ours[row, OFFSET], ours[row, SCALE]
    c0, c1, c2, c3 = theirs[b0, REFERENCE], theirs[b1, REFERENCE], theirs[b2, REFERENCE], theirs[b3, REFERENCE]
    s0 = s1 = s2 = s3 = 0.0
    for index in range(left.shape[1]):
        x = centred(left[row, index], reference, offset, scale)
        s0, s1 = s0 + x * _minus(right[b0, index], c0), s1 + x * _minus(right[b1, index], c1)
        s2, s3 = s2 + x * _minus(right[b2, index], c2), s3 + x * _minus(right[b3, index], c3)
    return s0 * theirs[b0, SCALE], s1 * theirs[b1, SCALE], s2 * theirs[b2, SCALE], s3 * theirs[b3, SCALE]
