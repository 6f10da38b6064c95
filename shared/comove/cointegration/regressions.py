"""The regressions of many pairs."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.base.errors import InputError, require_choice, require_count
from comove.base.threads import run_ranges
from comove.kernels.cointegration.engle_granger import (
    COLUMNS,
    CORRELATION,
    INTERCEPT,
    OVERLAP,
    SLOPE,
    STATISTIC,
    regress_pairs,
    regress_shared,
)
from comove.ragged.histories import least_overlap
from comove.windows.derived import Units

Lags: TypeAlias = int | Literal["aic", "bic"]
Progress: TypeAlias = Callable[[int, int], None]

LEAST_STEPS, MOST_LAGS = 30, 500
# About a second's work, after which progress is shown and Ctrl-C is heard.
_BATCH_WORK = 2_000_000_000


class LagRule(NamedTuple):
    """Exactly `most` lags; or, with a `penalty` for each, the best number up to that."""

    most: int
    penalty: float


def _schwert(steps: int | Ints) -> Ints:
    """The most lags to choose from, by default."""
    return np.asarray(np.ceil(12 * (steps / 100) ** 0.25), np.int64)


def lag_rule(steps: int, lags: Lags, max_lags: int | None) -> LagRule:
    if steps < LEAST_STEPS:
        raise InputError(f"{steps} steps are too short for a cointegration test, which needs at least {LEAST_STEPS}")
    if isinstance(lags, str):
        require_choice("lags, if not a number,", lags, ("aic", "bic"))
        name, most = "max_lags", int(_schwert(steps)) if max_lags is None else max_lags
    elif max_lags is None:
        name, most = "lags", lags
    else:
        raise InputError(f"max_lags bounds a choice by 'aic' or 'bic', but lags is fixed at {lags}")
    require_count(name, most, 0)
    if most > (limit := min(steps // 3, MOST_LAGS)):
        raise InputError(f"{name} can be at most {limit} with {steps:,} steps, not {most}")
    return LagRule(int(most), 2.0 if lags == "aic" else math.log(steps - 1 - most) if lags == "bic" else 0.0)


def testable_overlap(min_overlap: int | None, steps: int, lags: Lags, max_lags: int | None) -> int:
    """The fewest steps that a pair must share. They have to be enough for a test with these lags."""
    lag_rule(steps, lags, max_lags)
    needed = max(LEAST_STEPS, 3 * ((max_lags or 0) if isinstance(lags, str) else lags))
    if min_overlap is not None:
        require_count("min_overlap, for this test,", min_overlap, needed)
    return max(needed, least_overlap(min_overlap, steps))


class Regressions:
    """Of the rows of `units`, one window after another. `firsts` has the value with which each row began."""

    def __init__(self, units: Units, firsts: Floats, lags: Lags, max_lags: int | None) -> None:
        steps = units.values.shape[2]
        self._lags, self._max_lags, self._rule = lags, max_lags, lag_rule(steps, lags, max_lags)
        self._unit, self._sizes = units.values.reshape(-1, steps), units.sizes.ravel()
        self._means = firsts - self._unit[:, 0] * self._sizes
        self._work_per_pair = (self._rule.most + 4) * (steps + self._rule.most**2)
        self._is_partial = np.zeros(len(self._unit), np.bool_)

    def allow_holes(self, rows: Floats, partial: Ints, min_overlap: int) -> None:
        """Test a pair with one of the `partial` rows over the steps that it shares."""
        lags, rule, size = self._lags, self._rule, rows.shape[1] + 1
        self._rows, self._is_partial[partial], counts = rows, True, np.arange(size).clip(LEAST_STEPS)
        most = _schwert(counts) if isinstance(lags, str) and self._max_lags is None else np.full(size, rule.most)
        penalties = np.log((counts - 1 - most).clip(1)) if lags == "bic" else np.full(size, rule.penalty)
        most[:min_overlap] = -1
        self._rules = most, penalties

    def run(self, a: Ints, b: Ints, both_ways: bool, progress: Progress | None) -> Floats:
        """The kernel's results. With `both_ways`, `a` and `b` swap in place where that gives the weaker result."""
        results = np.empty((len(a), COLUMNS))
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
        if not (ragged := self._is_partial[a] | self._is_partial[b]).any():
            return self._of_complete(a, b)
        results = np.empty((len(a), COLUMNS))
        results[~ragged] = self._of_complete(a[~ragged], b[~ragged])
        results[ragged] = self._in_parallel(regress_shared, self._rows, a[ragged], b[ragged], self._rules)
        return results

    def _of_complete(self, a: Ints, b: Ints) -> Floats:
        results = self._in_parallel(regress_pairs, self._unit, a, b, self._rule)
        results[:, SLOPE] = slope = results[:, CORRELATION] * self._sizes[a] / self._sizes[b]
        results[:, INTERCEPT], results[:, OVERLAP] = self._means[a] - slope * self._means[b], self._unit.shape[1]
        return results

    def _in_parallel(
        self, kernel: Callable[..., None], rows: Floats, a: Ints, b: Ints, rule: tuple[Any, Any]
    ) -> Floats:
        results = np.empty((len(a), COLUMNS))
        run_ranges(
            lambda start, stop: kernel(rows, a[start:stop], b[start:stop], *rule, results[start:stop]),
            len(a),
            work=len(a) * self._work_per_pair,
        )
        return results
