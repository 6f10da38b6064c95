"""The alert rule, for many series.

Nearly every step is dismissed by two distances: one shows that the new subsequence has a near enough
neighbour, and one keeps up a *witness*, an older subsequence that bounds the baseline from below. Those
shortcuts depend on the past, but they only ever prove what a full search of the window would find.
"""

from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.kernels.discords.distance import (
    ENERGY,
    NO_NEIGHBOR,
    PLACE_BITS,
    SHAPE_ROWS,
    VALUE,
    Metric,
    level_of,
    measure,
    neighbor_of,
    scaled_level,
    signed,
)
from comove.kernels.discords.search import (
    HAS_HOLE,
    SETTLED,
    Scope,
    admit,
    any_reaching,
    distance_to_nearest,
    drop_oldest,
    farthest,
    search,
)
from comove.kernels.jit import kernel

# A series' counters. STEPS is how many it has been fed, and FILLED how many slots are in use. WHOLE counts
# the possible neighbours that have no hole. CALM counts the steps since a subsequence last stood out.
# The witness counts only while it has a neighbour, which is sure until slot WITNESS_UNTIL leaves.
STEPS, FILLED, WHOLE, CALM, WITNESS, WITNESS_LEVEL, WITNESS_UNTIL = range(7)
COUNTERS = 7

# A distance under this share of a subsequence's own size is no new shape, however regular the past was.
_LEAST_SHARE = 0.05


class Rule(NamedTuple):
    metric: Metric
    window: int
    margin: float


@kernel
def _begin(shapes: Floats, metric: Metric, nearest: Ints, status: Array, filled: int) -> None:
    """Give a new series a past of holes."""
    shapes[VALUE, :filled] = np.nan
    admit(shapes, metric, nearest, status, signed(0))
    for start in range(filled):
        for row in range(SHAPE_ROWS):
            shapes[row, start] = shapes[row, 0]
        nearest[start], status[start] = nearest[0], status[0]


@kernel
def _forget(nearest: Ints, status: Array, scope: Scope) -> None:
    """Since the last search, neighbours have left the window and nearer ones may have come."""
    for one in range(np.uint64(scope.first), np.uint64(scope.stop)):
        status[one] &= ~SETTLED
        expired = neighbor_of(nearest[one], signed(one)) < scope.first
        nearest[one] = NO_NEIGHBOR if expired else nearest[one]


@kernel
def _update_witness(shapes: Floats, metric: Metric, counters: Ints, past: Scope) -> None:
    if counters[WITNESS_UNTIL] < past.first:
        counters[WITNESS_LEVEL] = 0
    elif counters[WITNESS_LEVEL]:
        key = measure(shapes, metric, counters[WITNESS], past.stop - 1)
        if key < NO_NEIGHBOR:
            counters[WITNESS_LEVEL] = min(counters[WITNESS_LEVEL], key >> PLACE_BITS)
            counters[WITNESS_UNTIL] = counters[WITNESS]


@kernel
def _stands_out(shapes: Floats, rule: Rule, nearest: Ints, status: Array, counters: Ints, past: Scope) -> bool:
    metric = rule.metric
    newest = past.stop - 1 + metric.length
    if status[newest] == HAS_HOLE or 2 * counters[WHOLE] < past.stop - past.first:
        return False
    size = metric.length if metric.normalize else shapes[ENERGY, newest]
    least = level_of(metric, _LEAST_SHARE**2 * size) + 1
    least = max(least, scaled_level(metric, counters[WITNESS_LEVEL], 1 + rule.margin))
    if not search(shapes, metric, nearest, past, newest, least):
        return False
    enough = max(scaled_level(metric, nearest[newest] >> PLACE_BITS, 1 / (1 + rule.margin)), 1)
    if counters[WITNESS_LEVEL] >= enough:
        return False
    _forget(nearest, status, past)
    witness = any_reaching(shapes, metric, nearest, status, past, enough)
    if witness >= 0:
        counters[WITNESS], counters[WITNESS_LEVEL] = witness, nearest[witness] >> PLACE_BITS
        counters[WITNESS_UNTIL] = min(witness, neighbor_of(nearest[witness], witness))
    return witness < 0


@kernel
def _follow(values: Floats, shapes: Floats, rule: Rule, nearest: Ints, status: Array, counters: Ints) -> float:
    """Feed one series until it alerts, and return the baseline; or to the end, and return -1."""
    metric = rule.metric
    for value in values:
        if counters[FILLED] == len(nearest):
            spare = len(nearest) - rule.window
            for row in range(SHAPE_ROWS):
                drop_oldest(shapes[row], spare)
            drop_oldest(nearest, spare)
            drop_oldest(status, spare)
            counters[FILLED] -= spare
            counters[WITNESS] -= spare
            counters[WITNESS_UNTIL] -= spare
        shapes[VALUE, counters[FILLED]] = value
        counters[FILLED] += 1
        counters[STEPS] += 1
        newest = counters[FILLED] - metric.length
        admit(shapes, metric, nearest, status, newest)
        past = Scope(counters[FILLED] - rule.window, newest - metric.length + 1, False, 0.0)
        counters[WHOLE] += (status[past.stop - 1] != HAS_HOLE) - (status[past.first - 1] != HAS_HOLE)
        _update_witness(shapes, metric, counters, past)
        if not _stands_out(shapes, rule, nearest, status, counters, past):
            counters[CALM] += 1
            continue
        calm, counters[CALM] = counters[CALM], 0
        if calm >= metric.length:
            discord = farthest(shapes, metric, nearest, status, past)
            if discord >= 0:
                return distance_to_nearest(shapes, metric, nearest, discord)
    return -1.0


@kernel
def watch(
    block: Floats,
    steps: int,
    rule: Rule,
    state: tuple[Floats, Ints, Array, Ints],
    start: int,
    stop: int,
) -> tuple[int, int, float, float]:
    """Bring series `start:stop` up to `steps`, the end of `block`, but pause at the first alert.

    Returns that series (or `stop`), the lag of its neighbour, the distance and the baseline.
    """
    shapes, nearest, status, counters = state
    metric = rule.metric
    for series in range(start, stop):
        own = counters[series]
        if own[FILLED] == 0:
            # Staggered, so that the series do not all run out of slots in the same step.
            own[FILLED] = rule.window + series % (nearest.shape[1] - rule.window)
            own[STEPS] = steps - len(block)
            _begin(shapes[series], metric, nearest[series], status[series], own[FILLED])
        values = block[len(block) - (steps - own[STEPS]) :, series]
        baseline = _follow(values, shapes[series], rule, nearest[series], status[series], own)
        if baseline >= 0:
            newest = own[FILLED] - metric.length
            lag = newest - neighbor_of(nearest[series, newest], newest)
            return series, lag, distance_to_nearest(shapes[series], metric, nearest[series], newest), baseline
    return stop, 0, 0.0, 0.0
