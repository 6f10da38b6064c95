"""All of a table as one window, in the layout that it came in: for one question, a copy would be most of the work."""

import numpy as np

from comove.base.arrays import Flags, Ints
from comove.base.errors import InputError
from comove.kernels.windows.moments import CONSTANT, FRESH, HOLE
from comove.ragged.histories import prepared, read_only
from comove.search.question import FEWEST_STEPS
from comove.tables.lengths import Length, in_steps
from comove.tables.table import Table
from comove.windows.attendance import WholeAttendance
from comove.windows.settings import WindowSettings
from comove.windows.transforms import Transform, steps_used


def whole_settings(table: Table, transform: Transform, max_gap: Length | None) -> WindowSettings:
    steps, series = table.values.shape
    length = steps - steps_used(transform)
    if not series or length < FEWEST_STEPS:
        raise InputError(
            f"at least one series of {FEWEST_STEPS + steps_used(transform)} steps is needed, one per column; "
            f"found {series} of {steps}"
        )
    return WindowSettings(window=length, every=length, transform=transform, **in_steps(table, max_gap=max_gap))


class WholeTable:
    """`values` is steps x series, prepared and read-only. It may be the table's own array."""

    def __init__(self, table: Table, transform: Transform, max_gap: Length | None, ragged: bool = False) -> None:
        self.settings = settings = whole_settings(table, transform, max_gap)
        values, self._preparer = prepared(table, settings, ragged)
        self.values, self.max_gap = read_only(values), settings.gap
        self._steps, self._carried_at_end = len(table.values), 0 if ragged else settings.gap

    def attendance(
        self, sat_out: Flags, short: Flags | None = None, known: Ints | None = None, **overlaps: int
    ) -> WholeAttendance:
        """Those that sat out are constant, unless they are `short` of steps. By default, one hole makes them so.

        A status that is `known` already stands.
        """
        status = np.full(len(sat_out), FRESH)
        holes = np.isnan(self.values[:, sat_out]).any(axis=0) if short is None else short[sat_out]
        status[sat_out] = np.where(holes, HOLE, CONSTANT)
        status = status if known is None else np.where(known == FRESH, status, known)
        return WholeAttendance(self._preparer, self._steps, status, gap=self._carried_at_end, **overlaps)
