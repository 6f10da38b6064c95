"""Each series' nearest neighbours, from tiles of float32 correlations."""

import numpy as np

from comove.base.arrays import Floats, Ints, Singles
from comove.kernels.clusters.linkage import PERFECT, Members, reaches
from comove.kernels.jit import kernel
from comove.kernels.pairs.verify import strength
from comove.kernels.windows.moments import two_pass


@kernel
def _insert(neighbors: Ints, strengths: Floats, other: int, size: float) -> None:
    """Keep the list strongest first. A tie goes to the earlier series."""
    for place in range(len(neighbors)):
        if size > strengths[place] or (size == strengths[place] and other < neighbors[place]):
            neighbors[place], other = other, neighbors[place]
            strengths[place], size = size, strengths[place]


@kernel
def _listed(neighbors: Ints, other: int) -> bool:
    count = 0
    for place in range(len(neighbors)):
        count += neighbors[place] == other
    return count > 0


@kernel
def improve(tile: Singles, rows: Ints, left: int, members: Members, neighbors: Ints, strengths: Floats) -> None:
    """Offer the tile's columns, which are the members from `left` on, to the lists of `rows`. Spoils the tile.

    The strongest estimate goes first, so that few others need an exact check.
    """
    sign = members.sign
    for row in range(len(rows)):
        own = rows[row]
        while strengths[own, -1] < PERFECT and reaches(tile, row, strengths[own, -1] - members.doubt, sign):
            best, most = 0, -np.inf
            for column in range(tile.shape[1]):
                size = strength(np.float64(tile[row, column]), sign)
                if size > most:
                    best, most = column, size
            tile[row, best] = np.nan
            other = members.rows[left + best]
            if other != own and not _listed(neighbors[own], other):
                size = strength(two_pass(members.ring[own], members.ring[other]), sign)
                _insert(neighbors[own], strengths[own], other, size)


@kernel
def reweigh(members: Members, present: Ints, neighbors: Ints, strengths: Floats, start: int, stop: int) -> None:
    """Give an earlier window's lists their strengths in this one. `present` is 1 for the members' rows."""
    earlier = np.empty(neighbors.shape[1], np.int64)
    for own in members.rows[start:stop]:
        for place in range(len(earlier)):
            earlier[place], neighbors[own, place], strengths[own, place] = neighbors[own, place], -1, -2.0
        for place in range(len(earlier)):
            other = earlier[place]
            if other >= 0 and present[other]:
                size = strength(two_pass(members.ring[own], members.ring[other]), members.sign)
                # A copy would end the search, and which copy is named would then depend on the past.
                if size < PERFECT:
                    _insert(neighbors[own], strengths[own], other, size)
