"""Pairs as sortable integers."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from comove.base.arrays import Array, Ints
from comove.base.threads import run_tasks, thread_count
from comove.kernels import keys as kernels
from comove.kernels.bits import KEY_MASK, KEY_SHIFT

NO_KEYS: Ints = np.empty(0, np.int64)
SAMPLE = 256
_WORTH_COUNTING = 20_000


def to_keys(a: Array, b: Array) -> Ints:
    return np.asarray(a.astype(np.int64) << KEY_SHIFT | b)


def from_keys(keys: Ints) -> tuple[Ints, Ints]:
    return keys >> KEY_SHIFT, keys & KEY_MASK


def renumbered(keys: Ints, ids: Ints) -> Ints:
    """The same pairs, with series `i` called `ids[i]`."""
    a, b = from_keys(keys)
    return to_keys(ids[a], ids[b])


def joined(parts: Sequence[Array]) -> Array:
    """Concatenated, on every thread. Of no parts, it is no keys."""
    if len(parts) <= 1:
        return parts[0] if parts else NO_KEYS
    ends = list(accumulate(map(len, parts), initial=0))
    out = np.empty(ends[-1], parts[0].dtype)
    run_tasks(lambda part: np.copyto(out[ends[part] : ends[part + 1]], parts[part]), range(len(parts)), 2 * len(out))
    return out


def in_order(parts: Sequence[Ints]) -> Ints:
    """All the keys, sorted. Many keys of few series are sorted by counting, on every thread."""
    keys = joined(parts)
    if len(keys) < _WORTH_COUNTING or (series := kernels.series_count(keys)) > len(keys):
        return np.sort(keys)
    return _by_series(_by_series(keys, 0, series), KEY_SHIFT, series)


def _by_series(keys: Ints, shift: int, series: int) -> Ints:
    chunks = np.array_split(keys, min(thread_count(), len(keys) // series))
    counts, out, tasks = np.zeros((len(chunks), series), np.int64), np.empty(len(keys), np.int64), range(len(chunks))
    run_tasks(lambda chunk: kernels.count_series(chunks[chunk], shift, counts[chunk]), tasks, 2 * len(keys))
    places = np.ascontiguousarray(np.cumsum(counts.T).reshape(series, -1).T - counts)
    run_tasks(lambda chunk: kernels.scatter(chunks[chunk], shift, places[chunk], out), tasks, 6 * len(keys))
    return out


def union(*parts: Ints) -> Ints:
    """Sorted, without repeats. Several times faster than `np.unique`, which hashes."""
    keys = in_order(parts)
    return keys.compress(np.diff(keys, prepend=-1) != 0)


def merged(first: Ints, second: Ints) -> Ints:
    """The `union` of keys that are each sorted, and without repeats."""
    if not len(first) or not len(second):
        return first if len(first) else second
    out = np.empty(len(first) + len(second), np.int64)
    return out[: kernels.merge(first, second, out)]


def missing_from(keys: Ints, sought: Ints) -> tuple[Ints, Ints]:
    """Those of `sought` that are not among `keys`, and where they belong there. Both are sorted."""
    out, places = np.empty((2, len(sought)), np.int64)
    count = kernels.missing(keys, sought, out, places)
    return out[:count], places[:count]


def lower_first(keys: Ints) -> Ints:
    """Pairs within one window as `a < b`, without those of a series with itself."""
    out = np.empty(len(keys), np.int64)
    return out[: kernels.lower_first(keys, out)]


def places_in(keys: Ints, sought: Ints) -> Ints:
    """Where each of `sought` is among the sorted `keys`, or -1."""
    places = np.searchsorted(keys, sought)
    return np.where(keys.take(places, mode="clip") == sought, places, -1) if len(keys) else np.full(len(sought), -1)


def sample_rows(count: int) -> Ints:
    """A few rows, picked so that neither neighbours nor a stride in their order bias the sample."""
    if count <= SAMPLE:
        return np.arange(count)
    return np.arange(SAMPLE) * count // SAMPLE + np.arange(SAMPLE) ** 2 * 7919 % (count // SAMPLE)
