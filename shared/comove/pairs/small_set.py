"""Every pair of a small set of series, many windows at a time. Any filter would cost more than it saves."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.kernels.pairs.small_set import reaching, verify_all
from comove.kernels.pairs.support import workspace_for
from comove.kernels.pairs.verify import Verified, room_for
from comove.pairs.filters.settings import PairSettings
from comove.pairs.results import Run
from comove.pairs.verifier import thresholds_for
from comove.windows.keys import lower_first, to_keys
from comove.windows.settings import SIGNS
from comove.windows.window import Window

# In multiplications: what a filter's fixed cost for a window is worth, and the most to spend on a first window.
_MOST_PER_WINDOW, _MOST_AT_FIRST = 5e5, 2e8
_CELLS_AT_ONCE = 1 << 17


def is_small_set(settings: PairSettings, series: int, windows: int) -> bool:
    pairs = math.comb(series, 2)
    each = 30 + (2 * settings.every if settings.slides else settings.window // 2)
    is_plain = settings.method == "auto" and not (settings.max_lag or settings.is_derived) and settings.remove is None
    is_small = pairs * each <= _MOST_PER_WINDOW and pairs * settings.window <= _MOST_AT_FIRST
    return is_plain and is_small and pairs > 0 and windows > 1


def is_worth_following(settings: PairSettings, against: Flags, watch: Ints) -> bool:
    """Whether one side is so small that updating every pair across costs less than standardising each window."""
    is_plain = settings.slides and not settings.max_lag and settings.remove is None
    is_small = min(against.sum(), (~against).sum()) * (6 + 2 * settings.every) <= settings.window
    return bool(is_plain and is_small and (against[watch[:, 0]] != against[watch[:, 1]]).all())


def _across(against: Flags) -> Ints:
    return np.sort(lower_first(to_keys(np.flatnonzero(against)[:, None], np.flatnonzero(~against)).ravel()))


class Windows(NamedTuple):
    """Consecutive ones, with a row for each: every pair's r, the series' statuses, and which pairs have support."""

    steps: range
    r: Floats
    statuses: Array
    supported: Flags | None


class AllPairs:
    """Runs the verifier's kernel on all pairs, or on all those across `against`. It takes over the window's `feed`."""

    def __init__(self, settings: PairSettings, window: Window, against: Flags | None = None) -> None:
        self._window, self._every, self._levels = window, settings.every, thresholds_for(settings)
        self.keys = to_keys(*np.triu_indices(len(window), 1)) if against is None else _across(against)
        self._known = Verified(self.keys, np.full(len(self.keys), np.nan))
        self._room = room_for(settings.window, len(self.keys))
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
            taken, steps = taken + stop - first, range(stop - 1 - max(0, count - 1) * every, stop, every)
            statuses = np.empty((len(steps), handed[0].shape[2]), np.int8)
            flags = np.empty((len(steps), len(self.keys)), np.bool_) if self._support else None
            support = (*self._support, flags) if self._support and flags is not None else None
            r = verify_all(*handed, self._levels, self._known, self._room, statuses, support)
            yield Windows(steps, r, statuses, flags)


class SmallSet:
    """`AllPairs` as a monitor's results. Nothing can be missed, and the `watched` keys are among them."""

    def __init__(self, settings: PairSettings, window: Window, watched: Ints, against: Flags | None = None) -> None:
        self._all, self._level = AllPairs(settings, window, against), (SIGNS[settings.sign], float(settings.threshold))
        self.pairs = len(self._all.keys)
        self._watched = np.searchsorted(self._all.keys, watched)
        self._latest: Floats = np.empty((0, self.pairs))

    def verified(self) -> Verified:
        """With a row of r for each window of the last run, and NaN where a member sat out."""
        return Verified(self._all.keys, self._latest)

    def runs(self, block: Floats, elapsed: Floats, one_by_one: bool) -> Iterator[tuple[Run, int, Array]]:
        """Each comes with its number of unsupported pairs, and the series' statuses, a row for each window."""
        keys = self._all.keys
        for steps, r, statuses, supported in self._all.feed(block, elapsed, one_by_one):
            found = every = reaching(r, keys, *self._level)
            if supported is not None:
                found = reaching(np.where(supported, r, np.nan), keys, *self._level)
            self._latest, watched = r, r.take(self._watched, axis=1)
            lags, watched_lags = np.zeros(len(found[1]), np.int64), np.zeros(watched.shape, np.int64)
            run = Run(np.arange(steps.start, steps.stop, steps.step), *found, lags, watched, watched_lags)
            yield run, len(every[1]) - len(lags), statuses
