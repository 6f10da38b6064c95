"""SDM: the discords of a sliding window, from one scan per new subsequence.

The scan finds the new subsequence's nearest older neighbour and updates everyone's nearest younger one.
A younger neighbour outlives its subsequence, so it is the bound that remains when an older one expires.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from comove.base.arrays import Array, Floats, Ints
from comove.kernels.discords.distance import (
    ENERGY,
    MEAN,
    NO_NEIGHBOR,
    PLACE_BITS,
    PLACE_MASK,
    SCALE,
    SHAPE_ROWS,
    VALUE,
    Metric,
    covariances,
    estimate,
    key_of,
    measure,
    neighbor_of,
    signed,
)
from comove.kernels.discords.search import (
    HAS_HOLE,
    SETTLED,
    Scope,
    admit,
    distance_to_nearest,
    drop_oldest,
    rank_discords,
)
from comove.kernels.jit import kernel, vector_kernel

# Two more rows of `shapes`, the terms that slide a centred product one step on by adding to it.
HALF_CHANGE, CENTRED_ENDS = SHAPE_ROWS, SHAPE_ROWS + 1
SLIDING_ROWS = SHAPE_ROWS + 2

# Rows of `keys`. SINCE_RESTART counts back to the last subsequence whose products are summed afresh.
NEAREST, YOUNGER, SINCE_RESTART = range(3)

# Counters. The ranking stands until the window's first step passes RANKED_UNTIL, unless a scan upsets it.
STEPS, FILLED, RANKED_UNTIL = range(3)

# A slid product keeps the rounding error of the largest values that it has held. Products restart when a
# subsequence's sum of squares is this much smaller than the largest since the last restart.
_LARGEST_FALL = 1e4

# A raw squared distance this small beside the energies is lost in the rounding of the product.
_CANCELLED = 1e-3

_TILE = 512  # Products that stay in the first-level cache while they are summed.


class SlidingState(NamedTuple):
    """Everything that is kept about one series."""

    shapes: Floats
    keys: Ints
    status: Array
    products: Floats  # Of the newest subsequence with each possible neighbour, oldest first.
    counters: Ints
    peak: Floats  # One number: the largest sum of squares since the last restart.
    ranked: Ints  # Three rows: the discords' slots, and the starts and neighbours last reported.


@kernel
def _append(window: SlidingState, metric: Metric, size: int, value: float) -> int:
    """Store a value and prepare the subsequence that it completes. Returns that one's slot."""
    shapes, keys, counters = window.shapes, window.keys, window.counters
    if counters[FILLED] == shapes.shape[1]:
        spare = shapes.shape[1] - size
        for row in range(len(shapes)):
            drop_oldest(shapes[row], spare)
        for row in range(len(keys)):
            drop_oldest(keys[row], spare)
        drop_oldest(window.status, spare)
        counters[FILLED] -= spare
        counters[RANKED_UNTIL] = -1
    shapes[VALUE, counters[FILLED]] = value
    counters[FILLED] += 1
    counters[STEPS] += 1
    newest = int(counters[FILLED] - metric.length)
    squares = admit(shapes, metric, keys[NEAREST], window.status, newest)
    keys[YOUNGER, newest] = NO_NEIGHBOR
    shapes[HALF_CHANGE, newest] = shapes[CENTRED_ENDS, newest] = 0.0
    keys[SINCE_RESTART, newest] = keys[SINCE_RESTART, newest - 1] + 1
    if math.isnan(squares):
        window.peak[0] = np.inf
    elif window.peak[0] > _LARGEST_FALL * squares:
        window.peak[0] = squares
        keys[SINCE_RESTART, newest] = 0
    else:
        window.peak[0] = max(window.peak[0], squares)
        shapes[HALF_CHANGE, newest] = (value - shapes[VALUE, newest - 1]) / 2
        entering = value - shapes[VALUE, newest] - shapes[MEAN, newest]
        shapes[CENTRED_ENDS, newest] = entering - shapes[MEAN, newest - 1]
    return newest


