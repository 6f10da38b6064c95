"""A search of an array or a frame, in one call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from comove.base.arrays import Array
from comove.search.question import Calendar, Order, Period, Question, require_one_query, variants
from comove.search.scan import Similar, over_shifts, ranked
from comove.search.whole import WholeAttendance, WholeTable
from comove.tables.lookup import position_of, unknown_series
from comove.tables.table import as_table
from comove.windows.transforms import Transform
from comove.windows.window import Window


def in_time_order(window: Window, rows: Array) -> Array:
    return np.roll(rows, -window.next_step, axis=-1)


def find_similar(
    data: Any,
    like: Any = None,
    *,
    query: Any = None,
    top: int = 10,
    order: Order = "correlated",
    max_shift: int = 0,
    hold_out: Sequence[Period] = (),
    transform: Transform = "none",
    max_gap: int | None = None,
) -> Similar:
    """The series of an array (steps x series) or a frame that move most like the one named `like`, or like `query`.

    `query` is aligned by time, and the steps that it lacks are left out, as is each `(first, last)` of `hold_out`.
    `order` is `correlated`, `opposed`, `strongest` (either sign) or `uncorrelated`. The scan is exact.

    >>> found = find_similar([[1, 8, 0], [2, 6, 5], [3, 4, 1], [4, 2, 2]], like=0, top=1, order="opposed")
    >>> found.series.tolist(), found.correlation.round(6).tolist(), found.shift.tolist()
    ([1], [-1.0], [0])

    The questions are those of Google Correlate (Mohebbi et al., 2011).
    """
    require_one_query(like, query)
    question = Question(top, order, max_shift, hold_out)
    table = as_table(data)
    own = None if like is None else position_of(table.names, like)
    if like is not None and own is None:
        raise unknown_series(like, table.names)
    calendar = Calendar.of(table, transform)
    whole = WholeTable(table, transform, max_gap)
    values = calendar.query(query) if own is None else whole.values[None, :, own].copy()
    units, kept = variants(values, question, calendar)
    r, shifts = over_shifts(whole.values.T, units, kept, question)
    # What a series does outside the steps compared is no reason to sit out.
    attendance = WholeAttendance(whole, np.isnan(r))
    return replace(ranked(table.names, r, shifts, question, kept[0], own), attendance=attendance)
