"""What each column of a sheet is: the time, the names of streams, a series, or none of these."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import polars as pl

from comove.arrays import Floats
from comove.errors import InputError
from comove.files.layout import Layout
from comove.files.notes import Notes, listed, quoted
from comove.files.numbers import DATE, NEARLY_A_NUMBER, not_a_number
from comove.files.sheet import Sheet
from comove.files.times import LEAST_EPOCH

TIME_NAME = re.compile(r"time|time.?stamp|ts|date|date.?time|epoch", re.IGNORECASE)
_TIMELY = re.compile(r"(.*[\W_])?(time|timestamp|date|ts|epoch|elapsed)([\W_].*)?|.*_at|(?-i:t)", re.IGNORECASE)
_CALENDAR = re.compile(r"(year|quarter|month|week|day|weekday|hour|minute|second|step|sample|period)s?", re.IGNORECASE)
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_INDEX = re.compile(r"index|idx|id|row|n|no\.?|nr\.?|#", re.IGNORECASE)
_STREAM = re.compile(
    r"(stream|symbol|sym|ticker|series|instrument|sensor|station|device|metric|variable|item|unique)(.?(id|name))?|name",
    re.IGNORECASE,
)
_VALUE = re.compile(r"value|price|ltp|last|close|adj.?close", re.IGNORECASE)
_TELLING = re.compile(
    "|".join(form.pattern for form in (TIME_NAME, _TIMELY, _CALENDAR, _UNNAMED, _INDEX, _STREAM, _VALUE)), re.IGNORECASE
)
_ROWS_TO_TELL = 10
_MOST_TICK_FIELDS = 8


@dataclass
class Roles:
    """Positions of columns. `time` has two where the date and the time of day are apart.

    `texts` are left out of a wide file on the strength of the sample, so the rest of them is still to be checked.
    """

    time: list[int]
    values: list[int]
    stream: int | None = None
    texts: list[int] = field(default_factory=list)


def find_column(sheet: Sheet, name: str) -> int:
    for spelled in (str, str.casefold):
        if len(found := [at for at, own in enumerate(sheet.names) if spelled(own) == spelled(name)]) == 1:
            return found[0]
    raise InputError(f"there is no one column {quoted(name)}; there are {listed(sheet.names, 12)}")


def are_years(names: Sequence[str]) -> bool:
    years = [int(name) for name in names if re.fullmatch(r"(18|19|20)\d\d", name)]
    return len(years) == len(names) > 2 and all(abs(later - year) == 1 for year, later in pairwise(years))


def is_dated(cells: pl.Series) -> bool:
    if cells.dtype in (pl.Date, pl.Datetime, pl.Time):
        return True
    head = cells.drop_nulls().head(20)
    return cells.dtype == pl.String and 2 * head.str.contains(rf"^\s*(\w+,? )?({DATE})").sum() > len(head)


def roles_of(sheet: Sheet, layout: Layout, notes: Notes, one_series: bool = False) -> Roles:
    return _Choice(sheet, layout, notes).roles(one_series)


class _Choice:
    """`free` holds the columns that have no role yet."""

    def __init__(self, sheet: Sheet, layout: Layout, notes: Notes) -> None:
        self.sheet, self.layout, self.notes, self.names = sheet, layout, notes, sheet.names
        self.free = dict.fromkeys(range(len(sheet.names)))
        self.telling = [column for column, name in enumerate(sheet.names) if _TELLING.fullmatch(name)]
        for name in layout.ignore:
            self.take(name)

    def take(self, name: str | None) -> int | None:
        if name is None:
            return None
        self.free.pop(column := find_column(self.sheet, name), None)
        return column

    def named(self, form: re.Pattern[str]) -> list[int]:
        return [column for column in self.telling if column in self.free and form.fullmatch(self.names[column])]

    @property
    def texts(self) -> list[int]:
        return [column for column in self.sheet.texts if column in self.free]

    def numbers(self, column: int) -> Floats:
        cells = self.sheet.sample(column)
        return (
            np.empty(0) if column in self.sheet.texts else cells.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
        )

    def roles(self, one_series: bool) -> Roles:
        stream, value = self.take(self.layout.stream), self.take(self.layout.value)
        time = self.time(is_long=stream is not None or bool(self.texts))
        counters = self.counters()
        if stream is None and not one_series and self.layout.series_in is None:
            stream = self.stream(time, value)
        if stream is not None and not time:
            raise InputError(
                f"column {quoted(self.names[stream])} names the series, but there is no time column; "
                "name one with --time, or pass --series-in rows if each row is a series"
            )
        if value is None and (stream is not None or one_series):
            value = self.value()
        if value is None:
            return self.wide(time, counters)
        if stream is not None:
            self.refuse_second_key(time, stream)
            if not self.layout.stream and (self.names[stream], self.names[value]) != ("stream", "value"):
                self.notes.say(f"a row per tick, of {quoted(self.names[value])} by {quoted(self.names[stream])}")
        elif self.layout.value is None:
            self.notes.say(f"values from {quoted(self.names[value])}")
        return Roles(time, [value], stream)

    def time(self, is_long: bool) -> list[int]:
        if self.layout.time == "none" and "none" not in self.names:
            return []
        dated = [column for column in self.texts if is_dated(self.sheet.sample(column))]
        clocks = [at for at in dated if re.match(r"\d\d?:\d\d", str(self.sheet.sample(at).drop_nulls().first()))]
        time = self.take(self.layout.time)
        if time is None:
            named = [column for column in self.named(TIME_NAME) if not self.is_ticker(column)]
            full = sorted((column for column in dated if column not in clocks), key=lambda column: column not in named)
            time = next(iter(full + sorted(named, key=lambda column: column in clocks) + clocks), None)
            if len(full) > 1 and time is not None:
                self.notes.say(f"time from {quoted(self.names[time])}")
        if time is None and self.layout.time_format:
            time = next(iter(self.texts or self.free), None)
        if time is None and (time := self.counted_time(is_long)) is None:
            return []
        self.free.pop(time, None)
        if clocks and time not in clocks and ":" not in str(self.sheet.sample(time).drop_nulls().first()):
            del self.free[clocks[0]]
            self.notes.say(f"time from {quoted(self.names[time])} and {quoted(self.names[clocks[0]])}")
            return [time, clocks[0]]
        return [time]

    def is_ticker(self, column: int) -> bool:
        """Such as TS, which is a stock."""
        numbers = self.numbers(column)
        is_priced = (numbers % 1).any() and (numbers < LEAST_EPOCH).all() and not _is_ordered(numbers)
        return column > 0 and self.names[column].isupper() and bool(is_priced)

    def counted_time(self, is_long: bool) -> int | None:
        """A column of numbers that its name and its order show to be time, or without a header its even steps."""
        calendar = self.named(_CALENDAR)
        for column in calendar + self.named(_TIMELY) + self.named(_UNNAMED)[:1] + self.named(_INDEX):
            numbers = self.numbers(column)
            if _INDEX.fullmatch(self.names[column]) or _UNNAMED.fullmatch(self.names[column]):
                fits = not is_long and (_is_even(numbers) or (not self.names[column] and _is_ordered(numbers)))
            elif column in calendar:
                fits = calendar == [column] if is_long else len(np.unique(numbers)) == len(numbers)
                fits = fits and not self.is_ticker(column)
            else:
                fits = _is_ordered(numbers) or (is_long and bool((numbers >= LEAST_EPOCH).all()))
            if fits and len(numbers) and len(self.free) + bool(self.layout.value) > 1:
                self.notes.say(f"time from {quoted(name) if (name := self.names[column]) else 'the unnamed column'}")
                return column
        if 0 in self.free and len(self.names) > 1 and len(numbers := self.numbers(0)) >= _ROWS_TO_TELL:
            is_epoch = _is_ordered(numbers) and bool(re.fullmatch(r"1\d{9}(\d{3})*", f"{numbers[0]:.0f}"))
            if not self.sheet.has_header and (is_epoch or _is_even(numbers)):
                self.notes.say("time from the first column (--time none keeps it as a series)")
                return 0
            if is_epoch or _is_even(numbers):
                self.notes.say(f"{quoted(self.names[0])} as a series, though it could be the time (--time says so)")
        return None

    def counters(self) -> list[int]:
        """Columns of numbers that only number or date the rows."""
        if self.layout.time == "none":
            return []
        found = self.named(_UNNAMED) + self.named(TIME_NAME) + self.named(_CALENDAR) + self.named(_INDEX)
        counters = []
        for column in found:
            numbers, name = self.numbers(column), self.names[column]
            if _UNNAMED.fullmatch(name):
                fits = not self.sheet.sample(column).count() or _is_ordered(numbers) or name.startswith("_")
            else:
                fits = _is_even(numbers) if _INDEX.fullmatch(name) else len(numbers) > 0 and not (numbers % 1).any()
            if fits:
                del self.free[column]
                counters.append(column)
        return counters

    def keys(self, key: list[int], columns: list[int]) -> list[int]:
        """If most rows repeat `key`, those of `columns` that tell them all apart, with few values."""
        if not key or not columns:
            return []
        frame = pl.DataFrame([self.sheet.sample(column).alias(str(column)) for column in key]).drop_nulls()
        if not 0 < 3 * frame.n_unique() <= 2 * len(frame):
            return []
        frame = pl.DataFrame([self.sheet.sample(column).alias(str(column)) for column in key + columns])
        frame, own = frame.drop_nulls(str(key[0])), [str(column) for column in key]
        return [
            column
            for column in columns
            if frame[str(column)].n_unique() <= max(len(frame) // 2, frame.select(own).n_unique() == 1 and len(frame))
            and frame.select(*own, str(column)).n_unique() >= 0.99 * len(frame)
        ]

    def stream(self, time: list[int], value: int | None) -> int | None:
        """The column that its name, or else the repeated times, show to name a series in each row."""
        texts = [column for column in self.texts if self.is_words(column)]
        numeric = sorted(self.free.keys() - self.sheet.texts)
        others = len(numeric) + (value is not None)
        named = self.named(_STREAM)
        codes = [at for at in (numeric if others <= _MOST_TICK_FIELDS else named) if others > 1 and self.is_codes(at)]
        keys = self.keys(time, texts + codes)
        # A sensor may be a series of whole numbers, and a name may be anyone's.
        sure = [at for at in named if at in texts and (self.names[at].lower() != "name" or others == 1 or not time)]
        sure += [at for at in named if at in codes and re.search(r"stream|symbol|ticker|id$", self.names[at].lower())]
        found = [at for at in named if at in keys] or sure or [at for at in keys if at in texts]
        if len(found) == 1:
            del self.free[found[0]]
            return found[0]
        if time and not found:
            found = keys or [column for column in named if column in codes]
            found = found or [column for column in texts if others == 1 and self.is_categories(column)]
        if found:
            name = self.names[found[0]]
            raise InputError(
                f"{listed([self.names[column] for column in found])} could name a series in each row; if so pass "
                f"--stream {name!r}, and otherwise pass --ignore {name!r} or --series-in columns"
            )
        return None

    def is_words(self, column: int) -> bool:
        cells = self.sheet.sample(column)
        return cells.dtype in (pl.String, pl.Categorical, pl.Enum) and not is_dated(cells)

    def is_categories(self, column: int) -> bool:
        cells = self.sheet.sample(column).cast(pl.String).str.to_lowercase()
        return cells.n_unique() > 1 and not cells.null_count() and not cells.is_in(["true", "false"]).all()

    def is_codes(self, column: int) -> bool:
        numbers = self.numbers(column)
        return 0 < len(np.unique(numbers)) <= len(numbers) / 2 and not (numbers % 1).any()

    def refuse_second_key(self, time: list[int], stream: int) -> None:
        for column in self.keys([*time, stream], [column for column in self.texts if self.is_words(column)]):
            raise InputError(
                f"rows with the same time and {quoted(self.names[stream])} differ in {quoted(self.names[column])}; "
                f"keep the rows of one, or if they are ticks of one series, pass --ignore {self.names[column]!r}"
            )

    def value(self) -> int:
        numeric = [column for column in self.free if column not in self.sheet.texts] or list(self.free)
        exact = [column for column in self.free if self.names[column].lower() == "value"]
        for found in (exact, self.named(_VALUE), numeric):
            if len(found) == 1:
                del self.free[found[0]]
                return found[0]
        names = listed([self.names[column] for column in numeric], 12)
        raise InputError(f"say which column holds the values with --value: {names}" if names else "it has no values")

    def wide(self, time: list[int], counters: list[int]) -> Roles:
        texts = self.texts
        for column in texts:
            cells, name = self.sheet.sample(column), self.names[column]
            if cells.dtype != pl.String or is_dated(cells):
                continue
            if 2 * (nearly := cells.str.contains(NEARLY_A_NUMBER).fill_null(False)).sum() > cells.count():
                raise not_a_number(name, cells.filter(nearly)[0], nearly.arg_true()[0], None)
            if not time and column == 0 and cells.n_unique() == len(cells) and self.layout.time is None:
                raise InputError(
                    f"column {quoted(name)} has {quoted(str(cells[0]))}, which is not a number or a known time; "
                    "if each row is a series pass --series-in rows, for times give --time-format, "
                    f"or pass --ignore {name!r}"
                )
        values = sorted(self.free.keys() - texts)
        for column in values:
            self.names[column] = self.names[column] or f"column {column + 1}"
        if repeated := [name for name, count in Counter(self.names[at] for at in values).items() if count > 1]:
            raise InputError(f"two columns are named {quoted(repeated[0])}; rename one")
        left_out = [at for at in sorted(texts + counters) if self.sheet.sample(at).count()]
        if left_out:
            names = listed([self.names[column] or f"column {column + 1}" for column in left_out])
            self.notes.say(f"left out {names}, as not series")
        empty = [column for column in counters if column not in left_out]
        return Roles(time, values, texts=[column for column in texts if self.is_words(column)] + empty)


def _is_ordered(numbers: Floats) -> bool:
    changes = np.diff(numbers)
    return bool(changes.any() and ((changes >= 0).all() or (changes <= 0).all()))


def _is_even(numbers: Floats) -> bool:
    changes = np.diff(numbers)
    return _is_ordered(numbers) and bool(np.abs(changes - changes[0]).max() <= 1e-4 * abs(changes[0]))
