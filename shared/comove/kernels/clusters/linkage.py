"""Single linkage's passes over one tile of float32 correlations, made while it is still in cache."""

from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Floats, Ints, Singles, Words
from comove.kernels.bits import KEY_SHIFT, popcount
from comove.kernels.forest import join, root_of
from comove.kernels.jit import kernel, vector_kernel
from comove.kernels.pairs.verify import strength
from comove.kernels.tiles import BAND
from comove.kernels.windows.moments import two_pass_without

# No r can beat this by more than rounding. Looking for one would check every pair among copies of a series.
PERFECT = 1 - 1e-14
_WORTH_LEADING = 24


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
def is_pair(members: Members, a: int, b: int, rough: float, threshold: float) -> bool:
    """Whether two members reach `threshold`. Their `rough` r, from `estimate`, decides, unless it is too close."""
    size = strength(rough, members.sign)
    if abs(size - threshold) <= members.doubt:
        size = _exact_strength(members, members.rows[a], members, members.rows[b])
    return size >= threshold


@vector_kernel
def estimate(unit: Singles, a: int, b: int) -> float:
    total = np.float32(0)
    for step in range(unit.shape[1]):
        total += unit[np.uint64(a), step] * unit[np.uint64(b), step]
    return float(total)


@kernel
def link(marks: Words, top: int, members: Members, threshold: float, forest: Array) -> None:
    """Join the band's marked pairs that reach `threshold`. Those already in one set cost next to nothing."""
    # The band's rows that are known to be in the set of `leader`. That goes stale, which is safe: sets only grow.
    together, leader, unit, one = np.zeros(marks.shape[1], np.uint64), top, members.unit, np.uint64(1)
    for b in range(top, top + len(marks)):
        if not marks[b - top, 0] | marks[b - top, 1] | marks[b - top, 2] | marks[b - top, 3]:
            continue
        wasted = 0
        for word in range(marks.shape[1]):
            bits = marks[b - top, word]
            while bits:
                if root_of(forest, leader) == root_of(forest, b):
                    bits &= ~together[word]
                    if not bits:
                        break
                a, bits = top + 64 * word + popcount(~bits & bits - one), bits & bits - one
                if root_of(forest, a) == root_of(forest, b):
                    wasted += 1
                elif is_pair(members, a, b, estimate(unit, a, b), threshold):
                    join(forest, a, b)
        if wasted > _WORTH_LEADING:
            leader, root = b, root_of(forest, b)
            together.fill(0)
            for row in range(min(BAND, len(unit) - top)):
                together[row >> 6] |= np.uint64(root_of(forest, top + row) == root) << np.uint64(row & 63)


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
