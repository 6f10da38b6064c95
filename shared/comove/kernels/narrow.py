"""A product of unit vectors in narrow integers, with a bound on its error. Bands and marks are as in `tiles`.

A 32-bit *word* holds four values of 8 bits where the CPU multiplies those in one instruction, and else two of 16.
If rounding moves two unit vectors by e and f, it moves their product by at most e + f + e f.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from comove.base.arrays import Array, Ints, Singles, Words
from comove.kernels.bits import KEY_MASK, KEY_SHIFT, prefetch
from comove.kernels.cpu import AVX2, AVX512, VNNI
from comove.kernels.jit import kernel, loop_kernel, vector_kernel
from comove.kernels.lanes import repeated
from comove.kernels.tiles import BAND, GROUP, count_marks, marked_keys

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

_WORD = ir.IntType(32)
_WORDS, _FLOATS = ir.VectorType(_WORD, _WIDTH), ir.VectorType(ir.FloatType(), _WIDTH)


class Rounded(NamedTuple):
    """A row is the values in its `words` times `scale`. The errors of two rows add up to a bound on their product's.

    Its types are the same on every CPU, so that one machine can compile kernels for another.
    """

    words: Array
    scale: Singles
    error: Singles
    start: Array


def room_for(rows: int, length: int) -> Rounded:
    words = np.empty((rows, -(-length // PER_WORD)), np.int32)
    return Rounded(words, np.empty(rows, np.float32), np.empty(rows, np.float32), np.empty(rows, np.int32))


@vector_kernel
def round_rows(unit: Singles, out: Rounded, first: int) -> None:
    """Fill `out` from row `first` on. A row of `unit` has length 1, or is all zeros."""
    sizes = unit.view(np.int32)  # Which order as the sizes do, and whose maximum is vectorised.
    peak, values = np.empty(1, np.int32), out.words.view(VALUE)
    as_float = peak.view(np.float32)
    for row in range(len(unit)):
        at, largest = np.uint64(first + row), np.int32(0)
        for step in range(unit.shape[1]):
            largest = max(largest, np.int32(sizes[row, step] & 0x7FFFFFFF))
        peak[0] = largest
        up = np.float32(min(_LONGEST, _LARGEST / as_float[0]))
        squares, total = np.float32(0), np.int32(0)
        for step in range(unit.shape[1]):
            scaled = unit[row, step] * up
            whole = np.rint(scaled)
            values[at, step] = np.int32(whole)
            squares += (scaled - whole) * (scaled - whole)
            total = np.int32(total + np.int32(whole))
        for step in range(unit.shape[1], values.shape[1]):
            values[at, step] = 0
        error = 1.01 * math.sqrt(squares) / up + _ROUNDING
        out.scale[at], out.error[at], out.start[at] = 1 / up, error + error * error / 2, -_BIAS * total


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
    """A band, as blocks x words x rows, by the columns from `first` on. `bounds` has the band's scales, then errors."""

    band: Array
    bounds: Singles
    words: Array
    scale: Singles
    error: Singles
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

    def mark(self, size: Any, offset: int, column: Any, first: Any, cut: Any) -> None:
        builder, data, bits = self._builder, self._data, ir.IntType(_WIDTH)
        size = builder.fmul(size, self._of_column(data.scale, column), flags=["contract"])
        most = builder.fadd(size, self._vector(self._at(data.bounds, self._row, 1, BAND + offset)), flags=["contract"])
        bar = self._each_lane(builder.fsub(cut, builder.load(self._at(data.error, column))))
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


