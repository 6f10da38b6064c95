"""Single linkage's passes over one tile of float32 correlations, made while it is still in cache."""

from typing import NamedTuple

import numpy as np

from comove.arrays import Array, Floats, Ints, Singles
from comove.kernels.forest import join, root_of
from comove.kernels.jit import kernel
from comove.kernels.moments import two_pass
from comove.kernels.verify import strength


class Members(NamedTuple):
    """Some series of a window. Member `i` has the values `ring[rows[i]]`, standardised in `unit[i]`.

    A product of two rows of `unit` is within `doubt` of their r. `sign` is 1, -1, or 0 for both.
    """

    unit: Singles
    ring: Floats
    rows: Ints
    sign: int
    doubt: float


@kernel
def _limits(cut: float, sign: int) -> tuple[np.float32, np.float32]:
    """An r has strength `cut` if it is at most the first or at least the second."""
    return np.float32(-cut if sign <= 0 else -np.inf), np.float32(cut if sign >= 0 else np.inf)


@kernel
def is_pair(members: Members, a: int, b: int, estimate: float, threshold: float) -> bool:
    """Whether two members reach `threshold`. Their float32 `estimate` decides, unless it is too close."""
    size = strength(estimate, members.sign)
    if abs(size - threshold) <= members.doubt:
        size = strength(two_pass(members.ring[members.rows[a]], members.ring[members.rows[b]]), members.sign)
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
