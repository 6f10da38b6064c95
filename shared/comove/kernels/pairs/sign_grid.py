"""Meetings of signatures in the cells of the sign grid."""

from typing import Any, NamedTuple

import numpy as np

from comove.base.arrays import Array, Ints, Words
from comove.kernels.bits import KEY_MASK, KEY_SHIFT, popcount, with_room
from comove.kernels.jit import inner_kernel, kernel

WORDS = 8
BITS = 64 * WORDS
_BATCH = 64


class Cuts(NamedTuple):
    """The most bits in which a candidate may differ, in the signature's first half, all of it, or its first quarter.

    At least one of a pair must be among the first `current` signatures.
    """

    half: int
    whole: int
    sign: int
    quarter: int = BITS
    current: int = 0


class Share(NamedTuple):
    """Part `index` of `count`."""

    index: int  # type: ignore[assignment]
    count: int  # type: ignore[assignment]


EVERYTHING = Share(0, 1)


class GridTask(NamedTuple):
    """A grid, a share of its cells, and a share of each cell's rows."""

    grid: int
    owner: Share
    part: Share


class Signatures(NamedTuple):
    """`columns` is `whole` transposed, in 32-bit words. Series that meet compare `heads` first: a quarter or a half."""

    whole: Words
    columns: Array
    heads: Words


class _Cells(NamedTuple):
    """Cell `c` has `members[bounds[c] : bounds[c + 1]]`. `words` has their heads: four words each if `wide`, or two."""

    bounds: Array
    members: Array
    words: Words
    wide: bool


@inner_kernel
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
    """Each series' cell. A signature and its complement share one."""
    cells = np.zeros(columns.shape[1], np.uint32)
    for place in range(len(bits)):
        column, mask, weight = columns[bits[place] >> 5], np.uint32(1 << (bits[place] & 31)), np.uint32(1 << place)
        for series in range(len(cells)):
            cells[series] |= weight if np.uint32(column[series] & mask) else np.uint32(0)
    everything = np.uint32((1 << len(bits)) - 1)
    for series in range(len(cells)):
        cells[series] = min(cells[series], np.uint32(cells[series] ^ everything))
    return cells


@kernel
def by_cell(signatures: Words, cells: Array, cell_count: int, owner: Share) -> tuple[Array, Array, Words]:
    """Sort the members of the owner's cells by cell: each cell's end, the members, up to four words of each."""
    ends = np.zeros(cell_count, np.int32)
    for index in range(len(cells)):
        ends[cells[index]] += 1
    total = turn = 0
    for cell in range(cell_count):
        size = ends[cell] * ((turn == owner.index) & (ends[cell] > 1))
        ends[cell] = total if size else -1
        total += size
        turn = turn + 1 if turn + 1 < owner.count else 0
    # Those who are left out go to a spare place, which is quicker than a branch that cannot be predicted.
    members = np.empty(total + 1, np.int32)
    for series in range(len(cells)):
        place = ends[cells[series]]
        ends[cells[series]] = place + (place >= 0)
        members[np.uint64(place + (place < 0) * (total + 1))] = series
    wide = signatures.shape[1] > 2
    heads = np.empty((total, 4 if wide else 2), np.uint64)
    for place in range(total):
        member = np.uint64(members[place])
        heads[place, 0], heads[place, 1] = signatures[member, 0], signatures[member, 1]
        if wide:
            heads[place, 2], heads[place, 3] = signatures[member, 2], signatures[member, 3]
    return ends, members[:total], heads


@inner_kernel
def _met(signatures: Words, a: int, b: int, opposed: bool, masks: Words) -> bool:
    flip = ~np.uint64(0) if opposed else np.uint64(0)
    for earlier in range(len(masks)):
        differing = np.uint64(0)
        for word in range(WORDS):
            differing |= (signatures[a, word] ^ signatures[b, word] ^ flip) & masks[earlier, word]
        if not differing:
            return True
    return False


@inner_kernel
def _head(words: Words, row: Any, wide: bool) -> Any:
    at, one = np.uint64(row) << np.uint64(2 if wide else 1), np.uint64(1)
    if wide:
        return words[at], words[at + one], words[at + one + one], words[at + one + one + one]
    return words[at], words[at + one], np.uint64(0), np.uint64(0)


@inner_kernel
def _apart(x: Any, y: Any) -> Any:
    return popcount(x[0] ^ y[0]) + popcount(x[1] ^ y[1]) + popcount(x[2] ^ y[2]) + popcount(x[3] ^ y[3])


