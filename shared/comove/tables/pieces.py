"""A sheet as pieces of times and values, in the order that they are stored."""

import unicodedata
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from comove.base.arrays import Array, Floats
from comove.base.errors import InputError
from comove.base.threads import read_ahead
from comove.base.units import DAY
from comove.tables.sheets.layout import Layout, Notes, listed, quoted
from comove.tables.sheets.numbers import without_codes
from comove.tables.sheets.roles import Roles, could_be_long, roles_of, steps_across
from comove.tables.sheets.sheet import Sheet, is_dated
from comove.tables.sheets.spill import require_room, side_by_side
from comove.tables.sheets.times import TimeParser
from comove.tables.steps import Grid, parse_duration


class Piece(NamedTuple):
    """`values` is rows x series for a wide sheet. For a long one it is flat, and `streams` indexes the names."""

    times: Array
    values: Floats
    streams: Array | None = None

    def select(self, rows: Array) -> "Piece":
        if rows.dtype == np.bool_ and rows.all():
            return self
        return Piece(self.times[rows], self.values[rows], None if self.streams is None else self.streams[rows])

    def as_ticks(self, streams: Array) -> "Piece":
        rows, columns = np.nonzero(present := ~np.isnan(self.values))
        return Piece(self.times[rows], self.values[present], streams[columns])


