"""Exact correlations of candidates, and of the pairs that are tracked from window to window."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from comove.base.arrays import Array, Floats, Ints, Words
from comove.kernels.bits import KEY_MASK, KEY_SHIFT, copy, popcount, prefetch
from comove.kernels.jit import inner_kernel, kernel, loop_kernel, vector_kernel
from comove.kernels.windows.moments import (
    DECAY,
    FRESH,
    LOADING,
    Side,
    correlate,
    correlate_four,
    standardise_one,
    two_pass_without,
    window_of,
)

# How many pairs ahead memory is asked for.
_AHEAD = 4
# So many pairs are checked together, a block of right series at a time whose windows stay in cache.
_BATCH, _CACHED_VALUES, _BLOCKS = 1 << 16, 1 << 15, 256
# A longer lag must win by more than a running r can be off by, or ties would fall differently after a restart.
LAG_TIE = 1e-10


class Thresholds(NamedTuple):
    """`sign` is 1, -1, or 0 for both. Closer than `doubt` to either level, an r is computed afresh by two passes."""

    sign: int
    threshold: float
    release: float
    doubt: float


class Verified(NamedTuple):
    """Sorted keys, and their r. NaN is an r that is not known, or whose pair sits out."""

    keys: Ints
    correlations: Floats


class Room(NamedTuple):
    """What one thread's `check` works in. It leaves a bit in `reaching` for each pair that reaches the threshold."""

    windows: Floats
    places: Array
    reaching: Words


