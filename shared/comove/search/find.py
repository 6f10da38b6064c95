"""A search of an array or a frame, in one call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Floats, Ints
from comove.base.errors import InputError
from comove.base.threads import run_ranges
from comove.kernels.ragged.overlaps import correlate_pairs
from comove.kernels.windows.moments import EXPLAINED, FRESH, IS_FACTOR
from comove.ragged.histories import Histories, least_overlap, read_only, residuals
from comove.search.question import FEWEST_STEPS, Calendar, Order, Period, Question, require_one_query, shifted, variants
from comove.search.scan import Similar, at_best_shifts, correlations, ranked
from comove.search.whole import WholeTable
from comove.tables.absence import account_for_absences
from comove.tables.lengths import Length, steps_of
from comove.tables.lookup import column_of, removal_for
from comove.tables.table import Table, as_table
from comove.windows.settings import WindowSettings
from comove.windows.transforms import Transform


@checked
def find_similar(
    data: Any,
    like: Any = None,
    *,
    query: Any = None,
    top: int = 10,
    order: Order = "correlated",
    max_shift: Length = 0,
    hold_out: Sequence[Period] = (),
    transform: Transform = "none",
    remove: Any = None,
    max_gap: Length | None = None,
    min_overlap: Length | None = None,
) -> Similar:
    """The series of an array (steps x series) or a frame that move most like the one named `like`, or like `query`.

    `query` is aligned by time, and the steps that it lacks are left out, as is each `(first, last)` of `hold_out`.
    `order` is `correlated`, `opposed`, `strongest` (either sign) or `uncorrelated`. The scan is exact.
    Each r is over the steps that the series has too, if there are at least `min_overlap`. The factors to
    `remove`, as in `find_pairs`, are regressed out of the query and of each series over those steps.

    >>> found = find_similar([[1, 8, 0], [2, 6, 5], [3, 4, 1], [4, 2, 2]], like=0, top=1, order="opposed")
    >>> found.series.tolist(), found.correlation.round(6).tolist(), found.shift.tolist()
    ([1], [-1.0], [0])

    The questions are those of Google Correlate (Mohebbi et al., 2011).
    """
    require_one_query(like, query)
    table = as_table(data)
    reach, gap, overlap = steps_of(table, max_shift=max_shift, max_gap=max_gap, min_overlap=min_overlap)
    question = Question(top, order, reach, hold_out)
    own = None if like is None else column_of(table, like)
    calendar = Calendar.of(table, transform)
    whole = WholeTable(table, transform, gap, ragged=True)
    values = calendar.query(query) if own is None else whole.values[None, :, own].copy()
    series, left_out = whole.values, None
    if factors := removal_for(table, remove):
        compared = np.where(calendar.held_out(hold_out), np.nan, values)
        series, values, left_out = _residuals(table, replace(whole.settings, remove=factors), compared, own)
    units, kept = variants(values, question, calendar)
    queries, least = shifted(values, question, calendar), least_overlap(overlap, int(kept[0]))
    most_shared = np.zeros(len(table.names), np.int64)

    def at_shift(index: int) -> Floats:
        r, overlap = correlations(series.T, units[index], kept[index]), np.full(len(table.names), kept[index])
        holed = np.flatnonzero(np.isnan(r))
        r[holed], overlap[holed] = _over_shared_steps(series, holed, queries[index])
        np.maximum(most_shared, overlap, out=most_shared)
        r[overlap < least] = np.nan
        return r

    r, shifts = at_best_shifts(map(at_shift, range(len(units))), question)
    partial = np.count_nonzero(~np.isnan(r) & (most_shared < kept.max()))
    # What a series does outside the steps compared is no reason to sit out.
    attendance = whole.attendance(np.isnan(r), most_shared < least, left_out, min_overlap=least, partial=int(partial))
    account_for_absences(attendance, table)
    found = ranked(np.arange(len(r)), r, shifts, question, kept[0], own)
    compared = queries[2 * np.abs(found.shift) - (found.shift > 0)]
    overlap = np.count_nonzero(~np.isnan(compared) & ~np.isnan(series.T[found.series]), axis=1)
    return replace(found, series=table.names[found.series], attendance=attendance, overlap=overlap)


def _residuals(table: Table, settings: WindowSettings, query: Floats, own: int | None) -> tuple[Floats, Floats, Ints]:
    """What the factors leave of the series and of the query, over its steps. A status says who is no longer there."""
    if own in settings.factor_columns:
        raise InputError(f"{table.names[own]!r} cannot be both the query and a series to remove")
    steps = np.flatnonzero(~np.isnan(query[0]))
    series, status = np.full((query.shape[1], len(table.names)), np.nan), np.full(len(table.names), FRESH)
    histories = Histories(table, settings, 1)
    factors = histories.factors[:, steps]
    steps, factors = steps[known := ~np.isnan(factors).any(axis=0)], factors[:, known]
    if len(steps) < len(factors) + FEWEST_STEPS:
        raise InputError(f"the query and the series to remove have only {len(steps)} steps in common")
    rows = np.vstack([histories.values[steps].T, query[:, steps]])
    left = residuals(np.ascontiguousarray(rows), factors)
    if not left[-1].any():
        raise InputError("nothing is left of the query once the factors are removed")
    series[steps], query = left[:-1].T, np.full(query.shape, np.nan)
    query[0, steps] = left[-1]
    status[~(np.abs(left[:-1]) > 0).any(axis=1) & (np.fmax.reduce(rows[:-1], 1) > np.fmin.reduce(rows[:-1], 1))] = (
        EXPLAINED
    )
    status[settings.factor_columns] = IS_FACTOR
    return read_only(series), query, status


def _over_shared_steps(values: Floats, columns: Ints, query: Floats) -> tuple[Floats, Ints]:
    r, overlap = np.empty(len(columns)), np.empty(len(columns), np.int64)

    def fill(start: int, stop: int) -> None:
        rows, places = np.ascontiguousarray(values.T[columns[start:stop]]), np.arange(stop - start)
        r[start:stop], overlap[start:stop] = correlate_pairs(rows, places, query[None].copy(), 0 * places)

    if len(columns):
        run_ranges(fill, len(columns), 10 * len(columns) * len(values))
    return r, overlap
