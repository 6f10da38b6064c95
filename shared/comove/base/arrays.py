"""Names for the array types in annotations, and two ways to copy an array."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]
Words: TypeAlias = NDArray[np.uint64]
Flags: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]

_STRIP = 128


def extended(array: Array, rows: int, fill: float) -> Array:
    """A copy with `rows` rows, the new ones set to `fill`."""
    longer = np.full((rows, *array.shape[1:]), fill, array.dtype)
    longer[: len(array)] = array
    return longer


def in_c_order(block: Floats) -> Floats:
    """A frame's values come in Fortran order. NumPy turns them round several times as fast a strip at a time."""
    if block.flags.c_contiguous:
        return block
    turned = np.empty(block.shape)
    for left in range(0, block.shape[1], _STRIP):
        turned[:, left : left + _STRIP] = block[:, left : left + _STRIP]
    return turned
