"""A sheet's columns while their roles are being chosen, and what their names and first cells suggest."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from comove.base.arrays import Floats
from comove.base.errors import InputError
from comove.tables.files.layout import Layout
from comove.tables.files.notes import Notes, listed, quoted
from comove.tables.files.numbers import DATE
from comove.tables.files.sheet import Sheet

TIME_NAME = re.compile(r"time|time.?stamp|ts|date|date.?time|epoch", re.IGNORECASE)
TIMELY = re.compile(r"(.*[\W_])?(time|timestamp|date|ts|epoch|elapsed)([\W_].*)?|.*_at|(?-i:t)", re.IGNORECASE)
CALENDAR = re.compile(r"(year|quarter|month|week|day|weekday|hour|minute|second|step|sample|period)s?", re.IGNORECASE)
UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
INDEX = re.compile(r"index|idx|id|row|n|no\.?|nr\.?|#", re.IGNORECASE)
STREAM = re.compile(
    r"(stream|symbol|sym|ticker|series|instrument|sensor|station|device|metric|variable|item|unique)(.?(id|name))?|name",
    re.IGNORECASE,
)
VALUE = re.compile(r"value|price|ltp|last|close|adj.?close", re.IGNORECASE)
_TELLING = re.compile(
    "|".join(form.pattern for form in (TIME_NAME, TIMELY, CALENDAR, UNNAMED, INDEX, STREAM, VALUE)), re.IGNORECASE
)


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


class Columns:
    """`free` holds those that have no role yet."""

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

    def is_words(self, column: int) -> bool:
        cells = self.sheet.sample(column)
        return cells.dtype in (pl.String, pl.Categorical, pl.Enum) and not is_dated(cells)
