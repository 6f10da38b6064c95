"""Series at a byte a value, and bounds on their correlation with a query."""

import math

import numpy as np

from comove.base.arrays import Array, Floats
from comove.kernels.jit import inner_kernel, kernel, loop_kernel, vector_kernel
from comove.kernels.windows.moments import centred

_TILE = 64
_WITHOUT_SIGN = (1 << 63) - 1


@vector_kernel
def _encode_one(values: Floats, code: Array) -> float:
    """Writes whole numbers from -127 to 127, and returns their grain in the standardised series, or NaN."""
    reference, total = values[0], 0.0
    for step in range(len(values)):
        total += centred(values[step], reference, 0.0, 1.0)
    offset = total / len(values)
    for step in range(len(values)):
        values[step] = centred(values[step], reference, offset, 1.0)
    # Without their signs, floats sort as their bits do, and a maximum of integers vectorises.
    bits, largest = values.view(np.int64), 0
    for step in range(len(bits)):
        largest = max(largest, bits[step] & _WITHOUT_SIGN)
    scale, squares = 127 / float(np.int64(largest).view(np.float64)), 0.0
    if not 0 < scale < np.inf:
        return np.nan
    for step in range(len(values)):
        scaled = centred(values[step], 0.0, 0.0, scale)
        squares += scaled * scaled
        code[step] = np.int8(np.int32(np.rint(scaled)))
    return 1 / math.sqrt(squares)


@kernel
def encode(values: Floats, codes: Array, grains: Floats, start: int, stop: int) -> None:
    """Columns `start:stop` of steps x series, as rows of `codes`."""
    length = len(values)
    tile = np.empty((_TILE, length + 8))  # Padded, or rows of a power of two would evict each other.
    for first in range(start, stop, _TILE):
        width = min(_TILE, stop - first)
        for step in range(length):
            source = values[step, first : first + width]
            for column in range(len(source)):
                tile[column, step] = source[column]
        for column in range(width):
            grains[first + column] = _encode_one(tile[column, :length], codes[first + column])


@inner_kernel
def _product(code: Array, weights: Array) -> np.int32:
    total = np.int32(0)
    for step in range(len(weights)):
        total = np.int32(total + np.int32(np.int32(code[step]) * np.int32(weights[step])))
    return total


@loop_kernel
def bound(
    codes: Array, grains: Floats, error: Floats, weights: Array, without: int, ceilings: Floats, start: int, stop: int
) -> float:
    """The most that each series' score can be, and the least that the best score is."""
    floor = -np.inf
    for series in range(start, stop):
        score = np.nan if series == without else abs(float(_product(codes[series], weights)) * grains[series])
        ceilings[series] = score + error[series]
        if score - error[series] > floor:
            floor = score - error[series]
    return floor
