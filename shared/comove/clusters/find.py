"""Clusters of an array or a frame, in one call."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Array, Floats, Ints
from comove.base.errors import InputError
from comove.clusters.components import SAT_OUT, connected_components, labelled, sizes_of
from comove.clusters.members import best_matches, members_of
from comove.clusters.ragged import ragged_matches, with_partial_series
from comove.clusters.sketch import sketch_pays, sketched_components
from comove.clusters.tree import SpanningTree, require_cut, spanning_tree
from comove.kernels.pairs.verify import recompute
from comove.pairs.filters.settings import Method, PairSettings
from comove.ragged.histories import Histories, has_gaps, least_overlap
from comove.tables.absence import account_for_absences
from comove.tables.lengths import Length, steps_of
from comove.tables.lookup import on_steps_of, removal_for, window_for
from comove.tables.results import Result
from comove.tables.table import Table, as_table
from comove.windows.attendance import Attendance
from comove.windows.keys import from_keys
from comove.windows.settings import Measure, Sign
from comove.windows.transforms import Transform
from comove.windows.window import Window


@dataclass(frozen=True)
class Matches:
    """For each series, the `column` and `name` of its best match: -1, None and NaN if it has none.

    `overlap` is the number of steps that r is over. `attendance` is that of the second set.
    """

    column: Ints
    name: Array
    correlation: Floats
    overlap: Ints
    attendance: Attendance


@dataclass(frozen=True, repr=False)
class Clusters(Result):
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

    @checked
    def cut(self, threshold: float | None = None, *, count: int | None = None) -> "Clusters":
        """The clusters at another threshold or count, with no correlation computed again."""
        if self.tree is None:
            raise InputError("a sketch keeps no tree to cut again; use method='exact'")
        return replace(self, cluster=self.tree.labels(threshold, count))

    def to_dict(self) -> dict[str, Array]:
        """A row for each series that took part."""
        columns, order = {"series": self.series, "cluster": self.cluster}, self.order
        if self.matches:
            matches = self.matches
            columns |= {"match": matches.name, "correlation": matches.correlation, "overlap": matches.overlap}
        return {name: column[order] for name, column in columns.items()}


@checked
def find_clusters(
    data: Any,
    threshold: float | None = None,
    *,
    count: int | None = None,
    match: Any = None,
    transform: Transform = "none",
    remove: Any = None,
    measure: Measure = "pearson",
    sign: Sign = "both",
    method: Method = "auto",
    recall: float = PairSettings.recall,
    max_gap: Length | None = None,
    min_overlap: Length | None = None,
) -> Clusters:
    """Single linkage of an array (steps x series) or a pandas or Polars frame, at `threshold` or to `count` clusters.

    `match` is a second set, in which to find each series' best match. For a huge set at a threshold, `auto`
    takes the `sketch`, which finds a pair that sits exactly at the threshold with chance `recall` or more.
    `remove`, `measure` and `min_overlap` are as in `find_pairs`. The second set loses the first's factors.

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
    gap, overlap = steps_of(table, max_gap=max_gap, min_overlap=min_overlap)
    length, every = window_for(table, None, 1, transform)
    settings = PairSettings(
        window=length,
        every=every,
        threshold=threshold or 1.0,
        transform=transform,
        sign=sign,
        measure=measure,
        method=method,
        recall=recall,
        max_gap=gap,
        remove=removal_for(table, remove),
    )
    least_overlap(overlap, length)
    other = None if match is None else on_steps_of(table, as_table(match))
    if any(has_gaps(each.values, transform) for each in (table, other) if each):
        found = _ragged_clusters(table, other, settings, count, overlap)
    else:
        window, attendance = _whole(table.values, table.elapsed, settings)
        matches = _matches(table, window, other, settings) if other else None
        found = Clusters(table.names, *_linked(window, settings, count), matches, attendance)
    account_for_absences(found.attendance, table)
    if found.matches and other:
        account_for_absences(found.matches.attendance, other)
    return found.cut(threshold, count=count) if found.tree else found


def _linked(window: Window, settings: PairSettings, count: int | None) -> tuple[Ints, SpanningTree | None]:
    """The labels at the threshold, from a sketch; or else a tree."""
    if settings.method == "sketch" or (settings.method == "auto" and count is None and sketch_pays(window, settings)):
        return labelled(sketched_components(window, settings), window.active(), len(window)), None
    return np.empty(0, np.int64), spanning_tree(window, settings.sign)


def _ragged_clusters(
    table: Table, other: Table | None, settings: PairSettings, count: int | None, min_overlap: int | None
) -> Clusters:
    histories, matches = Histories(table, settings, min_overlap), None
    if other:
        others = Histories(other, settings, min_overlap, histories.factors)
        _require_some(others.active)
        matches = _as_matches(table, other, *ragged_matches(histories, others, settings.sign), others.attendance)
    values, prepared = histories.for_a_window(settings)
    labels, complete = _linked(_whole(values, None, prepared)[0], prepared, count)
    tree = with_partial_series(complete, histories, settings.sign)
    if complete:
        return Clusters(table.names, labels, tree, matches, histories.attendance)
    # Each of the sketch's clusters is a node after the series, to which its members are linked.
    series, linked, members = len(table.names), tree.strength >= settings.threshold, histories.complete
    a, b = np.append(tree.a[linked], members), np.append(tree.b[linked], series + labels[members])
    roots = connected_components(a, b, 2 * series + 1)[histories.active]
    return Clusters(table.names, labelled(roots, histories.active, series), None, matches, histories.attendance)


def _whole(
    values: Floats, elapsed: Floats | None, settings: PairSettings, factor: Floats | None = None
) -> tuple[Window, Attendance]:
    window = Window(settings, values.shape[1])
    window.push(values, elapsed)
    if factor is None:
        window.evaluate()
    else:
        window.evaluate_against(factor)
    attendance = Attendance(window)
    attendance.record()
    return window, attendance


def _require_some(active: Ints) -> None:
    if not len(active):
        raise InputError(
            "every series of the second set sits out: over the first set's steps, each is constant or nearly empty"
        )


def _matches(table: Table, window: Window, other: Table, settings: PairSettings) -> Matches:
    others, attendance = _whole(other.values, other.elapsed, settings, window.removed)
    _require_some(others.active())
    rows = window.active()
    keys, _ = best_matches(members_of(window, rows, settings.sign), members_of(others, others.active(), settings.sign))
    r = recompute(window.ring, others.ring, keys, window.factor)
    return _as_matches(table, other, rows, from_keys(keys)[1], r, np.full(len(rows), settings.window), attendance)


def _as_matches(
    table: Table, other: Table, rows: Ints, columns: Ints, r: Floats, overlap: Ints, attendance: Attendance
) -> Matches:
    series = len(table.names)
    found = Matches(
        np.full(series, SAT_OUT), np.full(series, None), np.full(series, np.nan), np.full(series, 0), attendance
    )
    found.column[rows], found.name[rows] = columns, other.names[columns]
    found.correlation[rows], found.overlap[rows] = r, overlap
    return found
