"""The pair engine: filter, verify, watch and audit. `PairMonitor` drives one, and the pipeline one for each tile."""

import numpy as np

from comove.base.arrays import Ints
from comove.pairs.audit import Audit, audit_due
from comove.pairs.filters.core import CoreFilter
from comove.pairs.filters.exhaustive import EveryPair, ExhaustiveFilter
from comove.pairs.filters.proposal import Filter, Proposal, Request
from comove.pairs.filters.settings import MAY_MISS, Method, PairSettings
from comove.pairs.filters.sketch import SketchFilter
from comove.pairs.filters.statstream.voting import StatStreamFilter
from comove.pairs.verifier import Reaching, verifier_for
from comove.pairs.watch import Watch
from comove.windows.keys import NO_KEYS, merged, to_keys, union
from comove.windows.window import Window


class PairEngine:
    """The pairs between two windows, or within one. After `evaluate`, read `pairs`, `verifier` or `watch`.

    `lowest` is the least strength at which the caller will still ask for a pair's r, if that is below the threshold.
    """

    def __init__(self, settings: PairSettings, left: Window, right: Window, lowest: float | None = None) -> None:
        self.settings = settings
        self.verifier = verifier_for(settings, left, right)
        self.watch = Watch(settings, left, right)
        self.candidates = 0
        self._windows = left, right
        self._lowest = settings.threshold if lowest is None else lowest
        self._filters: dict[str, Filter] = {}
        self._audit_due = False

    def evaluate(self, request: Request, proposed: Ints | None = None, required: Ints = NO_KEYS) -> None:
        """Catch up with the windows' evaluation.

        If the method ran elsewhere, `proposed` has its keys, in any order. The sorted `required` keys are verified
        whatever the filter says. After the first evaluation, they are among those of the one before.
        """
        method = request.method
        if proposed is None:
            proposal = self._filter(request).propose(request)
        else:
            self._filters, proposal = {}, Proposal(union(proposed))
        keys = proposal.keys if proposal.adds else merged(proposal.keys, required)
        if request.strongest is not None and len(proposal.closest):
            keys = merged(keys, union(proposal.closest))
        watched = self.watch.update()
        self.verifier.verify(Proposal(merged(keys, watched) if method in MAY_MISS else keys, *proposal[1:]), method)
        self.candidates = len(self.verifier.verified().keys if request.cycle or proposal.adds else proposal.keys)
        self._audit_due = method in MAY_MISS and audit_due(self.settings, self._windows[0].next_step - 1)

    def pairs(self) -> tuple[Reaching, int]:
        """The pairs of the last evaluation, and how many more reached the threshold but lacked support."""
        reaching = self.verifier.reaching()
        if not self.settings.support:
            return reaching, 0
        kept = self.verifier.supported(to_keys(reaching.a, reaching.b), reaching.correlation)
        return Reaching._make(column[kept] for column in reaching), int(np.count_nonzero(~kept))

    def audit(self, totals: Audit) -> None:
        """Add the last evaluation to `totals`, if it is due. That can wait until the windows are about to move on."""
        if self._audit_due:
            self._audit_due = False
            totals.check(self.settings, *self._windows, self.verifier.verified().keys)

    def _filter(self, request: Request) -> Filter:
        """Only the latest filter is kept. One on cores takes any method, so that it can change without a pause."""
        name: str = "core" if request.cycle else request.method
        if name == "exact" and self.settings.method == "auto" and EveryPair.suits(self.settings, *self._windows):
            name = "every pair"
        if name not in self._filters:
            self._filters = {name: self._new_filter(name, request.method)}
        return self._filters[name]

    def _new_filter(self, name: str, method: Method) -> Filter:
        if name == "every pair":
            return EveryPair(*self._windows)
        if name == "core":
            return CoreFilter(self.settings, *self._windows)
        if method not in MAY_MISS:
            return ExhaustiveFilter(self.settings, method, *self._windows, self._lowest)
        left, right = self._windows
        assert left is right, "a sketch of two whole windows runs in services of its own"
        return (SketchFilter if method == "sketch" else StatStreamFilter)(self.settings, left)
