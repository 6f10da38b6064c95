"""Disjoint sets. A forest holds each member's parent, and a set's root is its first member."""

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.kernels.bits import KEY_MASK, KEY_SHIFT
from comove.kernels.jit import kernel


@kernel
def root_of(forest: Array, member: int) -> int:
    at = np.uint32(member)
    while forest[at] != at:
        forest[at] = forest[forest[at]]
        at = forest[at]
    return np.int64(at)  # type: ignore[return-value]


@kernel
def join(forest: Array, a: int, b: int) -> int:
    """Unite the sets of `a` and `b`, and return their root."""
    a, b = root_of(forest, a), root_of(forest, b)
    forest[max(a, b)] = min(a, b)
    return min(a, b)


@kernel
def join_all(forest: Array, a: Ints, b: Ints) -> None:
    """Unite each `a` with its `b`, and point every member straight at its root."""
    for index in range(len(a)):
        join(forest, a[index], b[index])
    for member in range(len(forest)):
        forest[member] = forest[forest[member]]


@kernel
def spanning(keys: Ints, strengths: Floats, slack: float, forest: Array) -> Flags:
    """Kruskal's choice among edges sorted strongest first. Only edges `slack` stronger can rule one out."""
    kept = np.empty(len(keys), np.bool_)
    joined = 0
    for edge in range(len(keys)):
        while joined < edge and strengths[joined] >= strengths[edge] + slack:
            if kept[joined]:
                join(forest, keys[joined] >> KEY_SHIFT, keys[joined] & KEY_MASK)
            joined += 1
        kept[edge] = root_of(forest, keys[edge] >> KEY_SHIFT) != root_of(forest, keys[edge] & KEY_MASK)
    return kept


@kernel
def leaf_order(keys: Ints, strengths: Floats, forest: Array, order: Ints, heights: Floats) -> None:
    """Line up the series of a tree, whose edges are sorted strongest first, as its dendrogram would.

    `heights[i]` gets the strength at which `order[i]` joins the series before it. So two series join at the
    least height between them. `forest` starts as singletons.
    """
    series = len(forest)
    lists, joins_at, root = np.empty((4, series), np.int64), np.empty(series), 0
    head, tail, after, size = lists[0], lists[1], lists[2], lists[3]
    for leaf in range(series):
        head[leaf], tail[leaf], after[leaf], size[leaf], joins_at[leaf] = leaf, leaf, leaf, 1, 1.0
    for edge in range(len(keys)):
        a, b = root_of(forest, keys[edge] >> KEY_SHIFT), root_of(forest, keys[edge] & KEY_MASK)
        if size[a] < size[b]:
            a, b = b, a
        after[tail[a]], joins_at[head[b]] = head[b], strengths[edge]
        root = join(forest, a, b)
        head[root], tail[root], size[root] = head[a], tail[b], size[a] + size[b]
    leaf = head[root]
    for place in range(len(order)):
        order[place], heights[place] = leaf, joins_at[leaf]
        leaf = after[leaf]
