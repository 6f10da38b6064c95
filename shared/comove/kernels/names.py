"""A hash table of stream names. Its cache misses overlap, where a dict has four in a row for each name."""

import numpy as np

from comove.base.arrays import Array, Ints, Words
from comove.kernels.jit import inner_kernel, loop_kernel

TOO_LONG = -1
_ODD, _ALL = np.uint64(0x9E3779B97F4A7C15), np.uint64(2**64 - 1)
_HALF, _LOW = np.uint64(32), np.uint64(2**32 - 1)


@inner_kernel
def _first(count: int, word: np.uint64) -> np.uint64:
    """So many of a word's bytes, and then zeros."""
    return word & _ALL >> np.uint64(8 * max(0, 8 - count))


@loop_kernel
def hash_names(text: Words, at: int, seed: np.uint64, spans: Ints, hashes: Words) -> None:
    """Find each of the MessagePack strings from `at` on. `text` has the eight bytes that start at each byte."""
    for name in range(len(hashes)):
        kind = int(np.uint8(text[at]))
        start, length = at + 1, kind & 0x1F
        if kind > 0xBF:
            start, length = start + (1 << kind - 0xD9), 0
            for byte in range(at + 1, start):
                length = length << 8 | int(np.uint8(text[byte]))
        at, mixed = start + length, seed + np.uint64(length)
        for offset in range(start, at, 8):
            mixed = (mixed ^ _first(at - offset, text[offset])) * _ODD
            mixed ^= mixed >> _HALF
        spans[name, 0], spans[name, 1], hashes[name] = start, at, mixed * _ODD >> _HALF


@loop_kernel
def find_or_add(
    text: Words, spans: Ints, hashes: Words, longest: int, slots: Words, known: Words, count: int, ids: Array
) -> int:
    """Give each name its id, and return how many ids there now are.

    A slot is 0, or a hash and a place in `known`. There, a name's length and id are followed by its words. `known[0]`
    is the last place in use.
    """
    mask = np.uint64(len(slots) - 1)
    for name in range(len(ids)):
        ids[name] = known[slots[hashes[name] & mask] & _LOW]  # Only to fetch them: here no name waits for another.
    for name in range(len(ids)):
        start, end, slot = spans[name, 0], spans[name, 1], hashes[name] & mask
        length, found = np.uint64(end - start), TOO_LONG
        while found < 0 and end - start <= longest:
            if not slots[slot]:
                place = np.int64(known[0]) + 1
                slots[slot] = hashes[name] << _HALF | np.uint64(place)
                known[place] = length << _HALF | np.uint64(count)
                for offset in range(start, end, 8):
                    place += 1
                    known[place] = _first(end - offset, text[offset])
                known[0], found, count = place, count, count + 1
            elif slots[slot] >> _HALF == hashes[name] and known[slots[slot] & _LOW] >> _HALF == length:
                at = np.int64(slots[slot] & _LOW)
                found = int(np.int32(known[at]))
                for offset in range(start, end, 8):
                    at += 1
                    found = found if known[at] == _first(end - offset, text[offset]) else TOO_LONG
            slot = slot + np.uint64(1) & mask
        ids[name] = found
    return count


@loop_kernel
def move_slots(slots: Words, larger: Words) -> None:
    mask = np.uint64(len(larger) - 1)
    for entry in slots:
        if entry:
            slot = entry >> _HALF & mask
            while larger[slot]:
                slot = slot + np.uint64(1) & mask
            larger[slot] = entry