class Pieces:
    """Reads sheets. `names` grows as the pieces are taken, and `clock` is the last piece's, unless it numbers rows.

    `grid` is a pipeline's, if they are to be its ticks.
    """

    def __init__(self, layout: Layout, scratch: Path | None = None, grid: Grid | None = None) -> None:
        self.layout, self.notes, self.scratch, self.grid = layout, Notes(), scratch, grid
        self.step = None if layout.step is None else parse_duration("--step", layout.step)
        self._is_daily = step % DAY == 0 if (step := grid.step if grid else self.step) else None
        self.names: dict[str, int] = {}
        self._spellings, self._spelled_numbers = pl.Enum([]), np.empty(0, np.int32)
        self._counts = np.empty(0, np.int64)
        self.clock: TimeParser | None = None
        self.roles, self.source = Roles([], {}), ""

    def _number(self, name: str) -> int:
        """A series' place among the names, or -1 if it is not selected."""
        return self.names.setdefault(name, len(self.names)) if self.layout.selects(name) else -1

    def of_sheet(self, sheet: Sheet) -> Iterator[Piece]:
        if steps := steps_across(sheet, self.layout):
            return self._of_rows(sheet, steps)
        roles = self.roles = roles_of(sheet, self.layout, self.notes)
        what = f"about {sheet.rows:,} rows of {len(roles.values):,} values"
        require_room(what, 8 * sheet.rows * (len(roles.values) + 1), self.scratch)
        return self.of_columns(sheet, roles, self.clocks(sheet, roles), as_ticks=len(roles.times) > 1)

    def clocks(self, sheet: Sheet, roles: Roles) -> list[TimeParser]:
        clocks = []
        for time in roles.times:
            parts = {part: self._known(sheet.sample(column)) for part, column in time.items()}
            clocks.append(TimeParser(parts, self.layout, self.notes, self._is_daily))
            pieces = (map(self._known, cells) for cells, _ in sheet.pieces(list(time.values()), []))
            clocks[-1].settle(chain([parts], (dict(zip(time, cells, strict=True)) for cells in pieces)))
        return clocks

    def _known(self, cells: pl.Series) -> pl.Series:
        words = [text for text in self.layout.missing if not text.lstrip("-").replace(".", "").isdigit()]
        return cells.replace(words, None) if words and cells.dtype == pl.String else cells

    def of_columns(self, sheet: Sheet, roles: Roles, clocks: list[TimeParser], as_ticks: bool) -> Iterator[Piece]:
        """`as_ticks` gives a wide sheet as long pieces, so that its series can be matched by time with others."""
        places = np.array([0] if roles.streams else list(map(self._number, roles.values.values())), np.int32)
        wanted, places = np.array(list(roles.values), int)[places >= 0].tolist(), places[places >= 0]
        labels = [*(column for time in roles.times for column in time.values()), *roles.streams, *roles.texts]
        owners = np.searchsorted(starts := [max(time.values()) for time in roles.times], wanted)
        owners = owners - int(min(roles.values, default=0) > starts[0]) if len(starts) > 1 else 0 * owners
        seen, done = dict[int, pl.DataFrame](), 0
        for found, values in read_ahead(sheet.pieces(labels, wanted)) if wanted else ():
            cells, streams = dict(zip(labels, found, strict=True)), None
            if roles.streams:
                is_empty = np.isnan(values[:, 0]) & bool(clocks)  # With no time, an empty row still is a step.
                streams = self._streams([cells[column] for column in roles.streams], is_empty, done)
                values = without_codes(values[:, 0], self.layout, self.names, streams)[:, None]
            else:
                values = without_codes(values, self.layout, self.names, places)
            for column in roles.texts:
                _require_as_sampled(sheet, roles, column, cells[column], streams, seen, done)
            for block, time in enumerate(roles.times or [{}]):
                self.clock, own = clocks[block] if time else None, owners == block
                piece = Piece(np.arange(done, done + len(values), dtype=float), values if own.all() else values[:, own])
                if self.clock:
                    piece = self._timed(piece, self.clock, {part: cells[at] for part, at in time.items()}, done)
                elif streams is not None:
                    piece = piece._replace(times=self._counted(streams))
                is_timed = piece.times == piece.times
                if streams is not None:
                    yield Piece(piece.times, values[:, 0], streams).select(is_timed & (streams >= 0))
                else:
                    yield piece.select(is_timed).as_ticks(places[own]) if as_ticks else piece.select(is_timed)
            if len(sheet.names) == 1:
                self.notes.count("{count} empty row{s} as a gap in the series", int(np.isnan(values).sum()))
            done += len(values)

    def _timed(self, piece: Piece, clock: TimeParser, parts: dict[str, pl.Series], rows_before: int) -> Piece:
        times = clock.read({part: self._known(cells) for part, cells in parts.items()}, rows_before)
        first = next(iter(parts.values()))
        self._is_daily = True if times.dtype == "M8[D]" else self._is_daily  # For the next file of a folder.
        for row in np.flatnonzero(timeless := times != times)[~np.isnan(piece.values[timeless]).all(axis=1)].tolist():
            if first[row] not in self.layout.missing:
                raise InputError(f"data row {rows_before + row + 1} has a value but no time in {quoted(first.name)}")
        return piece._replace(times=times)

    def _counted(self, streams: Array) -> Floats:
        """Each row's number within its series."""
        before = np.pad(self._counts, (0, len(self.names) + 1 - len(self._counts)))
        self._counts = before + np.bincount(streams + 1, minlength=len(before))
        within = pl.DataFrame({"s": streams}).select(pl.int_range(pl.len()).over("s")).to_numpy()[:, 0]
        return np.asarray(before[streams + 1] + within, np.float64)

    def _streams(self, cells: list[pl.Series], is_empty: Array, rows_before: int) -> Array:
        """Each row's series, or -1 if it has no value."""
        text, *more = (part.cast(pl.String).fill_null("") for part in cells)
        for part in more:
            text = text + " " + part
        text = text.set(pl.Series(is_empty), None) if is_empty.any() else text
        places = text.cast(self._spellings, strict=False)
        if places.null_count() > text.null_count():
            new = text.filter(places.is_null()).unique(maintain_order=True).drop_nulls()
            if "" in (names := [tidied(name) for name in new.to_list()]):
                row = (text == new[names.index("")]).arg_true()[0]
                raise InputError(f"data row {rows_before + row + 1} has no name in column {quoted(text.name)}")
            self._spelled_numbers = np.append(self._spelled_numbers, np.array(list(map(self._number, names)), np.int32))
            self._spellings = pl.Enum(pl.concat([self._spellings.categories, new]))
            places = text.cast(self._spellings)
        order = places.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return np.append(self._spelled_numbers, np.int32(-1)).take(order)

    def _of_rows(self, sheet: Sheet, steps: list[int]) -> Iterator[Piece]:
        """A sheet with a series in each row."""
        layout, labels, done = self.layout, list[list[pl.Series]](), 0
        others = set(range(len(sheet.names))) - {*steps, *(at for name in layout.ignore for at in sheet.find(name))}
        leading = sheet.find(layout.stream) if layout.stream else sorted(others, key=lambda at: at not in sheet.texts)

        def tiles() -> Iterator[Floats]:
            for cells, values in sheet.pieces(leading, steps):
                labels.append(cells)
                yield values.T

        headings = pl.Series("the header", [sheet.names[column] for column in steps], pl.String)
        times: Array = np.arange(len(steps), dtype=np.float64)
        are_numbers = not headings.cast(pl.Float64, strict=False).null_count()
        if sheet.has_header and (layout.time_format or are_numbers or is_dated(headings)):
            self.clock = TimeParser({"time": headings}, layout, self.notes, self._is_daily)
            self.clock.settle([{"time": headings}])
            times = self.clock.read({"time": headings})
        for values in side_by_side(tiles(), self.scratch):
            if not done:
                names = self._row_names([pl.concat(parts) for parts in zip(*labels, strict=True)], values.shape[1])
                kept = [self._number(name) >= 0 for name in names]
            values = without_codes(values.compress(kept, axis=1), layout, self.names, np.arange(len(self.names)))
            yield Piece(times[done : done + len(values)], values)
            done += len(values)

    def _row_names(self, columns: list[pl.Series], rows: int) -> list[str]:
        """From the first column that has a different name in each row, or else from all the text."""
        texts = [cells for cells in columns if cells.cast(pl.Float64, strict=False).null_count() > cells.null_count()]
        for some in [columns] if self.layout.stream else [*([cells] for cells in columns), texts]:
            spelled = zip(*(cells.cast(pl.String).fill_null("") for cells in some), strict=True)
            if len(set(names := [tidied(" ".join(parts)) for parts in spelled]) - {""}) == rows:
                self.notes.say(f"a series per row, named by {listed([cells.name for cells in some])}")
                return names
        if self.layout.stream:
            raise InputError(f"--stream {self.layout.stream!r} does not have a different name in each row")
        self.notes.say("a series per row, named by its number")
        return list(map(str, range(rows)))


