"""Names for the array types in annotations."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]
Words: TypeAlias = NDArray[np.uint64]
Flags: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]


def extended(array: Array, rows: int, fill: float) -> Array:
    """A copy with `rows` rows, the new ones set to `fill`."""
    longer = np.full((rows, *array.shape[1:]), fill, array.dtype)
    longer[: len(array)] = array
    return longer
