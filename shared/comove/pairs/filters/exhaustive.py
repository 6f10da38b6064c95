"""The filters that miss nothing, over every lag."""

import numpy as np

from comove.base.arrays import Ints
from comove.pairs.filters.bound import BoundFilter
from comove.pairs.filters.dense import DenseFilter
from comove.pairs.filters.exact import ExactFilter, sums_fit
from comove.pairs.filters.proposal import Proposal
from comove.pairs.filters.settings import Method, PairSettings
from comove.windows.keys import NO_KEYS, joined, lower_first, union
from comove.windows.view import View
from comove.windows.window import Window, views_at


class ExhaustiveFilter:
    """Proposes every pair between two windows, or within one, that reaches the threshold at any lag.

    `dense` goes down to `lowest`, which spares open pairs a check of their whole windows.
    """

    def __init__(
        self, settings: PairSettings, method: Method, left: Window, right: Window, lowest: float | None = None
    ) -> None:
        def new_scan(left: View, right: View) -> ExactFilter | DenseFilter | BoundFilter:
            if method == "dense":
                return DenseFilter(settings, left, right, settings.threshold if lowest is None else lowest)
            return (
                ExactFilter(settings, left, right) if method == "exact" else BoundFilter(settings, method, left, right)
            )

        self._method = method
        self._settings = settings
        self._left, self._right = left, right
        # Within one window, a lag also covers its negative, with the pair the other way round.
        lags = [lag for lag in settings.lags if lag >= 0 or left is not right]
        self._scans = [new_scan(*views_at(lag, left, right, for_sums=method in ("exact", "dense"))) for lag in lags]

    def propose(self, room: bool | None = None) -> Proposal:
        """`room` says whether a sum may be kept for each pair. By default, this has the machine to itself."""
        if room is None:
            room = sums_fit(len(self._left) * len(self._right) / 2 * len(self._settings.lags), self._method)
        if len(self._scans) == 1:
            return self._scans[0].propose(room)
        keys, waiting, closest = NO_KEYS, [], []
        for scan in self._scans:
            proposal = scan.propose(room)
            waiting.append(self._as_pairs(proposal.keys))
            closest.append(self._as_pairs(proposal.closest))
            # Neighbouring lags propose much the same pairs, so repeats are dropped before they pile up.
            if sum(map(len, waiting)) > 4 * len(keys):
                keys, waiting = union(keys, *waiting), []
        return Proposal(union(keys, *waiting), np.unique(joined(closest)))

    def _as_pairs(self, keys: Ints) -> Ints:
        return lower_first(keys) if self._left is self._right else keys
