"""Meetings of signatures in the cells of the sign grid."""

from typing import NamedTuple

import numpy as np

from comove.arrays import Array, Ints, Words
from comove.kernels.bits import KEY_SHIFT, popcount, with_room
from comove.kernels.jit import kernel

WORDS = 8
BITS = 64 * WORDS


class Cuts(NamedTuple):
    """The most bits in which a candidate may differ, in the first half of the signature and in all of it."""

    half: int
    whole: int
    sign: int


class Share(NamedTuple):
    """Part `index` of `count`."""

    index: int  # type: ignore[assignment]
    count: int  # type: ignore[assignment]


@kernel
def _distance(signatures: Words, a: int, b: int) -> int:
    total = 0
    for word in range(WORDS):
        total += popcount(signatures[a, word] ^ signatures[b, word])
    return total


@kernel
def distance_counts(signatures: Words) -> Ints:
    """How many pairs differ in 0, 1, ... BITS bits."""
    counts = np.zeros(BITS + 1, np.int64)
    for a in range(len(signatures)):
        for b in range(a):
            counts[_distance(signatures, a, b)] += 1
    return counts


@kernel
def cells_of(columns: Array, bits: Ints) -> Array:
    """Each series' cell. It is read relative to its first bit, so a signature and its complement share one."""
    cells = np.zeros(columns.shape[1], np.uint32)
    first, first_shift = columns[bits[0] >> 5], np.uint32(bits[0] & 31)
    for bit in bits[1:]:
        column, shift = columns[bit >> 5], np.uint32(bit & 31)
        for series in range(len(cells)):
            differs = np.uint32(column[series] >> shift) ^ np.uint32(first[series] >> first_shift)
            cells[series] = np.uint32(cells[series] << np.uint32(1)) | np.uint32(differs & np.uint32(1))
    return cells


@kernel
def by_cell(signatures: Words, cells: Array, cell_count: int, owner: Share) -> tuple[Array, Array, Words]:
    """Sort the members of the owner's cells by cell: where each cell ends, the members, their first halves."""
    ends = np.zeros(cell_count, np.int32)
    for cell in cells:
        ends[cell] += 1
    total = turn = 0
    for cell in range(cell_count):
        size = ends[cell]
        ends[cell] = total if turn == owner.index and size > 1 else -1
        total += size if ends[cell] >= 0 else 0
        turn = turn + 1 if turn + 1 < owner.count else 0
    members, halves = np.empty(total, np.int32), np.empty((total, WORDS // 2), np.uint64)
    for series in range(len(cells)):
        place = ends[cells[series]]
        if place >= 0:
            ends[cells[series]] += 1
            members[np.uint64(place)] = series
    for place in range(total):
        for word in range(WORDS // 2):
            halves[place, word] = signatures[np.uint64(members[place]), word]
    return ends, members, halves


@kernel
def _met_before(signatures: Words, a: int, b: int, opposed: bool, masks: Words, grid: int) -> bool:
    flip = ~np.uint64(0) if opposed else np.uint64(0)
    for earlier in range(grid):
        differing = np.uint64(0)
        for word in range(WORDS):
            differing |= (signatures[a, word] ^ signatures[b, word] ^ flip) & masks[earlier, word]
        if not differing:
            return True
    return False


@kernel
def meet(
    signatures: Words,
    columns: Array,
    bits: Ints,
    masks: Words,
    cuts: Cuts,
    grid: int,
    owner: Share,
    part: Share,
) -> tuple[Ints, int, int, int]:
    """The close pairs whose first meeting is in `grid`, as keys of row numbers.

    Also the number of meetings, and the closest pair's lead over chance and its key. `columns` is
    `signatures` transposed, in 32-bit words.
    """
    ends, members, halves = by_cell(signatures, cells_of(columns, bits[grid]), 1 << (bits.shape[1] - 1), owner)
    keys, near = np.empty(1024, np.int64), np.empty(len(members) + 1, np.uint64)
    found = meetings = begin = best_lead = 0
    best_key = -1
    least_lead = BITS // 4 - cuts.half
    for end in ends:
        if end < 0:
            continue
        for first in range(begin + part.index, end - 1, part.count):
            meetings += end - first - 1
            bar = min(least_lead, best_lead + 1)
            w0, w1, w2, w3 = halves[first, 0], halves[first, 1], halves[first, 2], halves[first, 3]
            count = 0
            for second in range(np.uint64(first + 1), np.uint64(end)):
                half = popcount(w0 ^ halves[second, 0]) + popcount(w1 ^ halves[second, 1])
                half += popcount(w2 ^ halves[second, 2]) + popcount(w3 ^ halves[second, 3])
                # One unsigned comparison for both |half - BITS / 4| >= bar.
                if np.uint64(half - (BITS // 4 - bar + 1)) >= np.uint64(2 * bar - 1) or bar <= 0:
                    near[np.uint64(count)] = np.uint64(second) << np.uint64(16) | np.uint64(half)
                    count += 1
            if count:
                keys = with_room(keys, found, count)
            a = np.int64(members[first])
            for index in range(count):
                b = np.int64(members[near[index] >> np.uint64(16)])
                half = np.int64(near[index] & np.uint64(0xFFFF))
                distance = _distance(signatures, a, b)
                opposed = cuts.sign < 0 or (cuts.sign == 0 and distance > BITS // 2)
                lead = half - BITS // 4 if opposed else BITS // 4 - half
                if lead > best_lead:
                    best_lead, best_key = lead, a << KEY_SHIFT | b
                close = lead >= least_lead and (BITS - distance if opposed else distance) <= cuts.whole
                if close and not _met_before(signatures, a, b, opposed, masks, grid):
                    keys[found] = a << KEY_SHIFT | b
                    found += 1
        begin = end
    return keys[:found], meetings, best_lead, best_key
