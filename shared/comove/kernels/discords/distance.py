"""Distances between subsequences, and the keys that rank them.

`shapes` has a column per step: the value there, and the moments of the subsequence that starts there.

A *key* is one integer for a squared distance and the neighbour at that distance. Its high bits, the
*level*, are the squared distance cut to 24 bits, so that rounding noise does not decide ties. Its low bits
place the neighbour. The least key is thus the nearest neighbour, and of equals the nearest in time.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from comove.base.arrays import Floats
from comove.kernels.jit import kernel

# MEAN is measured from the subsequence's first value, so a large offset costs no precision.
# ENERGY is the sum of squares of the centred subsequence, once multiplied by SCALE.
VALUE, MEAN, SCALE, ENERGY = range(4)
SHAPE_ROWS = 4

HOLE = 1e301  # The energy of a subsequence with a hole: too far to be anyone's neighbour.
_LARGEST_SQUARES, _SMALLEST_DEVIATION = 1e280, 1e-145

PLACE_BITS = 28
PLACE_MASK = (1 << PLACE_BITS) - 1
LEVELS_PER_OCTAVE = 1 << 52 - PLACE_BITS
MOST_STEPS = PLACE_MASK // 2
NO_NEIGHBOR = int(np.float64(1e300).view(np.int64)) & ~PLACE_MASK

# Unlike `int`, this turns an unsigned index or a literal, for which a callee would compile again, to int64.
signed = cast(Callable[[Any], int], np.int64)


class Metric(NamedTuple):
    length: int
    noise_floor: float
    min_deviation: float
    normalize: bool
    padding: float  # Added to a squared distance before it is cut, so that levels near zero stay coarse.


@kernel
def describe(shapes: Floats, metric: Metric, start: int) -> float:
    """Fill in a subsequence's moments. Returns its centred sum of squares, or NaN if it has a hole."""
    reference = previous = shapes[VALUE, start]
    total = squares = travel = 0.0
    for step in range(np.uint64(start), np.uint64(start + metric.length)):
        value = shapes[VALUE, step]
        total += value - reference
        squares += (value - reference) ** 2
        travel += abs(value - previous)
        previous = value
    if not squares < _LARGEST_SQUARES:
        shapes[MEAN, start], shapes[SCALE, start], shapes[ENERGY, start] = 0.0, 0.0, HOLE
        return np.nan
    mean = total / metric.length
    squares = max(squares - total * mean, 0.0)
    scale = 1.0
    if metric.normalize:
        floor = max(metric.noise_floor * travel / (metric.length - 1), metric.min_deviation)
        deviation = max(math.sqrt(squares / metric.length), floor)
        scale = 1 / deviation if deviation > _SMALLEST_DEVIATION else 0.0
    shapes[MEAN, start], shapes[SCALE, start], shapes[ENERGY, start] = mean, scale, squares * scale * scale
    return squares


@kernel
def squared_distance(shapes: Floats, metric: Metric, one: int, other: int) -> float:
    """Summed directly and in a fixed order, so it depends on nothing but the two subsequences."""
    a, b = np.uint64(one), np.uint64(other)
    total = 0.0
    if not metric.normalize:
        for step in range(np.uint64(metric.length)):
            total += (shapes[VALUE, a + step] - shapes[VALUE, b + step]) ** 2
        return total
    for step in range(np.uint64(metric.length)):
        left = (shapes[VALUE, a + step] - shapes[VALUE, a] - shapes[MEAN, a]) * shapes[SCALE, a]
        right = (shapes[VALUE, b + step] - shapes[VALUE, b] - shapes[MEAN, b]) * shapes[SCALE, b]
        total += (left - right) ** 2
    return total


@kernel
def covariances(shapes: Floats, length: int, one: int, start: int, out: Floats) -> None:
    """The centred products of `one` with the `len(out)` subsequences from `start` on; 0 for holes."""
    query, others, count = np.uint64(one), np.uint64(start), np.uint64(len(out))
    reference, mean = shapes[VALUE, query], shapes[MEAN, query]
    out[:] = 0.0
    # The query sums to zero, so the others need only be brought near zero, not centred.
    for step in range(0, length - 3, 4):
        weight0 = shapes[VALUE, np.uint64(one + step)] - reference - mean
        weight1 = shapes[VALUE, np.uint64(one + step + 1)] - reference - mean
        weight2 = shapes[VALUE, np.uint64(one + step + 2)] - reference - mean
        weight3 = shapes[VALUE, np.uint64(one + step + 3)] - reference - mean
        for index in range(count):
            origin, at = shapes[VALUE, others + index], np.uint64(start + step) + index
            out[index] += (
                weight0 * (shapes[VALUE, at] - origin)
                + weight1 * (shapes[VALUE, at + np.uint64(1)] - origin)
                + weight2 * (shapes[VALUE, at + np.uint64(2)] - origin)
                + weight3 * (shapes[VALUE, at + np.uint64(3)] - origin)
            )
    for step in range(length - length % 4, length):
        weight0 = shapes[VALUE, one + step] - reference - mean
        for index in range(count):
            at = np.uint64(start + step) + index
            out[index] += weight0 * (shapes[VALUE, at] - shapes[VALUE, others + index])
    for index in range(count):
        out[index] = 0.0 if shapes[ENERGY, others + index] == HOLE else out[index]


@kernel
def estimate(shapes: Floats, metric: Metric, one: int, other: int, covariance: float) -> float:
    """The squared distance from a centred product. Its error is relative to the two energies."""
    a, b = np.uint64(one), np.uint64(other)
    squared = shapes[ENERGY, a] + shapes[ENERGY, b] - 2 * shapes[SCALE, a] * shapes[SCALE, b] * covariance
    apart = (shapes[VALUE, a] - shapes[VALUE, b]) + (shapes[MEAN, a] - shapes[MEAN, b])
    # No array is read after a branch, or numba would count references in every call.
    offset = metric.length * apart * apart
    return float(squared + (0.0 if metric.normalize | (squared >= HOLE) else min(offset, HOLE)))


@kernel
def level_of(metric: Metric, squared: float) -> int:
    return int(np.float64(squared + metric.padding).view(np.int64) >> PLACE_BITS)


@kernel
def scaled_level(metric: Metric, level: int, factor: float) -> int:
    """The level of a distance that is `factor` times as large."""
    squared = np.int64(level << PLACE_BITS).view(np.float64) - metric.padding
    return level_of(metric, max(squared, 0.0) * factor * factor)


@kernel
def key_of(metric: Metric, squared: float, one: int, neighbor: int) -> int:
    return level_of(metric, squared) << PLACE_BITS | 2 * abs(one - neighbor) | (neighbor < one)


@kernel
def neighbor_of(key: int, one: int) -> int:
    lag = (key & PLACE_MASK) >> 1
    return one - lag if key & 1 else one + lag


@kernel
def measure(shapes: Floats, metric: Metric, one: int, other: int) -> int:
    """The key of `other` as a neighbour of `one`."""
    if shapes[ENERGY, one] == HOLE or shapes[ENERGY, other] == HOLE or abs(one - other) < metric.length:
        return NO_NEIGHBOR
    return key_of(metric, squared_distance(shapes, metric, one, other), one, other)
