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
from comove.base.units import DAY, NANOSECONDS, SECOND
from comove.tables.sheets.layout import Layout, Notes, quoted

DATE = (
    r"\d{1,4}[-/.](\d\d?|[^\W\d]{3,9})[-/.]\d{1,4}|\d\d?:\d\d|^\d{4}-\d\d$"
    r"|^(\d\d? )?[A-Z][a-z]{2,8}[ -](\d\d?,? )?\d{4}$"
)
MIDNIGHT = r"[ T]00:00(:00(\.0+)?)?"
# Smaller numbers are counts, such as minutes into a run, and not seconds since 1970.
LEAST_EPOCH = 1e8
_ISO, _FEW = "%Y-%m-%d", 5000
# Polars' own guess always puts the day first, and knows no month names.
_DAYS = [_ISO, "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%B %Y", "%B-%Y", "%y-%m-%d", "%Y-%B-%d", "%a, %d %B %Y"] + [
    form + year
    for form in ("%d-%B-", "%d %B ", "%B %d, ", "%B %d ", "%d.%m.", "%m/%d/", "%d/%m/", "%m-%d-", "%d-%m-")
    for year in ("%Y", "%y")
]
_CLOCKS = ["%H:%M:%S", "%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M:%S%.f %p", "%I:%M %p"]
_OFFSET = r" ?(?:Z|[-+]\d\d(?::?\d\d)?|(UTC|GMT))$"
_DIGITS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_UNITS = NANOSECONDS | {"excel": DAY}
_SPANS = {"week": 7 * 86400, "hour": 3600, "minute": 60, "second": 1, "digits": 1}
_YEAR_1000, _EXCEL_EPOCH = -970 * 365 * 86400 * 10**6, 25569


