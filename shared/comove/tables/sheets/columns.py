"""A sheet's columns while their roles are being chosen: what their names suggest, and what their first cells show."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from comove.base.arrays import Floats
from comove.tables.sheets.layout import Layout
from comove.tables.sheets.notes import Notes, quoted
from comove.tables.sheets.sheet import Sheet
from comove.tables.sheets.times import DATE

TIME_NAME = re.compile(r"\W*_?(time|time.?stamp|ts|date|date.?time|epoch)\W*", re.IGNORECASE)
TIMELY = re.compile(
    r"(.*[\W_])?(time|time.?stamp|date|date.?time|ts|epoch|unix|elapsed)([\W_\d].*)?|.*_at|(?-i:t|.*[a-z](Time|Date).*)",
    re.IGNORECASE,
)


def are_years(names: Sequence[str]) -> bool:
    years = [int(name) for name in names if re.fullmatch(r"(18|19|20)\d\d", name)]
    return len(years) == len(names) > 2 and all(abs(later - year) == 1 for year, later in pairwise(years))


def is_dated(cells: pl.Series) -> bool:
    if cells.dtype in (pl.Date, pl.Datetime, pl.Time):
        return True
    head = cells.drop_nulls().head(20)
    return cells.dtype == pl.String and 2 * head.str.contains(rf"^\s*(\w+,? )?({DATE})").sum() > len(head)


def is_ordered(numbers: Floats, share: float = 1) -> bool:
    """Whether they change, and this share of the changes go one way."""
    changes = np.diff(numbers)
    return bool(changes.any() and max((changes >= 0).mean(), (changes <= 0).mean()) >= share)


def is_steady(numbers: Floats, share: float = 0.7, or_still: bool = False) -> bool:
    """Whether this share of the changes are one and the same step, as a count's are."""
    changes = np.diff(numbers)
    step = np.quantile(changes[changes != 0], 0.5, method="higher") if changes.any() else np.nan
    return len(changes) > 0 and bool((np.isclose(changes, step, 1e-4, 0) | (or_still & (changes == 0))).mean() >= share)


def is_whole(numbers: Floats, least: float = -np.inf, most: float = np.inf) -> bool:
    return len(numbers) > 0 and bool(((numbers == np.floor(numbers)) & (least <= numbers) & (numbers <= most)).all())


class Columns:
    """`free` holds those that have no role yet."""

    def __init__(self, sheet: Sheet, layout: Layout, notes: Notes) -> None:
        self.sheet, self.layout, self.notes, self.names = sheet, layout, notes, sheet.names
        self.free = dict.fromkeys(range(len(sheet.names)))
        self._texts, self._named = set(sheet.texts), dict[re.Pattern[str], list[int]]()
        self.dated = [column for column in sheet.texts if is_dated(sheet.sample(column))]
        for name in layout.ignore:
            self.take(sheet.find(name))

    def take(self, columns: Iterable[int]) -> list[int]:
        for column in (taken := list(columns)):
            self.free.pop(column, None)
        return taken

    def named(self, form: re.Pattern[str]) -> list[int]:
        if form not in self._named:
            self._named[form] = [column for column, name in enumerate(self.names) if form.fullmatch(name)]
        return [column for column in self._named[form] if column in self.free]

    def quoted(self, column: int) -> str:
        return quoted(self.names[column] or f"column {column + 1}")

    def option(self, columns: Iterable[int]) -> str:
        return repr(",".join(self.names[column] for column in columns))

    @property
    def words(self) -> list[int]:
        kinds = pl.String, pl.Categorical, pl.Enum
        texts = (column for column in self.sheet.texts if column in self.free and column not in self.dated)
        return [column for column in texts if self.sheet.sample(column).dtype in kinds]

    @property
    def numeric(self) -> list[int]:
        return [column for column in self.free if column not in self._texts]

    def numbers(self, column: int) -> Floats:
        if column in self._texts:
            return np.empty(0)
        numbers: Floats = self.sheet.sample(column).cast(pl.Float64, strict=False).to_numpy()
        return numbers[np.isfinite(numbers)]

    def distinct(self, *columns: int) -> float:
        """How many different rows these columns have, as a share of all."""
        frame = pl.DataFrame([self.sheet.sample(column).alias(str(column)) for column in columns])
        frame = frame.drop_nulls(frame.columns[0])
        return frame.n_unique() / len(frame) if len(frame) else 1

    def varies(self, column: int) -> bool:
        return self.sheet.sample(column).drop_nulls().n_unique() > 1
