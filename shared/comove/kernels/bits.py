"""Bit tricks that several kernels use."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from comove.base.arrays import Ints
from comove.kernels.jit import kernel
from comove.kernels.lanes import repeated

# A pair travels as one integer, `a << 32 | b`, so that sorting keys sorts pairs.
KEY_SHIFT = 32
KEY_MASK = (1 << KEY_SHIFT) - 1
WORD_LANES = 8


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


def _copy(typing: Any, target: Any, at: Any, source: Any, start: Any, count: Any) -> Any:
    """`target[at : at + count] = source[start : start + count]`, for flat, contiguous arrays, which may overlap."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        to, origin = (
            builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
            for kind, array, offset in ((target, *values[:2]), (source, *values[2:4]))
        )
        cgutils.raw_memmove(builder, to, origin, values[4], target.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.void(target, types.int64, source, types.int64, types.int64), emit


def _distances_beyond(typing: Any, words: Any, first: Any, head: Any, low: Any, span: Any) -> Any:
    """A bit for each of `WORD_LANES` columns of `words` from `first` on, unless it is `low` to `low + span - 1` bits
    away from the tuple `head`. The bits are counted in vectors, by one instruction where the CPU has it.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        array, kind = context.make_array(words)(context, builder, values[0]), ir.VectorType(ir.IntType(64), WORD_LANES)
        count = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(kind, [kind]), f"llvm.ctpop.v{WORD_LANES}i64"
        )
        at, total = builder.gep(array.data, [values[1]]), repeated(builder, builder.neg(values[3]), kind)
        for word in cgutils.unpack_tuple(builder, values[2]):
            others = builder.load(builder.bitcast(at, kind.as_pointer()), align=8)
            total = builder.add(total, builder.call(count, [builder.xor(others, repeated(builder, word, kind))]))
            at = builder.gep(at, [builder.extract_value(array.shape, 1)])
        beyond = builder.icmp_unsigned(">=", total, repeated(builder, values[4], kind))
        return builder.zext(builder.bitcast(beyond, ir.IntType(WORD_LANES)), ir.IntType(64))

    return types.int64(words, types.int64, head, types.int64, types.int64), emit


popcount, prefetch, copy, distances_beyond = map(intrinsic, (_popcount, _prefetch, _copy, _distances_beyond))


@kernel
def with_room(keys: Ints, used: int, more: int) -> Ints:
    """`keys`, or a longer copy if `more` would not fit after the first `used`."""
    if used + more <= len(keys):
        return keys
    longer = np.empty(2 * (used + more), np.int64)
    copy(longer, 0, keys, 0, used)
    return longer
