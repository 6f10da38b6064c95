"""Which pairs formed and which broke."""

from typing import NamedTuple

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.kernels.pairs.verify import Followed
from comove.pairs.filters.settings import Method, PairSettings
from comove.pairs.verifier import verifier_for
from comove.windows.keys import NO_KEYS, places_in, union
from comove.windows.window import Window


class Changes(NamedTuple):
    """Keys, with their r. A pair in `sat_out` broke because a member sits out, and has no r."""

    formed: Ints
    formed_r: Floats
    fell: Ints
    fell_r: Floats
    sat_out: Ints


class Hysteresis:
    """A pair opens at the threshold and stays open until it falls below the release level."""

    def __init__(self, settings: PairSettings, left: Window, right: Window) -> None:
        self._settings = settings
        self._verifier = verifier_for(settings, left, right)
        self.open = NO_KEYS

    def update(
        self, candidates: Ints, method: Method, settled: Followed | None = None, watched: Ints = NO_KEYS
    ) -> Changes:
        """The `watched` keys are followed too, whatever the filter proposed."""
        self._verifier.verify(union(candidates, self.open, watched), method, settled)
        keys, r = self._verifier.followed()
        strength = self._settings.strength(r)
        places = places_in(keys, self.open)
        defined = places >= 0
        was_open = np.zeros(len(keys), np.bool_)
        was_open[places[defined]] = True
        is_open = strength >= np.where(was_open, self._settings.release_level, self._settings.threshold)
        formed, fell, sat_out = keys[is_open & ~was_open], keys[was_open & ~is_open], self.open[~defined]
        self.open = keys[is_open]
        return Changes(formed, self._verifier.recompute(formed), fell, self._verifier.recompute(fell), sat_out)

    def watched(self, keys: Ints) -> tuple[Floats, Ints]:
        """The two-pass r and the best lag of keys that the last update watched; NaN and 0 if a member sits out."""
        r, lags = self._verifier.look_up(keys)
        defined = ~np.isnan(r)
        distinct, places = np.unique(keys[defined], return_inverse=True)
        r[defined] = self._verifier.recompute(distinct)[places]
        return r, lags

    def lags(self, keys: Ints) -> Ints:
        """The best lags of pairs that have just formed or fallen."""
        return self._verifier.lags(keys)
