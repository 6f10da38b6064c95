"""The closing words of a command: which series took no part, and why."""

from zoneinfo import ZoneInfo

import numpy as np

from comove.base.arrays import Array, Flags, Ints
from comove.base.wording import counted
from comove.tables.steps import format_duration
from comove.tables.table import Table
from comove.windows.attendance import Attendance

_EXAMPLES = 5
# A rhythm shows in the first steps, and a table may be far larger than memory.
_VALUES_FOR_RHYTHM, _STEPS_FOR_RHYTHM = 1 << 20, 1000


def examples(names: Array, which: Flags | Ints) -> str:
    chosen = names[which]
    shown = ", ".join(str(name) if str(name).isprintable() else repr(name) for name in chosen[:_EXAMPLES])
    return shown + (f" and {len(chosen) - _EXAMPLES:,} more" if len(chosen) > _EXAMPLES else "")


def describe_attendance(attendance: Attendance, table: Table) -> list[str]:
    lines = []
    for reason, windows in attendance.sat_out().items():
        if count := np.count_nonzero(windows):
            always = np.count_nonzero(windows == attendance.windows)
            extent = "" if attendance.windows == 1 else f" ({always:,} of them in every window)"
            lines.append(f"{count:,} series sat out {reason}{extent}: {examples(table.names, windows > 0)}.")
    if not lines:
        lines.append("No series sat out.")
    if carried := int(attendance.carried.sum()):
        share = carried / (carried + attendance.present.sum())
        lines.append(f"{counted(carried, 'value')} ({share:.1%}) carried forward from an earlier step.")
    if unusable := int(attendance.unusable.sum()):
        names = examples(table.names, attendance.unusable > 0)
        lines.append(
            f"{counted(unusable, 'value')} left as holes (infinite, a price not above 0, a negative count): {names}."
        )
    return lines + _describe_gaps(table) + _suggest_step(attendance, table)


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
