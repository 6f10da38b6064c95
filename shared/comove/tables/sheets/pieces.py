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
from comove.base.errors import InputError, require_choice
from comove.tables.sheets.columns import are_years, is_dated
from comove.tables.sheets.layout import Layout
from comove.tables.sheets.notes import Notes, listed, quoted
from comove.tables.sheets.numbers import refuse_codes, without_codes
from comove.tables.sheets.roles import Roles, could_be_long, is_categories, roles_of, second_key
from comove.tables.sheets.sheet import Sheet
from comove.tables.sheets.spill import require_room, side_by_side
from comove.tables.sheets.time_columns import Time
from comove.tables.sheets.times import DATE, TimeParser

Item = TypeVar("Item")


class Piece(NamedTuple):
    """`values` is rows x series for a wide sheet. For a long one it is flat, and `streams` indexes the names."""

    times: Array
    values: Floats
    streams: Array | None = None

    def select(self, rows: Array) -> "Piece":
        if rows.dtype == np.bool_ and rows.all():
            return self
        return Piece(self.times[rows], self.values[rows], None if self.streams is None else self.streams[rows])


class Pieces:
    """Reads sheets. `names` grows as the pieces are taken, and `clock` is the last piece's, unless it numbers rows."""

    def __init__(self, layout: Layout, notes: Notes, scratch: Path | None) -> None:
        self.layout, self.notes, self.scratch = layout, notes, scratch
        self._numbers: dict[str, int] = {}
        self._spellings, self._spelled_numbers = pl.Enum([]), np.empty(0, np.int32)
        self.clock: TimeParser | None = None
        self.roles, self.source = Roles([], {}), ""
        self.texts: list[str] = []
        """Columns of words that were left out of a wide sheet."""

    @property
    def names(self) -> list[str]:
        return list(self._numbers)

    def number(self, name: str) -> int:
        """A series' place among the names, or -1 if it is not selected."""
        return self._numbers.setdefault(name, len(self._numbers)) if self.layout.selects(name) else -1

    def of_sheet(self, sheet: Sheet) -> Iterator[Piece]:
        if steps := _steps_across(sheet, self.layout):
            return self._of_rows(sheet, steps)
        roles = self.roles = roles_of(sheet, self.layout, self.notes)
        what = f"about {sheet.rows:,} rows of {len(roles.values):,} values"
        require_room(what, 8 * sheet.rows * (len(roles.values) + 1), self.scratch)
        self.texts = [sheet.names[at] for at in roles.texts if not roles.streams and sheet.sample(at).count()]
        pieces = self.of_columns(sheet, roles, self.clocks(sheet, roles), as_ticks=len(roles.times) > 1)
        return pieces if roles.times or self.layout.time else _unless_totalled(pieces)

    def clocks(self, sheet: Sheet, roles: Roles) -> list[TimeParser]:
        clocks = []
        for time in roles.times:
            parts = self._parts(time, {column: sheet.sample(column) for column in time.values()})
            clocks.append(TimeParser(parts, self.layout, self.notes))
            pieces = sheet.pieces(columns := list(time.values()), [])
            clocks[-1].settle(self._parts(time, dict(zip(columns, cells, strict=True))) for cells, _ in pieces)
        return clocks

    def _parts(self, time: Time, cells: dict[int, pl.Series]) -> dict[str, pl.Series]:
        missing = [text for text in self.layout.missing if not text.lstrip("-").replace(".", "").isdigit()]
        return {
            part: cells[at].replace(missing, None) if missing and cells[at].dtype == pl.String else cells[at]
            for part, at in time.items()
        }

    def of_columns(self, sheet: Sheet, roles: Roles, clocks: list[TimeParser], as_ticks: bool) -> Iterator[Piece]:
        """`as_ticks` gives a wide sheet as long pieces, so that its series can be matched by time with others."""
        wanted = {at: name for at, name in roles.values.items() if roles.streams or self.number(name) >= 0}
        labels = [*(column for time in roles.times for column in time.values()), *roles.streams, *roles.texts]
        owners = np.searchsorted([max(time.values()) for time in roles.times[1:]], list(wanted))
        starts, done = pl.DataFrame(), 0
        for found, values in _read_ahead(sheet.pieces(labels, list(wanted))) if wanted else ():
            cells, values = dict(zip(labels, found, strict=True)), without_codes(values, self.layout)
            for block, time in enumerate(roles.times or [{}]):
                self.clock = clocks[block] if time else None
                own = values if len(clocks) < 2 else values[:, owners == block]
                names = [name for name, owner in zip(wanted.values(), owners, strict=True) if owner == block]
                times = self._times(time, cells, own, done)
                if roles.streams:
                    streams = self._streams([cells[column] for column in roles.streams], own[:, 0], done)
                    piece = Piece(times, own[:, 0], streams).select((streams >= 0) & (times == times))
                    self._refuse_codes(piece.values[:, None], self.names, piece.streams)
                    if roles.texts:
                        texts = [cells[column].alias(str(column)) for column in roles.texts]
                        starts = _starts(sheet, roles, starts, pl.DataFrame([*texts, pl.Series("s", streams)]), times)
                    yield piece
                    continue
                self._refuse_codes(own, names)
                piece = Piece(times, own).select(times == times)
                yield ticks_of(piece, np.array(list(map(self.number, names)), np.int32)) if as_ticks else piece
            for column in () if roles.streams else roles.texts:
                _refuse_numbers_in(cells[column], done)
                is_lone = len(roles.values) == 1 and roles.times and not self.layout.series_in
                if is_lone and is_categories(pl.concat([sheet.sample(column).head(1), cells[column]])):
                    raise could_be_long(sheet.names[column])
            if len(sheet.names) == 1:
                self.notes.count("{count} empty row{s} as a gap in the series", int(np.isnan(values).sum()))
            done += len(values)

    def _refuse_codes(self, values: Floats, names: list[str], streams: Array | None = None) -> None:
        if "none" not in self.layout.missing:
            refuse_codes(values, names, streams)

    def _times(self, time: Time, cells: dict[int, pl.Series], values: Floats, rows_before: int) -> Array:
        if self.clock is None:
            return np.arange(rows_before, rows_before + len(values), dtype=np.float64)
        times = self.clock.read(self._parts(time, cells), rows_before)
        if (timeless := times != times).any():
            first = cells[next(iter(time.values()))].cast(pl.String)
            timeless &= ~first.is_in(self.layout.missing).fill_null(False).to_numpy()
            for row in np.flatnonzero(timeless)[~np.isnan(values[timeless]).all(axis=1)][:1]:
                raise InputError(f"data row {rows_before + row + 1} has a value but no time in {quoted(first.name)}")
        return times

    def _streams(self, cells: list[pl.Series], values: Floats, rows_before: int) -> Array:
        """Each row's series, or -1 if it has no value."""
        text, *more = (part.cast(pl.String).fill_null("") for part in cells)
        for part in more:
            text = text + " " + part
        kept = ~np.isnan(values)
        text = text if kept.all() else text.filter(kept)
        places = text.cast(self._spellings, strict=False)
        if places.null_count():
            new = text.filter(places.is_null()).unique(maintain_order=True)
            names = [tidied(name) for name in new.to_list()]
            if "" in names:
                row = np.flatnonzero(kept)[(text == new[names.index("")]).arg_true()[0]]
                raise InputError(f"data row {rows_before + row + 1} has no name in column {quoted(text.name)}")
            self._spelled_numbers = np.append(self._spelled_numbers, np.array(list(map(self.number, names)), np.int32))
            self._spellings = pl.Enum(pl.concat([self._spellings.categories, new]))
            places = text.cast(self._spellings)
        streams = np.full(len(values), -1, np.int32)
        streams[slice(None) if kept.all() else kept] = self._spelled_numbers.take(places.to_physical().to_numpy())
        return streams

    def _of_rows(self, sheet: Sheet, steps: list[int]) -> Iterator[Piece]:
        """A sheet with a series in each row."""
        layout, labels = self.layout, list[list[pl.Series]]()
        others = set(range(len(sheet.names))) - {*steps, *(at for name in layout.ignore for at in sheet.find(name))}
        leading = sheet.find(layout.stream) if layout.stream else sorted(others, key=lambda at: at not in sheet.texts)

        def tiles() -> Iterator[Floats]:
            for cells, values in sheet.pieces(leading, steps):
                labels.append(cells)
                yield without_codes(values.T, layout)

        headings = pl.Series("the header", [sheet.names[column] for column in steps], pl.String)
        times: Array = np.arange(len(steps), dtype=np.float64)
        are_numbers = not headings.cast(pl.Float64, strict=False).null_count()
        if sheet.has_header and (layout.time_format or are_numbers or is_dated(headings)):
            self.clock = TimeParser({"time": headings}, layout, self.notes)
            self.clock.settle([{"time": headings}])
            times = self.clock.read({"time": headings})
        done, kept = 0, []
        for values in side_by_side(tiles(), self.scratch):
            if not done:
                names = self._row_names([pl.concat(parts) for parts in zip(*labels, strict=True)], values.shape[1])
                kept = [self.number(name) >= 0 for name in names]
            self._refuse_codes(values := values.compress(kept, axis=1), self.names)
            yield Piece(times[done : done + len(values)], values)
            done += len(values)

    def _row_names(self, columns: list[pl.Series], rows: int) -> list[str]:
        """From the first column that has a different name in each row, or else from all the text."""
        texts = [cells for cells in columns if cells.cast(pl.Float64, strict=False).null_count() > cells.null_count()]
        for some in [*([cells] for cells in columns), texts] if columns else ():
            spelled = zip(*(cells.cast(pl.String).fill_null("") for cells in some), strict=True)
            if len(set(names := [tidied(" ".join(parts)) for parts in spelled]) - {""}) == rows:
                self.notes.say(f"a series per row, named by {listed([cells.name for cells in some])}")
                if others := [cells.name for cells in columns if cells.count() and all(cells is not s for s in some)]:
                    self.notes.say(f"left out {listed(others)}")
                return names
        if self.layout.stream:
            raise InputError(f"column {quoted(columns[0].name)} does not have a different name in each row")
        self.notes.say("a series per row, named by its number")
        return list(map(str, range(rows)))


