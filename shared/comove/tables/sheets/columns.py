"""A sheet's columns while their roles are being chosen: what their names suggest, and what their first cells show."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from comove.base.arrays import Floats
from comove.tables.sheets.layout import Layout, Notes
from comove.tables.sheets.sheet import Sheet, is_dated

TIME_NAME = re.compile(r"\W*_?(time|time.?stamp|ts|date|date.?time|epoch)\W*", re.IGNORECASE)
TIMELY = re.compile(
    r"(.*[\W_])?(time|time.?stamp|date|date.?time|ts|epoch|unix|elapsed)([\W_\d].*)?|.*_at|(?-i:t|.*[a-z](Time|Date).*)",
    re.IGNORECASE,
)


def are_years(names: Sequence[str]) -> bool:
    years = [int(name) for name in names if re.fullmatch(r"(18|19|20)\d\d", name)]
    return len(years) == len(names) > 2 and set(np.abs(np.diff(years))) in ({1}, {5}, {10})


def is_ordered(numbers: Floats, share: float = 1) -> bool:
    """Whether they change, and this share of the changes go one way."""
    changes = np.diff(numbers)
    return bool(changes.any() and max((changes >= 0).mean(), (changes <= 0).mean()) >= share)


def is_steady(numbers: Floats, share: float = 0.7, or_still: bool = False) -> bool:
    """Whether this share of the changes are one and the same step, as a count's are."""
    changes = np.diff(numbers)
    step = np.sort(moves)[len(moves) // 2] if len(moves := changes[changes != 0]) else np.nan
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
        self.take(column for name in layout.ignore for column in sheet.find(name))

    def take(self, columns: Iterable[int]) -> list[int]:
        for column in (taken := list(columns)):
            self.free.pop(column, None)
        return taken

    def named(self, form: re.Pattern[str]) -> list[int]:
        if form not in self._named and len(self.names) > 1000:  # Polars is slower to start, and faster by far.
            self._named[form] = pl.Series(self.names).str.contains(f"(?i)^(?:{form.pattern})$").arg_true().to_list()
        elif form not in self._named:
            self._named[form] = [column for column, name in enumerate(self.names) if form.fullmatch(name)]
        return [column for column in self._named[form] if column in self.free]

    @property
    def words(self) -> list[int]:
        texts = (column for column in self.sheet.texts if column in self.free and column not in self.dated)
        return [column for column in texts if self.sheet.sample(column).dtype in (pl.String, pl.Categorical, pl.Enum)]

    @property
    def numeric(self) -> list[int]:
        return [column for column in self.free if column not in self._texts]

    @property
    def has_spare(self) -> bool:
        """Whether there would still be values, if one column of numbers were the time."""
        return len(self.numeric) + bool(self.layout.value) > 1
