"""The pruned search for discords, which files, the sliding monitor and the alert rule all share.

`nearest` holds for each subsequence the key of some neighbour, which bounds its distance from above. A
subsequence is searched only while that bound beats the best discord so far, and the search stops at the
first neighbour that rules it out. One that survives is SETTLED: its key is that of its nearest neighbour.
"""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.kernels.discords.distance import (
    ENERGY,
    NO_NEIGHBOR,
    PLACE_BITS,
    PLACE_MASK,
    Metric,
    covariances,
    describe,
    estimate,
    key_of,
    measure,
    neighbor_of,
    scaled_level,
    signed,
    squared_distance,
)
from comove.kernels.jit import kernel

# Bits of `status`. OVERLAPS marks what lies too near a discord of higher rank.
OPEN, SETTLED, HAS_HOLE, OVERLAPS = 0, 1, 2, 4

_TILE = 128
_ROUNDING_PER_STEP = 4e-15


class Scope(NamedTuple):
    """The subsequences `first:stop` are the candidates and the neighbours."""

    first: int
    stop: int
    older_only: bool  # No younger subsequence can improve a key, so they need no search.
    epsilon: float


@kernel
def admit(shapes: Floats, metric: Metric, nearest: Ints, status: Array, start: int) -> float:
    """Take in a subsequence whose values have all arrived. Returns what `describe` does."""
    squares = describe(shapes, metric, start)
    nearest[start] = NO_NEIGHBOR
    status[start] = HAS_HOLE if math.isnan(squares) else OPEN
    return squares


@kernel
def drop_oldest(array: Array, steps: int) -> None:
    for step in range(np.uint64(len(array) - steps)):
        array[step] = array[step + np.uint64(steps)]


@kernel
def _nearest_in_tile(shapes: Floats, metric: Metric, one: int, start: int, tile: Floats, key: int) -> int:
    """Improve `key`. Fast products only choose what is worth measuring, so their rounding never shows."""
    covariances(shapes, metric.length, one, start, tile)
    hopes = tile.view(np.int64)
    for index in range(len(tile)):
        squared = estimate(shapes, metric, one, start + index, tile[index])
        size = squared + shapes[ENERGY, one] + shapes[ENERGY, np.uint64(start + index)]
        least = max(squared - _ROUNDING_PER_STEP * metric.length * size, 0.0)
        hopes[index] = key_of(metric, least, one, start + index)
    while True:
        hope = key
        for index in range(len(hopes)):
            hope = min(hope, hopes[index])
        if hope == key:
            return key
        other = neighbor_of(hope, one)
        hopes[other - start] = NO_NEIGHBOR
        key = min(key, measure(shapes, metric, one, other))


@kernel
def search(shapes: Floats, metric: Metric, nearest: Ints, scope: Scope, one: int, least: int) -> bool:
    """Lower `nearest[one]` until its level is under `least`. True if even the nearest neighbour is not."""
    key = nearest[one]
    for adjacent in (one - 1, one + 1):
        if scope.first <= adjacent < max(scope.stop, one):
            other = neighbor_of(nearest[adjacent], one)
            if scope.first <= other < scope.stop:
                key = min(key, measure(shapes, metric, one, other))
    nearest[one] = key
    if key >> PLACE_BITS < least:
        return False
    tile = np.empty(_TILE)
    older = one - metric.length + 1
    younger = scope.stop if scope.older_only else one + metric.length
    # Outwards, because near in time is often near in shape, and such a neighbour is the last to expire.
    while key >> PLACE_BITS >= least and (older > scope.first or younger < scope.stop):
        if younger >= scope.stop or (older > scope.first and one - older < younger - one):
            count = min(_TILE, older - scope.first)
            start = older = older - count
        else:
            start, count = younger, min(_TILE, scope.stop - younger)
            younger += count
        key = _nearest_in_tile(shapes, metric, one, start, tile[:count], key)
    nearest[one] = key
    return bool(key >> PLACE_BITS >= least)


@kernel
def _share_lag(shapes: Floats, metric: Metric, nearest: Ints, scope: Scope, one: int, least: int) -> None:
    """Offer the lag of `one`'s neighbour to the contenders on either side, for as long as it helps."""
    lag = neighbor_of(nearest[one], one) - one
    first, stop = max(scope.first, scope.first - lag), min(scope.stop, scope.stop - lag)
    for direction in (-1, 1):
        for near in range(one + direction, one + direction * metric.length, direction):
            if not first <= near < stop or nearest[near] >> PLACE_BITS < least:
                break
            key = measure(shapes, metric, near, near + lag)
            if key >= nearest[near]:
                break
            nearest[near] = key


