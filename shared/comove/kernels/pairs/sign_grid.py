"""Meetings of signatures in the cells of the sign grid."""

from typing import Any, NamedTuple

import numpy as np

from comove.base.arrays import Array, Ints, Words
from comove.kernels.bits import KEY_MASK, KEY_SHIFT, WORD_LANES, distances_beyond, popcount, with_room
from comove.kernels.jit import inner_kernel, kernel

WORDS = 8
BITS = 64 * WORDS
_BATCH = 64
# The bits in which two heads differ by chance.
_CHANCE = BITS // 4


class Cuts(NamedTuple):
    """The most bits in which a candidate may differ, in the signature's first half and in all of it.

    At least one of a pair must be among the first `current` signatures.
    """

    half: int
    whole: int
    sign: int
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
    """`columns` is `whole` transposed, in 32-bit words. Series that meet compare `heads` first: their first halves."""

    whole: Words
    columns: Array
    heads: Words


class _Cells(NamedTuple):
    """Cell `c` has `members[bounds[c] : bounds[c + 1]]`. `words` has a row for each word of their heads.

    Each row has `WORD_LANES` spare places at its end.
    """

    bounds: Array
    members: Array
    words: Words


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
def by_cell(cells: Array, cell_count: int, owner: Share) -> tuple[Array, Array]:
    """Sort the members of the owner's cells by cell: each cell's end, and the members."""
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
    return ends, members[:total]


@kernel
def _gathered(heads: Words, members: Array) -> Words:
    words = np.empty((heads.shape[1], len(members) + WORD_LANES), np.uint64)
    for place in range(len(members)):
        member = np.uint64(members[place])
        words[0, place], words[1, place] = heads[member, 0], heads[member, 1]
        words[2, place], words[3, place] = heads[member, 2], heads[member, 3]
    return words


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
def _head(words: Words, place: int) -> Any:
    at = np.uint64(place)
    return words[0, at], words[1, at], words[2, at], words[3, at]


@inner_kernel
def _apart(x: Any, y: Any) -> Any:
    return popcount(x[0] ^ y[0]) + popcount(x[1] ^ y[1]) + popcount(x[2] ^ y[2]) + popcount(x[3] ^ y[3])


@inner_kernel
def _compare_two(words: Words, first: int, end: int, bar: int, near: Ints, count: int) -> int:
    """Compare the heads of two neighbours with the rest of their cell: two halves the loads and the loops."""
    x, y = _head(words, first), _head(words, first + 1)
    # One unsigned comparison serves both signs.
    low, span, later = _CHANCE - bar + 1, max(0, 2 * bar - 1), ~(1 << WORD_LANES)
    for second in range(first + 1, end, WORD_LANES):
        hits = (
            distances_beyond(words, second, x, low, span) | distances_beyond(words, second, y, low, span) << WORD_LANES
        )
        hits, later = hits & later, -1
        while hits:
            member, lane = divmod(popcount(np.uint64((hits & -hits) - 1)), WORD_LANES)
            near[np.uint64(count)] = (first + member) << KEY_SHIFT | second + lane
            count, hits = count + (second + lane < end), hits & (hits - 1)
    return count


@inner_kernel
def _near(cells: _Cells, part: Share, current: int, bar: int, progress: Ints, near: Ints) -> int:
    """List the places of a batch of pairs whose heads lead chance by `bar`, either way.

    `progress` has the cell to go on with, how many of its members are done, and the meetings so far.
    """
    bounds, members, words = cells
    cell, done, meetings, count = progress[0], progress[1], progress[2], 0
    while cell < len(bounds) - 1 and count < _BATCH:
        first, end = bounds[np.uint64(cell)] + done + 2 * part.index, bounds[np.uint64(cell + 1)]
        if first >= end - 1 or members[np.uint64(first)] >= current:
            cell, done = cell + 1, 0
            continue
        count = _compare_two(words, first, end, bar, near, count)
        done, meetings = done + 2 * part.count, meetings + 2 * (end - first) - 3
    progress[0], progress[1], progress[2] = cell, done, meetings
    return count


@inner_kernel
def _sift(whole: Words, cells: _Cells, earlier: Words, cuts: Cuts, near: Ints, keys: Ints, best: Ints) -> int:
    """Put into `keys` the pairs that are close, and have shared no cell of the `earlier` grids' masks.

    `best` has the greatest lead of two heads, that of two signatures, and the latter's key.
    """
    found = 0
    for index in range(len(near)):
        first, second = near[index] >> KEY_SHIFT, near[index] & KEY_MASK
        a: Any = np.int64(cells.members[first])
        b: Any = np.int64(cells.members[second])
        if a >= cuts.current:
            continue
        head_lead = _CHANCE - _apart(_head(cells.words, first), _head(cells.words, second))
        lead = BITS // 2 - _distance(whole, a, b)
        opposed = cuts.sign < 0 or (cuts.sign == 0 and lead < 0)
        lead, head_lead = (-lead, -head_lead) if opposed else (lead, head_lead)
        best[0] = max(best[0], head_lead)
        if lead > best[1]:
            best[1], best[2] = lead, a << KEY_SHIFT | b
        is_close = _CHANCE - head_lead <= cuts.half and BITS // 2 - lead <= cuts.whole
        if is_close and not _met(whole, a, b, opposed, earlier):
            keys[found] = a << KEY_SHIFT | b
            found += 1
    return found


@kernel
def meet(signatures: Signatures, layout: tuple[Ints, Words], cuts: Cuts, task: GridTask) -> tuple[Ints, int, int, int]:
    """The close pairs whose first meeting is in the task's grid, as keys of row numbers.

    Also the number of meetings, and the closest pair's lead over chance and its key.
    """
    (whole, columns, heads), (bits, masks), (grid, owner, part) = signatures, layout, task
    ends, members = by_cell(cells_of(columns, bits[grid]), 1 << (bits.shape[1] - 1), owner)
    bounds, occupied = np.empty(len(ends) + 1, np.int32), 1
    bounds[0] = 0
    for cell in range(len(ends)):
        bounds[occupied] = ends[cell]
        occupied += ends[cell] >= 0
    cells = _Cells(bounds[:occupied], members, _gathered(heads, members))
    keys, near = np.empty(1024, np.int64), np.empty(_BATCH + 2 * len(members) + 1, np.int64)
    progress, best, found = np.zeros(3, np.int64), np.zeros(3, np.int64), 0
    least_lead = _CHANCE - cuts.half
    while progress[0] < occupied - 1:
        count = _near(cells, part, cuts.current, min(least_lead, best[0] + 1), progress, near)
        keys = with_room(keys, found, count)
        found += _sift(whole, cells, masks[:grid], cuts, near[:count], keys[found:], best)
    return keys[:found], progress[2], best[1], best[2]