class TimeParser:
    """Reads a time's pieces alike: as dates, as nanoseconds, or as numbers that count something else.

    A time comes as its parts' cells: "time" alone, or parts such as "year", "month", "clock" and "hour".
    `is_absolute` says that its nanoseconds are UTC, and not those of some wall clock. `zone` is the one they came with.
    Midnights are dates if `is_daily`. If that is None, they are unless they might be one day's first moment.
    """

    def __init__(self, parts: dict[str, pl.Series], layout: Layout, notes: Notes, is_daily: bool | None) -> None:
        sample = _joined(parts)
        self.name, self._layout, self._notes, self._unit = sample.name, layout, notes, layout.time_unit
        self.zone: str | None = getattr(sample.dtype, "time_zone", None)
        self.is_absolute, self._is_clock, self._clocks = self.zone is not None, False, [""]
        self.days: list[str] = []
        """The spellings of the day that are still possible."""
        self._is_daily = is_daily if len(parts) == 1 else False
        self._digits = _stripped(parts["digits"]).cast(pl.Float64, strict=False).max() if "digits" in parts else 0
        if sample.dtype in (pl.Date, pl.Datetime):
            return
        text = _stripped(sample).drop_nulls()
        numbers = text.cast(pl.Float64, strict=False)
        if form := layout.time_format or (not layout.time_unit and digits_format(text)):
            self.days = [form.replace(".%f", "%.f")]
        elif 2 * numbers.null_count() > len(text):
            self._choose_spellings(text.filter(numbers.is_null()))
        else:
            self._choose_unit(numbers.drop_nulls())
        if self.days and re.search(r"%[:#]*z|%[+s]|UTC|GMT", self.days[0] + self._clocks[0]):
            self.zone, self.is_absolute = "UTC", True

    def _choose_unit(self, numbers: pl.Series) -> None:
        typical = float(np.quantile(np.abs(numbers.to_numpy()), 0.5, method="lower")) if len(numbers) else 0
        if self._unit:
            require_choice("--time-unit", self._unit, _UNITS)
        elif typical >= LEAST_EPOCH:
            self._unit = "s" if typical < 1e11 else "ms" if typical < 1e14 else "us" if typical < 1e17 else "ns"
            self._notes.say(f"{quoted(self.name)} in {self._unit} since 1970")
        elif "date" in self.name.lower() and typical and numbers.is_between(10_000, 80_000).all():
            self._unit = "excel"
            self._notes.say(f"{quoted(self.name)} in a spreadsheet's days")
        self.is_absolute = self._unit != "excel" and typical * _UNITS.get(self._unit or "", 0) >= LEAST_EPOCH * SECOND

    def _choose_spellings(self, text: pl.Series) -> None:
        """By a cell of the usual shape. Exports drop the seconds, or the time of day, where that is 0."""
        shapes = [re.sub(r"\d+|[^\W\d]{3,}", "0", cell) for cell in text.head(50)]
        usual: str = text[shapes.index(Counter(shapes).most_common(1)[0][0])]
        day, *clock = re.split(r"(^|[ T_]+|, )(?=\d\d?:\d\d)", usual, maxsplit=1)
        self._is_clock = not day
        fitting = (form for form in _DAYS if _parsed(pl.Series([day]), [form]).count())
        self.days = ([] if self._is_clock or re.fullmatch(r"\d{4}-\d\d-\d\d", day) else list(fitting)) or [_ISO]
        if text.str.contains(":", literal=True).any():
            offset = re.search(rf":\d\d(?:\.\d+)?{_OFFSET}", usual)
            ending = "" if not offset else f" {offset[1]}" if offset[1] else "%#z"
            joints = dict.fromkeys([*clock[: bool(day)], " ", "T"])
            clocks = [joint + form + ending for joint in joints for form in _CLOCKS] + [""] * (not offset)
            cell = pl.Series(["1970-01-01 " * self._is_clock + usual])
            best = (form for form in clocks if form and _parsed(cell, [self.days[0] + form]).count())
            self._clocks = list(dict.fromkeys([next(best, clocks[0]), *clocks]))

    def settle(self, pieces: Iterable[dict[str, pl.Series]]) -> None:
        """Read on until only one order of day and month fits."""
        doubt = None
        for parts in pieces if len(self.days) > 1 else ():
            days = _stripped(_joined(parts)).str.replace(r"([ T_]+|, )\d\d?:\d\d.*", "").unique(maintain_order=True)
            readings = {form: _parsed(days, [form]) for form in self.days}
            most = max(reading.count() for reading in readings.values())
            self.days = [form for form in self.days if readings[form].count() == most]
            if len(self.days) == 1 or most < days.count():
                doubt = None
                break
            doubt = doubt or days.filter(readings[self.days[0]] != readings[self.days[-1]]).first()
        if doubt:
            choices = " or ".join(f"--time-format {form + self._clocks[0]!r}" for form in self.days)
            raise InputError(f"in column {quoted(self.name)}, {doubt!r} could be more than one date; pass {choices}")
        if self.days and (order := re.match(r"%([dm])\W%[dm]", self.days[0])) and not self._layout.time_format:
            self._notes.say(f"dates with the {'day' if order[1] == 'd' else 'month'} first")

    def read(self, parts: dict[str, pl.Series], rows_before: int = 0) -> Array:
        """NaT or NaN where a cell is empty."""
        times = self._whole(_joined(parts), rows_before)
        for part in parts.keys() & _SPANS:
            count = (cells := _stripped(parts[part])).cast(pl.Float64, strict=False)
            if part == "digits":  # Such as 930, 93000 or 93000000 for half past nine.
                count *= next((scale for scale in (1e4, 100, 1) if cast(float, self._digits or 0) * scale < 25e4), 1e-3)
                count = count.set((count > 24e4) | (count % 1e4 >= 6000) | (count % 100 >= 60), None)
                count = count // 1e4 * 3600 + count % 1e4 // 100 * 60 + count % 100
            _refuse_unread(cells, count, rows_before)
            if times.dtype.kind != "M":
                raise InputError(f"column {quoted(self.name)} has no dates; give its --time-format or --time-unit")
            times = times + np.round((count.to_numpy() - (part == "week")) * _SPANS[part] * 1e6).astype("m8[us]")
        return times if times.dtype in ("M8[D]", float) else as_nanoseconds(times, self.name)

    def _whole(self, cells: pl.Series, rows_before: int) -> Array:
        times = self._convert(cells)
        if times.null_count() > cells.null_count() and cells.dtype == pl.String:
            _refuse_unread(cells := _stripped(cells), times := self._convert(cells), rows_before)
        if times.dtype == pl.Datetime and self._is_daily is not False:
            may_be = len(times) < _FEW or self._dates(cells[:9], times[:9]) is not None
            dates = self._dates(cells, times) if may_be else None
            self._is_daily = dates is not None and bool(self._is_daily or dates.min() != dates.max())
            times = dates if dates is not None and self._is_daily else times
        if self._is_clock and not (times.is_sorted() or times.is_sorted(descending=True)):
            raise InputError(
                f"column {quoted(self.name)} has times of day that start again, and no date; "
                f"to take the rows as they come, pass --ignore {self.name!r}"
            )
        if cells.dtype == pl.String and re.search(r":\d\d\.\d{7}", str(cells[:100].to_list())):
            beyond = cells.str.extract(r":\d\d\.\d{6}(\d{1,3})").str.pad_end(3, "0").cast(pl.Int64).fill_null(0)
            return np.asarray(as_nanoseconds(times.to_numpy(), self.name) + beyond.to_numpy().astype("m8[ns]"))
        return times.to_numpy()

    def _convert(self, cells: pl.Series) -> pl.Series:
        if cells.dtype in (pl.Date, pl.Datetime):
            return cells
        if self.days:
            text, forms = cells.cast(pl.String), [self.days[0] + form for form in self._clocks]
            times = _parsed("1970-01-01 " + text if self._is_clock else text, forms)
            return times if re.search(r"%-?[HIkTRXs+c]", forms[0]) else times.dt.date()
        cells = cells if cells.dtype.is_numeric() else cells.cast(pl.String)
        whole, size = cells.cast(pl.Int64, strict=False), cells.cast(pl.Float64, strict=False)
        size = size.set(~size.is_finite(), None)
        if self._unit is None:
            return size
        unit: int | pl.Series = _UNITS[self._unit]
        if not self._layout.time_unit and cast(float, size.max() or 0) > 100 * cast(float, size.min() or 0):
            powers = (size / 1e9).log(1000)  # An export may change its unit, but then each time is one since 2001.
            if ((powers % 1 < 0.2) & powers.is_between(0, 4)).all():
                unit = (SECOND / 1000 ** powers.floor()).round().cast(pl.Int64)
        if ((size * unit).abs() >= 2**63).any():
            raise InputError(f"column {quoted(self.name)}, in {self._unit}, goes past the year 2262; check --time-unit")
        if cells.dtype.is_float() or whole.null_count() > size.null_count():
            finest = SECOND if self._unit == "excel" else 1000
            whole, unit = (size * (unit / finest)).round().cast(pl.Int64, strict=False), finest
        return (whole * unit - _EXCEL_EPOCH * DAY * (self._unit == "excel")).cast(pl.Datetime("ns"))

    def _dates(self, cells: pl.Series, times: pl.Series) -> pl.Series | None:
        """If the times are all midnights: as they are spelled, in their own zone, or in the one that was named."""
        if self.is_absolute and self.days and cells.dtype == pl.String:
            dates = _parsed(cells.str.replace(MIDNIGHT + _OFFSET, ""), self.days[:1])
            if dates.count() == times.count():
                return dates.dt.date()
        for shown in [
            times,
            *([times.dt.convert_time_zone(zone)] if self.is_absolute and (zone := self._layout.zone) else []),
        ]:
            if not shown.dt.time().to_physical().max():
                return shown.dt.date()
        return None