def room_for(window: int, pairs: int) -> Room:
    places = np.empty((2, min(pairs, _BATCH) + _BLOCKS + 1), np.uint32)
    return Room(np.empty((3, window)), places, np.empty(-(-pairs // 64), np.uint64))


@kernel
def strength(r: float, sign: int) -> float:
    return r * sign if sign else abs(r)


@loop_kernel
def merge(known: Verified, candidates: Ints, sign: int, keep: float, out: Verified) -> int:
    """Fill `out` with the candidates, and the known pairs that are not weaker than `keep`. Returns their number."""
    keys, r = known
    one, at, kept = np.uint64(1), np.uint64(0), np.uint64(0)
    for index in range(len(candidates) + 1):
        key = candidates[index] if index < len(candidates) else 2**63 - 1
        while at < len(keys) and keys[at] < key:
            if strength(r[at], sign) >= keep:
                out.keys[kept], out.correlations[kept] = keys[at], r[at]
                kept += one
            at += one
        if index < len(candidates):
            is_known = at < len(keys) and keys[at] == key
            out.keys[kept], out.correlations[kept] = key, r[at] if is_known else np.nan
            kept, at = kept + one, at + np.uint64(is_known)
    return np.int64(kept)  # type: ignore[return-value]


@loop_kernel
def insert(known: Verified, new: Ints, places: Ints, out: Verified) -> None:
    """Fill `out`, which may begin with them, with the known pairs, and each `new` one after so many of those."""
    stop = len(known.keys)
    for index in range(len(new), -1, -1):
        start = places[index - 1] if index else 0
        copy(out.keys, start + index, known.keys, start, stop - start)
        copy(out.correlations, start + index, known.correlations, start, stop - start)
        if index:
            out.keys[start + index - 1], out.correlations[start + index - 1], stop = new[index - 1], np.nan, start


@inner_kernel
def _members(key: int) -> tuple[int, int]:
    return (key >> KEY_SHIFT) & KEY_MASK, key & KEY_MASK


@inner_kernel
def _fetch(values: Floats, key: int) -> None:
    for offset in range(0, min(values.shape[1], 64), 8):
        prefetch(values, (key & KEY_MASK) * values.shape[1] + offset)


@vector_kernel
def _gain(left: Floats, a: int, right: Floats, b: int) -> float:
    every = np.uint64(left.shape[1] // 2)
    total = 0.0
    for index in range(every):
        total += left[a, index] * right[b, index] - left[a, every + index] * right[b, every + index]
    return total


@loop_kernel
def follow(left: Side, right: Side, pairs: Verified) -> None:
    """Bring each r from the last evaluation to this one. It becomes NaN unless both series were updated."""
    (keys, r), ours, theirs = pairs, left.change, right.change
    if ours.shape[1] == 2:
        for index in range(len(keys)):
            a, b = _members(keys[index])
            decay = left.moments[a, DECAY] * right.moments[b, DECAY]
            r[index] = r[index] * decay + (ours[a, 0] * theirs[b, 0] - ours[a, 1] * theirs[b, 1]) if decay else np.nan
        return
    for index in range(len(keys)):
        if not math.isnan(r[index]):
            _fetch(theirs, keys[np.uint64(min(index + _AHEAD, len(keys) - 1))])
            a, b = _members(keys[index])
            decay = left.moments[a, DECAY] * right.moments[b, DECAY]
            r[index] = r[index] * decay + _gain(ours, a, theirs, b) if decay else np.nan


@inner_kernel
def _classify(r: Floats, word: int, levels: Thresholds) -> tuple[Any, Any]:
    """Of 64 pairs, a bit for each that is unknown or in doubt, and one for each that reaches the threshold."""
    some, unclear, reaching = r[64 * word : 64 * word + 64], np.uint64(0), np.uint64(0)
    for index in range(len(some)):
        size = strength(some[index], levels.sign)
        is_clear = (abs(size - levels.threshold) >= levels.doubt) & (abs(size - levels.release) >= levels.doubt)
        unclear |= np.uint64(not is_clear) << np.uint64(index)
        reaching |= np.uint64(size >= levels.threshold) << np.uint64(index)
    return unclear, reaching


@inner_kernel
def _lowest(word: int, bits: Any) -> Any:
    return np.uint64(64 * word) + trailing_zeros(bits)


@inner_kernel
def _by_block(keys: Ints, shift: int, room: Array, count: int) -> None:
    """Sort the first row's `count` places into the second, by the block of their right series."""
    ends = room[0, -_BLOCKS - 1 :]
    for block in range(len(ends)):
        ends[block] = 0
    for index in range(count):
        ends[(keys[room[0, index]] >> shift & _BLOCKS - 1) + 1] += 1
    for block in range(_BLOCKS):
        ends[block + 1] += ends[block]
    for index in range(count):
        block = keys[room[0, index]] >> shift & _BLOCKS - 1
        room[1, ends[block]] = room[0, index]
        ends[block] += 1


@loop_kernel
def _correlate_plain(left: Side, right: Side, pairs: Verified, places: Array) -> None:
    """Four pairs of one series at a time, which share its loads and keep four windows on their way from memory."""
    (keys, r), done, last = pairs, 0, len(places) - 1
    while done <= last:
        p0, p1 = places[np.uint64(done)], places[np.uint64(min(done + 1, last))]
        p2, p3 = places[np.uint64(min(done + 2, last))], places[np.uint64(min(done + 3, last))]
        a = _members(keys[p0])[0]
        p1 = p1 if keys[p1] >> KEY_SHIFT == a else p0
        p2 = p2 if keys[p2] >> KEY_SHIFT == a and p1 != p0 else p1
        p3 = p3 if keys[p3] >> KEY_SHIFT == a and p2 != p1 else p2
        others = keys[p0] & KEY_MASK, keys[p1] & KEY_MASK, keys[p2] & KEY_MASK, keys[p3] & KEY_MASK
        r[p0], r[p1], r[p2], r[p3] = correlate_four(
            left.ring.values, left.moments, a, right.ring.values, right.moments, others
        )
        done += 1 + (p1 != p0) + (p2 != p1) + (p3 != p2)


@inner_kernel
def _correlate(left: Side, right: Side, pairs: Verified, room: Room, count: Any) -> None:
    """The pairs at the first `count` of the room's places."""
    (keys, r), (scratch, places, _), standardised_row = pairs, room, -1
    if not (left.ring.lag or right.ring.lag or left.moments.shape[1] > LOADING):
        shift = int(math.log2(1 + _CACHED_VALUES / scratch.shape[1]))
        rows = (keys[places[0, count - 1]] >> KEY_SHIFT) - (keys[places[0, 0]] >> KEY_SHIFT) + 1
        is_crowded = count >> 4 > rows * (len(right.status) >> shift) > 2 * rows
        if is_crowded:
            _by_block(keys, shift, places, count)
        _correlate_plain(left, right, pairs, places[np.int64(is_crowded), :count])
        return
    for place in places[0, :count]:
        a, b = _members(keys[place])
        if a != standardised_row:
            standardise_one(window_of(left.ring, a, scratch[1]), left.moments[a], left.factor, scratch[0])
            standardised_row = a
        r[place] = correlate(scratch[0], window_of(right.ring, b, scratch[2]), right.moments[b], right.factor)


@loop_kernel
def check(left: Side, right: Side, levels: Thresholds, pairs: Verified, room: Room) -> int:
    """Take from the windows each r that is unknown or in doubt, and count those that reach the threshold."""
    (keys, r), (scratch, places, reaching), total = pairs, room, 0
    for first in range(0, len(reaching), _BATCH // 64):
        words, count, is_clear = range(first, min(len(reaching), first + _BATCH // 64)), np.uint64(0), True
        for word in words:
            unclear, reaching[word] = _classify(r, word, levels)
            while unclear:
                places[0, count] = place = _lowest(word, unclear)
                a, b = _members(keys[place])
                if max(left.status[a], right.status[b]) <= FRESH:
                    count, is_clear = count + np.uint64(math.isnan(r[place])), False
                unclear &= unclear - np.uint64(1)
        if count:
            _correlate(left, right, pairs, room, np.int64(count))
        for word in words:
            if not is_clear:
                unclear, reaching[word] = _classify(r, word, levels)
                while unclear:
                    place = _lowest(word, unclear)
                    if not math.isnan(r[place]):
                        a, b = _members(keys[place])
                        x, y = window_of(left.ring, a, scratch[1]), window_of(right.ring, b, scratch[2])
                        r[place] = two_pass_without(x, left.factor, y, right.factor)
                        reaching[word] = _classify(r, word, levels)[1]
                    unclear &= unclear - np.uint64(1)
            total += popcount(reaching[word])
    return total


@loop_kernel
def prefer(r: Floats, lag: int, sign: int, best: Floats, lags: Ints) -> None:
    """Where `r` beats the `best` so far, take it and its `lag`."""
    for index in range(len(r)):
        wins = strength(r[index], sign) > strength(best[index], sign) + LAG_TIE
        wins |= math.isnan(best[index]) & (not math.isnan(r[index]))
        best[index], lags[index] = r[index] if wins else best[index], lag if wins else lags[index]


@loop_kernel
def strongest(r: Floats, sign: int) -> int:
    """The place of the first of the strongest, or -1 if all are NaN."""
    place, most = -1, -np.inf
    for index in range(len(r)):
        if strength(r[index], sign) > most:
            place, most = index, strength(r[index], sign)
    return place


@loop_kernel
def crossings(pairs: Verified, were_open: Ints, levels: Thresholds, forming: Ints, closing: Ints) -> tuple[int, int]:
    """List and count the places of the pairs that newly reach the threshold, and of open ones that fall short."""
    (keys, r), at, formed, closed = pairs, np.uint64(0), 0, 0
    for index in range(len(keys)):
        was_open = at < len(were_open) and were_open[at] == keys[index]
        at += np.uint64(was_open)
        if (strength(r[index], levels.sign) >= (levels.release if was_open else levels.threshold)) != was_open:
            if was_open:
                closing[closed], closed = index, closed + 1
            else:
                forming[formed], formed = index, formed + 1
    return formed, closed


@loop_kernel
def select(pairs: Verified, reaching: Words, a: Ints, b: Ints, r: Floats) -> None:
    """Fill `a`, `b` and `r` with the pairs that have a bit in `reaching`."""
    found = np.uint64(0)
    for word in range(len(reaching)):
        bits = reaching[word]
        while bits:
            place = _lowest(word, bits)
            a[found], b[found] = _members(pairs.keys[place])
            r[found] = max(-1.0, min(1.0, pairs.correlations[place]))
            found, bits = found + np.uint64(1), bits & bits - np.uint64(1)


@kernel
def recompute(left: Floats, right: Floats, keys: Ints, factor: Floats | None = None) -> Floats:
    out = np.empty(len(keys))
    for index in range(len(keys)):
        out[index] = two_pass_without(left[keys[index] >> KEY_SHIFT], factor, right[keys[index] & KEY_MASK], factor)
    return out
