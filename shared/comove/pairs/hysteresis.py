"""Which pairs formed and which broke."""

from typing import NamedTuple

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.kernels.pairs.verify import crossings
from comove.pairs.engine import PairEngine
from comove.pairs.filters.proposal import Request
from comove.pairs.filters.settings import PairSettings
from comove.pairs.verifier import thresholds_for
from comove.windows.keys import NO_KEYS, merged
from comove.windows.window import Window


class Changes(NamedTuple):
    """Keys, with their r. A pair in `sat_out` broke because a member sits out, and has no r."""

    formed: Ints
    formed_r: Floats
    fell: Ints
    fell_r: Floats
    sat_out: Ints


_NO_CHANGES = Changes(NO_KEYS, np.empty(0), NO_KEYS, np.empty(0), NO_KEYS)


class Hysteresis:
    """A pair opens at the threshold and stays open until it falls below the release level. `open` has sorted keys.

    Support is asked of a pair only until it opens.
    """

    def __init__(self, settings: PairSettings, left: Window, right: Window) -> None:
        self.engine = PairEngine(settings, left, right, settings.release_level)
        self.open = NO_KEYS
        self._levels = thresholds_for(settings)

    def update(self, request: Request, proposed: Ints | None = None) -> Changes:
        """The arguments are those of `PairEngine.evaluate`."""
        settings, verifier = self.engine.settings, self.engine.verifier
        self.engine.evaluate(request, proposed, self.open)
        keys, r = pairs = verifier.verified()
        forming, closing = np.empty(len(keys), np.int64), np.empty(len(self.open), np.int64)
        opened, closed = crossings(pairs, self.open, self._levels, forming, closing)
        formed = keys[forming[:opened]] if opened else NO_KEYS
        if opened and settings.support:
            formed = formed[verifier.supported(formed, r[forming[:opened]])]
        if not len(formed) and not closed:
            return _NO_CHANGES
        broken = keys[closing[:closed]]
        undefined = np.isnan(r[closing[:closed]])
        self.open = merged(np.delete(self.open, np.searchsorted(self.open, broken)) if closed else self.open, formed)
        fell = broken[~undefined]
        return Changes(formed, verifier.recompute(formed), fell, verifier.recompute(fell), broken[undefined])