def as_nanoseconds(times: Array, name: str) -> Array:
    if times.dtype != "M8[ns]" and ((times < np.datetime64("1678")) | (times >= np.datetime64("2262"))).any():
        raise InputError(f"column {quoted(name)} has a time outside the years 1678 to 2261")
    return times.astype("M8[ns]", copy=False)


def digits_format(text: pl.Series) -> str | None:
    """The format of numbers such as 20240131, if they are all dates."""
    form = _DIGITS.get(len(text[0])) if len(text) and text[0].isdigit() else None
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
        if "doy" in text:
            day = (text["year"] + "-" + text["doy"]).str.to_date("%Y-%j", strict=False).cast(pl.String)
    else:
        day = text["time"].str.replace(MIDNIGHT + "$", "").str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
    return (day + " " + text["clock"] if "clock" in text else day).alias(day.name)


def _stripped(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().replace("", None)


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
            left = text.set(times.is_not_null(), None) if times.count() else text
            more = left.str.to_datetime(form, time_unit="us", strict=False).cast(pl.Datetime("us"))
            times = times.fill_null(more) if times.count() else more
        if times.count() == text.count():
            break
    since = times.to_physical()  # %Y takes 24 for the year 24.
    return times.set(since < _YEAR_1000, None) if cast(int, since.min() or 0) < _YEAR_1000 else times
