"""Other ways to find a window's discord. They use comove's own kernels wherever that makes them faster."""

import numpy as np
from numba import njit

from comove.base.arrays import Floats, Ints
from comove.discords.monitor import window_of_holes
from comove.discords.settings import checked_metric
from comove.kernels.discords import sliding
from comove.kernels.discords.distance import NO_NEIGHBOR, PLACE_BITS, Metric, neighbor_of
from comove.kernels.discords.search import OPEN, SETTLED, Scope, distance_to_nearest, farthest, search

_WORD_LENGTH = 4
_QUARTILES = np.array([-0.6745, 0.0, 0.6745])


class OneNeighbor:
    """SDM's scan and early abandoning, but no second neighbour to fall back on when the first expires."""

    def __init__(self, length: int, window: int) -> None:
        self._metric = tuple(checked_metric(length, 0, 0, True))
        self._window = tuple(window_of_holes(length, window, 1))
        self.distance = np.nan

    def update(self, value: float) -> None:
        self.distance = _one_neighbor_step(value, self._window, self._metric)


@njit(error_model="numpy")
def _one_neighbor_step(value: float, arrays: tuple, settings: tuple) -> float:
    window, metric = sliding.Window(*arrays), Metric(*settings)
    shapes, nearest, status = window.shapes, window.keys[sliding.NEAREST], window.status
    filled = window.counters[sliding.FILLED]
    scope = sliding.take_in(window, metric, nearest, value, 0.0)
    if window.counters[sliding.STEPS] < scope.stop - scope.first + metric.length - 1:
        return np.nan
    scope = Scope(scope.first, scope.stop, False, 0.0)
    discord, key = window.ranked[0, 0], window.ranked[1, 0]
    upset = discord < scope.first or window.counters[sliding.FILLED] <= filled or nearest[discord] != key
    upset = upset or nearest[scope.stop - 1] > key
    for start in range(scope.first, scope.stop, 256):
        stop = min(start + 256, scope.stop)
        if not _any_expired(nearest, scope.first, start, stop):
            continue
        for one in range(start, stop):
            if neighbor_of(nearest[one], one) < scope.first:
                nearest[one], status[one] = NO_NEIGHBOR, OPEN
                if not upset and search(shapes, metric, nearest, scope, one, key >> PLACE_BITS):
                    status[one], upset = SETTLED, True
                upset = upset or one == discord
    if upset:
        discord = window.ranked[0, 0] = farthest(shapes, metric, nearest, status, scope)
        window.ranked[1, 0] = nearest[discord]
    return distance_to_nearest(shapes, metric, nearest, discord)


@njit
def _any_expired(nearest: Ints, first: int, start: int, stop: int) -> bool:
    expired = 0
    for one in range(np.uint64(start), np.uint64(stop)):
        expired += neighbor_of(nearest[one], np.int64(one)) < first
    return expired > 0


class HotSax:
    """HOT SAX, run again on every window. Normalised subsequences and their words are kept between runs."""

    def __init__(self, length: int, window: int) -> None:
        self._recent = np.zeros(length)
        self._shapes = np.zeros((window - length + 1, length))
        self._words = np.zeros(len(self._shapes), np.int64)
        self._shuffled = np.random.default_rng(0).permutation(len(self._shapes))
        self._steps = 0
        self.distance = np.nan

    def append(self, value: float) -> None:
        _append_shape(value, self._recent, self._shapes, self._words, self._steps % len(self._shapes))
        self._steps += 1

    def update(self, value: float) -> None:
        self.append(value)
        self.distance = _hot_sax(self._shapes, self._words, self._shuffled, self._steps % len(self._shapes))


@njit(error_model="numpy")
def _append_shape(value: float, recent: Floats, shapes: Floats, words: Ints, row: int) -> None:
    for step in range(len(recent) - 1):
        recent[step] = recent[step + 1]
    recent[-1] = value
    mean, deviation = recent.mean(), recent.std()
    for step in range(len(recent)):
        shapes[row, step] = (recent[step] - mean) / deviation if deviation else 0.0
    words[row] = 0
    for letter in range(_WORD_LENGTH):
        part = shapes[row, letter * len(recent) // _WORD_LENGTH : (letter + 1) * len(recent) // _WORD_LENGTH]
        words[row] = 4 * words[row] + (part.mean() > _QUARTILES).sum()


@njit(fastmath=True)
def _abandoning_distance(shapes: Floats, one: int, other: int, limit: float) -> float:
    total, length = 0.0, shapes.shape[1]
    for start in range(0, length, 32):
        for step in range(np.uint64(start), np.uint64(min(start + 32, length))):
            total += (shapes[np.uint64(one), step] - shapes[np.uint64(other), step]) ** 2
        if total >= limit:
            break
    return total


@njit
def _hot_sax(shapes: Floats, words: Ints, shuffled: Ints, oldest: int) -> float:
    """Rare words first in the outer loop; the same word first in the inner one; the rest at random."""
    count, length = shapes.shape
    sizes = np.bincount(words, minlength=4**_WORD_LENGTH)
    starts = np.zeros(len(sizes), np.int64)
    filled = 0
    for word in np.argsort(sizes):
        starts[word] = filled
        filled += sizes[word]
    by_word, ends = np.empty(count, np.int64), starts.copy()
    for row in shuffled:
        by_word[ends[words[row]]] = row
        ends[words[row]] += 1
    age = (np.arange(count) - oldest) % count
    bounds = np.full(count, 1e300)  # Each distance also bounds the other subsequence, which may spare its turn.
    best = 0.0
    for one in by_word:
        word = words[one]
        for turn in range(sizes[word] + count):
            if bounds[one] <= best:
                break
            other = by_word[starts[word] + turn] if turn < sizes[word] else shuffled[turn - sizes[word]]
            if abs(age[one] - age[other]) >= length:
                limit = bounds[one]
                squared = _abandoning_distance(shapes, one, other, limit)
                if squared < limit:
                    bounds[one], bounds[other] = squared, min(bounds[other], squared)
        best = max(best, bounds[one])
    return np.sqrt(best)
