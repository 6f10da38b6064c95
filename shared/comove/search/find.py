"""A search of an array or a frame, in one call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from comove.arrays import Array, Floats
from comove.errors import InputError
from comove.pairs.settings import WindowSettings
from comove.pairs.summary import Attendance
from comove.pairs.window import Window
from comove.prepare import Transform, steps_used
from comove.search.question import (
    FEWEST_STEPS,
    Calendar,
    Order,
    Period,
    Question,
    position_of,
    require_one_query,
    unknown_series,
    variants,
)
from comove.search.scan import Similar, over_shifts, ranked
from comove.table import Table, as_table


def whole_settings(table: Table, transform: Transform, max_gap: int | None) -> WindowSettings:
    steps, series = table.values.shape
    if not series or steps - steps_used(transform) < FEWEST_STEPS:
        raise InputError(
            f"at least one series of {FEWEST_STEPS + steps_used(transform)} steps is needed, one per column; "
            f"found {series} of {steps}"
        )
    length = steps - steps_used(transform)
    return WindowSettings(window=length, every=length, transform=transform, max_gap=max_gap)


def whole_window(table: Table, transform: Transform, max_gap: int | None) -> tuple[Window, Attendance]:
    """All of a table as one window."""
    window = Window(whole_settings(table, transform, max_gap), len(table.names))
    window.push(table.values, table.opens)
    window.evaluate()
    attendance = Attendance(window)
    attendance.record()
    return window, attendance


def in_time_order(window: Window, rows: Array) -> Array:
    return np.roll(rows, -window.next_step, axis=-1)


def in_ring_order(window: Window, rows: Floats) -> Floats:
    return np.roll(rows, window.next_step, axis=-1)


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

    The questions are those of Mohebbi et al., "Google Correlate whitepaper" (2011).
    """
    require_one_query(like, query)
    question = Question(top, order, max_shift, hold_out)
    table = as_table(data)
    own = None if like is None else position_of(table.names, like)
    if like is not None and own is None:
        raise unknown_series(like, table.names)
    calendar = Calendar.of(table, transform)
    window, attendance = whole_window(table, transform, max_gap)
    values = calendar.query(query) if own is None else in_time_order(window, window.ring[own : own + 1])
    units, kept = variants(values, question, calendar)
    r, shifts = over_shifts(window.ring, in_ring_order(window, units), kept, question)
    # What a series does outside the steps compared is no reason to sit out.
    attendance.with_holes *= np.isnan(r)
    attendance.constant[:] = np.isnan(r) & (attendance.with_holes == 0)
    return replace(ranked(table.names, r, shifts, question, kept[0], own), attendance=attendance)
