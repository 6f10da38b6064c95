"""The maximum spanning tree of all pairs, in little more than one pass over them.

A rough tree hangs every series on its best match in a sample. A pair can improve on that tree only if it is
stronger than the weakest edge on the path between its two series, which is true of a few dozen pairs a
series. In the order of the rough tree's dendrogram, that weakest edge is a running minimum along a tile's row.
The filter is that of Karger, Klein and Tarjan, "A randomized linear-time algorithm to find minimum spanning
trees" (1995).
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from comove.base.arrays import Array, Floats, Ints, Singles
from comove.base.errors import InputError, require_count, require_threshold
from comove.base.threads import run_tasks
from comove.clusters.components import connected_components, labelled, singletons
from comove.clusters.members import best_matches, members_of
from comove.kernels import forest
from comove.kernels.clusters import linkage
from comove.kernels.clusters.linkage import Edges, Members
from comove.kernels.pairs import verify
from comove.kernels.tiles import BAND
from comove.windows.keys import from_keys, to_keys
from comove.windows.products import for_each_tile
from comove.windows.settings import SIGNS, Sign, strength_of
from comove.windows.window import Window

_SAMPLE_ONE_IN = 16
_MOST_WITHOUT_SAMPLING = 64
_WAITING_EDGES_PER_SERIES = 8


def require_cut(threshold: float | None, count: int | None) -> None:
    if threshold is not None and count is None:
        require_threshold(threshold)
    elif count is not None and threshold is None:
        require_count("count", count, 1)
    else:
        raise InputError("give either a threshold or a count of clusters")


@dataclass(frozen=True)
class SpanningTree:
    """Joins the `members`, which are the columns that take part. Edges are strongest first, with `a < b`.

    Where series share too few steps to be compared, it may be several trees.
    """

    a: Ints
    b: Ints
    correlation: Floats
    strength: Floats
    members: Ints
    series: int

    @classmethod
    def among(cls, edges: Iterable[tuple[Ints, Floats]], sign: Sign, members: Ints, series: int) -> "SpanningTree":
        """Chosen from `edges`, which are keys with their r."""
        keys, correlations = map(np.concatenate, zip(*edges, strict=True))
        strengths = strength_of(correlations, SIGNS[sign])
        keys, kept = _spanning(Edges(keys, strengths), series)
        return cls(*from_keys(keys[kept]), correlations[kept], strengths[kept], members, series)

    def labels(self, threshold: float | None = None, count: int | None = None) -> Ints:
        require_cut(threshold, count)
        edges = int(np.count_nonzero(self.strength >= threshold)) if threshold else len(self.members) - (count or 0)
        if edges < 0:
            raise InputError(f"{count:,} clusters need as many series, but only {len(self.members):,} take part")
        if edges > len(self.a):
            fewest = len(self.members) - len(self.a)
            raise InputError(f"there are at least {fewest:,} clusters, as they share fewer steps than min_overlap")
        roots = connected_components(self.a[:edges], self.b[:edges], self.series)
        return labelled(roots[self.members], self.members, self.series)


def spanning_tree(window: Window, sign: Sign) -> SpanningTree:
    rows = window.active()
    keys, strengths = _tree(window, rows, sign)
    correlations = verify.recompute(window.ring, window.ring, keys, window.factor)
    return SpanningTree(*from_keys(keys), correlations, strengths, rows, len(window))


def _tree(window: Window, rows: Ints, sign: Sign) -> Edges:
    if len(rows) <= _MOST_WITHOUT_SAMPLING:
        a, b = np.triu_indices(len(rows), 1)
        return _strongest([_exact(members_of(window, rows, sign), to_keys(rows[a], rows[b]))], len(window))
    sample, rest = np.split(np.random.RandomState(0).permutation(rows), [len(rows) // _SAMPLE_ONE_IN])
    hung = best_matches(members_of(window, rest, sign), members_of(window, sample, sign))
    rough = _strongest([_tree(window, sample, sign), hung], len(window))
    order, heights = np.empty(len(rows), np.int64), np.empty(len(rows))
    forest.leaf_order(*rough, singletons(len(window)), order, heights)
    members = members_of(window, order, sign)
    searches = for_each_tile(_Shortcuts.visit, members.unit, None, lambda: _Shortcuts(members, heights))
    return _strongest([rough, *run_tasks(_Shortcuts.settle, searches, 1000 * len(rows))], len(window))


class _Shortcuts:
    """Gathers one thread's candidates for the tree, and thins them to a forest whenever they fill its room."""

    def __init__(self, members: Members, heights: Floats) -> None:
        self._members, self._heights = members, heights
        self._joins_at = np.empty(BAND)
        self._room = _WAITING_EDGES_PER_SERIES * len(heights)
        self._waiting = Edges(np.empty(self._room + BAND**2, np.int64), np.empty(self._room + BAND**2))
        self._count = 0
        self._settled = Edges(np.empty(0, np.int64), np.empty(0))

    def visit(self, tile: Singles, top: int, left: int) -> None:
        free = _select(self._waiting, slice(self._count, None))
        self._count += linkage.shortcuts(tile, top, left, self._members, self._heights, self._joins_at, free)
        if self._count > self._room:
            self.settle()

    def settle(self) -> Edges:
        series, doubt = len(self._members.ring), self._members.doubt
        waiting = _joined([self._settled, _select(self._waiting, slice(self._count))])
        waiting = _select(waiting, np.argsort(-waiting.strengths))
        # Float32 estimates rule out nearly all, so few need their exact r.
        possible = waiting.keys[forest.spanning(*waiting, 2 * doubt, singletons(series))]
        self._settled, self._count = _strongest([_exact(self._members, possible)], series), 0
        return self._settled


def _exact(members: Members, keys: Ints) -> Edges:
    correlations = verify.recompute(members.ring, members.ring, keys, members.factor)
    return Edges(keys, strength_of(correlations, members.sign))


def _spanning(edges: Edges, series: int) -> tuple[Ints, Ints]:
    """The keys with the lower series first, and the places of the maximum spanning forest's, strongest first.

    Ties go by key, so that it does not depend on how threads shared the work.
    """
    a, b = from_keys(edges.keys)
    keys = to_keys(np.minimum(a, b), np.maximum(a, b))
    order = np.lexsort((keys, -edges.strengths))
    return keys, order[forest.spanning(keys[order], edges.strengths[order], 0.0, singletons(series))]


def _strongest(parts: Iterable[Edges], series: int) -> Edges:
    keys, kept = _spanning(edges := _joined(parts), series)
    return Edges(keys[kept], edges.strengths[kept])


def _joined(parts: Iterable[Edges]) -> Edges:
    keys, strengths = zip(*parts, strict=True)
    return Edges(np.concatenate(keys), np.concatenate(strengths))


def _select(edges: Edges, which: slice | Array) -> Edges:
    return Edges(edges.keys[which], edges.strengths[which])
