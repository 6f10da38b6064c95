"""Telling the user which series of a table sat out, and why."""

import inspect
import traceback
import warnings
from itertools import takewhile

import numpy as np

from comove.base.arrays import Array, Flags, Ints
from comove.base.errors import LeftOutWarning
from comove.tables.lookup import name_as_text
from comove.tables.table import Table
from comove.windows.attendance import Attendance, WholeAttendance

_EXAMPLES = 5
_MANY = 0.1


def examples(names: Array, which: Flags | Ints) -> str:
    chosen = names[which]
    shown = ", ".join(text if text.isprintable() else repr(text) for text in map(name_as_text, chosen[:_EXAMPLES]))
    return shown + (f" and {len(chosen) - _EXAMPLES:,} more" if len(chosen) > _EXAMPLES else "")


def describe_absences(attendance: Attendance, table: Table) -> list[str]:
    attendance.locate_holes(values for values, _ in table.blocks())
    lines = []
    for reason, windows in attendance.sat_out().items():
        if count := np.count_nonzero(windows):
            always = np.count_nonzero(windows == attendance.windows)
            extent = "" if attendance.windows == 1 else f" ({always:,} of them in every window)"
            lines.append(f"{count:,} series sat out {reason}{extent}: {examples(table.names, windows > 0)}.")
    return lines


def account_for_absences(attendance: Attendance, table: Table) -> None:
    """Give `attendance` the causes of its holes, and warn if many series sat out throughout."""
    lines = describe_absences(attendance, table)
    absent = np.count_nonzero(np.sum(list(attendance.sat_out().values()), axis=0) == attendance.windows)
    if absent >= _MANY * len(table.names):
        if isinstance(attendance, WholeAttendance) and attendance.min_overlap and attendance.with_holes.any():
            lines.append(f"A series needs {attendance.min_overlap:,} steps (min_overlap).")
        message = " ".join([f"{absent:,} of {len(table.names):,} series took no part.", *lines])
        frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
        inside = takewhile(lambda frame: frame.f_globals.get("__name__", "").startswith("comove."), frames)
        warnings.warn(message, LeftOutWarning, stacklevel=len(list(inside)) + 1)
