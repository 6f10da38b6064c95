"""The verifier: exact correlations for candidates, updated cheaply for as long as they stay close."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Flags, Floats, Ints, extended
from comove.base.threads import run_ranges, run_tasks, thread_count
from comove.kernels.bits import KEY_SHIFT
from comove.kernels.pairs import support, verify
from comove.kernels.pairs.verify import Verified
from comove.pairs.filters.settings import MAY_MISS, Method, PairSettings
from comove.pairs.filters.sign_grid import SignGrid
from comove.windows.keys import NO_KEYS, from_keys, joined, places_in, union
from comove.windows.settings import SIGNS
from comove.windows.view import Continuity, View
from comove.windows.window import Window, views_at

_NONE_VERIFIED = Verified(NO_KEYS, np.empty(0))
# Far more than a running r can be off by.
_DOUBT = 1e-7
_ABOVE_ANY_R = 2.0


def thresholds_for(settings: PairSettings) -> verify.Thresholds:
    """With which a pair is tracked only while it is a candidate."""
    return verify.Thresholds(
        SIGNS[settings.sign], float(settings.threshold), float(settings.release_level), _ABOVE_ANY_R, _DOUBT
    )


class Reaching(NamedTuple):
    a: Ints
    b: Ints
    correlation: Floats
    lag: Ints


class Verifier:
    """Tracks pairs between two views, or within one."""

    def __init__(self, settings: PairSettings, left: View, right: View) -> None:
        self._settings = settings
        self._left, self._right = left, right
        self._continuity = Continuity(left, right)
        self._levels = thresholds_for(settings)
        # In consecutive ranges of rows, as the threads left them.
        self._parts = [_NONE_VERIFIED]
        self._suspects = NO_KEYS

    def verified(self) -> Verified:
        keys, correlations = zip(*self._parts, strict=True)
        return Verified(joined(keys), joined(correlations))

    def verify(self, candidates: Ints, method: Method, settled: Verified | None = None) -> None:
        """Move to the current evaluation, with the sorted `candidates` that `method` proposed or `settled`."""
        settings, left, right = self._settings, self._left.side, self._right.side
        levels = self._levels._replace(keep=self._keep(method), current=settled is not None)
        known = sum(len(part.keys) for part in self._parts)
        work = (known + len(candidates)) * min(settings.window, 2 * settings.every + 20)
        work += max(0, len(candidates) - known) * settings.window
        count = 1 if work < 1e6 else (3 if work < 2e7 else 8) * thread_count()
        bounds = np.arange(count + 1) * len(self._left) // count << KEY_SHIFT
        parts, spans = self._known(bounds, levels.keep <= 1, settled), _spans(candidates, bounds)
        if settled is not None and candidates is settled.keys:
            self._parts = parts
            self._resolve_doubts(settled)
            return
        sizes = [
            len(candidates[span]) + len(part.keys) * (levels.keep <= 1) for span, part in zip(spans, parts, strict=True)
        ]
        ends = np.cumsum([0, *sizes])
        out = _room_for(ends[-1])

        def verify_part(part: int) -> Verified:
            room = Verified(out.keys[ends[part] : ends[part + 1]], out.correlations[ends[part] : ends[part + 1]])
            scratch = np.empty((3, settings.window))
            kept = verify.verify(left, right, levels, parts[part], candidates[spans[part]], scratch, room)
            return Verified(room.keys[:kept], room.correlations[:kept])

        self._parts = run_tasks(verify_part, range(count), work)

    def _resolve_doubts(self, settled: Verified) -> None:
        """All that is left to do when the filter knew every candidate's r."""
        r, flags = settled.correlations, np.empty(len(settled.keys), np.bool_)
        run_ranges(lambda start, stop: verify.doubtful(r[start:stop], self._levels, flags[start:stop]), len(r), len(r))
        places = np.flatnonzero(flags)
        r[places] = self.recompute(settled.keys[places])

    def _known(self, bounds: Ints, outlive_candidates: bool, settled: Verified | None) -> list[Verified]:
        """The pairs to start from, in the ranges between `bounds`."""
        continuous, count = self._continuity.advance(), len(bounds) - 1
        if settled is not None:
            keys, correlations = settled
        elif continuous and count == len(self._parts):
            return self._parts
        elif continuous:
            keys, correlations = self.verified()
        else:
            keys = self.verified().keys if outlive_candidates else NO_KEYS
            correlations = np.full(len(keys), np.nan)
        return [Verified(keys[span], correlations[span]) for span in _spans(keys, bounds)]

    def _keep(self, method: Method) -> float:
        """A filter that misses nothing proposes a pair again when it matters. A sketch may not."""
        if method not in MAY_MISS:
            return _ABOVE_ANY_R
        return self._near_miss if method == "sketch" else self._levels.release

    @cached_property
    def _near_miss(self) -> float:
        # Near misses flicker in and out of the candidates, and each return costs a whole window.
        if self._settings.window > 8 * self._settings.every:
            return min(self._levels.release, SignGrid(self._settings).near_miss)
        return self._levels.release

    def reaching(self) -> Reaching:
        """The pairs at or above the threshold."""
        ends = np.cumsum([0] + [verify.count_reaching(r, self._levels) for _, r in self._parts])
        a, b, r = np.empty(ends[-1], np.int64), np.empty(ends[-1], np.int64), np.empty(ends[-1])

        def select(part: int) -> None:
            span = slice(*ends[part : part + 2])
            verify.select_reaching(*self._parts[part], self._levels, a[span], b[span], r[span])

        run_tasks(select, range(len(self._parts)), work=10 * len(r))
        return Reaching(a, b, r, self.lags(a))

    def lags(self, keys: Ints) -> Ints:
        """The best lag of each of these verified pairs."""
        return np.broadcast_to(np.int64(0), len(keys))

    def look_up(self, keys: Ints) -> tuple[Floats, Ints]:
        """The r and best lag of each of these candidates, or NaN and 0 if a member sits out."""
        verified, correlations = self.verified()
        places, r, lags = places_in(verified, keys), np.full(len(keys), np.nan), np.zeros(len(keys), np.int64)
        defined = places >= 0
        r[defined], lags[defined] = correlations[places[defined]].clip(-1, 1), self.lags(keys[defined])
        return r, lags

    def supported(self, keys: Ints, r: Floats) -> Flags:
        """Which of these verified pairs reach the threshold, and the release level without any one step."""
        flags = np.empty(len(keys), np.bool_)
        if not len(keys):
            return flags
        if len(self._suspects) != len(self._left):
            self._suspects = extended(self._suspects, len(self._left), 0)
        sides = self._left.side, self._right.side

        def check(start: int, stop: int) -> None:
            pairs, workspace = Verified(keys[start:stop], r[start:stop]), support.workspace_for(*sides)
            support.supported(*sides, self._levels, pairs, self._suspects, workspace, flags[start:stop])

        run_ranges(check, len(keys), len(keys) * (30 + self._settings.window))
        return flags

    def recompute(self, keys: Ints) -> Floats:
        """r by two passes over the window: the same to the last bit whatever came before it.

        The keys are sorted, and none of their series sits out.
        """
        if not len(keys):
            return np.empty(0)
        left, right, length = self._left.side, self._right.side, self._settings.window
        levels = self._levels._replace(doubt=math.inf)

        def recompute(start: int, stop: int) -> Floats:
            out = _room_for(stop - start)
            verify.verify(left, right, levels, _NONE_VERIFIED, keys[start:stop], np.empty((3, length)), out)
            return out.correlations

        return np.concatenate(run_ranges(recompute, len(keys), 8 * len(keys) * length))


