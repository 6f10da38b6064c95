"""Every pair of a small set of series, many windows at a time. Any filter would cost more than it saves."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.threads import serial_blas
from comove.kernels.pairs.small_set import reaching, verify_all
from comove.kernels.pairs.support import workspace_for
from comove.kernels.pairs.verify import room_for
from comove.pairs.filters.settings import PairSettings
from comove.pairs.matrices import Batches, Found
from comove.pairs.results import PairSummary, Run
from comove.pairs.verifier import thresholds_for
from comove.pairs.watch import directions_of
from comove.windows.keys import from_keys, lower_first, to_keys
from comove.windows.settings import SIGNS
from comove.windows.window import Window

# In multiplications: what a filter's fixed cost for a window is worth, and the most to spend on a first window.
_MOST_PER_WINDOW, _MOST_AT_FIRST = 5e5, 2e8
_CELLS_AT_ONCE = 1 << 17
# In nanoseconds for each lag: the engine's calls for a window.
_CALLS = 4e4
# BLAS would spread a product of more multiplications over threads of its own, which spin while the cores are busy.
_MOST_AFRESH, _THREADED_PRODUCT = 100, 2e5
_NO_LAGS = np.empty((0, 0), np.int64)


def all_pairs(settings: PairSettings, window: Window, windows: int = 2) -> "AllPairs | None":
    """For a set that is small enough, and is to have so many `windows`."""
    pairs = math.comb(len(window), 2)
    each = 30 + (2 * settings.every if settings.slides else settings.window // 2)
    is_plain = settings.method == "auto" and not (settings.max_lag or settings.factors or settings.is_derived)
    is_small = 0 < pairs * each <= _MOST_PER_WINDOW and pairs * settings.window <= _MOST_AT_FIRST
    return AllPairs(settings, window) if is_plain and is_small and windows > 1 else None


def all_pairs_afresh(settings: PairSettings, window: Window) -> "AllPairsAfresh | None":
    """For a small set with lags, factors or ranks. Only the verifier judges support."""
    series = len(window)
    is_cheap = (settings.max_lag or settings.factors) and series * settings.window * (1 + series / 50) <= _CALLS
    suits = settings.method == "auto" and not settings.support and (is_cheap or settings.is_derived or settings.min_lag)
    return AllPairsAfresh(settings, window) if suits and 1 < series <= _MOST_AFRESH else None


def pairs_across(settings: PairSettings, window: Window, against: Flags, watch: Ints) -> "AllPairs | None":
    """If one side is so small that updating every pair across costs less than standardising each window."""
    is_plain = settings.slides and not settings.max_lag and settings.remove is None
    is_small = min(against.sum(), (~against).sum()) * (6 + 2 * settings.every) <= settings.window
    is_watched = (against[watch[:, 0]] != against[watch[:, 1]]).all()
    return AllPairs(settings, window, against) if is_plain and is_small and is_watched else None


def _across(against: Flags) -> Ints:
    return np.sort(lower_first(to_keys(np.flatnonzero(against)[:, None], np.flatnonzero(~against)).ravel()))


class Windows(NamedTuple):
    """Consecutive ones, with a row for each: every pair's r, the series' statuses, and which pairs have support.

    Without any `lags`, all are 0.
    """

    steps: Ints
    r: Floats
    statuses: Array
    supported: Flags | None = None
    lags: Ints = _NO_LAGS


class AllPairs:
    """Runs the verifier's kernel on all pairs, or on all those across `against`. It takes over the window's `feed`."""

    def __init__(self, settings: PairSettings, window: Window, against: Flags | None = None) -> None:
        self._window, self._every = window, settings.every
        self.keys = to_keys(*np.triu_indices(len(window), 1)) if against is None else _across(against)
        known, room = (self.keys, np.full(len(self.keys), np.nan)), room_for(settings.window, len(self.keys))
        self._state = tuple(thresholds_for(settings)), known, tuple(room)
        self._most = max(1, _CELLS_AT_ONCE // (len(self.keys) + settings.every * len(window) + 32))
        self._resumes_at = -1
        suspects = np.zeros(len(window), np.int64)
        self._support = (suspects, workspace_for(window.side, window.side)) if settings.support else None

    def feed(self, block: Floats, elapsed: Floats, one_by_one: bool) -> Iterator[Windows]:
        window, every, taken = self._window, self._every, 0
        while taken < len(block):
            first, count = window.next_step, min(1 if one_by_one else self._most, (len(block) - taken) // every)
            if first != self._resumes_at or not count:
                if next(window.feed(block[taken:], elapsed[taken:]), None) is None:
                    return
                count = 0
            ahead = slice(taken, taken + count * every)
            handed = window.hand_over(block[ahead], elapsed[ahead])
            self._resumes_at = stop = window.next_step
            taken, steps = taken + stop - first, np.arange(stop - 1 - max(0, count - 1) * every, stop, every)
            r, statuses = np.empty((len(steps), len(self.keys))), np.empty((len(steps), block.shape[1]), np.int8)
            flags = np.empty(r.shape, np.bool_) if self._support else None
            support = (*self._support, flags) if self._support and flags is not None else None
            verify_all(*handed, self._state, r, statuses, support)
            yield Windows(steps, r, statuses, flags)


class AllPairsAfresh:
    """`AllPairs` by a product of each window, which under lags or a factor is quicker than keeping up its sums."""

    def __init__(self, settings: PairSettings, window: Window) -> None:
        self.keys = to_keys(*np.triu_indices(len(window), 1))
        self.batches = Batches(settings, window, 2 * len(window) ** 2)
        self._blas = serial_blas if len(window) ** 2 * settings.window > _THREADED_PRODUCT else nullcontext

    def feed(self, block: Floats, elapsed: Floats, one_by_one: bool) -> Iterator[Windows]:
        for batch in self.batches.feed(block, elapsed, one_by_one):
            with self._blas():
                r, lags, doubtful = batch.correlations(batch.at_lags())
            if doubtful:
                windows, places = where = np.nonzero(batch.in_doubt(r))
                r[where] = batch.recompute(Found(windows, *from_keys(self.keys[places]), r[where], lags[where]))
            yield Windows(batch.steps, r, batch.status, None, lags)


class SmallSet:
    """All `pairs` as a monitor's results. Nothing can be missed, and those to `watch` are among them."""

    def __init__(self, settings: PairSettings, pairs: AllPairs | AllPairsAfresh, watch: Ints) -> None:
        self._pairs, self._sign, self._level = pairs, settings.sign, (SIGNS[settings.sign], float(settings.threshold))
        self._watched, self._directions = np.searchsorted(pairs.keys, to_keys(*np.sort(watch).T)), directions_of(watch)
        self.batches = pairs.batches if isinstance(pairs, AllPairsAfresh) else None

    def runs(self, block: Floats, elapsed: Floats, one_by_one: bool, summary: PairSummary) -> Iterator[Run]:
        keys, places = self._pairs.keys, self._watched
        for steps, r, statuses, supported, lags in self._pairs.feed(block, elapsed, one_by_one):
            counts = np.empty(len(steps), np.int64)
            pairs, their_r = reaching(r, lags, keys, *self._level, counts)
            if supported is not None:
                summary.unsupported += len(their_r)
                pairs, their_r = reaching(np.where(supported, r, np.nan), lags, keys, *self._level, counts)
                summary.unsupported -= len(their_r)
            watched, watched_lags = r.take(places, 1), np.zeros((len(steps), len(places)), np.int64)
            if len(places) and len(lags):
                watched_lags = lags.take(places, 1) * self._directions
            run = Run(steps, counts, pairs[0], pairs[1], their_r, pairs[2], watched, watched_lags)
            summary.record(run, "dense", r.size, statuses)
            summary.consider(keys, r, self._sign)
            yield run
