"""Cointegrated pairs of an array or a frame, in one call."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.errors import InputError, require_choice, require_memory
from comove.cointegration.levels import log_levels
from comove.cointegration.regressions import Lags, Progress, Regressions, lag_rule, testable_overlap
from comove.cointegration.results import Cointegration, Walk, columns_of
from comove.cointegration.significance import Correction
from comove.kernels.cointegration.engle_granger import OVERLAP, STATISTIC
from comove.kernels.windows.moments import FRESH
from comove.pairs.filters.settings import PairSettings
from comove.pairs.find import TablePairs
from comove.pairs.matrices import Batches
from comove.ragged.histories import Histories
from comove.ragged.tiles import count_short_pairs
from comove.tables.absence import account_for_absences
from comove.tables.lengths import Length, steps_of
from comove.tables.lookup import columns_of_pairs, window_for
from comove.tables.table import Table, as_table
from comove.windows.attendance import Attendance
from comove.windows.derived import Factors, units_of
from comove.windows.gaps import as_elapsed
from comove.windows.keys import places_in, to_keys
from comove.windows.settings import WindowSettings
from comove.windows.transforms import Transform, steps_used
from comove.windows.window import Window

Direction: TypeAlias = Literal["both", "given"]

_BYTES_PER_PAIR = 250


@checked
def find_cointegration(
    data: Any,
    threshold: float | None = None,
    *,
    pairs: Sequence[Sequence[Any]] | None = None,
    window: Length | None = None,
    every: Length = 1,
    transform: Transform = "none",
    log: bool = False,
    lags: Lags = "aic",
    max_lags: int | None = None,
    direction: Direction | None = None,
    correction: Correction = "bh",
    max_gap: Length | None = None,
    min_overlap: Length | None = None,
    progress: Progress | None = None,
) -> Cointegration:
    """Test the pairs of an array (steps x series) or a pandas or Polars frame for cointegration (Engle-Granger).

    The test is on the values, or with `log` on their logarithms. With a `threshold`, only the pairs that
    correlate so much after `transform` are tested. Each pair is regressed both ways and the weaker result is
    kept, so the order of the columns does not matter; `direction="given"` regresses the earlier on the later.
    A pair must share `min_overlap` steps. `progress` is called with the work done, and the total.

    `pairs` lists the only ones to test, and by default regresses the first of each on the second. With a `window`, the
    tests are repeated `every` so many steps, and the result's `spreads` has z-scores on the steps that follow each.

    >>> random = np.random.default_rng(0)
    >>> x, y = random.standard_normal((2, 500)).cumsum(axis=1)
    >>> found = find_cointegration(np.column_stack([x, y, x + 0.5 * random.standard_normal(500)]))
    >>> sorted([int(found.a[0]), int(found.b[0])]), (found.q_value < 0.01).tolist()
    ([0, 2], [True, False, False])
    """
    direction = ("both" if pairs is None else "given") if direction is None else direction
    require_choice("direction", direction, get_args(Direction))
    require_choice("correction", correction, get_args(Correction))
    if threshold is None and transform != "none":
        raise InputError("transform only chooses the pairs to test, so it needs a threshold; for log prices, use log")
    table, listed = as_table(data), None
    length, stride, gap, overlap = steps_of(table, window=window, every=every, max_gap=max_gap, min_overlap=min_overlap)
    if pairs is not None:
        table, listed = only_pairs(table, pairs)
    plan = _Plan(table, listed, threshold, transform, lags, max_lags, direction == "both", correction, progress)
    levels = replace(table, values=log_levels(table.values)) if log else table
    if length is None:
        return _whole(plan, levels, gap, testable_overlap(overlap, len(table.values), lags, max_lags))
    if overlap is not None:
        raise InputError("min_overlap applies without a window; in a window, a series with a hole sits out")
    window_for(table, length, stride, "none")
    return _walk_forward(plan, levels, PairSettings(window=length, every=stride, max_gap=gap, threshold=1))


def only_pairs(table: Table, pairs: Iterable[Sequence[Any]]) -> tuple[Table, Ints]:
    """The table without the series that no pair has, and the distinct pairs as its columns."""
    if not len(listed := columns_of_pairs(table, pairs, "a pair to test")):
        raise InputError("the list of pairs is empty, so there is nothing to test")
    used, listed = np.unique(np.unique(listed, axis=0), return_inverse=True)
    return replace(table, values=table.values[:, used], names=table.names[used]), listed


@dataclass(frozen=True)
class _Plan:
    """Which pairs of `table` to test, and how."""

    table: Table
    listed: Ints | None
    threshold: float | None
    transform: Transform
    lags: Lags
    max_lags: int | None
    both_ways: bool
    correction: Correction
    progress: Progress | None

    def screen(self, **options: Any) -> Iterator[tuple[Ints, Ints] | None]:
        """For each window, the pairs that reach the threshold; or None, if there is none to reach."""
        while self.threshold is None:
            yield None
        for run in TablePairs(self.table, threshold=self.threshold, transform=self.transform, **options).runs():
            yield from ((pairs.a, pairs.b) for pairs in run.windows())

    def candidates(self, active: Flags, screened: tuple[Ints, Ints] | None) -> tuple[Ints, Ints, int]:
        """The pairs to test, and how many there were before the screen."""
        if self.listed is not None:
            a, b = self.listed[active[self.listed].all(axis=1)].T
            keys = to_keys(np.minimum(a, b), np.maximum(a, b))
            kept = places_in(to_keys(*screened), keys) >= 0 if screened else np.ones(len(a), np.bool_)
            return a[kept], b[kept], len(a)
        count = math.comb(int(np.count_nonzero(active)), 2)
        if screened is None:
            require_memory(f"testing all {count:,} pairs, with no threshold to screen them,", _BYTES_PER_PAIR * count)
            a, b = np.flatnonzero(active)[np.array(np.triu_indices(int(active.sum()), 1))]
            return a, b, count
        a, b = screened
        require_memory(f"testing the {len(a):,} pairs that reach this threshold", _BYTES_PER_PAIR * len(a))
        return a[kept := active[a] & active[b]], b[kept], count

    def ranked(self, a: Ints, b: Ints, results: Floats, unscreened: int) -> tuple[dict[str, Array], int]:
        """One window's columns, strongest first, and the number of tests that they allow for."""
        order = np.argsort(results[:, STATISTIC], kind="stable")
        # A screen on levels favours the pairs that pass the test by chance, so those it left out count too.
        tests = (unscreened if self.transform == "none" else len(a)) - int(np.isnan(results[:, STATISTIC]).sum())
        return {"a": a[order], "b": b[order]} | columns_of(results[order], tests, self.correction), tests


