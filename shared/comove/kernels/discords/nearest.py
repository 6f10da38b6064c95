"""How far a series' latest steps are from the nearest earlier ones, at several lengths.

The scan is in float32, on values that are measured from the newest and scaled. Nothing is carried from one step to
the next, so a distance depends on the window alone, and not on where feeding began.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from comove.base.arrays import Floats, Ints, Singles
from comove.kernels.jit import inline_kernel, inner_kernel, loop_kernel
from comove.kernels.lanes import LANES, at_least, lane, larger, load, multiply_add, plus, splat, times

SPIKE, SHAPE, LEVEL, CYCLE, FLAT, LONG_SHAPE = range(6)
LENGTHS = (1, 16, 32, 256)
"""By view. A shape is compared with its mean taken out, and a cycle as the means of `PART` steps."""
SHAPE_LENGTH, LONGEST = LENGTHS[SHAPE], LENGTHS[LEVEL]
PART = LENGTHS[CYCLE] // LONGEST

STRIDE, SEGMENT = 2 * LANES, 8 * LANES
_FARTHEST = 1e17  # Its square still fits a float32.
# Keeps the rounding of a large offset from making a shape seem near.
_ROUNDING = 1 + 1e-5


class Query(NamedTuple):
    """The latest steps that have a value, newest first: how many steps back each lies, and its negated value."""

    lags: Ints
    negated: Singles


@inner_kernel
def unit_of(window: Floats) -> float:
    """The size of the latest values, or of all if those are zero."""
    size = 0.0
    for back in range(1, len(window) + 1):
        if back > LONGEST and size > 0:
            break
        if abs(window[-back]) > size:
            size = abs(window[-back])
    return max(size, 1e-290)


@inner_kernel
def rescale(window: Floats, unit: float, out: Singles) -> None:
    newest, scale = window[-1], 1 / unit
    for step in range(np.uint64(len(window))):
        value = (window[step] - newest) * scale
        out[step] = _FARTHEST if value > _FARTHEST else -_FARTHEST if value < -_FARTHEST else value


@inner_kernel
def part_means(scaled: Singles, out: Singles) -> None:
    """`scaled` has `PART` values for each of `out`."""
    for part in range(np.uint64(len(out))):
        total = np.float32(0)
        for step in range(np.uint64(PART)):
            total += scaled[part * np.uint64(PART) + step]
        out[part] = total * np.float32(1 / PART)


@inline_kernel
def _largest(lanes: Any) -> float:
    top = -np.inf
    for index in range(LANES):
        top = max(top, lane(lanes, index))
    return top


@inline_kernel
def _least(negated: Any) -> float:
    top = _largest(negated)
    return max(-top, 0.0) if top > -np.inf else np.nan


@inner_kernel
def nearest_value(scaled: Singles, first: int, newest: int) -> float:
    """The distance from the newest value, which is 0, to the nearest of those from `first` on."""
    best, minus = splat(np.float32(-np.inf)), splat(np.float32(-1))
    for start in range(newest - LANES, first - LANES, -LANES):
        values = load(scaled, start)
        best = larger(times(times(values, minus), values), best)
    return math.sqrt(_least(best))


@inner_kernel
def nearest_subsequences(
    scaled: Singles, first: int, newest: int, query: Query, shape_steps: int, level_steps: int
) -> tuple[float, float]:
    """The root-mean-square distances of the shape and of the level. A neighbour with a NaN is passed over."""
    lags, negated = query
    zero, minus = splat(np.float32(0)), splat(np.float32(-1))
    per_step, rounding = splat(np.float32(1 / shape_steps)), splat(np.float32(-_ROUNDING))
    shape = level = never = splat(np.float32(-np.inf))
    bar = splat(np.float32(-3e38))  # A level that is already farther than this is not summed to its end.
    for end in range(newest + 1 - LONGEST - STRIDE, first - STRIDE, -STRIDE):
        sum0 = sum1 = squares0 = squares1 = zero
        for index in range(np.uint64(shape_steps)):
            at, own = end - lags[index], splat(negated[index])
            apart0, apart1 = plus(load(scaled, at), own), plus(load(scaled, at + LANES), own)
            sum0, sum1 = plus(sum0, apart0), plus(sum1, apart1)
            squares0, squares1 = multiply_add(apart0, apart0, squares0), multiply_add(apart1, apart1, squares1)
        shape = larger(multiply_add(times(sum0, per_step), sum0, times(squares0, rounding)), shape)
        shape = larger(multiply_add(times(sum1, per_step), sum1, times(squares1, rounding)), shape)
        if not at_least(larger(times(squares0, minus), larger(times(squares1, minus), never)), bar):
            continue
        for index in range(np.uint64(shape_steps), np.uint64(level_steps)):
            at, own = end - lags[index], splat(negated[index])
            apart0, apart1 = plus(load(scaled, at), own), plus(load(scaled, at + LANES), own)
            squares0, squares1 = multiply_add(apart0, apart0, squares0), multiply_add(apart1, apart1, squares1)
        level = larger(times(squares0, minus), larger(times(squares1, minus), level))
        if at_least(larger(times(squares0, minus), larger(times(squares1, minus), never)), bar):
            bar = splat(np.float32(_largest(level)))
    return math.sqrt(_least(shape) / shape_steps), math.sqrt(_least(level) / level_steps)


@inner_kernel
def segment_sizes(scaled: Singles, first: int, out: Floats) -> int:
    """For each segment with a value, newest first: its highest, its lowest and its mean change. Returns how many."""
    zero, one, minus = splat(np.float32(0)), splat(np.float32(1)), splat(np.float32(-1))
    count = 0
    for stop in range(len(scaled), first + SEGMENT - 1, -SEGMENT):
        high = negated_low = splat(np.float32(-np.inf))
        travels = counts = zero
        for start in range(stop - SEGMENT, stop, LANES):
            values = load(scaled, start)
            change = multiply_add(load(scaled, start - 1), minus, values)
            high, negated_low = larger(values, high), larger(times(values, minus), negated_low)
            travels = plus(travels, larger(change, larger(times(change, minus), zero)))
            counts = plus(counts, larger(multiply_add(change, zero, one), zero))
        travel = steps = 0.0
        for index in range(LANES):
            travel, steps = travel + lane(travels, index), steps + lane(counts, index)
        out[0, count], out[1, count], out[2, count] = _largest(high), -_largest(negated_low), travel / max(steps, 1)
        count += out[0, count] >= out[1, count]
    return count


@loop_kernel
def nearest_start(window: Floats, length: int, view: int) -> int:
    """Where the subsequence begins that is most like the last `length` values. Only alerts need to know."""
    own, unit = window[len(window) - length :], unit_of(window)
    least, best = np.inf, 0
    for start in range(len(window) - length - (1 if view == SPIKE else max(length, LONGEST)), -1, -1):
        offset = window[start] - own[0] if view == SHAPE else 0.0
        total = squares = distance = 0.0
        for step in range(length):
            apart = (window[start + step] - own[step] - offset) / unit
            total, squares = total + apart, squares + apart * apart
            distance = squares - total * total / (step + 1) if view == SHAPE else squares
            if not distance < least:
                break
        if distance < least:
            least, best = distance, start
    return best
