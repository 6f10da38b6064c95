"""The common factor of a window: the sum of some series, and how it moved since the last evaluation.

The sum is exact. Each value is cut into `FOLDS` pieces on fixed grids, and float64 adds up four million such pieces
without rounding. So the order of the series changes no bit, and one that is taken out again leaves no trace.
"""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Floats
from comove.kernels.bits import prefetch
from comove.kernels.jit import inner_kernel, kernel, loop_kernel, vector_kernel
from comove.kernels.vectors import dot
from comove.kernels.windows.moments import FRESH, OFFSET, REFERENCE, SCALE, Ring

# The mean of two leaves each the other's mirror image, whatever they are.
FEWEST_IN_A_MEAN = 3
# Of its largest member's length. Shares of a whole, or data that has had its mean taken out, add up to mere rounding.
AS_GOOD_AS_CONSTANT = 1e-9
FOLDS = 3
# Adding one of these, and taking it away, rounds a value below 1 to a multiple of 2**-31, 2**-62 or 2**-93.
_COARSE, _FINE, _FINEST = (1.5 * 2.0 ** (52 - 31 * fold) for fold in (1, 2, 3))
_AHEAD = 4
# Rounding alone makes a smaller jump.
_LEAST_JUMP = 1e-14
_MOST_CARRIED = 4.0


class Motion(NamedTuple):
    """A factor with mean 0 and length 1, or all zeros if it is constant. Windows are in ring order.

    In the steps that stayed, the old factor is `carried * unit + jumped * jump` and a constant. `jump` has length 1,
    or is all zeros: it is what a change of members did. `change` is as in a `View`, in the old factor's units.
    If `direct`, products with the factor cannot be updated from `change`, and must be taken over the window.
    """

    unit: Floats
    jump: Floats
    change: Floats
    carried: float
    jumped: float
    direct: bool


@loop_kernel
def extent(moments: Floats, status: Array, start: int, stop: int) -> tuple[int, float, float]:
    """Of the series that take part: how many, a bound on their values, and the greatest length about the mean."""
    count, size, length = 0, 0.0, 0.0
    for series in range(start, stop):
        if status[series] <= FRESH:
            own = 1 / moments[series, SCALE]
            size = max(size, abs(moments[series, REFERENCE] + moments[series, OFFSET]) + own)
            count, length = count + 1, max(length, own)
    return count, size, length


@inner_kernel
def _add(values: Floats, first: int, count: int, weight: float, totals: Floats, place: int) -> None:
    some, coarse, fine, finest = values[first:], totals[0, place:], totals[1, place:], totals[2, place:]
    for index in range(count):
        rest = some[index] * weight
        piece = (rest + _COARSE) - _COARSE
        coarse[index] += piece
        rest -= piece
        piece = (rest + _FINE) - _FINE
        fine[index] += piece
        finest[index] += (rest - piece + _FINEST) - _FINEST


@loop_kernel
def add_up(ring: Ring, signs: Array, scale: float, first: int, totals: Floats, start: int, stop: int) -> None:
    """Add `signs * scale * values` to `totals`, which is folds x steps from the window's `first` on, oldest first."""
    length, count = ring.values.shape[1], totals.shape[1]
    departed = max(0, min(count, ring.lag - first))
    position = (ring.step + 1 - ring.lag + first + departed) % length
    straight = min(count - departed, length - position)
    for series in range(start, stop):
        if signs[series]:
            for offset in range(position, position + min(straight, 64) + 7, 8):
                prefetch(ring.values, (series + _AHEAD) * length + offset)
            weight = signs[series] * scale
            if departed:
                _add(ring.departed[series], first - ring.lag, departed, weight, totals, 0)
            _add(ring.values[series], position, straight, weight, totals, departed)
            if departed + straight < count:
                _add(ring.values[series], 0, count - departed - straight, weight, totals, departed + straight)


@vector_kernel
def _centre(values: Floats) -> float:
    total = 0.0
    for index in range(len(values)):
        total += values[index]
    for index in range(len(values)):
        values[index] -= total / len(values)
    return total / len(values)


@kernel
def standardised(totals: Floats, least: float, next_step: int) -> Floats:
    """The factor whose sums are `totals`, in ring order. If it is no longer than `least`, it counts as constant."""
    length = totals.shape[1]
    unit, position = np.empty(length), next_step % length
    for step in range(length):
        # These differences are exact, so a high level costs no precision.
        coarse, fine = totals[0, step] - totals[0, 0], totals[1, step] - totals[1, 0]
        unit[position] = coarse + fine + (totals[2, step] - totals[2, 0])
        position = position + 1 if position + 1 < length else 0
    _centre(unit)
    _centre(unit)
    size = math.sqrt(dot(unit, unit))
    scale = 1 / size if size > least else 0.0
    for position in range(length):
        unit[position] *= scale
    return unit


@kernel
def motion(old: Floats, new: Floats, next_step: int, jump: Floats, change: Floats) -> tuple[float, float]:
    """Fill a `Motion`'s `jump` and `change`, and return its `carried` and `jumped`."""
    length, every = len(new), len(change) // 2
    before, after = np.empty(length - every), np.empty(length - every)
    position = first = next_step % length
    for step in range(length - every):
        before[step], after[step] = old[position], new[position]
        position = position + 1 if position + 1 < length else 0
    old_mean, new_mean = _centre(before), _centre(after)
    carried = dot(before, after) / dot(after, after)
    if not abs(carried) < _MOST_CARRIED:  # Any number is right, but a large one would cost precision.
        carried = 0.0 if dot(old, old) else 1.0
    shift = old_mean - carried * new_mean
    for index in range(every):
        change[index], change[every + index] = carried * new[position] + shift / 2, old[position] - shift / 2
        jump[position] = 0.0
        position = position + 1 if position + 1 < length else 0
    for step in range(length - every):
        before[step] -= carried * after[step]
    jumped = math.sqrt(dot(before, before))
    scale, position = 1 / jumped if jumped > _LEAST_JUMP else 0.0, first
    for step in range(length - every):
        jump[position] = before[step] * scale
        position = position + 1 if position + 1 < length else 0
    return carried, jumped if scale else 0.0