def _typed_block(typing: Any, product: Any, row: Any, column: Any, first: Any, diagonal: Any, search: Any) -> Any:
    """Multiply the block from `row` by the group from `column`. `search` has the cut, and a flip and a mask."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        parts, (row, column, first, diagonal) = cgutils.unpack_tuple(builder, values[0]), values[1:5]
        arrays = _Product(*(context.make_array(kind)(context, builder, parts[at]) for at, kind in enumerate(product)))
        cut, flip, mask = cgutils.unpack_tuple(builder, values[5])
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
                        emitter.mark(size := emitter.size(total, offset, flip, mask), offset, each, first, cut)
                        if with_peaks:
                            emitter.raise_peak(size, offset, each, diagonal)
        return context.get_dummy_value()

    return types.void(product, *[types.int64] * 4, search), emit


_block = intrinsic(_typed_block)


@kernel
def mark(left: Rounded, top: int, right: Rounded, within: bool, sign: int, cut: float, peaks: Singles) -> Words:
    """Marks for the band from row `top`: the entries that may reach `cut`. If `within`, columns start at `top` too.

    `peaks`, unless empty, has whole bands of rows, and is raised to about the strength of each row's best entry.
    """
    ours, words = left.words, right.words
    height, depth, first = min(BAND, len(ours) - top), ours.shape[1], top if within else 0
    memory, bounds = np.empty(BAND * depth + 16, np.int32), np.full(2 * BAND, np.nan, np.float32)
    band = memory[(64 - memory.ctypes.data % 64) // 4 :]
    for row in range(height):
        bounds[row], bounds[BAND + row] = left.scale[top + row], left.error[top + row]
        place = row // _BLOCK * _BLOCK * depth + row % _BLOCK
        for word in range(depth):
            band[np.uint64(place + word * _BLOCK)] = ours[np.uint64(top + row), word] ^ _BIASES
    marks = np.zeros((len(words) - first, BAND // 64), np.uint64)
    product = _Product(band, bounds, words, right.scale, right.error, right.start, marks, peaks[top:])
    search = np.float32(cut), np.int32(-(2**31) if sign < 0 else 0), np.int32(-1 if sign else 2**31 - 1)
    for column in range(first, len(words), GROUP):
        for row in range(0, min(height, column + GROUP - top) if within else height, _BLOCK):
            _block(product, row, column, first, top + row if within else -BAND, search)
    return marks


@kernel
def keys_of(marks: Words, rows: Ints, columns: Ints, within: bool) -> Ints:
    """Of a band's marks, whose rows and columns stand for those series."""
    keys = np.empty(count_marks(marks, 0 if within else BAND), np.int64)
    if len(keys):
        marked_keys(marks, rows, columns, keys)
    return keys


class Fine(NamedTuple):
    """Rows in 16 bits, all on one scale, by series. `error` is as in `Rounded`."""

    values: Array
    error: Singles


@vector_kernel
def round_finely(unit: Singles, rows: Ints, out: Fine) -> None:
    for place in range(len(rows)):
        row = np.uint64(rows[place])
        for step in range(unit.shape[1]):
            out.values[row, step] = np.int32(np.rint(unit[place, step] * np.float32(_LONGEST)))
        out.error[row] = 0.6 * math.sqrt(unit.shape[1]) / _LONGEST + _ROUNDING


@loop_kernel
def sift(left: Fine, right: Fine, sign: int, cut: float, keys: Ints) -> int:
    """Move to the front of `keys` the pairs that may reach `cut`, and count them."""
    kept, depth = np.uint64(0), left.values.shape[1]
    for index in range(len(keys)):
        key, total = keys[index], np.int32(0)
        a, b = np.uint64(key >> KEY_SHIFT), np.uint64(key & KEY_MASK)
        for offset in range(0, depth, 32):
            prefetch(right.values, (keys[np.uint64(min(index + 6, len(keys) - 1))] & KEY_MASK) * depth + offset)
        for step in range(depth):
            total = np.int32(total + np.int32(np.int32(left.values[a, step]) * np.int32(right.values[b, step])))
        keys[kept] = key
        size = (total * sign if sign else abs(total)) * (1 / _LONGEST**2)
        kept += np.uint64(size + left.error[a] + right.error[b] >= cut)
    return np.int64(kept)  # type: ignore[return-value]