def _spans(keys: Ints, bounds: Ints) -> list[slice]:
    places = np.searchsorted(keys, bounds).tolist()
    return list(map(slice, places, places[1:]))


def _room_for(count: int) -> Verified:
    return Verified(np.empty(count, np.int64), np.empty(count))


# A longer lag must win by more than a running r can be off by, or ties would fall differently after a restart.
LAG_TIE = 1e-10


class BestLagVerifier(Verifier):
    """A candidate is checked at every lag at which both of its windows take part, wherever the filter saw it."""

    def __init__(self, settings: PairSettings, left: Window, right: Window) -> None:
        super().__init__(settings, left, right)
        self._verifiers = {lag: Verifier(settings, *views_at(lag, left, right)) for lag in settings.lags}
        self._lags = NO_KEYS

    def verify(self, candidates: Ints, method: Method, settled: Verified | None = None) -> None:
        strength = self._settings.strength
        known, known_r = self.verified()
        keys = union(candidates, known[strength(known_r) >= self._keep(method)])
        best, sizes, lags = np.zeros(len(keys)), np.full(len(keys), -np.inf), np.zeros(len(keys), np.int64)
        for lag, verifier in self._verifiers.items():
            verifier.verify(keys, "exact")
            defined, r = verifier.verified()
            places = slice(None) if len(defined) == len(keys) else np.searchsorted(keys, defined)
            better = np.flatnonzero(strength(r) > sizes[places] + LAG_TIE)
            chosen = better if isinstance(places, slice) else places[better]
            best[chosen], sizes[chosen], lags[chosen] = r[better], strength(r[better]), lag
        somewhere = np.isfinite(sizes)
        self._parts, self._lags = [Verified(keys[somewhere], best[somewhere])], lags[somewhere]

    def reaching(self) -> Reaching:
        keys, r = self.verified()
        chosen = self._settings.strength(r) >= self._settings.threshold
        return Reaching(*from_keys(keys[chosen]), r[chosen].clip(-1, 1), self._lags[chosen])

    def lags(self, keys: Ints) -> Ints:
        return self._lags[places_in(self._parts[0].keys, keys)]

    def supported(self, keys: Ints, r: Floats) -> Flags:
        flags = np.empty(len(keys), np.bool_)
        for verifier, chosen in self._by_best_lag(keys):
            flags[chosen] = verifier.supported(keys[chosen], r[chosen])
        return flags

    def recompute(self, keys: Ints) -> Floats:
        r = np.empty(len(keys))
        for verifier, chosen in self._by_best_lag(keys):
            r[chosen] = verifier.recompute(keys[chosen])
        return r

    def _by_best_lag(self, keys: Ints) -> Iterator[tuple[Verifier, Flags]]:
        lags = self.lags(keys)
        return ((self._verifiers[lag], lags == lag) for lag in np.unique(lags).tolist())


def verifier_for(settings: PairSettings, left: Window, right: Window) -> Verifier:
    return (BestLagVerifier if settings.max_lag else Verifier)(settings, left, right)
