"""The verifier: exact correlations for candidates, updated cheaply for as long as they stay close."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Flags, Floats, Ints, Words, extended
from comove.base.threads import run_ranges, run_tasks
from comove.kernels.pairs import support, verify
from comove.kernels.pairs.verify import Verified
from comove.pairs.filters.proposal import Proposal
from comove.pairs.filters.settings import MAY_MISS, Method, PairSettings
from comove.pairs.filters.sign_grid import SignGrid
from comove.windows.keys import NO_KEYS, from_keys, merged, missing_from, places_in
from comove.windows.settings import SIGNS
from comove.windows.view import Continuity, View
from comove.windows.window import Window, views_at

_NONE_VERIFIED = Verified(NO_KEYS, np.empty(0))
# Far more than a running r can be off by.
DOUBT = 1e-7
_ABOVE_ANY_R = 2.0
_ZERO = bytes(8)


def thresholds_for(settings: PairSettings) -> verify.Thresholds:
    return verify.Thresholds(SIGNS[settings.sign], float(settings.threshold), float(settings.release_level), DOUBT)


class _Part(NamedTuple):
    """Consecutive pairs, as one thread took them, with a bit for each of the `count` that reach the threshold."""

    pairs: Verified
    reaching: Words
    count: int  # type: ignore[assignment]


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
        self._pairs = self._spare = _NONE_VERIFIED
        self._parts: list[_Part] = []
        self._suspects = NO_KEYS

    def verified(self) -> Verified:
        """The pairs that it holds. They are good until the next evaluation. An r is NaN if a member sits out."""
        return self._pairs

    def verify(self, proposal: Proposal, method: Method) -> None:
        """Move to the current evaluation, with the candidates that `method` proposed."""
        settings, left, right = self._settings, self._left.side, self._right.side
        known, follows = self._pairs, self._continuity.advance() and proposal.settled is None
        if proposal.settled is not None:
            self._pairs, self._spare = self._merged(proposal.settled, proposal.keys, _ABOVE_ANY_R), _NONE_VERIFIED
        elif not proposal.adds:
            keep = self._keep(method)
            self._pairs = self._merged(known if follows or keep <= 1 else _NONE_VERIFIED, proposal.keys, keep, follows)
        elif len(proposal.keys):
            self._insert(*missing_from(known.keys, proposal.keys))
        keys, r = self._pairs

        def update(start: int, stop: int) -> _Part:
            some, room = Verified(keys[start:stop], r[start:stop]), verify.room_for(settings.window, stop - start)
            if follows:
                verify.follow(left, right, some)
            elif proposal.settled is None:
                some.correlations.fill(np.nan)
            return _Part(some, room.reaching, verify.check(left, right, self._levels, some, room))

        new_pairs = len(keys) - follows * len(known.keys) if proposal.settled is None else 0
        work = len(keys) * (settings.every * follows + 4) + max(0, new_pairs) * (settings.window + 20)
        self._parts = run_ranges(update, len(keys), work)

    def _insert(self, new: Ints, places: Ints) -> None:
        """Into arrays with room to spare, since fresh memory at every evaluation would cost more than the copying."""
        if not len(new):
            return
        count = len(self._pairs.keys) + len(new)
        if not count <= len(self._spare.keys) <= 4 * count:
            self._spare = _room_for(count * 3 // 2)
        known, self._pairs = self._pairs, Verified(self._spare.keys[:count], self._spare.correlations[:count])
        verify.insert(known, new, places, self._pairs)

    def _merged(self, known: Verified, candidates: Ints, keep: float, filled: bool = True) -> Verified:
        if candidates is known.keys:
            return known
        if not len(known.keys):
            return Verified(candidates, np.full(len(candidates), np.nan) if filled else np.empty(len(candidates)))
        if keep <= 1:
            out = _room_for(len(known.keys) + len(candidates))
            count = verify.merge(known, candidates, self._levels.sign, keep, out)
            return Verified(out.keys[:count], out.correlations[:count])
        out = _room_for(len(candidates))

        def look_up(start: int, stop: int) -> None:
            first, last = np.searchsorted(known.keys, candidates[[start, stop - 1]] + [0, 1])
            some = Verified(known.keys[first:last], known.correlations[first:last])
            room = Verified(out.keys[start:stop], out.correlations[start:stop])
            verify.merge(some, candidates[start:stop], self._levels.sign, keep, room)

        if len(candidates):
            run_ranges(look_up, len(candidates), 6 * len(candidates))
        return out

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
        ends = list(accumulate((part.count for part in self._parts), initial=0))
        a, b, r = np.empty(ends[-1], np.int64), np.empty(ends[-1], np.int64), np.empty(ends[-1])

        def select(part: int) -> None:
            span = slice(ends[part], ends[part + 1])
            verify.select(*self._parts[part][:2], a[span], b[span], r[span])

        run_tasks(select, range(len(self._parts)), work=6 * len(r))
        return Reaching(a, b, r, self.lags(a))

    def lags(self, keys: Ints) -> Ints:
        """The best lag of each of these verified pairs."""
        return np.ndarray(len(keys), np.int64, _ZERO, strides=(0,))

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
            out = Verified(keys[start:stop], np.zeros(stop - start))
            verify.check(left, right, levels, out, verify.room_for(length, stop - start))
            return out.correlations

        return np.concatenate(run_ranges(recompute, len(keys), 8 * len(keys) * length))


def _room_for(count: int) -> Verified:
    return Verified(np.empty(count, np.int64), np.empty(count))


class BestLagVerifier(Verifier):
    """A candidate is checked at every lag at which both of its windows take part, wherever the filter saw it."""

    def __init__(self, settings: PairSettings, left: Window, right: Window) -> None:
        super().__init__(settings, left, right)
        self._verifiers = {lag: Verifier(settings, *views_at(lag, left, right)) for lag in settings.lags}
        self._lags = NO_KEYS

    def verify(self, proposal: Proposal, method: Method) -> None:
        if not proposal.adds:
            known, r = self._pairs
            proposal = Proposal(merged(proposal.keys, known[self._settings.strength(r) >= self._keep(method)]))
        for verifier in self._verifiers.values():
            verifier.verify(proposal._replace(settled=None), "exact")
        keys = self._verifiers[self._settings.min_lag].verified().keys
        self._pairs, self._lags = Verified(keys, np.full(len(keys), np.nan)), np.zeros(len(keys), np.int64)
        for lag, verifier in self._verifiers.items():
            verify.prefer(verifier.verified().correlations, lag, self._levels.sign, self._pairs[1], self._lags)

    def reaching(self) -> Reaching:
        keys, r = self._pairs
        chosen = np.flatnonzero(self._settings.strength(r) >= self._settings.threshold)
        return Reaching(*from_keys(keys[chosen]), r[chosen].clip(-1, 1), self._lags[chosen])

    def lags(self, keys: Ints) -> Ints:
        return self._lags[places_in(self._pairs.keys, keys)]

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