def _whole(plan: _Plan, levels: Table, max_gap: int | None, least: int) -> Cointegration:
    steps, every = window_for(levels, None, 1, "none")
    settings = WindowSettings(window=steps, every=every, max_gap=max_gap)
    histories = Histories(levels, settings, least)
    account_for_absences(histories.attendance, plan.table)
    screened = next(plan.screen(max_gap=settings.gap, min_overlap=least - steps_used(plan.transform)))
    a, b, unscreened = plan.candidates(np.isin(np.arange(len(levels.names)), histories.active), screened)
    rows = np.array(histories.values.T, order="C")
    units = units_of(rows, np.zeros(1, np.int64), Factors.none(1, steps))
    regressions = Regressions(units, rows[:, 0], plan.lags, plan.max_lags)
    regressions.allow_holes(rows, histories.partial, least)
    results = regressions.run(a, b, plan.both_ways, plan.progress)
    long = results[:, OVERLAP] >= least
    unscreened -= count_short_pairs(histories) if plan.listed is None else int(np.count_nonzero(~long))
    columns, tests = plan.ranked(a[long], b[long], results[long], unscreened)
    named: dict[str, Any] = columns | {side: levels.names[columns[side]] for side in "ab"}
    return Cointegration(**named, tests=tests, attendance=histories.attendance)


def _walk_forward(plan: _Plan, levels: Table, settings: PairSettings) -> Cointegration:
    lag_rule(settings.window, plan.lags, plan.max_lags)
    series, length, every = len(levels.names), settings.window, settings.every
    if plan.threshold is None:
        each = math.comb(series, 2) if plan.listed is None else len(plan.listed)
        windows = (len(levels.times) - length) // every + 1
        require_memory(f"testing {each:,} pairs in each of {windows:,} windows", _BYTES_PER_PAIR * each * windows)
    screens = plan.screen(window=length - steps_used(plan.transform), every=every, max_gap=settings.gap)
    window, parts, tests, count = Window(settings, series), [], 0, 0
    attendance = Attendance(window)
    for batch in Batches(settings, window, 0).feed(levels.values, as_elapsed(len(levels.times), None)):
        attendance.record(batch.status)
        regressions = Regressions(batch.units, batch.first_values.ravel(), plan.lags, plan.max_lags)
        for index, step in enumerate(batch.steps.tolist()):
            a, b, unscreened = plan.candidates(batch.status[index] == FRESH, next(screens))
            require_memory("the tests so far", _BYTES_PER_PAIR * (count := count + len(a)))
            a, b = a + index * series, b + index * series
            results = regressions.run(a, b, plan.both_ways, None)
            columns, allowed_for = plan.ranked(a % series, b % series, results, unscreened)
            left = np.sqrt((1 - columns["correlation"] ** 2) / (length - 1))
            columns["deviation"] = left * batch.units.sizes[index, columns["a"]]
            parts.append(columns | {"time": np.full(len(a), step)})
            tests += allowed_for
        if plan.progress:
            plan.progress(int(batch.steps[-1]) + 1, len(levels.times))
    account_for_absences(attendance, plan.table)
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    walk = Walk(levels, every, joined["time"], joined["a"], joined["b"])
    named: dict[str, Any] = joined | {
        "time": levels.times[walk.steps],
        "a": levels.names[walk.a],
        "b": levels.names[walk.b],
    }
    return Cointegration(**named, tests=tests, attendance=attendance, zone=levels.zone, _walk=walk)
