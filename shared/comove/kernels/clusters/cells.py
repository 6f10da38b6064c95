"""Single linkage within the cells of one sign grid."""

from typing import Any

import numpy as np

from comove.base.arrays import Array, Words
from comove.kernels.bits import popcount
from comove.kernels.clusters.linkage import Members, estimate, is_pair
from comove.kernels.forest import join, root_of
from comove.kernels.jit import kernel
from comove.kernels.pairs.verify import strength


@kernel
def link_cells(
    cells: tuple[Array, Array, Words], most_differing: int, members: Members, threshold: float, forest: Array
) -> None:
    """Join the pairs that share a cell. `cells` is what `sign_grid.by_cell` gives, and is reordered.

    The search is breadth first, and whoever it has reached is compared only with those that it has not. So a
    cell full of one cluster takes linear time.
    """
    ends, occupants, halves = cells
    unit, sign, chance = members.unit, members.sign, 32 * halves.shape[1]
    begin = 0
    for end in ends:
        if end < 0:
            continue
        reached = begin
        for first in range(begin, end - 1):
            reached = max(reached, first + 1)
            w0, w1, w2, w3 = halves[first, 0], halves[first, 1], halves[first, 2], halves[first, 3]
            for second in range(np.uint64(reached), np.uint64(end)):
                differing = popcount(w0 ^ halves[second, 0]) + popcount(w1 ^ halves[second, 1])
                differing += popcount(w2 ^ halves[second, 2]) + popcount(w3 ^ halves[second, 3])
                if strength(np.float64(chance - differing), sign) < chance - most_differing:
                    continue
                a: Any = np.int64(occupants[first])
                b: Any = np.int64(occupants[second])
                if root_of(forest, a) == root_of(forest, b) or is_pair(members, a, b, estimate(unit, a, b), threshold):
                    join(forest, a, b)
                    occupants[second], occupants[reached] = occupants[reached], occupants[second]
                    for word in range(halves.shape[1]):
                        halves[second, word], halves[reached, word] = halves[reached, word], halves[second, word]
                    reached += 1
        begin = end