@kernel
def _restart_products(window: SlidingState, length: int, first: int, newest: int) -> None:
    """Sum afresh the products that may not be slid. Their sliding terms are zero."""
    shapes, keys, products = window.shapes, window.keys, window.products
    if keys[SINCE_RESTART, newest] == 0:
        for start in range(0, len(products), _TILE):
            covariances(shapes, length, newest, first + start, products[start : start + _TILE])
        return
    # One more in turn, so that no product gathers rounding errors for longer than a window.
    turn = window.counters[STEPS] % len(products)
    if keys[SINCE_RESTART, first + turn] != 0:
        covariances(shapes, length, newest, first + turn, products[turn : turn + 1])
        products[turn] -= _slide(shapes, newest, first + turn)
    index = len(products) - 1
    while index >= 0:
        index -= keys[SINCE_RESTART, first + index]
        if index >= 0:
            covariances(shapes, length, newest, first + index, products[index : index + 1])
        index -= 1


@kernel
def _slide(shapes: Floats, one: int, other: int) -> float:
    a, b = np.uint64(one), np.uint64(other)
    return float(shapes[HALF_CHANGE, a] * shapes[CENTRED_ENDS, b] + shapes[CENTRED_ENDS, a] * shapes[HALF_CHANGE, b])


@intrinsic  # type: ignore[untyped-decorator]
def _lesser_float(_: Any, one: Any, other: Any) -> Any:
    """`min` of two keys read as floats. AVX2 has an instruction for that, but none for int64."""

    def generate(context: Any, builder: Any, signature: Any, keys: Any) -> Any:
        left, right = (builder.bitcast(key, ir.DoubleType()) for key in keys)
        minimum = builder.module.declare_intrinsic(
            "llvm.minnum", [left.type], ir.FunctionType(left.type, [left.type] * 2)
        )
        return builder.bitcast(builder.call(minimum, [left, right], fastmath=("nnan", "nsz")), keys[0].type)

    return one(one, other), generate


@vector_kernel
def _scan(shapes: Floats, metric: Metric, younger: Ints, products: Floats, first: int, newest: int) -> int:
    """Slide the products and update `younger`. Returns the newest subsequence's key.

    This is where the time goes, so `_slide`, `estimate` and `key_of` are written out with all that does
    not vary taken out of the loop.
    """
    half_change, centred_ends = shapes[HALF_CHANGE, newest], shapes[CENTRED_ENDS, newest]
    energy, scale = shapes[ENERGY, newest] + metric.padding, 2 * shapes[SCALE, newest]
    place = 2 * (newest - first)
    best = signed(NO_NEIGHBOR)
    for index in range(np.uint64(len(products))):
        other = np.uint64(first) + index
        product = products[index] + half_change * shapes[CENTRED_ENDS, other]
        product += centred_ends * shapes[HALF_CHANGE, other]
        products[index] = product
        squared = energy + shapes[ENERGY, other] - scale * shapes[SCALE, other] * product
        key = signed(np.float64(squared).view(np.int64)) & ~PLACE_MASK | place
        place -= 2
        younger[other] = _lesser_float(younger[other], key)
        best = _lesser_float(best, key)
    return best | (best < NO_NEIGHBOR)


@kernel
def _scan_raw(shapes: Floats, metric: Metric, younger: Ints, products: Floats, first: int, newest: int) -> int:
    """`_scan` for raw distances, which have no scale below which rounding could be ignored."""
    best = NO_NEIGHBOR
    for index in range(len(products)):
        products[index] += _slide(shapes, newest, first + index)
    for index in range(len(products)):
        other = first + index
        squared = estimate(shapes, metric, newest, other, products[index])
        key = key_of(metric, squared, other, newest)
        if squared < _CANCELLED * (shapes[ENERGY, newest] + shapes[ENERGY, np.uint64(other)]):
            key = measure(shapes, metric, other, newest)
        younger[np.uint64(other)] = min(younger[np.uint64(other)], key)
        best = min(best, key)
    return best | (best < NO_NEIGHBOR)


@kernel
def take_in(window: SlidingState, metric: Metric, younger: Ints, value: float, epsilon: float) -> Scope:
    """Move the window on by one value, and scan its new subsequence. Returns the subsequences now in it."""
    shapes, products = window.shapes, window.products
    size = len(products) + 2 * metric.length - 1
    newest = _append(window, metric, size, value)
    first = window.counters[FILLED] - size
    if window.status[newest] != HAS_HOLE:
        _restart_products(window, metric.length, first, newest)
        if metric.normalize:
            window.keys[NEAREST, newest] = _scan(shapes, metric, younger, products, first, newest)
        else:
            window.keys[NEAREST, newest] = _scan_raw(shapes, metric, younger, products, first, newest)
        window.status[newest] = SETTLED
    return Scope(first, newest + 1, True, epsilon)


