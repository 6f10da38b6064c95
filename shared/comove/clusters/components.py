"""Clusters at one threshold: the connected components of the pairs, none of which is stored."""

import numpy as np

from comove.base.arrays import Array, Ints
from comove.base.threads import run_ranges
from comove.kernels import narrow
from comove.kernels.clusters import linkage
from comove.kernels.clusters.linkage import Members
from comove.kernels.forest import join_all
from comove.kernels.tiles import BAND
from comove.windows.products import run_with_state

SAT_OUT = -1


def singletons(count: int) -> Array:
    return np.arange(count, dtype=np.uint32)


def connected_components(a: Array, b: Array, count: int | None = None) -> Ints:
    """For each of `count` nodes, the lowest node that the edges from `a` to `b` connect it with.

    By default, the nodes are those up to the highest that an edge names.

    >>> connected_components(np.array([3, 1]), np.array([4, 4])).tolist()
    [0, 1, 2, 1, 1]
    """
    forest = singletons(max(a.max(initial=-1), b.max(initial=-1)) + 1 if count is None else count)
    join_all(forest, np.ascontiguousarray(a, np.int64), np.ascontiguousarray(b, np.int64))
    return forest.astype(np.int64)


def merged(forests: list[Array]) -> Ints:
    """Each member's root, once all the forests are one."""
    members = np.arange(len(forests[0]))
    return connected_components(np.tile(members, len(forests)), np.concatenate(forests), len(members))


def components(members: Members, threshold: float) -> Array:
    """For each member, the first member of its cluster."""
    (count, length), level = members.unit.shape, float(threshold)
    rounded, no_peaks = narrow.room_for(count, length), np.empty(0, np.float32)
    run_ranges(lambda start, stop: narrow.round_rows(members.unit[start:stop], rounded, start), count, count * length)

    def link(forest: Array, top: int) -> None:
        linkage.link(
            narrow.mark(rounded, top, rounded, True, members.sign, level, no_peaks), top, members, level, forest
        )

    forests = run_with_state(link, range(0, count, BAND), lambda: singletons(count), count**2 * (length + 16) / 256)
    return merged(forests)


def labelled(roots: Array, rows: Ints, series: int) -> Ints:
    """Each series' cluster, numbered by size and then by first member, or SAT_OUT if it is not in `rows`."""
    order = np.argsort(-np.bincount(roots), kind="stable")
    numbers = np.empty_like(order)
    numbers[order] = np.arange(len(order))
    labels = np.full(series, SAT_OUT)
    labels[rows] = numbers[roots]
    return labels


def sizes_of(labels: Ints) -> Ints:
    return np.bincount(labels[labels != SAT_OUT])
