"""Names for the array types in annotations, and ways to make and copy an array."""

import math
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


def aligned(count: int, kind: np.dtype[Any]) -> Array:
    """Empty, and starting on a cache line, so that no vector load spans two."""
    memory = np.empty(count * kind.itemsize + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][: count * kind.itemsize].view(kind)


def extended(array: Array, rows: int, fill: float) -> Array:
    """A copy with `rows` rows, the new ones set to `fill`."""
    longer = aligned(rows * math.prod(array.shape[1:]), array.dtype).reshape(rows, *array.shape[1:])
    longer[: len(array)], longer[len(array) :] = array, fill
    return longer


def in_c_order(block: Floats) -> Floats:
    """A frame's values come in Fortran order. NumPy turns them round several times as fast a strip at a time."""
    if block.flags.c_contiguous:
        return block
    turned = np.empty(block.shape)
    for left in range(0, block.shape[1], _STRIP):
        turned[:, left : left + _STRIP] = block[:, left : left + _STRIP]
    return turned