@kernel
def _highest(nearest: Ints, status: Array, wanted: int, start: int, stop: int) -> int:
    """The earliest subsequence of the highest level among those whose status is `wanted`, or -1."""
    ceiling = NO_NEIGHBOR - (wanted == SETTLED)  # One that proves to have no neighbour is no discord.
    top = -1
    for one in range(np.uint64(start), np.uint64(stop)):
        rank = (nearest[one] | PLACE_MASK) - signed(one)
        top = max(top, rank if (status[one] == wanted) & (nearest[one] <= ceiling) else -1)
    return -1 if top < 0 else PLACE_MASK - (top & PLACE_MASK)


@kernel
def _settle_one(
    shapes: Floats,
    metric: Metric,
    nearest: Ints,
    status: Array,
    scope: Scope,
    start: int,
    bar: tuple[int, int],
) -> int:
    """A subsequence in the stretch of `length` from `start` whose nearest neighbour clears the bar, or -1.

    `bar` is a level, and the last subsequence for which it is enough to equal that level.
    """
    while True:
        one = _highest(nearest, status, signed(OPEN), start, min(start + metric.length, scope.stop))
        least = bar[0] + (one > bar[1])
        if one < 0 or nearest[one] >> PLACE_BITS < least:
            return -1
        settled = search(shapes, metric, nearest, scope, one, least)
        _share_lag(shapes, metric, nearest, scope, one, least)
        if settled:
            status[one] = SETTLED
            if nearest[one] < NO_NEIGHBOR:
                return one


@kernel
def any_reaching(shapes: Floats, metric: Metric, nearest: Ints, status: Array, scope: Scope, level: int) -> int:
    """An open subsequence, as young as can be, with no neighbour under `level`; or -1."""
    for stop in range(scope.stop, scope.first, -metric.length):
        start = max(stop - metric.length, scope.first)
        found = _settle_one(shapes, metric, nearest, status, scope, start, (level, scope.stop))
        if found >= 0:
            return found
    return -1


@kernel
def farthest(shapes: Floats, metric: Metric, nearest: Ints, status: Array, scope: Scope) -> int:
    """The discord, or -1. Of equals, the earliest."""
    best = _highest(nearest, status, signed(SETTLED), scope.first, scope.stop)
    most_hopeful = _highest(nearest, status, signed(OPEN), scope.first, scope.stop)
    if most_hopeful < 0 or (best >= 0 and nearest[most_hopeful] | PLACE_MASK < nearest[best]):
        return best
    # Stretches are visited in scattered order, or a series that grows ever odder would set a record in each.
    stretches = 1
    while stretches * metric.length < scope.stop - scope.first:
        stretches *= 2
    stretch = (most_hopeful - scope.first) // metric.length
    for _ in range(stretches):
        start = scope.first + stretch * metric.length
        stretch = (stretch + (int(0.618 * stretches) | 1)) % stretches
        while start < scope.stop:
            level = -1
            if best >= 0:
                level = nearest[best] >> PLACE_BITS
                level = max(level, scaled_level(metric, level, 1 + scope.epsilon))
            found = _settle_one(shapes, metric, nearest, status, scope, start, (level, best))
            if found < 0:
                break
            best = found
    return best


@kernel
def rank_discords(shapes: Floats, metric: Metric, nearest: Ints, status: Array, scope: Scope, starts: Ints) -> None:
    """Fill `starts` with the top discords that do not overlap, and with -1 when they run out."""
    starts[:] = -1
    for rank in range(len(starts)):
        best = starts[rank] = farthest(shapes, metric, nearest, status, scope)
        if best < 0 or len(starts) == 1:
            break
        for one in range(max(best - metric.length + 1, scope.first), min(best + metric.length, scope.stop)):
            status[one] |= OVERLAPS
    if len(starts) > 1:
        for one in range(scope.first, scope.stop):
            status[one] &= ~OVERLAPS


@kernel
def distance_to_nearest(shapes: Floats, metric: Metric, nearest: Ints, one: int) -> float:
    return math.sqrt(squared_distance(shapes, metric, one, neighbor_of(nearest[one], one)))


@kernel
def whole_series(shapes: Floats, metric: Metric, epsilon: float, found: Ints, distances: Floats) -> int:
    """Write the top discords' starts and neighbours to the two rows of `found`. Returns their number."""
    count = shapes.shape[1] - metric.length + 1
    nearest, status = np.empty(count, np.int64), np.empty(count, np.uint8)
    for start in range(count):
        admit(shapes, metric, nearest, status, start)
    rank_discords(shapes, metric, nearest, status, Scope(0, count, False, epsilon), found[0])
    for rank in range(len(distances)):
        start = found[0, rank]
        if start < 0:
            return rank
        found[1, rank] = neighbor_of(nearest[start], start)
        distances[rank] = distance_to_nearest(shapes, metric, nearest, start)
    return len(distances)
