"""Sorting keys by counting, which is linear because series are numbered from 0."""

import numpy as np

from comove.base.arrays import Ints
from comove.kernels.bits import KEY_MASK, KEY_SHIFT
from comove.kernels.jit import loop_kernel


@loop_kernel
def series_count(keys: Ints) -> int:
    """At least one more than the greatest series in any key, and less than twice that."""
    bits = 0
    for index in range(len(keys)):
        bits |= keys[index]
    return (bits >> KEY_SHIFT | bits & KEY_MASK) + 1


@loop_kernel
def count_series(keys: Ints, shift: int, counts: Ints) -> None:
    """Count the keys by their second series, or with a `shift` of `KEY_SHIFT` by their first."""
    for index in range(len(keys)):
        counts[keys[index] >> shift & KEY_MASK] += 1


@loop_kernel
def scatter(keys: Ints, shift: int, places: Ints, out: Ints) -> None:
    """Put each key at the next of its series' `places`."""
    for index in range(len(keys)):
        series = keys[index] >> shift & KEY_MASK
        out[np.uint64(places[series])] = keys[index]
        places[series] += 1


@loop_kernel
def lower_first(keys: Ints, out: Ints) -> int:
    kept = 0
    for index in range(len(keys)):
        a, b = keys[index] >> KEY_SHIFT, keys[index] & KEY_MASK
        out[np.uint64(kept)] = min(a, b) << KEY_SHIFT | max(a, b)
        kept += a != b
    return kept


@loop_kernel
def merge(first: Ints, second: Ints, out: Ints) -> int:
    at, kept, one = np.uint64(0), np.uint64(0), np.uint64(1)
    for key in second:
        while at < len(first) and first[at] <= key:
            out[kept] = first[at]
            kept, at = kept + np.uint64(first[at] < key), at + one
        out[kept] = key
        kept += one
    for key in first[at:]:
        out[kept] = key
        kept += one
    return np.int64(kept)  # type: ignore[return-value]


@loop_kernel
def missing(keys: Ints, sought: Ints, out: Ints, places: Ints) -> int:
    """List and count those of `sought` that are not among `keys`, with how many of those come before each.

    Both are sorted, so each search gallops on from the last.
    """
    at = count = 0
    for key in sought:
        stride = 1
        while at + stride < len(keys) and keys[np.uint64(at + stride)] <= key:
            at, stride = at + stride, 2 * stride
        while stride := stride >> 1:
            at += stride * (keys[np.uint64(min(at + stride, len(keys) - 1))] <= key) * (at + stride < len(keys))
        out[count], places[count] = key, at + (len(keys) > 0 and keys[at] < key)
        count += not len(keys) or keys[at] != key
    return count
