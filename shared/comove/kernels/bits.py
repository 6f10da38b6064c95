"""Bit tricks that several kernels use."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from comove.arrays import Ints
from comove.kernels.jit import kernel

# A pair travels as one integer, `a << 32 | b`, so that sorting keys sorts pairs.
KEY_SHIFT = 32
KEY_MASK = (1 << KEY_SHIFT) - 1


def _popcount(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, words: builder.ctpop(words[0])


popcount = intrinsic(_popcount)


@kernel
def with_room(keys: Ints, used: int, more: int) -> Ints:
    """`keys`, or a longer copy if `more` would not fit after the first `used`."""
    if used + more <= len(keys):
        return keys
    longer = np.empty(2 * (used + more), np.int64)
    for index in range(used):
        longer[index] = keys[index]
    return longer
