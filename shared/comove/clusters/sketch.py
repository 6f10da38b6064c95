"""Clusters of a huge set at one threshold: only series that share a cell of the sign grid are compared."""

import math

import numpy as np

from comove.base.arrays import Array
from comove.clusters.components import components, merged, singletons
from comove.clusters.members import members_of
from comove.kernels.clusters.cells import link_cells
from comove.kernels.pairs.sign_grid import BITS, EVERYTHING, WORDS, by_cell, cells_of, distance_counts
from comove.pairs.filters import costs
from comove.pairs.filters.settings import PairSettings
from comove.pairs.filters.sign_grid import GridShape, SignGrid, layout
from comove.pairs.filters.sketch import signatures_of
from comove.windows.keys import sample_rows
from comove.windows.products import run_with_state
from comove.windows.settings import SIGNS
from comove.windows.window import Window

# A sketch gives up certainty and the tree, so it has to save much, both in nanoseconds and as a factor.
_BEARABLE_COST = 2e10
_LEAST_GAIN = 4


def sketch_pays(window: Window, settings: PairSettings) -> bool:
    series = len(window.active())
    exact = series**2 / 2 * (settings.window * costs.MULTIPLY + costs.SCAN)
    signing = series * BITS * settings.window * costs.MULTIPLY
    if exact < max(_BEARABLE_COST, _LEAST_GAIN * signing):
        return False
    shape, matching = _plan(SignGrid(settings), window, settings)
    return shape.grids > 1 and _LEAST_GAIN * (signing + matching) < exact


def sketched_components(window: Window, settings: PairSettings) -> Array:
    """For each series that takes part, the first of its cluster. A missed pair can split a cluster; none is false."""
    grid, members = SignGrid(settings), members_of(window, window.active(), settings.sign)
    shape, cost = _plan(grid, window, settings)
    if shape.grids == 1:  # No grid would keep the series apart, and one cell would keep only one thread busy.
        return components(members, settings.threshold)
    signatures = signatures_of(window, members.rows)
    columns = np.ascontiguousarray(signatures.view(np.uint32).T)
    (bits, _), heads = layout(shape), np.ascontiguousarray(signatures[:, : WORDS // 2])

    def link_grid(forest: Array, index: int) -> None:
        ends, order = by_cell(cells_of(columns, bits[index]), 1 << (shape.bits - 1), EVERYTHING)
        link_cells((ends, order, heads.take(order, axis=0)), grid.cuts.half, members, float(settings.threshold), forest)

    return merged(run_with_state(link_grid, range(shape.grids), lambda: singletons(len(signatures)), cost))


def _plan(grid: SignGrid, window: Window, settings: PairSettings) -> tuple[GridShape, float]:
    rows = window.active()
    counts = distance_counts(signatures_of(window, rows[sample_rows(len(rows))]))
    distance, sign = np.arange(BITS + 1), SIGNS[settings.sign]
    if sign <= 0:
        distance = distance[::-1] if sign else np.minimum(distance, distance[::-1])
    # A near miss costs a product of two windows at every meeting. A true pair costs next to nothing, since a
    # cluster's members are not all compared with each other.
    weights = np.where(distance <= 2 * grid.cuts.half, 1 + costs.check(settings) / 2 / costs.CLOSE_MEETING, 1)
    weights[distance <= BITS * math.acos(settings.threshold) / math.pi] = 0
    return grid.cheapest(weights * counts / max(1, counts.sum()), len(rows))
