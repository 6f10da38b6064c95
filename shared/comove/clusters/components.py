"""Clusters at one threshold: the connected components of the pairs, none of which is stored."""

import numpy as np

from comove.base.arrays import Array, Ints, Singles
from comove.clusters.tiles import sweep
from comove.kernels.clusters import linkage
from comove.kernels.clusters.linkage import Members
from comove.kernels.forest import join_all

SAT_OUT = -1


def singletons(count: int) -> Array:
    return np.arange(count, dtype=np.uint32)


def merged(forests: list[Array]) -> Array:
    """Each member's root, once all the forests are one."""
    roots = singletons(len(forests[0]))
    for forest in forests:
        join_all(roots, np.arange(len(forest)), forest.astype(np.int64))
    return roots


def components(members: Members, threshold: float) -> Array:
    """For each member, the first member of its cluster."""

    def link(forest: Array, tile: Singles, top: int, left: int) -> None:
        linkage.link(tile, top, left, members, float(threshold), forest)

    return merged(sweep(members.unit, None, lambda: singletons(len(members.rows)), link))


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
