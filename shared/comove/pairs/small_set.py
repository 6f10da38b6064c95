"""Every pair of a few series, many windows at a time. With so few, any filter costs more than it saves."""

import math
from collections.abc import Iterator

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.kernels.pairs.small_set import verify_all
from comove.kernels.pairs.verify import Verified
from comove.pairs.filters.settings import PairSettings
from comove.pairs.results import PairSummary, Run
from comove.pairs.verifier import thresholds_for
from comove.windows.keys import to_keys
from comove.windows.window import Window

# In multiplications: what a filter's fixed cost for a window is worth, and the most to spend on a first window.
_MOST_PER_WINDOW, _MOST_AT_FIRST = 5e5, 2e8
_CELLS_AT_ONCE = 1 << 17


def is_small_set(settings: PairSettings, series: int, windows: int) -> bool:
    pairs = math.comb(series, 2)
    each = 30 + (2 * settings.every if settings.slides else settings.window // 2)
    is_plain = settings.method == "auto" and not settings.max_lag and settings.remove is None
    is_small = pairs * each <= _MOST_PER_WINDOW and pairs * settings.window <= _MOST_AT_FIRST
    return is_plain and is_small and pairs > 0 and windows > 1


class SmallSet:
    def __init__(self, settings: PairSettings, window: Window, watch: Ints, summary: PairSummary) -> None:
        self._settings, self._window, self._summary = settings, window, summary
        self._a, self._b = np.triu_indices(len(window), 1)
        keys = to_keys(self._a, self._b)
        self._watched = np.searchsorted(keys, to_keys(*np.sort(watch).T))
        self._known = Verified(keys, np.full(len(keys), np.nan))
        self._levels = thresholds_for(settings)

    def runs(self, block: Floats, elapsed: Floats, one_by_one: bool) -> Iterator[Run]:
        window, every, keys = self._window, self._settings.every, self._known.keys
        most = 0 if one_by_one else _CELLS_AT_ONCE // (len(keys) + every * len(window) + 32)
        first, taken = window.next_step, 0
        while (step := next(window.feed(block[taken:], elapsed[taken:]), None)) is not None:
            taken = step + 1 - first
            more = min(most, (len(block) - taken) // every)
            ahead = slice(taken, taken + more * every)
            taken = ahead.stop
            statuses = np.empty((1 + more, len(window)), np.int8)
            r = verify_all(*window.hand_over(block[ahead], elapsed[ahead]), self._levels, keys, self._known, statuses)
            self._known = Verified(keys, r[-1].copy())
            self._summary.attendance.record(statuses)
            yield self._run(step + every * np.arange(len(r)), r.clip(-1, 1, out=r))

    def _run(self, steps: Ints, r: Floats) -> Run:
        strength, summary = self._settings.strength(r), self._summary
        reaching = np.flatnonzero(strength >= self._settings.threshold)
        windows, pairs = np.divmod(reaching, r.shape[1])
        summary.methods["dense"] += len(r)
        summary.candidates += r.size
        summary.pairs += len(pairs)
        if summary.pairs:
            summary.strongest = None
        elif not np.isnan(r).all():
            at, best = np.unravel_index(np.nanargmax(strength), r.shape)
            summary.note_strongest(int(self._a[best]), int(self._b[best]), float(r[at, best]))
        watched = r[:, self._watched]
        found = self._a[pairs], self._b[pairs], r.take(reaching), np.zeros(len(pairs), np.int64)
        return Run(steps, np.bincount(windows, minlength=len(r)), *found, watched, np.zeros(watched.shape, np.int64))
