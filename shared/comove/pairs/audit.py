"""Measuring recall: now and then, a few random series are checked exactly against all the others."""

from dataclasses import dataclass

import numpy as np

from comove.base.arrays import Ints
from comove.pairs.filters.settings import PairSettings
from comove.pairs.verifier import Verifier
from comove.windows.keys import joined, lower_first, places_in, to_keys, union
from comove.windows.products import correlations_of, float32_error
from comove.windows.window import Window, views_at

_SERIES = 24


@dataclass
class Audit:
    """Of the `pairs` that the audited series truly had, `found` were reported."""

    windows: int = 0
    pairs: int = 0
    found: int = 0

    @property
    def recall(self) -> float | None:
        """None until an audit has met a true pair."""
        return self.found / self.pairs if self.pairs else None

    def check(self, settings: PairSettings, left: Window, right: Window, verified: Ints) -> None:
        """Audit the current evaluation, in which the sorted keys `verified` were found."""
        active = left.active()
        rows = np.sort(np.random.default_rng(left.next_step).choice(active, min(_SERIES, len(active)), replace=False))
        found, error = [], float32_error(settings.window)
        for lag in settings.lags:
            ours, theirs = views_at(lag, left, right)
            sizes = settings.strength(correlations_of(ours, rows, theirs).T)
            near = (sizes >= settings.threshold - error) & (sizes > 0)
            row, column = np.nonzero(near)
            keys = to_keys(rows[row], column)
            doubtful = np.flatnonzero(sizes[near] < settings.threshold + error)
            exact = settings.strength(Verifier(settings, ours, theirs).recompute(keys[doubtful]))
            found.append(np.delete(keys, doubtful[exact < settings.threshold]))
        true = union(lower_first(joined(found)) if left is right else joined(found))
        self.windows += 1
        self.pairs += len(true)
        self.found += int(np.count_nonzero(places_in(verified, true) >= 0))


def audit_period(settings: PairSettings) -> int:
    """An audit reads every window, so long ones are audited less often."""
    return max(16, settings.window // 16)


def audit_due(settings: PairSettings, step: int) -> bool:
    return (step - settings.first_evaluation) // settings.every % audit_period(settings) == 0
