"""A time column, however it is spelled."""

from contextlib import suppress
from datetime import datetime

import polars as pl

from comove.errors import InputError, require_choice
from comove.files.layout import Layout
from comove.steps import NANOSECONDS

_DAYS = [
    *(
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%Y-%m",
        "%d-%b-%Y",
        "%d-%b-%y",
        "%d %b %Y",
        "%d %B %Y",
        "%b %d, %Y",
        "%B %d, %Y",
    ),
    *(f"%d.%m.{year}" for year in ("%Y", "%y")),
    *(mark.join([*order, year]) for mark in "/-" for order in (("%m", "%d"), ("%d", "%m")) for year in ("%Y", "%y")),
]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
# Smaller numbers are counts, such as minutes into a run, and not seconds since 1970.
_LEAST_EPOCH = 1e8


def parse_times(column: pl.Series, layout: Layout) -> pl.Series:
    """Dates, date-times, or plain numbers where the column counts something else."""
    if column.dtype in (pl.Date, pl.Datetime):
        return column
    if column.dtype.is_numeric() and not layout.time_format:
        return _from_numbers(column, layout)
    text = column.cast(pl.String).str.strip_chars().replace("", None)
    if not layout.time_format:
        for kind in (pl.Int64, pl.Float64):
            if (numbers := text.cast(kind, strict=False)).null_count() == text.null_count():
                return _from_numbers(numbers, layout)
    readings = _readings(text, layout)
    failures = [(text.is_not_null() & reading.is_null()).arg_true() for reading in readings]
    whole = [reading for reading, failed in zip(readings, failures, strict=True) if not len(failed)]
    if not whole:
        row = min(failures, key=len)[0] if failures else text.is_not_null().arg_true()[0]
        raise InputError(
            f"column {column.name!r} has {text[row]!r} in data row {row + 1}, which is not a time; give its "
            "spelling with --time-format, such as '%d/%m/%Y %H:%M', or name another column with --time"
        )
    if not whole[0].equals(whole[-1]):
        raise InputError(
            f"in column {column.name!r}, {text[(whole[0] != whole[-1]).arg_true()[0]]!r} could have the day or the "
            "month first; say which with --time-format, such as '%d/%m/%Y' or '%m/%d/%Y'"
        )
    return whole[0].dt.date() if not text.str.contains(":", literal=True).any() and not layout.time_format else whole[0]


def _readings(text: pl.Series, layout: Layout) -> list[pl.Series]:
    """The column under each spelling that fits its first cell."""
    first = text.drop_nulls()[0]
    formats: list[str | None] = []
    with suppress(ValueError):
        datetime.fromisoformat(first)
        formats.append(None)
    for spelling in [] if formats else [day + clock for day in _DAYS for clock in _CLOCKS]:
        with suppress(ValueError):
            datetime.strptime(first, spelling)
            formats.append(spelling.replace(".%f", "%.f"))
    readings = []
    for chosen in [layout.time_format] if layout.time_format else formats:
        with suppress(pl.exceptions.PolarsError):
            zone = "UTC" if chosen is None and datetime.fromisoformat(first).tzinfo else None
            readings.append(
                text.str.to_datetime(
                    chosen, time_unit="ns" if "." in first[10:] else "us", time_zone=zone, strict=False
                )
            )
    return readings


def _from_numbers(numbers: pl.Series, layout: Layout) -> pl.Series:
    unit, typical = layout.time_unit, numbers.abs().cast(pl.Float64).median()
    if unit is None and isinstance(typical, float) and typical >= _LEAST_EPOCH:
        unit = "s" if typical < 1e11 else "ms" if typical < 1e14 else "us" if typical < 1e17 else "ns"
    if unit is None:
        return numbers
    require_choice("--time-unit", unit, NANOSECONDS)
    if ((numbers.cast(pl.Float64) * NANOSECONDS[unit]).abs() >= 2**63).any():
        raise InputError(f"column {numbers.name!r}, read in {unit}, goes past the year 2262; check --time-unit")
    whole = numbers.cast(pl.Int64, strict=False)
    fraction = ((numbers - whole) * NANOSECONDS[unit] / 1000).round().cast(pl.Int64) * 1000
    return (whole * NANOSECONDS[unit] + fraction).cast(pl.Datetime("ns"))
