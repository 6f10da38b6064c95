"""Whether a pair's r survives leaving out any one step.

Leaving out a step is an update of the standardised sums, as for the deleted residuals of a regression on a constant
and the factor. So all the steps together cost one pass over the window. Where that is too close to call, r is taken
from the other steps' values, so no answer depends on the last digits of a running sum.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from comove.base.arrays import Flags, Floats, Ints
from comove.kernels.bits import KEY_MASK, KEY_SHIFT
from comove.kernels.jit import inner_kernel, loop_kernel, vector_kernel
from comove.kernels.pairs.verify import Thresholds, Verified, strength
from comove.kernels.vectors import dot
from comove.kernels.windows.moments import LEAST_LEFT, LOADING, OFFSET, REFERENCE, SCALE, Side, residual, window_of

# An r that equals the release level, as among copies or small whole numbers, must not fall either way by rounding.
_TIE = 1e-7
# More than a running r, or the length of a standardised window, can be off by.
_ERROR = 1e-10
# A step that holds this much of a window's sum of squares leaves too little of it for a bound.
_NEARLY_ALL = 0.999

# Of two windows with different factors: the products of each with the other's factor, and of the two factors.
_Overlaps: TypeAlias = tuple[float, float, float]


class Workspace(NamedTuple):
    """`factors` has the two sides' (zeros for none), `windows` room for six more, and `peaks` a row for each side."""

    factors: Floats
    windows: Floats
    peaks: Floats


def workspace_for(left: Side, right: Side) -> Workspace:
    """For one thread, and for as long as the factors stay the same."""
    length = left.ring.values.shape[1]
    factors = np.zeros((2, length)) if left.factor is None else np.array([left.factor, right.factor])
    return Workspace(factors, np.empty((6, length)), np.empty((2, max(len(left.status), len(right.status)))))


class _Series(NamedTuple):
    """A raw window and its factor, with what `residual` needs to standardise it."""

    values: Floats
    factor: Floats
    by: tuple[float, float, float, float]


@inner_kernel
def _standardising(moments: Floats, row: int) -> tuple[float, float, float, float]:
    loading = moments[row, LOADING] if moments.shape[1] > LOADING else 0.0
    return moments[row, REFERENCE], moments[row, OFFSET], moments[row, SCALE], loading


@inner_kernel
def _at(series: _Series, position: int) -> float:
    return residual(series.values[position], series.by, series.factor[position])


@vector_kernel
def _along(series: _Series, factor: Floats) -> float:
    total = 0.0
    for position in range(len(factor)):
        total += _at(series, position) * factor[position]
    return total


@inner_kernel
def _lead(x: _Series, y: _Series, r: float, overlaps: _Overlaps, level: float, position: int) -> float:
    """By how much r stays beyond `level` without one step, in units of its error. Within 1, or NaN, it is unknown."""
    f, g, others = x.factor[position], y.factor[position], 1 - 1 / len(x.values)
    x_free, y_free = others - f * f, others - g * g  # 1 less the step's leverage
    x_deleted, y_deleted = _at(x, position) / x_free, _at(y, position) / y_free
    x_squares, y_squares = 1 - x_deleted * _at(x, position), 1 - y_deleted * _at(y, position)
    product = r + y_deleted * g * overlaps[0] + x_deleted * f * overlaps[1]
    product -= x_deleted * y_deleted * (others - f * g * overlaps[2])
    lead = math.copysign(1.0, r) * product / math.sqrt(x_squares * y_squares) - level
    return float(lead * min(x_squares, y_squares) * min(x_free, y_free) * (1 / _ERROR))


@inner_kernel
def _normalise(values: Floats, least: float) -> bool:
    length = math.sqrt(dot(values, values))
    for index in range(len(values)):
        values[index] = values[index] / length if length > least else 0.0
    return length > least


@loop_kernel
def _standardise_without(values: Floats, position: int, out: Floats) -> None:
    """`out` is 0 at `position`, and everywhere if the other values are constant."""
    first, mean, largest = values[1 if position == 0 else 0], 0.0, 0.0
    for index in range(len(out)):
        out[index] = 0.0 if index == position else values[index] - first
        mean, largest = mean + out[index] / (len(out) - 1), max(largest, abs(out[index]))
    for index in range(len(out)):
        out[index] = (out[index] - mean) / largest if largest and index != position else 0.0
    _normalise(out, 0.0)