@kernel
def _expire(nearest: Ints, younger: Ints, status: Array, scope: Scope) -> None:
    for one in range(np.uint64(scope.first), np.uint64(scope.stop)):
        key = min(nearest[one], younger[one])
        expired = neighbor_of(key, signed(one)) < scope.first
        nearest[one] = younger[one] if expired else key
        status[one] = status[one] & ~SETTLED if expired else status[one]


@kernel
def _first_upset(nearest: Ints, younger: Ints, status: Array, scope: Scope, discord: int) -> int:
    """The first slot whose leaving could change the discord. -1 if any step could."""
    level = nearest[discord] & ~PLACE_MASK
    slot = discord
    for one in range(np.uint64(scope.first), np.uint64(scope.stop)):
        relies_on = neighbor_of(nearest[one], signed(one)) if nearest[one] < NO_NEIGHBOR else -1
        slot = min(slot, relies_on if (younger[one] >= level) & (status[one] != HAS_HOLE) else discord)
    return slot


@kernel
def _ranking_stands(window: SlidingState, scope: Scope) -> bool:
    """Whether this step left the discord alone. Only a single discord is followed this cheaply."""
    keys, counters = window.keys, window.counters
    if scope.first > counters[RANKED_UNTIL]:
        return False
    discord, newest = window.ranked[0, 0], scope.stop - 1
    if window.status[newest] == HAS_HOLE:
        return True
    counters[RANKED_UNTIL] = min(counters[RANKED_UNTIL], neighbor_of(keys[NEAREST, newest], newest))
    outranked = keys[NEAREST, newest] >> PLACE_BITS > keys[NEAREST, discord] >> PLACE_BITS
    return not (outranked or keys[YOUNGER, discord] < keys[NEAREST, discord])


@kernel
def _rank(window: SlidingState, metric: Metric, scope: Scope) -> bool:
    """Find the discords. True if they or their neighbours are not those last reported."""
    nearest, younger, ranked = window.keys[NEAREST], window.keys[YOUNGER], window.ranked
    _expire(nearest, younger, window.status, scope)
    rank_discords(window.shapes, metric, nearest, window.status, scope, ranked[0])
    window.counters[RANKED_UNTIL] = -1
    if ranked.shape[1] == 1 and ranked[0, 0] >= 0:
        window.counters[RANKED_UNTIL] = _first_upset(nearest, younger, window.status, scope, ranked[0, 0])
    changed = False
    for rank in range(ranked.shape[1]):
        slot = ranked[0, rank]
        start = slot + window.counters[STEPS] - window.counters[FILLED] if slot >= 0 else -1
        neighbor = neighbor_of(nearest[slot], start) if slot >= 0 else -1
        changed |= start != ranked[1, rank] or neighbor != ranked[2, rank]
        ranked[1, rank], ranked[2, rank] = start, neighbor
    return changed


@kernel
def slide(values: Floats, arrays: tuple[Any, ...], settings: tuple[Any, ...], epsilon: float, changes: Floats) -> int:
    """Feed `values`. At each change, write a row per rank: step, start, distance, neighbour.

    A rank with no discord has a start of -1. Returns the number of changes. The window and the metric come
    as plain tuples, which numba takes in microseconds sooner than named ones.
    """
    window, metric = SlidingState(*arrays), Metric(*settings)
    shapes, ranked = window.shapes, window.ranked
    nearest, younger = window.keys[NEAREST], window.keys[YOUNGER]
    count = 0
    for value in values:
        scope = take_in(window, metric, younger, value, epsilon)
        full = window.counters[STEPS] >= scope.stop - scope.first + metric.length - 1
        if not full or _ranking_stands(window, scope) or not _rank(window, metric, scope):
            continue
        for rank in range(ranked.shape[1]):
            slot, row = ranked[0, rank], changes[count, rank]
            row[0], row[1], row[3] = window.counters[STEPS] - 1, ranked[1, rank], ranked[2, rank]
            row[2] = distance_to_nearest(shapes, metric, nearest, slot) if slot >= 0 else np.nan
        count += 1
    return count
