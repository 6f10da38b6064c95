"""The watch list: pairs whose r is wanted in every window."""

from collections.abc import Sequence

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.base.errors import InputError
from comove.pairs.filters.settings import PairSettings
from comove.pairs.verifier import verifier_for
from comove.windows.keys import to_keys
from comove.windows.window import Window


class Watch:
    """Follows `pairs` of columns, which may come in any order, either way round, and more than once."""

    def __init__(self, settings: PairSettings, window: Window, pairs: Sequence[Sequence[int]]) -> None:
        for pair in pairs:
            columns = np.asarray(pair)
            if columns.shape != (2,) or columns.dtype.kind not in "iu" or not all(0 <= i < len(window) for i in pair):
                raise InputError(f"watch needs pairs of series' numbers, from 0 to {len(window) - 1}, not {pair!r}")
            if pair[0] == pair[1]:
                raise InputError(f"a watched pair needs two different series, not {pair!r}")
        self.pairs: Ints = np.array(pairs, np.int64).reshape(-1, 2)
        self._settings = settings
        self._keys, self._places = np.unique(to_keys(*np.sort(self.pairs).T), return_inverse=True)
        self._directions = np.sign(self.pairs[:, 1] - self.pairs[:, 0])
        self._verifier = verifier_for(settings, window, window)

    def update(self) -> tuple[Floats, Ints, Ints]:
        """Each pair's r and lag in the current evaluation, and the sorted keys of those that reach the threshold."""
        if not len(self._keys):
            return np.empty(0), self._keys, self._keys
        self._verifier.verify(self._keys, "exact")
        r, lags = self._verifier.look_up(self._keys)
        reaching = self._keys[self._settings.strength(r) >= self._settings.threshold]
        return r[self._places], lags[self._places] * self._directions, reaching
