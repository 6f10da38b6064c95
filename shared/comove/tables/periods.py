"""`--from` and `--to`. Each is on the local clock unless it has an offset, and takes in its whole day or minute."""

import re
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from comove.base.arrays import Array, Flags
from comove.base.errors import InputError
from comove.tables.steps import on_the_clock


def _date(option: str, text: str) -> tuple[np.datetime64, int | None]:
    """At the precision given, with its offset in minutes."""
    found = re.fullmatch(r"(\d{4}(?:-.*?)?)(Z|(?<=:\d\d)([-+]\d\d):?(\d\d))?", text.strip())
    try:
        if found:
            minutes = 60 * int(found[3]) + int(found[3][0] + found[4]) if found[3] else 0
            return np.datetime64(found[1].replace(" ", "T")), minutes if found[2] else None
    except ValueError:
        pass
    raise InputError(f"{option} must be like 2024-01-31 or 2024-01-31T09:30, not {text!r}")


def between(times: Array, start: str | None, end: str | None, zone: str | None, is_absolute: bool) -> Flags:
    inside = np.ones(len(times), np.bool_)
    for option, text, compare in (("--from", start, np.greater_equal), ("--to", end, np.less_equal)):
        if text is None:
            continue
        if times.dtype.kind != "M":
            try:
                inside &= compare(times, float(text))
            except (ValueError, TypeError):
                raise InputError(f"{option} must be a number, as the times are, not {text!r}") from None
            continue
        bound, offset = _date(option, text)
        shown = times + np.timedelta64(offset or 0, "m")
        if is_absolute and offset is None:
            shown = on_the_clock(times.astype("M8[ns]").view(np.int64), zone).view("M8[ns]")
        inside &= compare(shown.astype(bound.dtype), bound)
    return inside


def period_in(times: Array, zone: str | None, start: Any, end: Any) -> range:
    """The steps of a table from one time to another, or to its end."""
    inside = np.flatnonzero(between(times, str(start), None if end is None else str(end), zone, zone is not None))
    if not len(inside):
        span = f": the times run from {times[0]} to {times[-1]}{' UTC' * bool(zone)}" if len(times) else ""
        raise InputError(f"there is no step from {start} {'on' if end is None else f'to {end}'}{span}")
    return range(inside[0], inside[-1] + 1)


def epoch_milliseconds(option: str, text: str, zone: str | None, last: bool = False) -> int:
    """The first millisecond of a time, or its `last`.

    >>> epoch_milliseconds("--to", "1970-01-01T09:00", "Asia/Tokyo", last=True)
    59999
    """
    bound, offset = _date(option, text)
    edge = (bound + last).astype("M8[ms]") - last
    if offset is None and zone and isinstance(local := edge.item(), datetime):
        offset = (ZoneInfo(zone).utcoffset(local) or timedelta()) // timedelta(minutes=1)
    return int(edge.astype(np.int64)) - 60_000 * (offset or 0)
