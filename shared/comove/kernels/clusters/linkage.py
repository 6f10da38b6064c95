"""Single linkage's passes over one tile of float32 correlations, made while it is still in cache."""

from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Floats, Ints, Singles
from comove.kernels.bits import KEY_SHIFT
from comove.kernels.forest import join, root_of
from comove.kernels.jit import kernel
from comove.kernels.pairs.verify import strength
from comove.kernels.windows.moments import two_pass_without

# No r can beat this by more than rounding. Looking for one would check every pair among copies of a series.
PERFECT = 1 - 1e-14


class Members(NamedTuple):
    """Some series of a window. Member `i` has the values `ring[rows[i]]`; less any `factor`, it is `unit[i]`.

    A product of two rows of `unit` is within `doubt` of their r. `sign` is 1, -1, or 0 for both.
    """

    unit: Singles
    ring: Floats
    rows: Ints
    sign: int
    doubt: float
    factor: Floats | None


class Edges(NamedTuple):
    """Pairs of rows of a window, as keys, and how strong each is."""

    keys: Ints
    strengths: Floats


@kernel
def _limits(cut: float, sign: int) -> tuple[np.float32, np.float32]:
    """An r has strength `cut` if it is at most the first or at least the second."""
    return np.float32(-cut if sign <= 0 else -np.inf), np.float32(cut if sign >= 0 else np.inf)


@kernel
def reaches(tile: Singles, row: int, cut: float, sign: int) -> bool:
    below, above = _limits(cut, sign)
    count = np.int32(0)
    for column in range(tile.shape[1]):
        count = np.int32(count + ((tile[row, column] <= below) | (tile[row, column] >= above)))
    return bool(count)


@kernel
def _exact_strength(members: Members, own: int, others: Members, other: int) -> float:
    r = two_pass_without(members.ring[own], members.factor, others.ring[other], others.factor)
    return strength(r, members.sign)


@kernel
def is_pair(members: Members, a: int, b: int, estimate: float, threshold: float) -> bool:
    """Whether two members reach `threshold`. Their float32 `estimate` decides, unless it is too close."""
    size = strength(estimate, members.sign)
    if abs(size - threshold) <= members.doubt:
        size = _exact_strength(members, members.rows[a], members, members.rows[b])
    return size >= threshold


@kernel
def link(tile: Singles, top: int, left: int, members: Members, threshold: float, forest: Array) -> None:
    """Join the tile's pairs. Those already in one set cost no more than those that fall short."""
    below, above = _limits(threshold - members.doubt, members.sign)
    # These go stale, which is safe: two members that once shared a root still do.
    roots = np.empty(tile.shape[1], np.uint32)
    for column in range(tile.shape[1]):
        roots[column] = root_of(forest, left + column)
    for row in range(tile.shape[0]):
        root, news = np.uint32(root_of(forest, top + row)), np.int32(0)
        for column in range(tile.shape[1]):
            r = tile[row, column]
            news = np.int32(news + (((r <= below) | (r >= above)) & (roots[column] != root)))
        if not news:
            continue
        for column in range(tile.shape[1]):
            r = tile[row, column]
            if (r <= below or r >= above) and roots[column] != root:
                a, b = top + row, left + column
                roots[column] = root_of(forest, b)
                if roots[column] != root and is_pair(members, a, b, np.float64(r), threshold):
                    roots[column] = root = np.uint32(join(forest, a, b))


@kernel
def match(tile: Singles, top: int, left: int, members: Members, others: Members, best: Edges) -> None:
    """Improve each member's `best` edge to one of `others`. A tie goes to the earlier one."""
    keys, strengths = best
    sign, doubt = members.sign, members.doubt
    for row in range(tile.shape[0]):
        a = top + row
        if strengths[a] >= PERFECT or not reaches(tile, row, strengths[a] - doubt, sign):
            continue
        cut = strengths[a] - doubt
        for column in range(tile.shape[1]):
            cut = max(cut, strength(np.float64(tile[row, column]), sign) - 2 * doubt)
        for column in range(tile.shape[1]):
            if strength(np.float64(tile[row, column]), sign) >= cut and strengths[a] < PERFECT:
                own, other = members.rows[a], others.rows[left + column]
                size = _exact_strength(members, own, others, other)
                if size > strengths[a]:
                    keys[a], strengths[a] = own << KEY_SHIFT | other, size


@kernel
def shortcuts(
    tile: Singles, top: int, left: int, members: Members, heights: Floats, joins_at: Floats, found: Edges
) -> int:
    """Put into `found` the pairs that may be stronger than where a tree joins them, and count them.

    `members` and `heights` are in the tree's `leaf_order`. `joins_at` carries each row's least height from
    one tile to the next.
    """
    keys, strengths = found
    rows, sign, doubt = members.rows, members.sign, members.doubt
    lowest, count = 1.0, 0
    for column in range(tile.shape[1]):
        lowest = min(lowest, heights[left + column])
    for row in range(tile.shape[0]):
        height = 1.0 if left == top else joins_at[row]
        at_end = min(height, lowest)
        if left > top and (at_end >= PERFECT or not reaches(tile, row, at_end - doubt, sign)):
            joins_at[row] = at_end
            continue
        for column in range(row + 1 if left == top else 0, tile.shape[1]):
            if heights[np.uint64(left + column)] < height:
                height = heights[np.uint64(left + column)]
            size = strength(np.float64(tile[row, np.uint64(column)]), sign)
            if size >= height - doubt and height < PERFECT:
                keys[count], strengths[count] = rows[top + row] << KEY_SHIFT | rows[left + column], size
                count += 1
        joins_at[row] = height
    return count
