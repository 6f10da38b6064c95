"""What a `PairMonitor` gives: a window's pairs, or those of several windows as columns."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.kernels.bits import KEY_MASK, KEY_SHIFT
from comove.kernels.pairs import verify
from comove.pairs.audit import Audit
from comove.windows.attendance import Attendance
from comove.windows.settings import SIGNS, Sign, strength_of


@dataclass(frozen=True)
class Pairs:
    """The pairs of the window that ends at `step`, sorted, with `a < b`. `b` follows `a` by `lag` steps.

    `watched` has the r of each watched pair, in the order given, or NaN if a member sits out. Its second series
    follows its first by `watched_lag` steps.
    """

    step: int
    a: Ints
    b: Ints
    correlation: Floats
    lag: Ints
    watched: Floats
    watched_lag: Ints

    def __len__(self) -> int:
        return len(self.correlation)


class Run(NamedTuple):
    """Consecutive windows, which end at `steps` and have `counts` pairs. The watched pairs have a row for each.

    The one window that is all of a table also says how many steps each r is over.
    """

    steps: Ints
    counts: Ints
    a: Ints
    b: Ints
    correlation: Floats
    lag: Ints
    watched: Floats
    watched_lag: Ints
    overlap: Ints | None = None
    watched_overlap: Ints | None = None

    @property
    def step(self) -> int:
        return int(self.steps[-1])

    def windows(self) -> Iterator[Pairs]:
        if len(self.steps) == 1:
            yield Pairs(
                self.steps.item(), self.a, self.b, self.correlation, self.lag, self.watched[0], self.watched_lag[0]
            )
            return
        spans = pairwise([0, *np.cumsum(self.counts).tolist()])
        for step, (first, last), *watched in zip(
            self.steps.tolist(), spans, self.watched, self.watched_lag, strict=True
        ):
            some = slice(first, last)
            yield Pairs(step, self.a[some], self.b[some], self.correlation[some], self.lag[some], *watched)


@dataclass
class PairSummary:
    """`methods` counts windows by filter, and `cores` its passes over a core.

    `strongest` is `(a, b, r)`, and is kept until the first pair.

    `audit` has the recall that was measured in windows whose filter could miss a pair. Under `support`,
    `unsupported` counts the pairs that were left out for resting on one step.
    """

    attendance: Attendance
    pairs: int = 0
    unsupported: int = 0
    candidates: int = 0
    methods: Counter[str] = field(default_factory=Counter)
    cores: int = 0
    audit: Audit = field(default_factory=Audit)
    strongest: tuple[int, int, float] | None = None

    def record(self, run: Run, method: str, candidates: int, statuses: Array | None = None) -> None:
        """`statuses` are as in `Attendance.record`."""
        self.attendance.record(statuses)
        self.methods[method] += len(run.steps)
        self.candidates += candidates
        self.pairs += len(run.a)
        if self.pairs:
            self.strongest = None

    def consider(self, keys: Ints, r: Floats, sign: Sign) -> None:
        """Until there is a pair, keep the strongest that fell short. `r` may have a row for each of several windows."""
        if not self.pairs and (place := verify.strongest(r := r.ravel(), SIGNS[sign])) >= 0:
            key, best = keys.item(place % len(keys)), r.item(place)
            if self.strongest is None or strength_of(best, SIGNS[sign]) > strength_of(self.strongest[2], SIGNS[sign]):
                self.strongest = key >> KEY_SHIFT, key & KEY_MASK, best
