"""A product of unit vectors in narrow integers, with a bound on its error. Bands and marks are as in `tiles`.

A 32-bit *word* holds four values of 8 bits where the CPU multiplies those in one instruction, and else two of 16.

Two unit vectors whose product reaches a cut lie within `D = sqrt(2 - 2 cut)`. Leaving out coordinates brings them no
farther apart, and rounding them by e and f at most `e + f`. So if x and y are what is left of them, `x @ y` falls short
of the cut by no more than an *allowance* for each: `(1 - x @ x) / 2 + D e + e^2`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from comove.base.arrays import Array, Singles, Words, aligned
from comove.kernels.bits import prefetch
from comove.kernels.cpu import AVX2, AVX512, VNNI
from comove.kernels.jit import inner_kernel, kernel, vector_kernel
from comove.kernels.lanes import repeated
from comove.kernels.tiles import BAND, GROUP

VALUE = np.int8 if VNNI else np.int16
PER_WORD = 4 if VNNI else 2
_LARGEST = float(np.iinfo(VALUE).max)
# No vector gets longer than this, so no product leaves 32 bits.
_LONGEST = 32000.0
# The instruction takes one side's bytes unsigned. So a band's get 128 more, and a column's sums start lower.
_BIAS, _BIASES = (128, -0x7F7F7F80) if VNNI else (0, 0)
# More than float32 adds to an error.
_ROUNDING = 1e-6
# The words in a register, and the rows that the registers hold for a group of columns.
_WIDTH, _BLOCK = (16, 64) if AVX512 else (8, 16)
_OFFSETS = range(0, _BLOCK, _WIDTH)
# How many pairs ahead `sift` asks for a column.
_AHEAD = 8

_WORD = ir.IntType(32)
_WORDS, _FLOATS = ir.VectorType(_WORD, _WIDTH), ir.VectorType(ir.FloatType(), _WIDTH)


class Rounded(NamedTuple):
    """A row x is the values in its `words` times `scale`. Rounding moved it by at most `error`.

    Its `shortfall` is `(1 - x @ x) / 2`. The types are the same on every CPU, so that one can compile for another.
    """

    words: Array
    scale: Singles
    error: Singles
    shortfall: Singles
    start: Array


def room_for(rows: int, length: int, to_sift: bool = False) -> Rounded:
    """Rows `to_sift` are whole vectors, each in one cache line."""
    depth, (scale, error, shortfall) = -(-length // PER_WORD), np.empty((3, rows), np.float32)
    depth += -depth % _WIDTH * to_sift
    words = aligned(rows * depth, np.dtype(np.int32)) if to_sift else np.empty(rows * depth, np.int32)
    return Rounded(words.reshape(rows, depth), scale, error, shortfall, np.empty(rows, np.int32))


@vector_kernel
def round_rows(unit: Singles, out: Rounded, first: int) -> None:
    """Fill `out` from row `first` on. A row of `unit` has all the coordinates of a unit vector, or some."""
    sizes = unit.view(np.int32)  # Which order as the sizes do, and whose maximum is vectorised.
    peak, values = np.empty(1, np.int32), out.words.view(VALUE)
    as_float = peak.view(np.float32)
    for row in range(len(unit)):
        at, largest = np.uint64(first + row), np.int32(0)
        for step in range(unit.shape[1]):
            largest = max(largest, np.int32(sizes[row, step] & 0x7FFFFFFF))
        peak[0] = largest
        up = np.float32(min(_LONGEST, _LARGEST / as_float[0]))
        lost, kept, total = np.float32(0), np.int32(0), np.int32(0)
        for step in range(unit.shape[1]):
            scaled = unit[row, step] * up
            whole = np.rint(scaled)
            values[at, step] = np.int32(whole)
            lost += (scaled - whole) * (scaled - whole)
            kept = np.int32(kept + np.int32(np.int32(whole) * np.int32(whole)))
            total = np.int32(total + np.int32(whole))
        for step in range(unit.shape[1], values.shape[1]):
            values[at, step] = 0
        out.scale[at], out.error[at], out.start[at] = 1 / up, 1.01 * math.sqrt(lost) / up + _ROUNDING, -_BIAS * total
        out.shortfall[at] = (1 - kept / np.float64(up) ** 2) / 2 + _ROUNDING


@inner_kernel
def _reach(cut: float) -> Any:
    return np.float32(math.sqrt(max(0.0, 2 - 2 * cut)))


@inner_kernel
def _allowance(rounded: Rounded, row: Any, reach: Any) -> Any:
    error = rounded.error[np.uint64(row)]
    return rounded.shortfall[np.uint64(row)] + error * (reach + error)


def _multiply_add(builder: Any, total: Any, rows: Any, column: Any) -> Any:
    """Each word of `total` gains the products of the values in the same word of `rows` and of `column`."""

    def call(name: str, *values: Any) -> Any:
        kind = ir.FunctionType(_WORDS, [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}"), values)

    if VNNI:
        return call(f"avx512.vpdpbusd.{32 * _WIDTH}", total, rows, column)
    if AVX2:
        halves = (builder.bitcast(words, ir.VectorType(ir.IntType(16), 2 * _WIDTH)) for words in (rows, column))
        return builder.add(total, call("avx512.pmaddw.d.512" if AVX512 else "avx2.pmadd.wd", *halves))
    sixteen = ir.Constant(_WORDS, [16] * _WIDTH)
    for x, y in ((rows, column), (builder.shl(rows, sixteen), builder.shl(column, sixteen))):
        total = builder.add(total, builder.mul(builder.ashr(x, sixteen), builder.ashr(y, sixteen)))
    return total


class _Product(NamedTuple):
    """A band, as blocks x words x rows, by the columns from `first` on.

    `bounds` has the band's scales, then its allowances. `bars` has, for each column, the cut less its allowance.
    """

    band: Array
    bounds: Singles
    words: Array
    scale: Singles
    bars: Singles
    start: Array
    marks: Words
    peaks: Singles


class _Emitter:
    """Writes the code of one block. Its sums must stay in registers, so every loop but one is unrolled here."""

    def __init__(self, builder: Any, data: _Product, row: Any, columns: list[Any]) -> None:
        self._builder, self._data, self._row, self._columns = builder, data, row, columns

    def _at(self, pointer: Any, index: Any, times: Any = 1, plus: Any = 0) -> Any:
        times, plus = (index.type(each) if isinstance(each, int) else each for each in (times, plus))
        return self._builder.gep(pointer, [self._builder.add(self._builder.mul(index, times), plus)])

    def _vector(self, pointer: Any) -> Any:
        kind = ir.VectorType(pointer.type.pointee, _WIDTH)
        return self._builder.load(self._builder.bitcast(pointer, kind.as_pointer()), align=4)

    def _each_lane(self, value: Any) -> Any:
        return repeated(self._builder, value, ir.VectorType(value.type, _WIDTH))

    def _of_column(self, array: Any, column: Any) -> Any:
        return self._each_lane(self._builder.load(self._at(array, column)))

    def sums(self, depth: Any) -> list[list[Any]]:
        """For each column, a vector for each `_WIDTH` rows."""
        builder, data, block = self._builder, self._data, self._at(self._data.band, self._row, depth)
        starts = [self._of_column(data.start, column) for column in self._columns]
        sums = [[cgutils.alloca_once_value(builder, start) for _ in _OFFSETS] for start in starts]
        with cgutils.for_range(builder, depth) as loop:
            rows = [self._vector(self._at(block, loop.index, _BLOCK, offset)) for offset in _OFFSETS]
            for column, totals in zip(self._columns, sums, strict=True):
                word = self._each_lane(builder.load(self._at(data.words, column, depth, loop.index)))
                for some, total in zip(rows, totals, strict=True):
                    builder.store(_multiply_add(builder, builder.load(total), some, word), total)
        return [list(map(builder.load, totals)) for totals in sums]

    def size(self, total: Any, offset: int, flip: Any, mask: Any) -> Any:
        """The strength of a sum, which still lacks the column's scale. `flip` and `mask` are as in `with_sign`."""
        builder = self._builder
        bits = builder.xor(builder.bitcast(builder.sitofp(total, _FLOATS), _WORDS), self._each_lane(flip))
        size = builder.bitcast(builder.and_(bits, self._each_lane(mask)), _FLOATS)
        return builder.fmul(size, self._vector(self._at(self._data.bounds, self._row, 1, offset)))

    def mark(self, size: Any, offset: int, column: Any, first: Any) -> None:
        builder, data, bits = self._builder, self._data, ir.IntType(_WIDTH)
        size = builder.fmul(size, self._of_column(data.scale, column), flags=["contract"])
        most = builder.fadd(size, self._vector(self._at(data.bounds, self._row, 1, BAND + offset)), flags=["contract"])
        bar = self._of_column(data.bars, column)
        marks = self._at(builder.bitcast(data.marks, bits.as_pointer()), builder.udiv(self._row, first.type(_WIDTH)))
        place = self._at(marks, builder.sub(column, first), BAND // _WIDTH, offset // _WIDTH)
        builder.store(builder.bitcast(builder.fcmp_ordered(">=", most, bar), bits), place)

    def raise_peak(self, size: Any, offset: int, column: Any, diagonal: Any) -> None:
        """The block's first row is the same series as the column `diagonal`."""
        builder, place = self._builder, self._at(self._data.peaks, self._row, 1, offset)
        size, peak = builder.fmul(size, self._of_column(self._data.scale, column)), self._vector(place)
        own = self._each_lane(builder.trunc(builder.sub(column, diagonal), _WORD))
        is_pair = builder.icmp_signed("!=", own, ir.Constant(_WORDS, list(range(offset, offset + _WIDTH))))
        peak = builder.select(builder.and_(is_pair, builder.fcmp_ordered(">", size, peak)), size, peak)
        builder.store(peak, builder.bitcast(place, _FLOATS.as_pointer()), align=4)


def _typed_block(typing: Any, product: Any, row: Any, column: Any, first: Any, diagonal: Any, sign: Any) -> Any:
    """Multiply the block from `row` by the group from `column`. `sign` has a flip and a mask."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        parts, (row, column, first, diagonal) = cgutils.unpack_tuple(builder, values[0]), values[1:5]
        arrays = _Product(*(context.make_array(kind)(context, builder, parts[at]) for at, kind in enumerate(product)))
        flip, mask = cgutils.unpack_tuple(builder, values[5])
        count, depth = cgutils.unpack_tuple(builder, arrays.words.shape)
        # A short group is filled up with its first column, which does the same work twice and no harm.
        columns = [builder.add(column, column.type(index)) for index in range(GROUP)]
        columns = [builder.select(builder.icmp_signed("<", each, count), each, column) for each in columns]
        emitter, sizes = _Emitter(builder, _Product._make(array.data for array in arrays), row, columns), []
        sums = emitter.sums(depth)
        wants_peaks = cgutils.is_not_null(builder, cgutils.unpack_tuple(builder, arrays.peaks.shape)[0])
        for each, totals in zip(columns, sums, strict=True):
            sizes += [(total, offset, each) for offset, total in zip(_OFFSETS, totals, strict=True)]
        with builder.if_else(wants_peaks) as branches:
            for with_peaks, branch in zip((True, False), branches, strict=True):
                with branch:
                    for total, offset, each in sizes:
                        emitter.mark(size := emitter.size(total, offset, flip, mask), offset, each, first)
                        if with_peaks:
                            emitter.raise_peak(size, offset, each, diagonal)
        return context.get_dummy_value()

    return types.void(product, *[types.int64] * 4, sign), emit


_block = intrinsic(_typed_block)


@kernel
def mark(left: Rounded, top: int, right: Rounded, within: bool, sign: int, cut: float, peaks: Singles) -> Words:
    """Marks for the band from row `top`: the entries that may reach `cut`. If `within`, columns start at `top` too.

    `peaks`, unless empty, has whole bands of rows, and is raised to about the strength of each row's best entry.
    """
    ours, words = left.words, right.words
    height, depth, first = min(BAND, len(ours) - top), ours.shape[1], top if within else 0
    memory, bounds = np.empty(BAND * depth + 16, np.int32), np.full(2 * BAND, np.nan, np.float32)
    band, reach = memory[(64 - memory.ctypes.data % 64) // 4 :], _reach(cut)
    for row in range(height):
        bounds[row], bounds[BAND + row] = left.scale[top + row], _allowance(left, top + row, reach)
        place = row // _BLOCK * _BLOCK * depth + row % _BLOCK
        for word in range(depth):
            band[np.uint64(place + word * _BLOCK)] = ours[np.uint64(top + row), word] ^ _BIASES
    marks, bars = np.zeros((len(words) - first, BAND // 64), np.uint64), np.empty(len(words), np.float32)
    for column in range(first, len(words)):
        bars[np.uint64(column)] = np.float32(cut) - _allowance(right, column, reach)
    product = _Product(band, bounds, words, right.scale, bars, right.start, marks, peaks[top:])
    sign_bits = np.int32(-(2**31) if sign < 0 else 0), np.int32(-1 if sign else 2**31 - 1)
    for column in range(first, len(words), GROUP):
        for row in range(0, min(height, column + GROUP - top) if within else height, _BLOCK):
            _block(product, row, column, first, top + row if within else -BAND, sign_bits)
    return marks


def _typed_product(typing: Any, left: Any, row: Any, right: Any, column: Any) -> Any:
    """Of a row of each of two arrays of `words`, which are whole vectors. It lacks the column's `start`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        arrays = [context.make_array(left)(context, builder, array) for array in values[::2]]
        length = builder.extract_value(arrays[0].shape, 1)
        ours, theirs = (
            builder.bitcast(builder.gep(array.data, [builder.mul(row, length)]), _WORDS.as_pointer())
            for array, row in zip(arrays, values[1::2], strict=True)
        )
        total = cgutils.alloca_once_value(builder, ir.Constant(_WORDS, None))
        with cgutils.for_range(builder, builder.udiv(length, length.type(_WIDTH))) as loop:
            x, y = (builder.load(builder.gep(words, [loop.index]), align=4) for words in (ours, theirs))
            x = builder.xor(x, ir.Constant(_WORDS, [_BIASES] * _WIDTH))
            builder.store(_multiply_add(builder, builder.load(total), x, y), total)
        kind, name = ir.FunctionType(_WORD, [_WORDS]), f"llvm.vector.reduce.add.v{_WIDTH}i32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [builder.load(total)])

    return types.int32(left, types.int64, right, types.int64), emit


_product = intrinsic(_typed_product)


@kernel
def sift(left: Rounded, top: int, right: Rounded, first: int, sign: int, cut: float, places: Array) -> Array:
    """Those of a band's `places` that may reach `cut`, in their stead. Its columns start at `first`."""
    totals, length, last = np.empty(len(places), np.int32), right.words.shape[1], len(places) - 1
    ours, theirs = left.words[top:], right.words[first:]
    for index in range(len(places)):
        for offset in range(0, length, 16):
            prefetch(theirs, places[np.uint64(min(index + _AHEAD, last))] // BAND * length + offset)
        totals[index] = _product(ours, places[index] % BAND, theirs, places[index] // BAND)
    kept, reach = np.uint64(0), _reach(cut)
    for index in range(len(places)):
        places[kept] = place = places[index]
        row, column = np.uint64(top + place % BAND), np.uint64(first + place // BAND)
        total = np.int32(totals[index] + right.start[column])
        size = np.float32(total * sign if sign else abs(total)) * left.scale[row] * right.scale[column]
        kept += np.uint64(size + _allowance(left, row, reach) + _allowance(right, column, reach) >= np.float32(cut))
    return places[:kept]
