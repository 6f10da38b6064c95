"""Sixteen float32 values that a kernel holds in registers. LLVM maps them onto whatever vectors the CPU has."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = LanesType()
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _FLOATS.as_pointer())


def repeated(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(ir.Constant(kind, ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), kind.count), None))


def _on_values(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, values: emit(builder, *values)


def _load(typing: Any, array: Any, offset: Any) -> Any:
    """From a contiguous array, at a flat offset."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _lanes(array, types.int64), emit


def _store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)
        return context.get_dummy_value()

    return types.void(array, types.int64, _lanes), emit


def _splat(typing: Any, value: Any) -> Any:
    return _on_values(_lanes(types.float32), lambda builder, x: repeated(builder, x, _FLOATS))


def _times(typing: Any, x: Any, y: Any) -> Any:
    return _on_values(_lanes(_lanes, _lanes), lambda builder, x, y: builder.fmul(x, y))


def _plus(typing: Any, x: Any, y: Any) -> Any:
    return _on_values(_lanes(_lanes, _lanes), lambda builder, x, y: builder.fadd(x, y))


def _multiply_add(typing: Any, x: Any, y: Any, total: Any) -> Any:
    def emit(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32"), values)

    return _on_values(_lanes(_lanes, _lanes, _lanes), emit)


def _larger(typing: Any, x: Any, y: Any) -> Any:
    return _on_values(
        _lanes(_lanes, _lanes), lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y)
    )


def _with_sign(typing: Any, x: Any, flip: Any, mask: Any) -> Any:
    """The bits of each lane, exclusive-or `flip`, and `mask`: the value, its negative or its size."""

    def emit(builder: Any, x: Any, flip: Any, mask: Any) -> Any:
        flipped = builder.xor(builder.bitcast(x, _INTEGERS), repeated(builder, flip, _INTEGERS))
        return builder.bitcast(builder.and_(flipped, repeated(builder, mask, _INTEGERS)), _FLOATS)

    return _on_values(_lanes(_lanes, types.int32, types.int32), emit)


def _at_least(typing: Any, x: Any, level: Any) -> Any:
    """A bit for each lane."""
    return _on_values(
        types.uint16(_lanes, _lanes),
        lambda builder, x, level: builder.bitcast(builder.fcmp_ordered(">=", x, level), ir.IntType(LANES)),
    )


def _lane(typing: Any, x: Any, index: Any) -> Any:
    return _on_values(types.float32(_lanes, types.int64), lambda builder, x, index: builder.extract_element(x, index))


load, store, splat, lane = map(intrinsic, (_load, _store, _splat, _lane))
plus, times, multiply_add, larger = map(intrinsic, (_plus, _times, _multiply_add, _larger))
with_sign, at_least = map(intrinsic, (_with_sign, _at_least))