def tidied(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().replace("\xa0", " "))


def _require_as_sampled(
    sheet: Sheet,
    roles: Roles,
    column: int,
    cells: pl.Series,
    streams: Array | None,
    seen: dict[int, pl.DataFrame],
    done: int,
) -> None:
    """A column that was left out may turn out to have numbers, or to tell series apart."""
    text = cells.cast(pl.String).str.strip_chars().replace("", None)
    for row in () if roles.streams else text.str.contains(r"^[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?$").arg_true().head(1):
        word = text.filter(text.str.contains(r"[^\d\s.,+-]")).mode().min()
        advice = (
            f"text; if {quoted(word)} means no value pass --missing {word[:80]!r}"
            if isinstance(word, str)
            else "no numbers"
        )
        raise InputError(
            f"column {quoted(cells.name)} has the number {text[row]} in data row {done + row + 1}, but mostly "
            f"{advice}, or pass --ignore {cells.name!r}"
        )
    if roles.times and sheet.sample(column).n_unique() == 1 and sheet.sample(column).count():
        pairs = pl.DataFrame({"text": text, "stream": 0 if streams is None else streams}).filter(pl.col("stream") >= 0)
        seen[column] = pl.concat([seen.get(column, pairs[:0]), pairs.drop_nulls()]).unique()
        if seen[column]["stream"].is_duplicated().any():
            raise could_be_long(sheet, roles.streams, [column])
