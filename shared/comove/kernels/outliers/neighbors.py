"""Each series' nearest neighbours, from tiles of float32 correlations."""

import numpy as np

from comove.base.arrays import Floats, Ints, Singles
from comove.kernels.clusters.linkage import PERFECT, Members, reaches
from comove.kernels.jit import inner_kernel, kernel
from comove.kernels.pairs.verify import strength
from comove.kernels.windows.moments import two_pass

# More than a running r can be off by.
_TIE = 1e-11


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


@inner_kernel
def _offer(lists: Ints, strengths: Floats, row: int, other: int, size: float) -> None:
    """`_insert`, of a later series that beats the row's last. It passes only those that are clearly weaker."""
    place = lists.shape[1] - 1
    while place and size > strengths[row, place - 1] + _TIE:
        lists[row, place], strengths[row, place] = lists[row, place - 1], strengths[row, place - 1]
        place -= 1
    lists[row, place], strengths[row, place] = other, size


@kernel
def farthest_of_all(r: Floats, series: int, sign: int, neighbors: int, top: int) -> tuple[Ints, Ints, Ints, Floats]:
    """From the r of all pairs: each window's number of outliers, and rows of them, their neighbours and those r."""
    counts, found, others = (
        np.zeros(len(r), np.int64),
        np.zeros((len(r), top), np.int64),
        np.zeros((len(r), top), np.int64),
    )
    chosen, last = np.empty((len(r), top)), neighbors - 1
    lists, strengths = np.empty((series, neighbors), np.int64), np.empty((series, neighbors))
    for window in range(len(r)):
        strengths.fill(-2)
        index = np.uint64(0)
        for a in range(series):
            for b in range(a + 1, series):
                size = strength(r[window, index], sign)
                if size > strengths[a, np.uint64(last)] + _TIE:
                    _offer(lists, strengths, a, b, size)
                if size > strengths[np.uint64(b), np.uint64(last)] + _TIE:
                    _offer(lists, strengths, b, a, size)
                index += np.uint64(1)
        chosen[window].fill(-2)
        for a in range(series):
            if strengths[a, last] > -2:
                counts[window] = min(top, counts[window] + 1)
                if -strengths[a, last] > chosen[window, top - 1] + _TIE:
                    _offer(found, chosen, window, a, -strengths[a, last])
        for place in range(top):
            own = found[window, place]
            others[window, place] = other = lists[own, last]
            a, b = min(own, other), max(own, other)
            chosen[window, place] = r[window, a * (2 * series - a - 3) // 2 + b - 1] if place < counts[window] else 0.0
    return counts, found, others, chosen
