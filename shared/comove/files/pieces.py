"""A file or a folder as pieces of times and values, in the order that they are stored."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from comove.arrays import Array, Floats
from comove.errors import InputError, require_choice
from comove.files.columns import Roles, are_years, find_column, is_dated, roles_of
from comove.files.layout import Layout
from comove.files.notes import Notes, listed, quoted
from comove.files.numbers import DATE
from comove.files.sheet import Sheet
from comove.files.sources import open_sheet
from comove.files.tape import require_room, side_by_side
from comove.files.times import Clock

_SUFFIXES = re.compile(r"\.(csv|tsv|txt|dat|parquet|pq|xlsx|xlsm|xlsb|xls|ods)(\.gz)?$", re.IGNORECASE)
_NOT_DATA = re.compile(r"[.~]|(readme|licen[cs]e)\b", re.IGNORECASE)


class Piece(NamedTuple):
    """`values` is rows x series for a wide file. For a long one it is flat, and `streams` indexes the names."""

    times: Array
    values: Floats
    streams: Array | None = None


class Pieces:
    """Iterate once. `names` grows meanwhile, and `clock` is None where the times are only the rows' numbers."""

    def __init__(self, path: str, layout: Layout, notes: Notes, scratch: Path | None) -> None:
        self._path, self._layout, self._notes, self._scratch = path, layout, notes, scratch
        self._numbers: dict[str, int] = {}
        self._spellings, self._spelled_numbers = pl.Enum([]), np.empty(0, np.int32)
        self._last: tuple[Sheet, Roles] | None = None
        self.clock: Clock | None = None
        self.texts: list[str] = []
        """Columns of words that were left out of a wide file."""

    @property
    def names(self) -> Array:
        return np.array(list(self._numbers), object)

    def __iter__(self) -> Iterator[Piece]:
        layout = self._layout
        require_choice("--series-in", layout.series_in or "columns", ("columns", "rows"))
        if self._path != "-" and Path(self._path).is_dir():
            yield from self._folder(Path(self._path))
            return
        with open_sheet(self._path, layout, self._notes, self._scratch) as sheet:
            if (steps := self._steps_across(sheet)) is not None:
                yield from self._by_row(sheet, steps)
                return
            roles = roles_of(sheet, layout, self._notes)
            what = f"about {sheet.rows:,} rows of {len(roles.values):,} values"
            require_room(what, 8 * sheet.rows * (len(roles.values) + 1), self._scratch)
            if roles.stream is None:
                self._numbers = {sheet.names[column]: at for at, column in enumerate(roles.values)}
                self.texts = [sheet.names[column] for column in roles.texts if sheet.sample(column).count()]
            self._set_clock(sheet, roles)
            pieces = self._by_column(sheet, roles)
            yield from pieces if roles.time or self._layout.time else _unless_totalled(pieces)

    def _set_clock(self, sheet: Sheet, roles: Roles) -> None:
        self.clock = None
        if roles.time:
            self.clock = Clock(_joined([sheet.sample(column) for column in roles.time]), self._layout, self._notes)
            self.clock.settle(_joined(cells) for cells, _ in sheet.pieces(roles.time, []))

    def _by_column(self, sheet: Sheet, roles: Roles) -> Iterator[Piece]:
        others = roles.texts if roles.stream is None else [roles.stream]
        done = 0
        for labels, values in sheet.pieces([*roles.time, *others], roles.values):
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
            names = [_tidied(name) for name in new.to_list()]
            if "" in names:
                row = np.flatnonzero(kept)[(text == new[names.index("")]).arg_true()[0]]
                raise InputError(f"data row {rows_before + row + 1} has no name in column {quoted(cells.name)}")
            numbers = [self._numbers.setdefault(name, len(self._numbers)) for name in names]
            self._spelled_numbers = np.append(self._spelled_numbers, np.array(numbers, np.int32))
            self._spellings = pl.Enum(pl.concat([self._spellings.categories, new]))
            places = text.cast(self._spellings)
        return self._spelled_numbers.take(places.to_physical().to_numpy())

    def _steps_across(self, sheet: Sheet) -> list[int] | None:
        """If each row is a series, the columns that are its steps."""
        layout, names = self._layout, sheet.names
        if layout.series_in == "columns" or (layout.series_in is None and (layout.time or layout.value)):
            return None
        told = {find_column(sheet, name) for name in filter(None, (layout.stream, *layout.ignore))}
        free = [column for column in range(len(names)) if column not in told and column not in sheet.texts]
        headings = pl.Series([names[column] for column in free], dtype=pl.String)
        dated = [free[at] for at in headings.str.contains(rf"^({DATE})").arg_true()]
        years = [free[at] for at in headings.str.contains(r"^(18|19|20)\d\d$").arg_true()]
        steps = dated or (years if sheet.texts and are_years([names[column] for column in years]) else [])
        if layout.series_in == "rows":
            return steps or [column for column in free if names[column]]
        if len(steps) < max(3, len(free) / 2) or any(is_dated(sheet.sample(column)) for column in sheet.texts[:1]):
            return None
        return steps

    def _by_row(self, sheet: Sheet, steps: list[int]) -> Iterator[Piece]:
        layout = self._layout
        ignored = {find_column(sheet, name) for name in layout.ignore}
        leading = sorted(set(range(len(sheet.names))) - set(steps) - ignored, key=lambda at: at not in sheet.texts)
        leading = [find_column(sheet, layout.stream)] if layout.stream else leading
        labels: list[list[pl.Series]] = []

        def tiles() -> Iterator[Floats]:
            for cells, values in sheet.pieces(leading, steps):
                labels.append(cells)
                yield values.T

        headings = pl.Series("the header", [sheet.names[column] for column in steps], pl.String)
        times: Array = np.arange(len(steps), dtype=np.float64)
        are_numbers = not headings.cast(pl.Float64, strict=False).null_count()
        if sheet.has_header and (layout.time_format or are_numbers or is_dated(headings)):
            self.clock = Clock(headings, layout, self._notes)
            self.clock.settle([headings])
            times = self.clock.read(headings)
        done = 0
        for values in side_by_side(tiles(), self._scratch):
            if not done:
                self._name_rows([pl.concat(parts) for parts in zip(*labels, strict=True)], values.shape[1])
            yield Piece(times[done : done + len(values)], values)
            done += len(values)

    def _name_rows(self, columns: list[pl.Series], rows: int) -> None:
        """By the first column that has a different name in each."""
        for cells in columns:
            names = [_tidied(name) for name in cells.cast(pl.String).fill_null("")]
            if all(names) and len(set(names)) == rows:
                others = [other.name for other in columns if other is not cells and other.count()]
                self._notes.say(f"a series per row, named by {quoted(cells.name)}")
                if others:
                    self._notes.say(f"left out {listed(others)}")
                break
        else:
            if self._layout.stream:
                raise InputError(f"column {quoted(columns[0].name)} does not have a different name in each row")
            self._notes.say("a series per row, named by its number")
            names = list(map(str, range(rows)))
        self._numbers = {name: number for number, name in enumerate(names)}

    def _folder(self, folder: Path) -> Iterator[Piece]:
        files = [file for file in sorted(folder.iterdir()) if not file.name.startswith(".")]
        series = [file for file in files if _SUFFIXES.search(file.name) and not _NOT_DATA.match(file.name)]
        if not series:
            raise InputError(f"the folder {folder} has no CSV, text, Parquet or Excel file")
        if self._layout.stream:
            raise InputError("in a folder, each file is one series and has its name; leave out --stream")
        self._notes.count("a series from each of {count} file{s}", len(series))
        if others := sorted({file.name for file in files} - {file.name for file in series}):
            self._notes.say(f"left out {listed(others)}")
        kinds: dict[object, str] = {}
        for number, file in enumerate(series):
            if self._numbers.setdefault(name := _tidied(_SUFFIXES.sub("", file.name)), number) != number:
                raise InputError(f"two files in {folder} would both be the series {quoted(name)}; rename one")
            try:
                pieces = self._one_series(str(file))
            except InputError as error:
                raise InputError(f"in {file}: {error}") from error
            for times, values, _ in pieces:
                kinds.setdefault((times.dtype, self.clock and self.clock.is_absolute), file.name)
                if len(kinds) > 1:
                    raise InputError(
                        f"{listed(list(kinds.values()))} have different kinds of time, and cannot be matched"
                    )
                kept = ~np.isnan(values[:, 0])
                yield Piece(times[kept], values[:, 0][kept], np.full(kept.sum(), number, np.int32))

    def _one_series(self, path: str) -> list[Piece]:
        """Working out a small file takes longer than reading it, so one that starts as the last did is read alike."""
        if self._last:
            like, roles = self._last
            with suppress(InputError), open_sheet(path, self._layout, self._notes, self._scratch, like) as sheet:
                if sheet.has_header and (sheet.names, sheet.texts) == (like.names, like.texts):
                    return list(self._by_column(sheet, roles))
        with open_sheet(path, self._layout, self._notes, self._scratch) as sheet:
            roles = roles_of(sheet, self._layout, self._notes, one_series=True)
            self._set_clock(sheet, roles)
            # Numbers could be in another unit in the next file, and nothing would show it.
            self._last = (sheet, roles) if self.clock and self.clock.is_spelled else None
            return list(self._by_column(sheet, roles))


def _joined(cells: list[pl.Series]) -> pl.Series:
    if len(cells) == 1:
        return cells[0]
    day, clock = (part.cast(pl.String).str.strip_chars() for part in cells)
    return (day.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3") + " " + clock).alias(day.name)


def _tidied(name: str) -> str:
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
