"""The filters that miss nothing, over every lag."""

from collections.abc import Iterable

import numpy as np

from comove.pairs.filters import costs
from comove.pairs.filters.bound import BoundFilter
from comove.pairs.filters.dense import DenseFilter
from comove.pairs.filters.exact import ExactFilter, sums_fit
from comove.pairs.filters.proposal import NOTHING_NEW, Filter, Proposal, Request
from comove.pairs.filters.settings import Method, PairSettings
from comove.windows.keys import NO_KEYS, joined, lower_first, to_keys, union
from comove.windows.view import View
from comove.windows.window import Window, views_at

_FEW_CALLS = 7 * costs.CALL


class ExhaustiveFilter:
    """Proposes every pair between two windows, or within one, that reaches the threshold at any lag.

    `dense` goes down to `lowest`, which spares open pairs a check of their whole windows.
    """

    def __init__(self, settings: PairSettings, method: Method, left: Window, right: Window, lowest: float) -> None:
        def new_filter(left: View, right: View) -> Filter:
            if method in ("dft", "dwt"):
                return BoundFilter(settings, method, left, right)
            if method == "dense":
                return DenseFilter(settings, left, right, lowest)
            return ExactFilter(settings, left, right)

        self._method = method
        self._settings = settings
        self._left, self._right = left, right
        sums = method in ("exact", "dense")
        self._by_lag = [new_filter(*views) for views in views_by_lag(left, right, sums)]

    def propose(self, request: Request) -> Proposal:
        if request.sums is None:
            sums = len(self._left) * len(self._right) / 2 * len(self._settings.lags)
            request = request._replace(sums=sums_fit(sums, self._method))
        if not self._settings.max_lag:
            return self._by_lag[0].propose(request)
        return over_lags((at_lag.propose(request) for at_lag in self._by_lag), self._left is self._right)


class EveryPair:
    """No filter at all: following a few thousand pairs takes less than Python's share of a scan."""

    def __init__(self, left: Window, right: Window) -> None:
        self._left, self._right, self._shape = left, right, (0, 0)

    @staticmethod
    def suits(settings: PairSettings, left: Window, right: Window) -> bool:
        pairs = len(left) * len(right) / (1 + (left is right))
        return settings.slides and pairs * costs.follow(settings) < _FEW_CALLS and pairs * costs.check(settings) < 1e6

    def propose(self, request: Request) -> Proposal:
        if self._shape == (shape := (len(self._left), len(self._right))):
            return NOTHING_NEW
        self._shape, chosen = shape, np.ones(shape, np.bool_)
        return Proposal(to_keys(*np.nonzero(np.triu(chosen, 1) if self._left is self._right else chosen)))


def views_by_lag(left: Window, right: Window, for_sums: bool = False) -> list[tuple[View, View]]:
    """Within one window, a lag also covers its negative, with the pair the other way round."""
    return [views_at(lag, left, right, for_sums) for lag in left.settings.lags if lag >= 0 or left is not right]


def over_lags(proposals: Iterable[Proposal], within: bool) -> Proposal:
    """All their pairs, which may come in any order."""
    keys, waiting, closest = NO_KEYS, [], []
    for proposal in proposals:
        if len(proposal.keys):
            waiting.append(lower_first(proposal.keys) if within else proposal.keys)
        if len(proposal.closest):
            closest.append(lower_first(proposal.closest) if within else proposal.closest)
        # Neighbouring lags propose much the same pairs, so repeats are dropped before they pile up.
        if sum(map(len, waiting)) > 4 * len(keys):
            keys, waiting = union(keys, *waiting), []
    return Proposal(union(keys, *waiting) if waiting else keys, joined(closest))