def _steps_across(sheet: Sheet, layout: Layout) -> list[int]:
    """If each row is a series, the columns that are its steps."""
    require_choice("--series-in", layout.series_in or "columns", ("columns", "rows"))
    if layout.series_in == "columns" or (layout.series_in is None and (layout.time or layout.value)):
        return []
    told = {at for name in filter(None, (layout.stream, *layout.ignore)) for at in sheet.find(name)} | set(sheet.texts)
    free = [column for column, name in enumerate(sheet.names) if name and column not in told]
    headings = pl.Series([sheet.names[column] for column in free], dtype=pl.String)
    dated = [free[at] for at in headings.str.contains(rf"^({DATE})").arg_true()]
    years = [free[at] for at in headings.str.contains(r"^(18|19|20)\d\d$").arg_true()]
    steps = dated or (years if sheet.texts and are_years([sheet.names[column] for column in years]) else [])
    if layout.series_in == "rows":
        return steps or free
    return (
        [] if len(steps) < max(3, len(free) / 2) or any(is_dated(sheet.sample(at)) for at in sheet.texts[:1]) else steps
    )


def ticks_of(piece: Piece, streams: Array) -> Piece:
    """A wide piece as a long one."""
    rows, columns = np.nonzero(present := ~np.isnan(piece.values))
    return Piece(piece.times[rows], piece.values[present], streams[columns])


