"""Disjoint sets. A forest holds each member's parent, and a set's root is its first member."""

import numpy as np

from comove.arrays import Array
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
def absorb(forest: Array, other: Array) -> None:
    """Unite whatever `other` unites, and point every member straight at its root."""
    for member in range(len(other)):
        join(forest, member, np.int64(other[member]))  # type: ignore[arg-type]
    for member in range(len(forest)):
        forest[member] = forest[forest[member]]
