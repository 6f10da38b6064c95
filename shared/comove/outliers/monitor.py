"""`OutlierMonitor`: the outliers of each window."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from comove.base.arguments import checked
from comove.base.arrays import Array, Floats, Ints
from comove.base.errors import InputError, require_choice, require_count
from comove.base.guard import Guard, changes_state
from comove.clusters.members import members_of
from comove.kernels.outliers.neighbors import farthest_of_all
from comove.kernels.pairs.verify import recompute
from comove.outliers.search import NeighborLists
from comove.pairs.filters.settings import PairSettings
from comove.pairs.small_set import AllPairs, all_pairs
from comove.tables.named_columns import NamedColumns
from comove.windows.attendance import Attendance
from comove.windows.keys import to_keys
from comove.windows.settings import SIGNS, Sign, WindowSettings, strength_of
from comove.windows.transforms import Transform
from comove.windows.window import Window

MOST_NEIGHBORS = 100


@dataclass(frozen=True)
class Outliers:
    """The outliers of the window that ends at `step`, farthest first, each with the neighbour that it is judged by."""

    step: int
    series: Ints
    distance: Floats
    neighbor: Ints
    correlation: Floats

    def __len__(self) -> int:
        return len(self.series)


@checked
class OutlierMonitor:
    """Reports, every `every` steps, the `top` series that are farthest from their nearest neighbours.

    Distance is z-normalised Euclidean, over the last `window` steps. With `neighbors=3` a series is judged by
    its third nearest, so that three faulty ones cannot vouch for each other. With `sign="both"` a mirror
    image is near.

    >>> monitor = OutlierMonitor(series=3, window=4, top=1)
    >>> [found] = monitor.update([[1, 2, 4], [2, 4, 1], [3, 7, 1], [4, 8, 4]])
    >>> found.series.tolist(), found.distance.round(3).tolist()
    ([2], [2.828])

    The definition is that of Ramaswamy, Rastogi and Shim, "Efficient algorithms for mining outliers from large
    data sets" (2000).
    """

    def __init__(
        self,
        series: int,
        window: int,
        every: int = 1,
        *,
        top: int = 10,
        neighbors: int = 1,
        transform: Transform = "none",
        sign: Sign = "positive",
        max_gap: int | None = None,
    ) -> None:
        self._guard, self._columns = Guard(), NamedColumns()
        require_count("series", series, 2)
        require_count("top", top, 1)
        require_count("neighbors", neighbors, 1)
        require_choice("sign", sign, SIGNS)
        if neighbors > (limit := min(series - 1, MOST_NEIGHBORS)):
            raise InputError(f"neighbors can be at most {limit} with {series:,} series, not {neighbors}")
        self._top, self._neighbors, self._sign = min(top, series), neighbors, sign
        self._window = Window(WindowSettings(window=window, every=every, transform=transform, max_gap=max_gap), series)
        self._lists = NeighborLists(series, neighbors)
        # An r near 1 is taken by two passes, since a distance magnifies its error.
        settings = PairSettings(window=window, every=every, threshold=1, release=1, sign=sign)
        self._all = all_pairs(settings, self._window) if settings.slides else None
        self.attendance = Attendance(self._window)

    @property
    def names(self) -> Array:
        """Each column's name in the frames that were fed, or else its number."""
        return self._columns.names(len(self._window))

    @changes_state
    def update(
        self, block: ArrayLike, *, opens: ArrayLike | None = None, elapsed: ArrayLike | None = None
    ) -> list[Outliers]:
        """Take any number of steps (steps x series, NaN for no value), and return the windows they complete.

        `opens` flags the steps that begin a trading session. No change is taken across a close. `elapsed` has each
        step's distance from the one before, in steps: `rate` divides by it. By default, a frame's times give it.
        """
        return list(self._outliers(block, opens, elapsed, False))

    @changes_state
    def stream(
        self, block: ArrayLike, *, opens: ArrayLike | None = None, elapsed: ArrayLike | None = None
    ) -> Iterator[Outliers]:
        """`update`, one window at a time. Steps are taken as you iterate."""
        yield from self._outliers(block, opens, elapsed, True)

    def _outliers(
        self, block: ArrayLike, opens: ArrayLike | None, elapsed: ArrayLike | None, one_by_one: bool
    ) -> Iterator[Outliers]:
        values, elapsed = self._columns.steps(block, len(self._window), elapsed, opens)
        return self._among_few(self._all, values, elapsed, one_by_one) if self._all else self._searched(values, elapsed)

    def _among_few(self, pairs: AllPairs, values: Floats, elapsed: Floats, one_by_one: bool) -> Iterator[Outliers]:
        sign = SIGNS[self._sign]
        for steps, every_r, statuses, *_ in pairs.feed(values, elapsed, one_by_one):
            self.attendance.record(statuses)
            counts, series, neighbor, r = farthest_of_all(every_r, values.shape[1], sign, self._neighbors, self._top)
            distance = self._distance(r)
            for row, count in enumerate(counts.tolist()):
                some = row, slice(count)
                yield Outliers(steps.item(row), series[some], distance[some], neighbor[some], r[some])

    def _distance(self, r: Floats) -> Floats:
        return np.asarray(np.sqrt(2.0 * self._window.length * (1.0 - strength_of(r, SIGNS[self._sign]))))

    def _searched(self, values: Floats, elapsed: Floats) -> Iterator[Outliers]:
        window = self._window
        for step in window.feed(values, elapsed):
            self.attendance.record()
            active = window.active()
            series = active[:0]
            if len(active) > self._neighbors:
                series = self._lists.farthest(members_of(window, active, self._sign), self._top)
            neighbor = self._lists.neighbors[series, -1]
            r = recompute(window.ring, window.ring, to_keys(series, neighbor))
            yield Outliers(step, series, self._distance(r), neighbor, r)
