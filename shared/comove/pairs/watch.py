"""The watch list: pairs whose r is wanted in every window."""

from collections.abc import Sequence

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.base.errors import InputError
from comove.pairs.filters.proposal import Proposal
from comove.pairs.filters.settings import PairSettings
from comove.pairs.verifier import verifier_for
from comove.windows.keys import NO_KEYS, to_keys
from comove.windows.window import Window


def as_watch_list(pairs: Sequence[Sequence[int]], series: int) -> Ints:
    for pair in pairs:
        columns = np.asarray(pair)
        if columns.shape != (2,) or columns.dtype.kind not in "iu" or not all(0 <= i < series for i in pair):
            raise InputError(f"watch needs pairs of series' numbers, from 0 to {series - 1}, not {pair!r}")
        if pair[0] == pair[1]:
            raise InputError(f"a watched pair needs two different series, not {pair!r}")
    return np.array(pairs, np.int64).reshape(-1, 2)


def directions_of(pairs: Ints) -> Ints:
    """A lag is found for a pair with its lower series first. Times this, it is for the pair as it was given."""
    return np.asarray(np.sign(pairs[:, 1] - pairs[:, 0]))


class Watch:
    """Has a verifier of its own, so that a short list never has to be merged with millions of candidates."""

    def __init__(self, settings: PairSettings, left: Window, right: Window) -> None:
        self._settings = settings
        self._within = left is right
        self._verifier = verifier_for(settings, left, right)
        self.keys = self._distinct = self._places = self._directions = self._lags = NO_KEYS
        self._correlations: Floats = np.empty(0)

    def set(self, pairs: Ints) -> None:
        """Each row has a column of the left window and one of the right. They may come in any order, and repeat."""
        self.keys = to_keys(*(np.sort(pairs) if self._within else pairs).T)
        self._distinct, self._places = np.unique(self.keys, return_inverse=True)
        self._directions = directions_of(pairs) if self._within else np.ones(len(pairs), np.int64)

    def update(self) -> Ints:
        """Catch up with the windows' evaluation, and return the sorted keys of the pairs that reach the threshold."""
        if not len(self.keys):
            return NO_KEYS
        self._verifier.verify(Proposal(self._distinct), "exact")
        self._correlations, self._lags = self._verifier.look_up(self._distinct)
        return self._distinct[self._settings.strength(self._correlations) >= self._settings.threshold]

    def results(self, two_pass: bool = False) -> tuple[Floats, Ints]:
        """Each pair's r and best lag, or NaN and 0 if a member sits out. By `two_pass`, a restart changes no digit."""
        if not len(self.keys):
            return np.empty(0), NO_KEYS
        r = self._correlations
        if two_pass:
            r[~np.isnan(r)] = self._verifier.recompute(self._distinct[~np.isnan(r)])
        return r[self._places], self._lags[self._places] * self._directions