@loop_kernel
def _refit_without(series: _Series, position: int, out: Floats, factor: Floats) -> bool:
    """Give `out` the standardised residuals of the other steps, and say whether anything is left of them."""
    _standardise_without(series.values, position, out)
    _standardise_without(series.factor, position, factor)
    loading = dot(out, factor)
    for index in range(len(out)):
        out[index] -= loading * factor[index]
    return _normalise(out, LEAST_LEFT)


@loop_kernel
def _peak(series: _Series, scratch: Floats) -> float:
    """The largest share of the sum of squares that goes with one step. Infinite if nothing is left without it."""
    peak, at, others = 0.0, 0, 1 - 1 / len(series.values)
    for position in range(len(series.values)):
        free, square = others - series.factor[position] ** 2, _at(series, position) ** 2
        if free < 1 - _NEARLY_ALL:
            return 1.0
        if square > peak * free:
            peak, at = square / free, position
    return peak if peak < _NEARLY_ALL or _refit_without(series, at, scratch[0], scratch[1]) else math.inf


@loop_kernel
def _failing_position(x: _Series, y: _Series, r: float, overlaps: _Overlaps, level: float, scratch: Floats) -> int:
    """That of a step without which r falls short of `level`, or -1."""
    leads, x_rest, y_rest = scratch[0], scratch[1], scratch[2]
    for position in range(len(leads)):
        leads[position] = _lead(x, y, r, overlaps, level, position)
    for position in range(len(leads)):
        if leads[position] < -1:
            return position
        if not leads[position] > 1:
            _refit_without(x, position, x_rest, scratch[3])
            _refit_without(y, position, y_rest, scratch[3])
            if math.copysign(1.0, r) * dot(x_rest, y_rest) < level:
                return position
    return -1


@loop_kernel
def supported(
    left: Side, right: Side, levels: Thresholds, pairs: Verified, suspects: Ints, workspace: Workspace, flags: Flags
) -> None:
    """Flag the pairs that reach the threshold, and keep their sign and the release level without any one step.

    `suspects` has, for each left series, the ring position of the last step that one of its pairs rested on. That
    is tried first, which saves time and changes no answer.
    """
    f, g, peaks, scratch = workspace.factors[0], workspace.factors[1], workspace.peaks, workspace.windows[2:]
    level = max(levels.release - _TIE, _TIE)
    factors_differ = left.ring.lag != right.ring.lag and dot(f, f) + dot(g, g) > 0
    overlaps = 0.0, 0.0, dot(f, g)
    for row in range(peaks.shape[1]):
        peaks[0, row] = peaks[1, row] = np.nan
    for index in range(len(flags)):
        a, b, r = pairs.keys[index] >> KEY_SHIFT, pairs.keys[index] & KEY_MASK, pairs.correlations[index]
        flags[index] = False
        if not strength(r, levels.sign) >= levels.threshold:
            continue
        x = _Series(window_of(left.ring, a, workspace.windows[0]), f, _standardising(left.moments, a))
        y = _Series(window_of(right.ring, b, workspace.windows[1]), g, _standardising(right.moments, b))
        if factors_differ:
            overlaps = _along(x, g), _along(y, f), overlaps[2]
        if _lead(x, y, r, overlaps, level, suspects[a]) < -1:
            continue
        if math.isnan(peaks[0, a]):
            peaks[0, a] = _peak(x, scratch)
        if math.isnan(peaks[1, b]):
            peaks[1, b] = _peak(y, scratch)
        peak = max(peaks[0, a], peaks[1, b])
        # Without a step that holds shares p and q of the two, r is at least (r - sqrt(p q)) / (1 - sqrt(p q)).
        most_lost = math.sqrt(peaks[0, a] * peaks[1, b]) * (1 - level) + _TIE
        if peak < _NEARLY_ALL and not factors_differ and abs(r) - most_lost > level:
            flags[index] = True
        elif peak < math.inf:
            position = _failing_position(x, y, r, overlaps, level, scratch)
            flags[index] = position < 0
            suspects[a] = suspects[a] if position < 0 else position
