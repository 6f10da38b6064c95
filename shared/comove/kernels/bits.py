"""Bit tricks that several kernels use."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from comove.base.arrays import Ints
from comove.kernels.jit import kernel

# A pair travels as one integer, `a << 32 | b`, so that sorting keys sorts pairs.
KEY_SHIFT = 32
KEY_MASK = (1 << KEY_SHIFT) - 1


def _popcount(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, words: builder.ctpop(words[0])


def _prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for the element at a flat offset of a contiguous array. Beyond its end, that does no harm."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address, number = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(3), number(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64), emit


popcount, prefetch = intrinsic(_popcount), intrinsic(_prefetch)


@kernel
def with_room(keys: Ints, used: int, more: int) -> Ints:
    """`keys`, or a longer copy if `more` would not fit after the first `used`."""
    if used + more <= len(keys):
        return keys
    longer = np.empty(2 * (used + more), np.int64)
    for index in range(used):
        longer[index] = keys[index]
    return longer
