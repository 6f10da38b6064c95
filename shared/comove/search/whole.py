"""All of a table as one window, in the layout that it came in: for one question, a copy would be most of the work."""

import math

import numpy as np

from comove.base.arrays import Flags, Floats, Ints, in_c_order
from comove.base.errors import InputError
from comove.base.threads import run_ranges
from comove.kernels.vectors import dot
from comove.search.question import FEWEST_STEPS
from comove.tables.table import Table
from comove.windows.attendance import Attendance
from comove.windows.settings import WindowSettings
from comove.windows.transforms import Preparer, Transform, steps_used


def whole_settings(table: Table, transform: Transform, max_gap: int | None) -> WindowSettings:
    steps, series = table.values.shape
    length = steps - steps_used(transform)
    if not series or length < FEWEST_STEPS:
        raise InputError(
            f"at least one series of {FEWEST_STEPS + steps_used(transform)} steps is needed, one per column; "
            f"found {series} of {steps}"
        )
    return WindowSettings(window=length, every=length, transform=transform, max_gap=max_gap)


class WholeTable:
    """`values` is steps x series, prepared and read-only. It may be the table's own array."""

    def __init__(self, table: Table, transform: Transform, max_gap: int | None) -> None:
        self.max_gap = whole_settings(table, transform, max_gap).gap
        self.steps, series = len(table.values), len(table.names)
        self.preparer = Preparer(series, transform, self.max_gap)
        self.values = _read_only(table.values)
        if transform == "none" and self.values.flags.forc and _is_clean(self.values):
            self.preparer.present[:] = self.steps
        else:
            prepared = self.preparer.apply(in_c_order(table.values), table.elapsed)
            self.values = _read_only(prepared[steps_used(transform) :])


class WholeAttendance(Attendance):
    def __init__(self, whole: WholeTable, sat_out: Flags) -> None:
        self._steps, self._preparer = whole.steps, whole.preparer
        self.windows = 1
        self.with_holes, self.explained, self.without_factor = np.zeros((3, len(sat_out)), np.int64)
        self.with_holes[sat_out] = np.isnan(whole.values[:, sat_out]).any(axis=0)
        self.constant = sat_out - self.with_holes

    @property
    def steps(self) -> int:
        return self._steps

    @property
    def present(self) -> Ints:
        return self._preparer.present

    @property
    def carried(self) -> Ints:
        return self._preparer.carried

    @property
    def unusable(self) -> Ints:
        return self._preparer.unusable


def _read_only(values: Floats) -> Floats:
    """Frames and mapped files come this way, and a kernel would compile once for each kind."""
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view


def _is_clean(values: Floats) -> bool:
    """Whether no value is missing or huge."""
    flat = values.ravel("K")
    squares = run_ranges(lambda start, stop: dot(flat[start:stop], flat[start:stop]), len(flat), len(flat) / 2)
    return math.isfinite(sum(squares))