def tidied(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().replace("\xa0", " "))


def _read_ahead(pieces: Iterator[Item]) -> Iterator[Item]:
    """Polars frees the GIL, so the next piece is parsed while this one is put away. Most files have only one."""
    yield from islice(pieces, 1)
    piece = next(pieces, None)
    with ThreadPoolExecutor(1) as pool:
        while piece is not None:
            coming = pool.submit(next, pieces, None)
            yield piece
            piece = coming.result()


def _starts(sheet: Sheet, roles: Roles, starts: pl.DataFrame, rows: pl.DataFrame, times: Array) -> pl.DataFrame:
    """When each stream first has each text. Two texts that start together are two series, which the sample missed."""
    rows = pl.concat([starts, rows.with_columns(t=times).filter(pl.col("s") >= 0)], how="diagonal")
    starts = rows.group_by(pl.exclude("t")).agg(pl.col("t").min())
    for column in roles.texts:
        if starts.n_unique(["s", "t", str(column)]) > starts.n_unique(["s", "t"]):
            raise second_key([sheet.names[at] for at in roles.streams], sheet.names[column])
    return starts


def _unless_totalled(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """With no time and no word beside it, only its values give a row of totals away."""
    sums, last, rows = np.zeros(1), np.zeros(1), 0
    for piece in pieces:
        if len(piece.values):
            with np.errstate(all="ignore"):
                sums, last = sums + np.nansum(piece.values[:, :64], axis=0), np.nan_to_num(piece.values[-1, :64])
            rows += len(piece.values)
        yield piece
    could_be_chance = rows < 5 or not ((np.abs(last) > 100) | (last % 1 > 0)).any()
    if not could_be_chance and np.allclose(sums / 2, last, rtol=1e-9, atol=0):
        raise InputError("the last row is the sum of the others; delete it, or to keep it pass --time 'none'")


def _refuse_numbers_in(cells: pl.Series, rows_before: int) -> None:
    """A column that was taken for text, or for empty, may be a series after all."""
    text = cells.cast(pl.String).str.strip_chars()
    for row in text.str.contains(r"^[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?$").arg_true().head(1):
        words = text.filter(text.str.contains(r"[^\d\s.,+-]")).mode().sort().head(1).to_list()
        raise InputError(
            f"column {quoted(cells.name)} has the number {text[row]} in data row {rows_before + row + 1}, but mostly "
            + (
                f"text; if {quoted(words[0])} means no value pass --missing {words[0][:80]!r}"
                if words
                else "no numbers"
            )
            + f", or pass --ignore {cells.name!r}"
        )
