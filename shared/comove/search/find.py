"""A search of an array or a frame, in one call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Array, Floats, Ints
from comove.base.threads import run_ranges
from comove.kernels.ragged.overlaps import correlate_pairs
from comove.ragged.histories import least_overlap
from comove.search.question import Calendar, Order, Period, Question, require_one_query, shifted, variants
from comove.search.scan import Similar, at_best_shifts, correlations, ranked
from comove.search.whole import WholeTable
from comove.tables.absence import account_for_absences
from comove.tables.lengths import Length, steps_of
from comove.tables.lookup import column_of
from comove.tables.table import as_table
from comove.windows.transforms import Transform
from comove.windows.window import Window


def in_time_order(window: Window, rows: Array) -> Array:
    return np.roll(rows, -window.next_step, axis=-1)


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
    max_gap: Length | None = None,
    min_overlap: Length | None = None,
) -> Similar:
    """The series of an array (steps x series) or a frame that move most like the one named `like`, or like `query`.

    `query` is aligned by time, and the steps that it lacks are left out, as is each `(first, last)` of `hold_out`.
    `order` is `correlated`, `opposed`, `strongest` (either sign) or `uncorrelated`. The scan is exact.
    Each r is over the steps that the series has too, if there are at least `min_overlap`.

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
    units, kept = variants(values, question, calendar)
    queries, least = shifted(values, question, calendar), least_overlap(overlap, int(kept[0]))
    most_shared = np.zeros(len(table.names), np.int64)

    def at_shift(index: int) -> Floats:
        r, overlap = correlations(whole.values.T, units[index], kept[index]), np.full(len(table.names), kept[index])
        holed = np.flatnonzero(np.isnan(r))
        r[holed], overlap[holed] = _over_shared_steps(whole.values, holed, queries[index])
        np.maximum(most_shared, overlap, out=most_shared)
        r[overlap < least] = np.nan
        return r

    r, shifts = at_best_shifts(map(at_shift, range(len(units))), question)
    partial = np.count_nonzero(~np.isnan(r) & (most_shared < kept.max()))
    # What a series does outside the steps compared is no reason to sit out.
    attendance = whole.attendance(np.isnan(r), most_shared < least, min_overlap=least, partial=int(partial))
    account_for_absences(attendance, table)
    found = ranked(np.arange(len(r)), r, shifts, question, kept[0], own)
    compared = queries[2 * np.abs(found.shift) - (found.shift > 0)]
    overlap = np.count_nonzero(~np.isnan(compared) & ~np.isnan(whole.values.T[found.series]), axis=1)
    return replace(found, series=table.names[found.series], attendance=attendance, overlap=overlap)


def _over_shared_steps(values: Floats, columns: Ints, query: Floats) -> tuple[Floats, Ints]:
    r, overlap = np.empty(len(columns)), np.empty(len(columns), np.int64)

    def fill(start: int, stop: int) -> None:
        rows, places = np.ascontiguousarray(values.T[columns[start:stop]]), np.arange(stop - start)
        r[start:stop], overlap[start:stop] = correlate_pairs(rows, places, query[None].copy(), 0 * places)

    if len(columns):
        run_ranges(fill, len(columns), 10 * len(columns) * len(values))
    return r, overlap
