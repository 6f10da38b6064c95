"""The regressions of many pairs of one window."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.base.errors import InputError, require_choice, require_count
from comove.base.threads import run_ranges
from comove.kernels.cointegration.engle_granger import STATISTIC, regress_pairs
from comove.kernels.windows.moments import OFFSET, REFERENCE, SCALE
from comove.windows.window import Window

Lags: TypeAlias = int | Literal["aic", "bic"]
Progress: TypeAlias = Callable[[int, int], None]

LEAST_STEPS, MOST_LAGS = 30, 500
# About a second's work, after which progress is shown and Ctrl-C is heard.
_BATCH_WORK = 2_000_000_000


class LagRule(NamedTuple):
    """Exactly `most` lags; or, with a `penalty` for each, the best number up to that."""

    most: int
    penalty: float


def lag_rule(steps: int, lags: Lags, max_lags: int | None) -> LagRule:
    if steps < LEAST_STEPS:
        raise InputError(f"{steps} steps are too short for a cointegration test, which needs at least {LEAST_STEPS}")
    if isinstance(lags, str):
        require_choice("lags, if not a number,", lags, ("aic", "bic"))
        # The default is Schwert's rule.
        name, most = "max_lags", math.ceil(12 * (steps / 100) ** 0.25) if max_lags is None else max_lags
    elif max_lags is None:
        name, most = "lags", lags
    else:
        raise InputError(f"max_lags bounds a choice by 'aic' or 'bic', but lags is fixed at {lags}")
    require_count(name, most, 0)
    if most > (limit := min(steps // 3, MOST_LAGS)):
        raise InputError(f"{name} can be at most {limit} with {steps:,} steps, not {most}")
    return LagRule(int(most), 2.0 if lags == "aic" else math.log(steps - 1 - most) if lags == "bic" else 0.0)


class Regressions:
    """`window` has been evaluated once, so its rings are in time order."""

    def __init__(self, window: Window, rule: LagRule) -> None:
        moments = window.side.moments
        self._rule = rule
        self._unit = window.standardised_in_parallel(np.arange(len(window)), np.float64)
        self._means, self._scales = moments[:, REFERENCE] + moments[:, OFFSET], moments[:, SCALE]
        self._work_per_pair = (rule.most + 4) * (self._unit.shape[1] + rule.most**2)

    def run(self, a: Ints, b: Ints, both_ways: bool, progress: Progress | None) -> Floats:
        """The kernel's results. With `both_ways`, `a` and `b` swap in place where that gives the weaker result."""
        results = np.empty((len(a), 4))
        size = max(16, _BATCH_WORK // self._work_per_pair)
        for start in range(0, len(a), size):
            batch = slice(start, start + size)
            first, second, found = a[batch], b[batch], results[batch]
            found[:] = self._one_way(first, second)
            if both_ways:
                other = self._one_way(second, first)
                forward, backward = found[:, STATISTIC], other[:, STATISTIC]
                swap = ~np.isnan(forward) & ~(backward <= forward)
                first[swap], second[swap], found[swap] = second[swap], first[swap], other[swap]
            if progress:
                progress(start + len(first), len(a))
        return results

    def _one_way(self, a: Ints, b: Ints) -> Floats:
        results = np.empty((len(a), 4))
        run_ranges(
            lambda start, stop: regress_pairs(
                self._unit, a[start:stop], b[start:stop], *self._rule, results[start:stop]
            ),
            len(a),
            work=len(a) * self._work_per_pair,
        )
        return results

    def lines(self, a: Ints, b: Ints, correlation: Floats) -> tuple[Floats, Floats]:
        """The slope and the intercept of `a` on `b`, in the series' own units."""
        slope = correlation * self._scales[b] / self._scales[a]
        return slope, self._means[a] - slope * self._means[b]
