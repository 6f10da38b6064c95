"""A sheet as pieces of times and values, in the order that they are stored."""

import unicodedata
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from comove.base.arrays import Array, Floats
from comove.base.errors import InputError
from comove.tables.files.layout import Layout
from comove.tables.files.notes import Notes, quoted
from comove.tables.files.roles import Roles, roles_of
from comove.tables.files.sheet import Sheet
from comove.tables.files.spill import require_room
from comove.tables.files.times import TimeParser

Item = TypeVar("Item")


class Piece(NamedTuple):
    """`values` is rows x series for a wide file. For a long one it is flat, and `streams` indexes the names."""

    times: Array
    values: Floats
    streams: Array | None = None


class Pieces:
    """Reads a sheet whose series run down its columns, wide or long.

    `names` grows as the pieces are taken. `clock` is None where the times are only the rows' numbers.
    """

    def __init__(self, layout: Layout, notes: Notes, scratch: Path | None) -> None:
        self._layout, self._notes, self._scratch = layout, notes, scratch
        self._numbers: dict[str, int] = {}
        self._spellings, self._spelled_numbers = pl.Enum([]), np.empty(0, np.int32)
        self.clock: TimeParser | None = None
        self.texts: list[str] = []
        """Columns of words that were left out of a wide file."""

    @property
    def names(self) -> Array:
        return np.array(list(self._numbers), object)

    def of_sheet(self, sheet: Sheet) -> Iterator[Piece]:
        roles = roles_of(sheet, self._layout, self._notes)
        what = f"about {sheet.rows:,} rows of {len(roles.values):,} values"
        require_room(what, 8 * sheet.rows * (len(roles.values) + 1), self._scratch)
        if roles.stream is None:
            self._numbers = {sheet.names[column]: at for at, column in enumerate(roles.values)}
            self.texts = [sheet.names[column] for column in roles.texts if sheet.sample(column).count()]
        self._set_clock(sheet, roles)
        pieces = self._by_column(sheet, roles)
        return pieces if roles.time or self._layout.time else _unless_totalled(pieces)

    def _set_clock(self, sheet: Sheet, roles: Roles) -> None:
        self.clock = None
        if roles.time:
            self.clock = TimeParser(_joined([sheet.sample(column) for column in roles.time]), self._layout, self._notes)
            self.clock.settle(_joined(cells) for cells, _ in sheet.pieces(roles.time, []))

    def _by_column(self, sheet: Sheet, roles: Roles) -> Iterator[Piece]:
        others = roles.texts if roles.stream is None else [roles.stream]
        done = 0
        for labels, values in _read_ahead(sheet.pieces([*roles.time, *others], roles.values)):
            if self.clock:
                times = self.clock.read(_joined(labels[: len(roles.time)]), done)
            else:
                times = np.arange(done, done + len(values), dtype=np.float64)
                if len(sheet.names) == 1:
                    self._notes.count("{count} empty row{s} as a gap in the series", int(np.isnan(values).sum()))
            timeless = times != times
            for row in np.flatnonzero(timeless)[~np.isnan(values[timeless]).all(axis=1)][:1]:
                raise InputError(f"data row {done + row + 1} has a value but no time in {quoted(labels[0].name)}")
            if roles.stream is not None:
                kept = ~np.isnan(values[:, 0])
                yield Piece(times[kept], values[:, 0][kept], self._streams(labels[-1], kept, done))
            else:
                for cells in labels[len(roles.time) :]:
                    _refuse_numbers_in(cells, done)
                yield Piece(times[~timeless], values[~timeless]) if timeless.any() else Piece(times, values)
            done += len(values)

    def _streams(self, cells: pl.Series, kept: Array, rows_before: int) -> Array:
        text = cells.cast(pl.String).fill_null("")
        text = text if kept.all() else text.filter(kept)
        places = text.cast(self._spellings, strict=False)
        if places.null_count():
            new = text.filter(places.is_null()).unique(maintain_order=True)
            names = [tidied(name) for name in new.to_list()]
            if "" in names:
                row = np.flatnonzero(kept)[(text == new[names.index("")]).arg_true()[0]]
                raise InputError(f"data row {rows_before + row + 1} has no name in column {quoted(cells.name)}")
            numbers = [self._numbers.setdefault(name, len(self._numbers)) for name in names]
            self._spelled_numbers = np.append(self._spelled_numbers, np.array(numbers, np.int32))
            self._spellings = pl.Enum(pl.concat([self._spellings.categories, new]))
            places = text.cast(self._spellings)
        return self._spelled_numbers.take(places.to_physical().to_numpy())


def _read_ahead(pieces: Iterator[Item]) -> Iterator[Item]:
    """Polars frees the GIL, so the next piece is parsed while this one is put away. Most files have only one."""
    yield from islice(pieces, 1)
    piece = next(pieces, None)
    with ThreadPoolExecutor(1) as pool:
        while piece is not None:
            coming = pool.submit(next, pieces, None)
            yield piece
            piece = coming.result()


def _joined(cells: list[pl.Series]) -> pl.Series:
    if len(cells) == 1:
        return cells[0]
    day, clock = (part.cast(pl.String).str.strip_chars() for part in cells)
    return (day.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3") + " " + clock).alias(day.name)


def tidied(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().replace("\xa0", " "))


def _unless_totalled(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """With no time and no word beside it, only its values give a row of totals away."""
    sums, last, rows = np.zeros(1), np.zeros(1), 0
    for piece in pieces:
        if len(piece.values):
            with np.errstate(all="ignore"):
                sums, last = sums + np.nansum(piece.values, axis=0), np.nan_to_num(piece.values[-1])
            rows += len(piece.values)
        yield piece
    could_be_chance = rows < 5 or not ((np.abs(last) > 100) | (last % 1 > 0)).any()
    if not could_be_chance and np.allclose(sums / 2, last, rtol=1e-9, atol=0):
        raise InputError("the last row is the sum of the others; delete it, or to keep it pass --time none")


def _refuse_numbers_in(cells: pl.Series, rows_before: int) -> None:
    """A column that was taken for text, or for empty, may be a series after all."""
    text = cells.cast(pl.String)
    for row in text.str.contains(r"^\s*[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?\s*$").arg_true().head(1):
        words = text.filter(text.str.contains(r"[^\d\s.,+-]")).head(1).to_list()
        raise InputError(
            f"column {quoted(cells.name)} has the number {text[row].strip()} in data row {rows_before + row + 1}, but "
            f"mostly {f'text such as {quoted(words[0])}' if words else 'no numbers'}; empty the cells that are not "
            f"numbers, or pass --ignore {cells.name!r}"
        )
