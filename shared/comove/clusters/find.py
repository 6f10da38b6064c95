"""Clusters of an array or a frame, in one call."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.base.errors import InputError
from comove.clusters.components import SAT_OUT, labelled, sizes_of
from comove.clusters.members import best_matches, members_of
from comove.clusters.sketch import sketch_pays, sketched_components
from comove.clusters.tree import SpanningTree, require_cut, spanning_tree
from comove.kernels.pairs.verify import recompute
from comove.pairs.filters.settings import Method, PairSettings
from comove.tables.lookup import on_steps_of, removal_for, window_for
from comove.tables.table import Table, as_table
from comove.windows.attendance import Attendance
from comove.windows.keys import from_keys
from comove.windows.settings import Sign
from comove.windows.transforms import Transform
from comove.windows.window import Window


@dataclass(frozen=True)
class Matches:
    """For each series, the `column` and `name` of its best match: -1, None and NaN if it sat out.

    `attendance` is that of the second set.
    """

    column: Ints
    name: Array
    correlation: Floats
    attendance: Attendance


@dataclass(frozen=True)
class Clusters:
    """`cluster` has a label for each of `series`: 0 for the largest cluster, and -1 for a series that sat out.

    A sketch keeps no `tree`.
    """

    series: Array
    cluster: Ints
    tree: SpanningTree | None
    matches: Matches | None
    attendance: Attendance

    @property
    def sizes(self) -> Ints:
        return sizes_of(self.cluster)

    @property
    def order(self) -> Ints:
        """The columns that took part, cluster by cluster."""
        return np.argsort(self.cluster, kind="stable")[np.count_nonzero(self.cluster == SAT_OUT) :]

    def cut(self, threshold: float | None = None, *, count: int | None = None) -> "Clusters":
        """The clusters at another threshold or count, with no correlation computed again."""
        if self.tree is None:
            raise InputError("a sketch keeps no tree to cut again; use method='exact'")
        return replace(self, cluster=self.tree.labels(threshold, count))

    def to_dict(self) -> dict[str, Array]:
        """A row for each series that took part, as `pandas.DataFrame` and `polars.DataFrame` take them."""
        columns, order = {"series": self.series, "cluster": self.cluster}, self.order
        if self.matches:
            columns |= {"match": self.matches.name, "correlation": self.matches.correlation}
        return {name: column[order] for name, column in columns.items()}


def find_clusters(
    data: Any,
    threshold: float | None = None,
    *,
    count: int | None = None,
    match: Any = None,
    transform: Transform = "none",
    remove: Any = None,
    sign: Sign = "both",
    method: Method = "auto",
    recall: float = PairSettings.recall,
    max_gap: int | None = None,
) -> Clusters:
    """Single linkage of an array (steps x series) or a pandas or Polars frame, at `threshold` or to `count` clusters.

    `match` is a second set, in which to find each series' best match. For a huge set at a threshold, `auto`
    takes the `sketch`, which finds a pair that sits exactly at the threshold with chance `recall` or more.
    `remove` is as in `find_pairs`. The first set's factor is also the one that is removed from the second.

    >>> found = find_clusters([[1, 8, 0, 3], [2, 6, 5, 1], [3, 4, 1, 1], [4, 2, 2, 3]], threshold=0.9)
    >>> found.cluster.tolist(), found.cut(count=2).cluster.tolist()
    ([0, 0, 1, 2], [0, 0, 1, 1])

    Every cut comes from one tree, as in Gower and Ross, "Minimum spanning trees and single linkage cluster
    analysis" (1969).
    """
    require_cut(threshold, count)
    if count is not None and method == "sketch":
        raise InputError("a sketch needs a threshold; a count of clusters needs method 'exact'")
    table = as_table(data)
    length, every = window_for(table, None, 1, transform)
    settings = PairSettings(
        window=length,
        every=every,
        threshold=threshold or 1.0,
        transform=transform,
        sign=sign,
        method=method,
        recall=recall,
        max_gap=max_gap,
        remove=removal_for(table, remove),
    )
    window, attendance = _whole(table, settings)
    matches = None if match is None else _matches(window, on_steps_of(table, as_table(match)), settings)
    if method == "sketch" or (method == "auto" and count is None and sketch_pays(window, settings)):
        labels = labelled(sketched_components(window, settings), window.active(), len(window))
        return Clusters(table.names, labels, None, matches, attendance)
    tree = spanning_tree(window, sign)
    return Clusters(table.names, tree.labels(threshold, count), tree, matches, attendance)


def _whole(table: Table, settings: PairSettings, factor: Floats | None = None) -> tuple[Window, Attendance]:
    window = Window(settings, table.values.shape[1])
    window.push(table.values, table.elapsed)
    if factor is None:
        window.evaluate()
    else:
        window.evaluate_against(factor)
    attendance = Attendance(window)
    attendance.record()
    return window, attendance


def _matches(window: Window, other: Table, settings: PairSettings) -> Matches:
    others, attendance = _whole(other, settings, window.factor)
    if not len(others.active()):
        raise InputError(
            "every series of the second set sits out: over the first set's steps, each is constant or has a long gap"
        )
    rows = window.active()
    keys, _ = best_matches(members_of(window, rows, settings.sign), members_of(others, others.active(), settings.sign))
    column, name, correlation = np.full(len(window), SAT_OUT), np.full(len(window), None), np.full(len(window), np.nan)
    column[rows] = from_keys(keys)[1]
    name[rows], correlation[rows] = other.names[column[rows]], recompute(window.ring, others.ring, keys, window.factor)
    return Matches(column, name, correlation, attendance)
