"""The inner loops of the pair peers. They handle no gaps, spikes or drift, and so do less than comove's."""

import math

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from comove.base.arrays import Array, Floats, Ints, Singles

_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy", "_nrt": False}
fast = numba.njit(**_OPTIONS, fastmath=True)

# Columns of `state`: the mean, one over the centred window's length, and the same for the first window.
MEAN, SCALE, UNIT = range(3)
# Closer than this to the threshold, a float32 r cannot say whether a pair qualifies.
MARGIN = 1e-4


@fast
def write_ring(block: Floats, position: int, ring: Floats, start: int, stop: int) -> None:
    for series in range(start, stop):
        place = position
        for step in range(len(block)):
            ring[series, np.uint64(place)] = block[step, series]
            place = place + 1 if place + 1 < ring.shape[1] else 0


@fast
def standardise(ring: Floats, state: Floats, unit: Singles, start: int, stop: int) -> None:
    length = ring.shape[1]
    for series in range(start, stop):
        values, total, squares = ring[series], 0.0, 0.0
        for step in range(length):
            total += values[step] - values[0]
            squares += (values[step] - values[0]) ** 2
        mean, squares = values[0] + total / length, squares - total * total / length
        scale = 1 / math.sqrt(squares) if squares > 0 else 0.0
        state[series, MEAN], state[series, SCALE], state[series, UNIT] = mean, scale, scale if scale else 1.0
        for step in range(length):
            unit[series, step] = (values[step] - mean) * scale


@fast
def slide(block: Floats, position: int, ring: Floats, state: Floats, change: Floats, start: int, stop: int) -> None:
    """Take a block. `change` gets what entered and left, centred and in the units of the first window."""
    every, length = len(block), ring.shape[1]
    for series in range(start, stop):
        moved, place, shift = change[series], position, 0.0
        for step in range(every):
            moved[step], moved[every + step] = block[step, series], ring[series, np.uint64(place)]
            ring[series, np.uint64(place)] = block[step, series]
            shift += (moved[step] - moved[every + step]) / length
            place = place + 1 if place + 1 < length else 0
        middle, unit, scale = state[series, MEAN] + shift / 2, state[series, UNIT], state[series, SCALE]
        squares = (unit / scale) ** 2 if scale else 0.0
        for step in range(2 * every):
            moved[step] = (moved[step] - middle) * unit
            squares += moved[step] ** 2 if step < every else -(moved[step] ** 2)
        state[series, MEAN] += shift
        state[series, SCALE] = unit / math.sqrt(squares) if squares > 1e-12 else 0.0


@fast
def add_one_step(sums: Singles, rows: Singles, entered: Singles, left: Singles) -> None:
    for row in range(len(sums)):
        gained, lost = rows[row, 0], rows[row, 1]
        for column in range(sums.shape[1]):
            sums[row, column] += gained * entered[column] - lost * left[column]


@fast
def collect(
    tile: Singles, levels: Singles, scales: Singles, top: int, left: int, keys: Ints, values: Singles, used: int
) -> int:
    """Append the entries above the diagonal with `|entry| * scales[column] >= levels[row]`."""
    found = np.uint64(used)
    for row in range(len(tile)):
        entries, level, hits = tile[row], levels[row], np.int32(0)
        for column in range(len(entries)):
            hits |= np.int32(abs(entries[column]) * scales[column] >= level)
        if not hits:
            continue
        for start in range(max(0, top + row + 1 - left), len(entries), 64):
            some, factors, bits = entries[start : start + 64], scales[start : start + 64], np.uint64(0)
            for column in range(len(some)):
                bits |= np.uint64(abs(some[column]) * factors[column] >= level) << np.uint64(column)
            while bits:
                column = trailing_zeros(bits)
                keys[found], values[found] = (top + row) << 32 | (left + start + np.int64(column)), some[column]
                found += np.uint64(1)
                bits &= bits - np.uint64(1)
    return np.int64(found)


@fast
def by_row(keys: Ints, values: Singles, top: int, starts: Ints, sorted_keys: Ints, sorted_values: Array) -> None:
    for index in range(len(keys)):
        starts[np.uint64((keys[index] >> 32) - top + 1)] += 1
    for row in range(len(starts) - 1):
        starts[row + 1] += starts[row]
    for index in range(len(keys)):
        row = np.uint64((keys[index] >> 32) - top)
        sorted_keys[np.uint64(starts[row])], sorted_values[np.uint64(starts[row])] = keys[index], values[index]
        starts[row] += 1


@fast
def _centred_product(ring: Floats, state: Floats, a: int, b: int) -> float:
    total, mean_a, mean_b = 0.0, state[a, MEAN], state[b, MEAN]
    for step in range(ring.shape[1]):
        total += (ring[a, step] - mean_a) * (ring[b, step] - mean_b)
    return total


@fast
def settle(ring: Floats, state: Floats, threshold: float, keys: Ints, r: Floats) -> None:
    """Recompute in float64 the r that lie near the threshold."""
    for index in range(len(keys)):
        if abs(r[index]) < threshold + MARGIN:
            a, b = keys[index] >> 32, keys[index] & 0xFFFFFFFF
            r[index] = _centred_product(ring, state, a, b) * state[a, SCALE] * state[b, SCALE]


@fast
def follow(
    ring: Floats, state: Floats, change: Floats, known: Ints, known_sums: Floats, keys: Ints, sums: Floats, r: Floats
) -> None:
    """Give `keys` their float64 sums and r: by an update if they are `known`, or else from the window."""
    every, at = np.uint64(change.shape[1] // 2), 0
    for index in range(len(keys)):
        key = keys[index]
        a, b = np.uint64(key >> 32), np.uint64(key & 0xFFFFFFFF)
        while at < len(known) and known[np.uint64(at)] < key:
            at += 1
        if at < len(known) and known[np.uint64(at)] == key:
            total = 0.0
            for step in range(every):
                total += change[a, step] * change[b, step] - change[a, every + step] * change[b, every + step]
            sums[index] = known_sums[np.uint64(at)] + total / (state[a, UNIT] * state[b, UNIT])
        else:
            sums[index] = _centred_product(ring, state, a, b)
        r[index] = sums[index] * state[a, SCALE] * state[b, SCALE]


@fast
def count_reaching(r: Floats, threshold: float) -> int:
    count = 0
    for index in range(len(r)):
        count += abs(r[index]) >= threshold
    return count


@fast
def select(keys: Ints, r: Floats, threshold: float, a: Ints, b: Ints, correlation: Floats) -> None:
    found = index = np.uint64(0)
    while found < len(a):
        a[found], b[found], correlation[found] = keys[index] >> 32, keys[index] & 0xFFFFFFFF, r[index]
        found += np.uint64(abs(r[index]) >= threshold)
        index += np.uint64(1)
