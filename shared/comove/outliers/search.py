"""The exact search, which drops a series as soon as it has neighbours too near for it to be an outlier."""

import numpy as np

from comove.base.arrays import Floats, Ints, Singles
from comove.base.threads import run_ranges
from comove.kernels.clusters.linkage import Members
from comove.kernels.outliers.neighbors import improve, reweigh
from comove.kernels.tiles import BAND
from comove.windows.products import for_each_tile

# Fewer rows than this make a product no faster.
_LEAST_SUSPECTS = 32


class NeighborLists:
    """For each series, the nearest neighbours seen so far. They are a head start for the next window."""

    def __init__(self, series: int, count: int) -> None:
        self.neighbors: Ints = np.full((series, count), -1)
        self._strengths: Floats = np.empty((series, count))

    def farthest(self, members: Members, top: int) -> Ints:
        """The rows of the `top` members whose last neighbour is weakest. Only their lists are sure to be true."""
        self._reweigh(members)
        count, last = len(members.rows), self._strengths[:, -1]
        waiting, leaders, seen = np.arange(count), np.empty(0, np.int64), 0

        def weakest_first(chosen: Ints) -> Ints:
            return chosen[np.lexsort((chosen, last[members.rows[chosen]]))]

        while len(waiting):
            # Settling the likeliest outliers first gives a bar that the others must stay under.
            settled = len(waiting) if count - seen <= BAND else max(top, _LEAST_SUSPECTS)
            suspects, waiting = np.split(weakest_first(waiting), [settled])
            self._scan(members, suspects, seen, count)
            leaders = weakest_first(np.concatenate([leaders, suspects]))[:top]
            if not len(waiting):
                break
            waiting = waiting[last[members.rows[waiting]] <= last[members.rows[leaders[-1]]]]
            stop = min(count, seen + max(BAND, seen // 2))
            self._scan(members, waiting, seen, stop)
            seen = stop
        return members.rows[leaders]

    def _reweigh(self, members: Members) -> None:
        present = np.bincount(members.rows, minlength=len(self.neighbors))
        run_ranges(
            lambda start, stop: reweigh(members, present, self.neighbors, self._strengths, start, stop),
            len(members.rows),
            work=8 * members.unit.size * self.neighbors.shape[1],
        )

    def _scan(self, members: Members, chosen: Ints, start: int, stop: int) -> None:
        rows = members.rows[chosen]

        def offer(_: None, tile: Singles, top: int, left: int) -> None:
            improve(tile, rows[top : top + len(tile)], start + left, members, self.neighbors, self._strengths)

        for_each_tile(offer, members.unit[chosen], members.unit[start:stop], lambda: None)
