"""The tests of many pairs, and their spreads on the steps that follow."""

import math
from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.errors import InputError, require_memory
from comove.cointegration.significance import Correction, p_values, q_values
from comove.kernels.cointegration.engle_granger import (
    CORRELATION,
    INTERCEPT,
    LAGS,
    OVERLAP,
    PERSISTENCE,
    SLOPE,
    STATISTIC,
)
from comove.tables.results import Result
from comove.tables.table import Table
from comove.windows.attendance import Attendance


@dataclass(frozen=True, repr=False)
class Spreads(Result):
    """Each tested pair's `spread` at each `time` after its window, up to the end of the next window.

    `z` is that in deviations of the window that ended at `fitted`, whose test is in the row `test`. Both are NaN where
    a series has no value.
    """

    time: Array
    a: Array
    b: Array
    spread: Floats
    z: Floats
    fitted: Array
    test: Ints
    zone: str | None = None

    def to_dict(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in ("time", "a", "b", "spread", "z", "fitted")}


@dataclass(frozen=True)
class Walk:
    """For each test, its window's last step and its two columns in `levels`."""

    levels: Table
    every: int
    steps: Ints
    a: Ints
    b: Ints


@dataclass(frozen=True, repr=False)
class Cointegration(Result):
    """One entry per pair tested, strongest first. Its spread is `a - hedge_ratio * b - intercept`.

    `a` and `b` are a frame's labels, or positions in an array. A `degenerate` pair has nothing random left to
    test: it comes last, with NaN for results. Each test is over the `overlap` steps that both series have. `tests` is
    the number of pairs that `q_value` allows for.

    With a window, the entries go window by window, and `time` is its last step. `deviation` is the spread's in it.
    """

    a: Array
    b: Array
    hedge_ratio: Floats
    intercept: Floats
    statistic: Floats
    p_value: Floats
    q_value: Floats
    half_life: Floats
    lags: Ints
    correlation: Floats
    degenerate: Flags
    overlap: Ints
    tests: int
    attendance: Attendance
    time: Array | None = None
    deviation: Floats | None = None
    zone: str | None = None
    _walk: Walk | None = field(default=None, compare=False)

    def to_dict(self) -> dict[str, Array]:
        values = {"time": self.time} | {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    @cached_property
    def spreads(self) -> Spreads:
        """Those of all the tests that are not degenerate."""
        return self.spreads_of(~self.degenerate)

    def spreads_of(self, chosen: Flags) -> Spreads:
        """Those of some tests, as in `found.spreads_of(found.q_value < 0.05)`."""
        if (walk := self._walk) is None or self.deviation is None:
            raise InputError("spreads are for the steps that follow a window, so they need one")
        table, tests = walk.levels, np.arange(len(self))[chosen]
        counts = np.minimum(walk.every, len(table.times) - 1 - walk.steps[tests])
        require_memory(f"{counts.sum():,} values of spreads", 100 * int(counts.sum()))
        ahead = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        tests = np.repeat(tests, counts)
        order = np.argsort(steps := walk.steps[tests] + 1 + ahead, kind="stable")
        tests, steps = tests[order], steps[order]
        a, b = (np.where(np.isinf(x := table.values[steps, side[tests]]), np.nan, x) for side in (walk.a, walk.b))
        spread = a - self.hedge_ratio[tests] * b - self.intercept[tests]
        z, fitted = spread / self.deviation[tests], table.times[walk.steps[tests]]
        return Spreads(table.times[steps], self.a[tests], self.b[tests], spread, z, fitted, tests, self.zone)


def columns_of(results: Floats, tests: int, correction: Correction) -> dict[str, Array]:
    """From the kernel's `results` for one window, sorted by their statistic."""
    statistic = results[:, STATISTIC]
    degenerate, p_value, q_value = np.isnan(statistic), p_values(statistic), np.full(len(results), np.nan)
    q_value[~degenerate] = q_values(p_value[~degenerate], tests, correction)
    return {
        "hedge_ratio": results[:, SLOPE],
        "intercept": results[:, INTERCEPT],
        "statistic": statistic,
        "p_value": p_value,
        "q_value": q_value,
        "half_life": _half_life(results[:, PERSISTENCE]),
        "lags": results[:, LAGS].astype(np.int64),
        "correlation": results[:, CORRELATION],
        "degenerate": degenerate,
        "overlap": results[:, OVERLAP].astype(np.int64),
    }


def _half_life(persistence: Floats) -> Floats:
    """In steps, for a spread that keeps `persistence` of itself at each: 0 if it overshoots, infinite if it grows."""
    with np.errstate(divide="ignore"):
        return np.asarray(math.log(2) / np.abs(np.log(np.clip(persistence, 0, 1))))
