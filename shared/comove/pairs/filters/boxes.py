"""The grid of the `dft` and `dwt` filters: series that lie close share a box, and distant boxes are skipped."""

import math
from collections.abc import Callable

import numpy as np

from comove.base.arrays import Array, Ints, Singles
from comove.kernels import tiles
from comove.kernels.lanes import LANES
from comove.kernels.tiles import BAND, GROUP, PANELS

AXES = 4
# Slabs are cut where both a panel and a group end.
_SLAB_UNIT = math.lcm(LANES, GROUP)


def grid_order(points: Singles) -> Ints:
    """An order in which neighbours lie close: slabs along the first axis, each cut along the second, and so on."""
    count, axes = len(points), min(AXES, points.shape[1])
    order, size = np.argsort(points[:, 0]), count
    for axis in range(1, axes):
        slabs = max(1, round((size / LANES) ** (1 / (axes - axis + 1))))
        outer = np.arange(count) // size * slabs
        inner_size = -(-size // (slabs * _SLAB_UNIT)) * _SLAB_UNIT
        slab = outer + np.arange(count) % size // inner_size
        # Coordinates lie within [-1, 1]. Odd slabs run backwards, so that a box across two of them stays small.
        order = order[np.argsort(3 * slab + points[order, axis] * (1 - 2 * (slab % 2)))]
        size = inner_size
    return order


def box_width(series: int) -> float:
    """Roughly how much farther than the reach two series may lie apart, and still be in boxes that are compared."""
    return float(1.2 * (LANES / max(1, series)) ** (1 / AXES))


def blocks_within(reach: float, sign: int, rows: Singles, columns: Singles, within: bool) -> Callable[[int], Array]:
    """A `Scan`'s `wanted`: the blocks in which two points can be as close as `reach`."""
    panels = _boxes(rows, LANES, BAND)
    # A band's columns may start at its first row, and their groups with them.
    shifts = {top % GROUP for top in range(0, len(rows), BAND)} if within else {0}
    groups = {shift: _boxes(columns[shift:], GROUP, GROUP) for shift in shifts}

    def wanted(top: int) -> Array:
        skipped, shift = divmod(top if within else 0, GROUP)
        band = np.ascontiguousarray(panels[top // LANES :][:PANELS].transpose(1, 2, 0))
        bits = np.empty(len(groups[shift]) - skipped, np.uint16)
        tiles.within_reach(band, groups[shift][skipped:], sign, reach, bits)
        return bits

    return wanted


def _boxes(points: Singles, size: int, multiple: int) -> Singles:
    """Boxes x (centre, half width) x axes. The last point is repeated until there is a `multiple` of them."""
    padded = points[:, :AXES].take(np.arange(-(-len(points) // multiple) * multiple), axis=0, mode="clip")
    members = np.ascontiguousarray(padded.reshape(-1, size, padded.shape[1]).swapaxes(0, 1))
    low, high = members.min(axis=0), members.max(axis=0)
    return np.stack([(high + low) / 2, (high - low) / 2], axis=1)
