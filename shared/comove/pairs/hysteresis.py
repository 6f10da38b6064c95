"""Which pairs formed and which broke."""

from typing import NamedTuple

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.pairs.engine import PairEngine
from comove.pairs.filters.proposal import Request
from comove.pairs.filters.settings import Method, PairSettings
from comove.windows.keys import NO_KEYS, places_in
from comove.windows.window import Window


class Changes(NamedTuple):
    """Keys, with their r. A pair in `sat_out` broke because a member sits out, and has no r."""

    formed: Ints
    formed_r: Floats
    fell: Ints
    fell_r: Floats
    sat_out: Ints


class Hysteresis:
    """A pair opens at the threshold and stays open until it falls below the release level. `open` has sorted keys.

    Support is asked of a pair only until it opens.
    """

    def __init__(self, settings: PairSettings, left: Window, right: Window) -> None:
        self.engine = PairEngine(settings, left, right, settings.release_level)
        self.open = NO_KEYS

    def update(self, method: Method, proposed: Ints | None = None, room: bool | None = None) -> Changes:
        """`proposed` is as in `PairEngine.evaluate`, and `room` as in `Request`."""
        settings, verifier = self.engine.settings, self.engine.verifier
        self.engine.evaluate(method, Request(room), proposed, self.open)
        keys, r = verifier.verified()
        places = places_in(keys, self.open)
        defined = places >= 0
        was_open = np.zeros(len(keys), np.bool_)
        was_open[places[defined]] = True
        is_open = settings.strength(r) >= np.where(was_open, settings.release_level, settings.threshold)
        if settings.support:
            forming = np.flatnonzero(is_open & ~was_open)
            is_open[forming] = verifier.supported(keys[forming], r[forming])
        formed, fell, sat_out = keys[is_open & ~was_open], keys[was_open & ~is_open], self.open[~defined]
        self.open = keys[is_open]
        return Changes(formed, verifier.recompute(formed), fell, verifier.recompute(fell), sat_out)
