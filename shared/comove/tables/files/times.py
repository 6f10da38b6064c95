"""A time column, however it is spelled."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import cast

import numpy as np
import polars as pl

from comove.base.arrays import Array
from comove.base.errors import InputError, require_choice
from comove.tables.files.layout import Layout
from comove.tables.files.notes import Notes, quoted
from comove.tables.steps import NANOSECONDS, SECOND

_ISO = "%Y-%m-%d"
# Polars' own guess always puts the day first, and knows no month names.
_DAYS = [
    *(_ISO, "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%B %Y", "%B-%Y", "%y-%m-%d", "%a, %d %B %Y", "%A, %B %d, %Y"),
    *(
        form + year
        for form in ("%d-%B-", "%d %B ", "%B %d, ", "%B %d ", "%d.%m.", "%m/%d/", "%d/%m/", "%m-%d-", "%d-%m-")
        for year in ("%Y", "%y")
    ),
]
_CLOCKS = ["%H:%M:%S", "%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M:%S%.f %p", "%I:%M %p"]
_BEFORE_CLOCK = r"(^|[ T_]+|, )(?=\d\d?:\d\d)"
_OFFSET = re.compile(r":\d\d(?:\.\d+)? ?(?:Z|[-+]\d\d(?::?\d\d)?|(UTC|GMT))$")
_DIGITS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_UNITS = NANOSECONDS | {"excel": 86400 * SECOND}
_YEAR_1000 = -970 * 365 * 86400 * 10**6
_EXCEL_EPOCH = 25569
# Smaller numbers are counts, such as minutes into a run, and not seconds since 1970.
LEAST_EPOCH = 1e8


class TimeParser:
    """Reads a column's pieces alike: as dates, as nanoseconds, or as numbers that count something else.

    `is_absolute` says that the times are UTC, and not those of some wall clock. `zone` is the one they came with.
    """

    def __init__(self, sample: pl.Series, layout: Layout, notes: Notes) -> None:
        self.name, self._notes = sample.name, notes
        self.zone: str | None = getattr(sample.dtype, "time_zone", None)
        self.is_absolute = self.zone is not None
        self._unit, self._is_told = layout.time_unit, bool(layout.time_format)
        self._coarser: tuple[float, float] | None = None
        """Where these times would lie in the next coarser unit."""
        self._days: list[str] = []
        """The spellings of the day that are still possible."""
        self._clocks = [""]
        self._is_dates = self._is_clock = False
        if sample.dtype in (pl.Date, pl.Datetime):
            return
        text = _stripped(sample).drop_nulls()
        numbers = text.cast(pl.Float64, strict=False)
        if layout.time_format:
            self._days = [layout.time_format.replace(".%f", "%.f")]
        elif 2 * numbers.null_count() > len(text):
            self._choose_spellings(text.filter(numbers.is_null()))
        elif digits := _as_digits(text, layout):
            self._days = [digits]
        else:
            self._choose_unit(numbers.drop_nulls(), layout)
            return
        spelling = self._days[0] + self._clocks[0]
        self._is_dates = not re.search(r"%-?[HIkTRXs+c]", spelling)
        if re.search(r"%[:#]*z|%[+s]|UTC|GMT", spelling):
            self.zone, self.is_absolute = "UTC", True

    @property
    def is_spelled(self) -> bool:
        return bool(self._days)

    def _choose_unit(self, numbers: pl.Series, layout: Layout) -> None:
        typical = float(np.median(np.abs(numbers.to_numpy()))) if len(numbers) else 0
        if layout.time_unit:
            require_choice("--time-unit", layout.time_unit, _UNITS)
        elif typical >= LEAST_EPOCH:
            self._unit = "s" if typical < 1e11 else "ms" if typical < 1e14 else "us" if typical < 1e17 else "ns"
            self._notes.say(f"{quoted(self.name)} in {self._unit} since 1970")
            self._coarser = (typical / 1100, typical / 900) if self._unit != "s" else None
        elif "date" in self.name.lower() and typical and numbers.is_between(10_000, 80_000).all():
            self._unit = "excel"
            self._notes.say(f"{quoted(self.name)} in a spreadsheet's days")
        self.is_absolute = self._unit in NANOSECONDS and typical * NANOSECONDS[self._unit] >= LEAST_EPOCH * SECOND
        self._is_dates = self._unit == "excel" and (numbers == numbers.floor()).all()

    def _choose_spellings(self, text: pl.Series) -> None:
        """By the first cell. Exports drop the seconds, or the time of day, where that is 0, so others may follow."""
        first: str = text[0]
        day, *clock = re.split(_BEFORE_CLOCK, first, maxsplit=1)
        self._is_clock = not day
        fitting = (form for form in _DAYS if _parsed(pl.Series([day]), [form]).count())
        self._days = ([] if self._is_clock or re.fullmatch(r"\d{4}-\d\d-\d\d", day) else list(fitting)) or [_ISO]
        if text.str.contains(":", literal=True).any():
            offset = _OFFSET.search(first)
            ending = "" if not offset else f" {offset[1]}" if offset[1] else "%#z"
            joints = dict.fromkeys([*clock[: bool(day)], " ", "T"])
            clocks = [joint + form + ending for joint in joints for form in _CLOCKS] + [""] * (not offset)
            first_cell = pl.Series(["1970-01-01 " * self._is_clock + first])
            best = (form for form in clocks if form and _parsed(first_cell, [self._days[0] + form]).count())
            self._clocks = list(dict.fromkeys([next(best, clocks[0]), *clocks]))

    def settle(self, pieces: Iterable[pl.Series]) -> None:
        """Where the day or the month could come first, read on until only one order fits."""
        doubt = None
        for cells in pieces if len(self._days) > 1 else ():
            days = _stripped(cells).str.replace(r"([ T_]+|, )\d\d?:\d\d.*", "").unique(maintain_order=True)
            readings = {form: _parsed(days, [form]) for form in self._days}
            most = max(reading.count() for reading in readings.values())
            self._days = [form for form in self._days if readings[form].count() == most]
            if len(self._days) == 1 or most < days.count():
                doubt = None
                break
            doubt = doubt or next(iter(days.filter(readings[self._days[0]] != readings[self._days[-1]])), None)
        if doubt:
            choices = " or ".join(repr(form + self._clocks[0]) for form in self._days)
            raise InputError(
                f"in column {quoted(self.name)}, {doubt!r} could be more than one date; "
                f"say which with --time-format {choices}"
            )
        if self._days and (order := re.match(r"%([dm])\W%[dm]", self._days[0])) and not self._is_told:
            self._notes.say(f"dates with the {'day' if order[1] == 'd' else 'month'} first")

    def read(self, cells: pl.Series, rows_before: int = 0) -> Array:
        """NaT or NaN where a cell is empty."""
        if cells.dtype == pl.Date:
            return cells.to_numpy()
        if cells.dtype == pl.Datetime:
            return self._nanoseconds(cells)
        if not self._days and cells.dtype.is_numeric():
            return self._from_numbers(cells)
        times = self._convert(cells.cast(pl.String))
        if times.null_count() > cells.null_count():
            times = self._convert(cells := _stripped(cells))
            for row in (times.is_null() & cells.is_not_null()).arg_true().head(1):
                raise InputError(
                    f"column {quoted(self.name)} has {quoted(cells[row])} in data row {rows_before + row + 1}, which "
                    "is not a time like the others; correct it, give the spelling with --time-format, such as "
                    "'%d/%m/%Y %H:%M', or name another column with --time"
                )
        if not self._days:
            return self._from_numbers(times)
        if self._is_dates:
            return times.dt.date().to_numpy()
        if self._is_clock and not (times.is_sorted() or times.is_sorted(descending=True)):
            raise InputError(
                f"column {quoted(self.name)} has times of day that start again, and no date; "
                f"to take the rows as they come, pass --ignore {self.name!r}"
            )
        exact = self._nanoseconds(times)
        if cells.dtype == pl.String and cells.head(100).str.contains(r":\d\d\.\d{7}").any():
            beyond = cells.str.extract(r":\d\d\.\d{6}(\d{1,3})").str.pad_end(3, "0").cast(pl.Int64).fill_null(0)
            exact = exact + beyond.to_numpy().astype("m8[ns]")
        return exact

    def _convert(self, text: pl.Series) -> pl.Series:
        if self._days:
            return _parsed(
                "1970-01-01 " + text if self._is_clock else text, [self._days[0] + form for form in self._clocks]
            )
        whole = text.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == text.null_count() else text.cast(pl.Float64, strict=False).fill_nan(None)

    def _nanoseconds(self, times: pl.Series) -> Array:
        stamps = times.to_numpy()
        limit = np.array(2**63 - 1, "m8[ns]").astype(stamps.dtype.str.replace("M", "m")).view(np.int64)
        if (np.abs(stamps.view(np.int64)) > limit).any():
            raise InputError(f"column {quoted(self.name)} has a time outside the years 1678 to 2261")
        return stamps.astype("M8[ns]", copy=False)

    def _from_numbers(self, numbers: pl.Series) -> Array:
        if self._unit is None:
            return numbers.cast(pl.Float64).to_numpy()
        if self._coarser and len(odd := numbers.filter(numbers.cast(pl.Float64).is_between(*self._coarser))):
            raise InputError(
                f"column {quoted(self.name)} is in {self._unit}, but {odd[0]} seems to be in another unit; "
                "correct it, or pass --time-unit"
            )
        unit, finest = _UNITS[self._unit], 1000
        if self._unit == "excel":
            numbers, finest = numbers.cast(pl.Float64) - _EXCEL_EPOCH, SECOND
        if ((numbers.cast(pl.Float64).fill_nan(None) * unit).abs() >= 2**63).any():
            raise InputError(f"column {quoted(self.name)}, in {self._unit}, goes past the year 2262; check --time-unit")
        whole = numbers.cast(pl.Int64, strict=False)
        fraction = ((numbers - whole) * (unit / finest)).round().cast(pl.Int64) * finest
        times = (whole * unit + fraction).cast(pl.Datetime("ns")).to_numpy()
        return times.astype("M8[D]") if self._is_dates else times


def _stripped(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().replace("", None)


def _as_digits(text: pl.Series, layout: Layout) -> str | None:
    """The format of numbers such as 20240131, if they are all dates."""
    form = _DIGITS.get(len(text[0])) if len(text) and not layout.time_unit else None
    return form if form and text.str.contains(r"^(19|20)").all() and not _parsed(text, [form]).null_count() else None


def _parsed(text: pl.Series, formats: list[str]) -> pl.Series:
    """By the first format that fits each cell. In nanoseconds, Polars would wrap a distant year round."""
    times = pl.Series(text.name, dtype=pl.Datetime("us")).clear(len(text))
    for form in formats:
        with suppress(pl.exceptions.PolarsError):
            if not times.count():
                times = text.str.to_datetime(form, time_unit="us", strict=False).cast(pl.Datetime("us"))
            else:
                left = (times.is_null() & text.is_not_null()).arg_true()
                more = text.gather(left).str.to_datetime(form, time_unit="us", strict=False)
                times = times.scatter(left, more.cast(pl.Datetime("us")))
        if times.count() == text.count():
            break
    since = times.to_physical()
    if since.count() and cast(int, since.min()) < _YEAR_1000:  # %Y takes 24 for the year 24.
        return times.scatter((since < _YEAR_1000).arg_true(), None)
    return times
