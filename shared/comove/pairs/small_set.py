"""Every pair of a small set of series, many windows at a time. Any filter would cost more than it saves."""

import math
from collections.abc import Iterator

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.kernels.pairs.small_set import verify_all
from comove.kernels.pairs.support import workspace_for
from comove.kernels.pairs.verify import Verified, room_for
from comove.pairs.filters.settings import PairSettings
from comove.pairs.results import Run
from comove.pairs.verifier import thresholds_for
from comove.windows.keys import from_keys, lower_first, to_keys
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


def is_worth_following(settings: PairSettings, against: Flags, watch: Ints) -> bool:
    """Whether one side is so small that updating every pair across costs less than standardising each window."""
    is_plain = settings.slides and not settings.max_lag and settings.remove is None
    is_small = min(against.sum(), (~against).sum()) * (6 + 2 * settings.every) <= settings.window
    return bool(is_plain and is_small and (against[watch[:, 0]] != against[watch[:, 1]]).all())


def _across(against: Flags) -> tuple[Ints, Ints]:
    return from_keys(np.sort(lower_first(to_keys(np.flatnonzero(against)[:, None], np.flatnonzero(~against)).ravel())))


class SmallSet:
    """Runs the verifier's kernel on all pairs, or on all those across `against`. The `watched` keys are among them."""

    def __init__(self, settings: PairSettings, window: Window, watched: Ints, against: Flags | None = None) -> None:
        self._settings, self._window, self._levels = settings, window, thresholds_for(settings)
        self._a, self._b = np.triu_indices(len(window), 1) if against is None else _across(against)
        self._keys = to_keys(self._a, self._b)
        self.pairs = len(self._keys)
        self._watched = np.searchsorted(self._keys, watched)
        self._known = Verified(self._keys, np.full(self.pairs, np.nan))
        self._latest: Floats = np.empty((0, self.pairs))
        self._room = room_for(settings.window, self.pairs)
        suspects = np.zeros(len(window), np.int64)
        self._support = (suspects, workspace_for(window.side, window.side)) if settings.support else None

    def verified(self) -> Verified:
        """With a row of r for each window of the last run, and NaN where a member sat out."""
        return Verified(self._keys, self._latest)

    def runs(self, block: Floats, elapsed: Floats, one_by_one: bool) -> Iterator[tuple[Run, int, Array]]:
        """Each comes with its number of unsupported pairs, and the series' statuses, a row for each window."""
        window, every, keys = self._window, self._settings.every, self._keys
        most = 0 if one_by_one else _CELLS_AT_ONCE // (len(keys) + every * len(window) + 32)
        first, taken = window.next_step, 0
        while (step := next(window.feed(block[taken:], elapsed[taken:]), None)) is not None:
            taken = step + 1 - first
            more = min(most, (len(block) - taken) // every)
            ahead = slice(taken, taken + more * every)
            taken = ahead.stop
            statuses = np.empty((1 + more, len(window)), np.int8)
            flags = np.empty((len(statuses), self.pairs), np.bool_)
            support = (*self._support, flags) if self._support else None
            handed = window.hand_over(block[ahead], elapsed[ahead])
            r = verify_all(*handed, self._levels, keys, self._known, self._room, statuses, support)
            self._known = Verified(keys, r[-1].copy())
            self._latest = r.clip(-1, 1, out=r)
            reaching = self._settings.strength(r) >= self._settings.threshold
            run = self._run(step + every * np.arange(len(r)), r, np.flatnonzero(flags if support else reaching))
            yield run, int(np.count_nonzero(reaching)) - len(run.a), statuses

    def _run(self, steps: Ints, r: Floats, chosen: Ints) -> Run:
        windows, pairs = np.divmod(chosen, self.pairs)
        watched = r[:, self._watched]
        found = self._a[pairs], self._b[pairs], r.take(chosen), np.zeros(len(pairs), np.int64)
        return Run(steps, np.bincount(windows, minlength=len(r)), *found, watched, np.zeros(watched.shape, np.int64))
