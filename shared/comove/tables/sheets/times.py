"""A time, however it is spelled, and in however many columns."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import cast

import numpy as np
import polars as pl

from comove.base.arrays import Array
from comove.base.errors import InputError, require_choice
from comove.tables.sheets.layout import Layout
from comove.tables.sheets.notes import Notes, quoted

DATE = (
    r"\d{1,4}[-/.](\d\d?|[^\W\d]{3,9})[-/.]\d{1,4}|\d\d?:\d\d|^\d{4}-\d\d$"
    r"|^(\d\d? )?[A-Z][a-z]{2,8}[ -](\d\d?,? )?\d{4}$"
)
MIDNIGHT = r"[ T]00:00(:00(\.0+)?)?"
# Smaller numbers are counts, such as minutes into a run, and not seconds since 1970.
LEAST_EPOCH = 1e8
_ISO = "%Y-%m-%d"
# Polars' own guess always puts the day first, and knows no month names.
_DAYS = [
    *(_ISO, "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%B %Y", "%B-%Y", "%y-%m-%d", "%Y-%B-%d"),
    *("%a, %d %B %Y", "%A, %B %d, %Y"),
    *(
        form + year
        for form in ("%d-%B-", "%d %B ", "%B %d, ", "%B %d ", "%d.%m.", "%m/%d/", "%d/%m/", "%m-%d-", "%d-%m-")
        for year in ("%Y", "%y")
    ),
]
_CLOCKS = ["%H:%M:%S", "%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M:%S%.f %p", "%I:%M %p"]
_BEFORE_CLOCK = r"(^|[ T_]+|, )(?=\d\d?:\d\d)"
_OFFSET = r" ?(?:Z|[-+]\d\d(?::?\d\d)?|(UTC|GMT))$"
_DIGITS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SECOND, _DAY = 10**9, 86400 * 10**9
_UNITS = {"s": _SECOND, "ms": 10**6, "us": 10**3, "ns": 1, "excel": _DAY}
_SPANS = {"week": 7 * 86400, "doy": 86400, "hour": 3600, "minute": 60, "second": 1}
_YEAR_1000 = -970 * 365 * 86400 * 10**6
_EXCEL_EPOCH = 25569


class TimeParser:
    """Reads a time's pieces alike: as dates, as nanoseconds, or as numbers that count something else.

    A time comes as its parts' cells: "time" alone, or parts such as "year", "month", "clock" and "hour".
    `is_absolute` says that the times are UTC, and not those of some wall clock. `zone` is the one they came with.
    """

    def __init__(self, parts: dict[str, pl.Series], layout: Layout, notes: Notes) -> None:
        sample = _joined(parts)
        self.name, self._notes, self._is_told = sample.name, notes, bool(layout.time_format)
        self.zone: str | None = getattr(sample.dtype, "time_zone", None)
        self.is_absolute = self.zone is not None
        self._unit, self._typical = layout.time_unit, 0.0
        self._days: list[str] = []
        """The spellings of the day that are still possible."""
        self._clocks = [""]
        self._is_dates = self._is_clock = self._at_midnight = False
        digits = _stripped(parts["digits"]).cast(pl.Int64, strict=False).max() if "digits" in parts else 0
        self._clock_digits = next(count for count in (2, 4, 6, 9, 99) if cast(int, digits or 0) < 0.25 * 10**count)
        if sample.dtype in (pl.Date, pl.Datetime):
            return
        text = _stripped(sample).drop_nulls()
        numbers = text.cast(pl.Float64, strict=False)
        if layout.time_format:
            self._days = [layout.time_format.replace(".%f", "%.f")]
        elif 2 * numbers.null_count() > len(text):
            self._choose_spellings(text.filter(numbers.is_null()))
        elif not layout.time_unit and (form := digits_format(text)):
            self._days = [form]
        else:
            self._choose_unit(numbers.drop_nulls())
            return
        spelling = self._days[0] + self._clocks[0]
        self._is_dates = not re.search(r"%-?[HIkTRXs+c]", spelling)
        if re.search(r"%[:#]*z|%[+s]|UTC|GMT", spelling):
            self.zone, self.is_absolute, self._at_midnight = "UTC", True, _are_midnights(text)

    @property
    def is_spelled(self) -> bool:
        return bool(self._days) and not self._at_midnight

    def _choose_unit(self, numbers: pl.Series) -> None:
        typical = float(np.quantile(np.abs(numbers.to_numpy()), 0.5, method="lower")) if len(numbers) else 0
        if self._unit:
            require_choice("--time-unit", self._unit, _UNITS)
        elif typical >= LEAST_EPOCH:
            self._unit = "s" if typical < 1e11 else "ms" if typical < 1e14 else "us" if typical < 1e17 else "ns"
            self._typical = typical
            self._notes.say(f"{quoted(self.name)} in {self._unit} since 1970")
        elif "date" in self.name.lower() and typical and numbers.is_between(10_000, 80_000).all():
            self._unit = "excel"
            self._notes.say(f"{quoted(self.name)} in a spreadsheet's days")
        self.is_absolute = self._unit not in (None, "excel") and typical * _UNITS[self._unit] >= LEAST_EPOCH * _SECOND

    def _choose_spellings(self, text: pl.Series) -> None:
        """By a cell of the usual shape. Exports drop the seconds, or the time of day, where that is 0."""
        shapes = text.head(50).str.replace_all(r"\d+", "0").str.replace_all(r"\pL{3,}", "a").to_list()
        usual: str = text[shapes.index(Counter(shapes).most_common(1)[0][0])]
        day, *clock = re.split(_BEFORE_CLOCK, usual, maxsplit=1)
        self._is_clock = not day
        fitting = (form for form in _DAYS if _parsed(pl.Series([day]), [form]).count())
        self._days = ([] if self._is_clock or re.fullmatch(r"\d{4}-\d\d-\d\d", day) else list(fitting)) or [_ISO]
        if text.str.contains(":", literal=True).any():
            offset = re.search(rf":\d\d(?:\.\d+)?{_OFFSET}", usual)
            ending = "" if not offset else f" {offset[1]}" if offset[1] else "%#z"
            joints = dict.fromkeys([*clock[: bool(day)], " ", "T"])
            clocks = [joint + form + ending for joint in joints for form in _CLOCKS] + [""] * (not offset)
            cell = pl.Series(["1970-01-01 " * self._is_clock + usual])
            best = (form for form in clocks if form and _parsed(cell, [self._days[0] + form]).count())
            self._clocks = list(dict.fromkeys([next(best, clocks[0]), *clocks]))

    def settle(self, pieces: Iterable[dict[str, pl.Series]]) -> None:
        """Read on until only one order of day and month fits, and until a time with an offset is not a midnight."""
        doubt = None
        for parts in pieces if len(self._days) > 1 or self._at_midnight else ():
            cells = _stripped(_joined(parts)).unique(maintain_order=True)
            self._at_midnight = self._at_midnight and _are_midnights(cells)
            days = cells.str.replace(r"([ T_]+|, )\d\d?:\d\d.*", "").unique(maintain_order=True)
            readings = {form: _parsed(days, [form]) for form in self._days}
            most = max(reading.count() for reading in readings.values())
            self._days = [form for form in self._days if readings[form].count() == most]
            doubt = doubt or next(iter(days.filter(readings[self._days[0]] != readings[self._days[-1]])), None)
            if (len(self._days) == 1 or most < days.count()) and not self._at_midnight:
                doubt = None
                break
        if doubt and len(self._days) > 1:
            choices = " or ".join(f"--time-format {form + self._clocks[0]!r}" for form in self._days)
            raise InputError(f"in column {quoted(self.name)}, {doubt!r} could be more than one date; pass {choices}")
        if self._days and (order := re.match(r"%([dm])\W%[dm]", self._days[0])) and not self._is_told:
            self._notes.say(f"dates with the {'day' if order[1] == 'd' else 'month'} first")
        if self._at_midnight:
            self.zone, self.is_absolute = None, False

    def read(self, parts: dict[str, pl.Series], rows_before: int = 0) -> Array:
        """NaT or NaN where a cell is empty."""
        times = self._whole(_joined(parts), rows_before)
        for part in parts.keys() & {*_SPANS, "digits"}:
            cells = _stripped(parts[part])
            count = cells.cast(pl.Float64, strict=False)
            if part == "digits":  # Such as 930 or 93000 for half past nine.
                count = count * 10.0 ** (6 - self._clock_digits)
                count = count.set((count > 240_000) | (count % 1e4 >= 6000) | (count % 100 >= 60), None)
                count = count // 1e4 * 3600 + count % 1e4 // 100 * 60 + count % 100
            _refuse_unread(cells, count, rows_before)
            seconds = (count.to_numpy() - (part in ("week", "doy"))) * _SPANS.get(part, 1)
            times = as_nanoseconds(times, self.name) + np.round(seconds * 1e6).astype("m8[us]")
        return times

    def _whole(self, cells: pl.Series, rows_before: int) -> Array:
        if cells.dtype in (pl.Date, pl.Datetime):
            return cells.to_numpy() if cells.dtype == pl.Date else as_nanoseconds(cells.to_numpy(), self.name)
        if not self._days and cells.dtype.is_numeric():
            return self._from_numbers(cells)
        times = self._convert(cells.cast(pl.String))
        if times.null_count() > cells.null_count():
            _refuse_unread(cells := _stripped(cells), times := self._convert(cells), rows_before)
        if not self._days:
            return self._from_numbers(times)
        if self._is_dates:
            return times.dt.date().to_numpy()
        if self._at_midnight:
            wall = cells.cast(pl.String).str.strip_chars().str.replace(_OFFSET, "+00:00")
            return _parsed(wall, [self._days[0] + re.sub(" UTC| GMT", "%#z", self._clocks[0])]).dt.date().to_numpy()
        if self._is_clock and not (times.is_sorted() or times.is_sorted(descending=True)):
            raise InputError(
                f"column {quoted(self.name)} has times of day that start again, and no date; "
                f"to take the rows as they come, pass --ignore {self.name!r}"
            )
        exact = as_nanoseconds(times.to_numpy(), self.name)
        if cells.dtype == pl.String and cells.head(100).str.contains(r":\d\d\.\d{7}").any():
            beyond = cells.str.extract(r":\d\d\.\d{6}(\d{1,3})").str.pad_end(3, "0").cast(pl.Int64).fill_null(0)
            exact = exact + beyond.to_numpy().astype("m8[ns]")
        return exact

    def _convert(self, text: pl.Series) -> pl.Series:
        if self._days:
            forms = [self._days[0] + form for form in self._clocks]
            return _parsed("1970-01-01 " + text if self._is_clock else text, forms)
        whole = text.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == text.null_count() else text.cast(pl.Float64, strict=False).fill_nan(None)

    def _from_numbers(self, numbers: pl.Series) -> Array:
        size = numbers.cast(pl.Float64).fill_nan(None)
        if self._unit is None:
            return size.to_numpy()
        unit: int | pl.Series = _UNITS[self._unit]
        if self._typical and not size.is_between(self._typical / 100, self._typical * 100).all():
            # An export may change its unit part of the way through.
            shift = (self._typical / size).log(1000)
            shift = shift.round().set(~((shift - shift.round()).abs() < 0.1), 0).fill_nan(0).fill_null(0)
            unit = (1000.0**shift * unit).round().clip(1, _SECOND).cast(pl.Int64)
        finest = _SECOND if self._unit == "excel" else 1000
        if self._unit == "excel":
            numbers = size = size - _EXCEL_EPOCH
        if ((size * unit).abs() >= 2**63).any():
            raise InputError(f"column {quoted(self.name)}, in {self._unit}, goes past the year 2262; check --time-unit")
        whole = numbers.cast(pl.Int64, strict=False)
        fraction = ((numbers - whole) * (unit / finest)).round().cast(pl.Int64, strict=False) * finest
        return (whole * unit + fraction).cast(pl.Datetime("ns")).to_numpy()


def as_nanoseconds(times: Array, name: str) -> Array:
    if times.dtype.kind != "M":
        raise InputError(f"column {quoted(name)} has numbers, not dates; give their --time-format or --time-unit")
    if times.dtype != np.dtype("M8[ns]") and (
        (times < np.datetime64("1678")).any() or (times >= np.datetime64("2262")).any()
    ):
        raise InputError(f"column {quoted(name)} has a time outside the years 1678 to 2261")
    return times.astype("M8[ns]", copy=False)


def digits_format(text: pl.Series) -> str | None:
    """The format of numbers such as 20240131, if they are all dates."""
    form = _DIGITS.get(len(text[0])) if len(text) else None
    return form if form and text.str.contains(r"^(19|20)").all() and not _parsed(text, [form]).null_count() else None


def _joined(parts: dict[str, pl.Series]) -> pl.Series:
    """The parts that spell a date and a clock, as one column. The others are spans to add to it."""
    if not parts.keys() & {"year", "clock"}:
        return parts["time"]
    text = {part: _stripped(cells).str.strip_suffix(".0") for part, cells in parts.items()}
    if "quarter" in text:
        text["month"] = (text["quarter"].str.strip_chars("Qq").cast(pl.Int8, strict=False) * 3 - 2).cast(pl.String)
    if "year" in text:
        day = text["year"] + "-" + text.get("month", "1") + "-" + text.get("day", "1")
    else:
        day = text["time"].str.replace(MIDNIGHT + "$", "").str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
    return (day + " " + text["clock"] if "clock" in text else day).alias(day.name)


def _stripped(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().replace("", None)


def _are_midnights(text: pl.Series) -> bool:
    return all(some.str.contains(MIDNIGHT + _OFFSET).all() for some in (text.head(9), text))


def _refuse_unread(cells: pl.Series, read: pl.Series, rows_before: int) -> None:
    for row in (read.is_null() & cells.is_not_null()).arg_true().head(1):
        advice = f"give the spelling with --time-format, such as '%d/%m/%Y %H:%M', or pass --ignore {cells.name!r}"
        if read.count():
            advice = f"correct it, or leave out its row with --missing {cells[row][:80]!r}"
        raise InputError(
            f"column {quoted(cells.name)} has {quoted(cells[row])} in data row {rows_before + row + 1}, which "
            f"is not a time like the others; {advice}"
        )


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
