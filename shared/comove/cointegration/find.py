"""Cointegrated pairs of an array or a frame, in one call."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.errors import InputError, require_choice, require_memory
from comove.cointegration.levels import log_levels
from comove.cointegration.regressions import Lags, Progress, Regressions, testable_overlap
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
from comove.pairs.find import TablePairs
from comove.ragged.histories import Histories
from comove.ragged.tiles import count_short_pairs
from comove.tables.absence import account_for_absences
from comove.tables.lengths import Length, steps_of
from comove.tables.lookup import window_for
from comove.tables.results import Result
from comove.tables.table import Table, as_table
from comove.windows.attendance import Attendance
from comove.windows.settings import WindowSettings
from comove.windows.transforms import Transform, steps_used
from comove.windows.window import Window

Direction: TypeAlias = Literal["both", "given"]

_BYTES_PER_PAIR = 250


@dataclass(frozen=True, repr=False)
class Cointegration(Result):
    """One entry per pair tested, strongest first. Its spread is `a - hedge_ratio * b - intercept`.

    `a` and `b` are a frame's labels, or positions in an array. A `degenerate` pair has nothing random left to
    test: it comes last, with NaN for results. Each test is over the `overlap` steps that both series have. `tests` is
    the number of pairs that `q_value` allows for.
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

    def to_dict(self) -> dict[str, Array]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


@checked
def find_cointegration(
    data: Any,
    threshold: float | None = None,
    *,
    transform: Transform = "none",
    log: bool = False,
    lags: Lags = "aic",
    max_lags: int | None = None,
    direction: Direction = "both",
    correction: Correction = "bh",
    max_gap: Length | None = None,
    min_overlap: Length | None = None,
    progress: Progress | None = None,
) -> Cointegration:
    """Test the pairs of an array (steps x series) or a pandas or Polars frame for cointegration (Engle-Granger).

    The test is on the values, or with `log` on their logarithms. With a `threshold`, only the pairs that
    correlate so much after `transform` are tested. Each pair is regressed both ways and the weaker result is
    kept, so the order of the columns does not matter; `direction="given"` regresses the earlier on the later.
    A pair must share `min_overlap` steps. `progress` is called with the number of pairs done, and the total.

    >>> random = np.random.default_rng(0)
    >>> x, y = random.standard_normal((2, 500)).cumsum(axis=1)
    >>> found = find_cointegration(np.column_stack([x, y, x + 0.5 * random.standard_normal(500)]))
    >>> sorted([int(found.a[0]), int(found.b[0])]), (found.q_value < 0.01).tolist()
    ([0, 2], [True, False, False])
    """
    require_choice("direction", direction, get_args(Direction))
    require_choice("correction", correction, get_args(Correction))
    if threshold is None and transform != "none":
        raise InputError("transform only chooses the pairs to test, so it needs a threshold; for log prices, use log")
    table = as_table(data)
    gap, overlap = steps_of(table, max_gap=max_gap, min_overlap=min_overlap)
    least = testable_overlap(overlap, len(table.values), lags, max_lags)
    steps, every = window_for(table, None, 1, "none")
    settings = WindowSettings(window=steps, every=every, max_gap=gap)
    histories = Histories(replace(table, values=log_levels(table.values)) if log else table, settings, least)
    account_for_absences(histories.attendance, table)
    window = Window(replace(settings, max_gap=0), len(table.names))
    window.push(histories.values)
    window.evaluate()

    a, b = _candidates(table, histories, threshold, transform, settings.gap)
    results = Regressions(histories, window, lags, max_lags).run(a, b, direction == "both", progress)
    order = np.argsort(results[:, STATISTIC], kind="stable")
    order = order[results[order, OVERLAP] >= least]
    a, b, results = a[order], b[order], results[order]
    statistic = results[:, STATISTIC]
    degenerate = np.isnan(statistic)

    # A screen on levels favours the pairs that pass the test by chance, so those it left out count too.
    testable = math.comb(len(histories.active), 2) - count_short_pairs(histories)
    tests = (testable if transform == "none" else len(a)) - int(degenerate.sum())
    p_value, q_value = p_values(statistic), np.full(len(a), np.nan)
    q_value[~degenerate] = q_values(p_value[~degenerate], tests, correction)
    return Cointegration(
        table.names[a],
        table.names[b],
        results[:, SLOPE],
        results[:, INTERCEPT],
        statistic,
        p_value,
        q_value,
        _half_life(results[:, PERSISTENCE]),
        results[:, LAGS].astype(np.int64),
        results[:, CORRELATION],
        degenerate,
        results[:, OVERLAP].astype(np.int64),
        tests,
        histories.attendance,
    )


def _candidates(
    table: Table, histories: Histories, threshold: float | None, transform: Transform, max_gap: int
) -> tuple[Ints, Ints]:
    active = histories.active
    if threshold is None:
        count = math.comb(len(active), 2)
        require_memory(f"testing all {count:,} pairs, with no threshold to screen them,", _BYTES_PER_PAIR * count)
        first, second = np.triu_indices(len(active), 1)
        return active[first], active[second]
    least = histories.min_overlap - steps_used(transform)
    [pairs] = TablePairs(table, threshold=threshold, transform=transform, max_gap=max_gap, min_overlap=least).runs()
    require_memory(f"testing the {len(pairs.a):,} pairs that reach this threshold", _BYTES_PER_PAIR * len(pairs.a))
    testable = np.isin(pairs.a, active) & np.isin(pairs.b, active)
    return pairs.a[testable], pairs.b[testable]


def _half_life(persistence: Floats) -> Floats:
    """In steps, for a spread that keeps `persistence` of itself at each: 0 if it overshoots, infinite if it grows."""
    with np.errstate(divide="ignore"):
        return np.asarray(math.log(2) / np.abs(np.log(np.clip(persistence, 0, 1))))
