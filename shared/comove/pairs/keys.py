"""Pairs as sortable integers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from comove.arrays import Array, Ints
from comove.kernels.bits import KEY_MASK, KEY_SHIFT

NO_KEYS: Ints = np.empty(0, np.int64)


class Proposal(NamedTuple):
    """What a filter found: sorted candidates, and its strongest pairs even if they fell short."""

    keys: Ints
    closest: Ints = NO_KEYS


def to_keys(a: Array, b: Array) -> Ints:
    return a.astype(np.int64) << KEY_SHIFT | b


def from_keys(keys: Ints) -> tuple[Ints, Ints]:
    return keys >> KEY_SHIFT, keys & KEY_MASK


def joined(parts: Sequence[Ints]) -> Ints:
    return parts[0] if len(parts) == 1 else np.concatenate([NO_KEYS, *parts])


def union(*parts: Ints) -> Ints:
    """Sorted, without repeats. Several times faster than `np.unique`, which hashes."""
    keys = np.sort(joined(parts))
    return keys[np.diff(keys, prepend=-1) != 0]