@inner_kernel
def _compare_two(words: Words, wide: bool, first: int, end: int, bar: int, near: Ints, count: int) -> int:
    """Compare two members with each other and with the rest of their cell: two halves the loads and the loops."""
    # One unsigned comparison serves both signs.
    low, span = (128 if wide else 64) - bar + 1, np.uint64(max(0, 2 * bar - 1))
    x, y = _head(words, first, wide), _head(words, first + 1, wide)
    if np.uint64(_apart(x, y) - low) >= span:
        near[count] = first << KEY_SHIFT | first + 1
        count += 1
    for second in range(first + 2, end):
        z = _head(words, second, wide)
        if np.uint64(_apart(x, z) - low) >= span:
            near[count] = first << KEY_SHIFT | second
            count += 1
        if np.uint64(_apart(y, z) - low) >= span:
            near[count] = (first + 1) << KEY_SHIFT | second
            count += 1
    return count


@inner_kernel
def _near(cells: _Cells, part: Share, current: int, bar: int, progress: Ints, near: Ints) -> int:
    """List the places of a batch of pairs whose heads lead chance by `bar`, either way.

    `progress` has the cell to go on with, how many of its members are done, and the meetings so far.
    """
    bounds, members, words, wide = cells
    cell, done, meetings, count = progress[0], progress[1], progress[2], 0
    while cell < len(bounds) - 1 and count < _BATCH:
        first, end = bounds[np.uint64(cell)] + done + 2 * part.index, bounds[np.uint64(cell + 1)]
        if first >= end - 1 or members[np.uint64(first)] >= current:
            cell, done = cell + 1, 0
            continue
        # Two calls, so that each width is compiled with its own loop.
        if wide:
            count = _compare_two(words, True, first, end, bar, near, count)
        else:
            count = _compare_two(words, False, first, end, bar, near, count)
        done, meetings = done + 2 * part.count, meetings + 2 * (end - first) - 3
    progress[0], progress[1], progress[2] = cell, done, meetings
    return count


@inner_kernel
def _sift(whole: Words, cells: _Cells, earlier: Words, cuts: Cuts, near: Ints, keys: Ints, best: Ints) -> int:
    """Put into `keys` the pairs that are close, and have shared no cell of the `earlier` grids' masks.

    `best` has the greatest lead of two heads, that of two signatures, and the latter's key.
    """
    found, chance, cut = 0, 128 if cells.wide else 64, cuts.half if cells.wide else cuts.quarter
    for index in range(len(near)):
        first, second = near[index] >> KEY_SHIFT, near[index] & KEY_MASK
        a: Any = np.int64(cells.members[first])
        b: Any = np.int64(cells.members[second])
        if a >= cuts.current:
            continue
        head_lead = chance - _apart(_head(cells.words, first, cells.wide), _head(cells.words, second, cells.wide))
        lead = BITS // 2 - _distance(whole, a, b)
        opposed = cuts.sign < 0 or (cuts.sign == 0 and lead < 0)
        lead, head_lead = (-lead, -head_lead) if opposed else (lead, head_lead)
        best[0] = max(best[0], head_lead)
        if lead > best[1]:
            best[1], best[2] = lead, a << KEY_SHIFT | b
        if chance - head_lead <= cut and BITS // 2 - lead <= cuts.whole and not _met(whole, a, b, opposed, earlier):
            keys[found] = a << KEY_SHIFT | b
            found += 1
    return found


@kernel
def meet(signatures: Signatures, layout: tuple[Ints, Words], cuts: Cuts, task: GridTask) -> tuple[Ints, int, int, int]:
    """The close pairs whose first meeting is in the task's grid, as keys of row numbers.

    Also the number of meetings, and the closest pair's lead over chance and its key.
    """
    (whole, columns, first_words), (bits, masks), (grid, owner, part) = signatures, layout, task
    ends, members, heads = by_cell(first_words, cells_of(columns, bits[grid]), 1 << (bits.shape[1] - 1), owner)
    bounds, occupied = np.empty(len(ends) + 1, np.int32), 1
    bounds[0] = 0
    for cell in range(len(ends)):
        bounds[occupied] = ends[cell]
        occupied += ends[cell] >= 0
    cells = _Cells(bounds[:occupied], members, heads.reshape(-1), heads.shape[1] > 2)
    keys, near = np.empty(1024, np.int64), np.empty(_BATCH + 2 * len(members), np.int64)
    progress, best, found = np.zeros(3, np.int64), np.zeros(3, np.int64), 0
    least_lead = 128 - cuts.half if cells.wide else 64 - cuts.quarter
    while progress[0] < occupied - 1:
        count = _near(cells, part, cuts.current, min(least_lead, best[0] + 1), progress, near)
        keys = with_room(keys, found, count)
        found += _sift(whole, cells, masks[:grid], cuts, near[:count], keys[found:], best)
    return keys[:found], progress[2], best[1], best[2]
