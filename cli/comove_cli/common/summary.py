"""The closing words of a command: which series took no part, and why."""

from zoneinfo import ZoneInfo

import numpy as np

from comove.base.wording import counted
from comove.tables.absence import describe_absences, examples
from comove.tables.steps import format_duration
from comove.tables.table import Table
from comove.tables.wandering import suitable_transform
from comove.windows.attendance import Attendance, WholeAttendance
from comove.windows.transforms import Transform

# A rhythm shows in the first steps, and a table may be far larger than memory.
_VALUES_FOR_RHYTHM, _STEPS_FOR_RHYTHM = 1 << 20, 1000
_SERIES_FOR_WANDERING, _STEPS_FOR_WANDERING = 40, 5000


def describe_attendance(attendance: Attendance, table: Table, transform: Transform | None = None) -> list[str]:
    """With the `transform` of a correlation, it also says if that does not suit the table."""
    lines = describe_absences(attendance, table) or ["No series sat out."]
    if isinstance(attendance, WholeAttendance) and attendance.min_overlap:
        lines += _describe_overlaps(attendance)
    if carried := int(attendance.carried.sum()):
        share = carried / (carried + attendance.present.sum())
        lines.append(f"{counted(carried, 'value')} ({share:.1%}) carried forward from an earlier step.")
    if unusable := int(attendance.unusable.sum()):
        names = examples(table.names, attendance.unusable > 0)
        lines.append(
            f"{counted(unusable, 'value')} left as holes (infinite, a price not above 0, a negative count): {names}."
        )
    return lines + _describe_gaps(table) + _suggest_step(attendance, table) + _suggest_transform(table, transform)


def _suggest_transform(table: Table, transform: Transform | None) -> list[str]:
    values = table.values[-_STEPS_FOR_WANDERING:]
    if transform != "none" or (better := suitable_transform(values, _SERIES_FOR_WANDERING)) == "none":
        return []
    return [f"These levels wander, so unrelated ones correlate by chance. --transform {better} compares their changes."]


def _describe_gaps(table: Table) -> list[str]:
    if table.elapsed is None:
        return []
    ends = np.flatnonzero(np.isinf(table.elapsed) if table.opens is None else np.isinf(table.elapsed) & ~table.opens)
    if not len(ends):
        return []
    longest = ends[np.argmax(table.times[ends] - table.times[ends - 1])]
    span = table.times[[longest - 1, longest]]
    if span.dtype.kind == "M":
        span = np.datetime_as_string(span, "auto", ZoneInfo(table.zone) if table.zone else "naive")
    return [
        f"{counted(len(ends), 'gap')} in all the series at once; the longest is from {span[0]} to {span[1]}. "
        "No change is taken across one."
    ]


def _describe_overlaps(attendance: WholeAttendance) -> list[str]:
    lines = []
    if attendance.partial:
        lines.append(f"{attendance.partial:,} series with holes took part, over the steps that each pair shares.")
    if attendance.short_pairs or (attendance.with_holes * attendance.present).any():
        short = f"; {counted(attendance.short_pairs, 'more pair')} had fewer" if attendance.short_pairs else ""
        lines.append(f"A pair needs {counted(attendance.min_overlap, 'shared step')} (--min-overlap){short}.")
    return lines


def _suggest_step(attendance: Attendance, table: Table) -> list[str]:
    """For series that report steadily, but too seldom for this step."""
    absent = (
        (attendance.with_holes == attendance.windows)
        & (attendance.present > 1)
        & (2 * attendance.present < attendance.steps)
    )
    strides = np.zeros(len(absent))
    first = slice(max(_STEPS_FOR_RHYTHM, _VALUES_FOR_RHYTHM // len(table.names)))
    for series in np.flatnonzero(absent):
        if len(gaps := np.diff(np.flatnonzero(~np.isnan(table.values[first, series])))):
            strides[series] = np.median(gaps)
    slow = (strides > 1) & (2 * strides * attendance.present > attendance.steps)
    if not slow.any():
        return []
    stride = int(np.median(strides[slow]))
    step = f"a step {stride} times as long"
    if table.times.dtype.kind == "M":
        usual = int(np.median(np.diff(table.times[first]).astype("m8[ns]").astype(np.int64)))
        step = f"--step {format_duration(stride * max(1, usual))}"
    return [
        f"Reporting only about every {stride} steps: {examples(table.names, slow)}. Try {step}, or --max-gap {stride}."
    ]
