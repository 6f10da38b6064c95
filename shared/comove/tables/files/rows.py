"""A file's rows, read once to the end: those that count, with their times placed in a zone."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from comove.base.arrays import Array, Ints
from comove.base.errors import InputError
from comove.tables.files.across import AcrossPieces, steps_across
from comove.tables.files.external_sort import ExternalSort
from comove.tables.files.folder import FolderPieces
from comove.tables.files.layout import Layout
from comove.tables.files.notes import Notes, listed, quoted
from comove.tables.files.pieces import Piece, Pieces
from comove.tables.files.sources import open_sheet
from comove.tables.files.spill import SpillFile
from comove.tables.hours import CLOSED, Hours, hours_for, require_zone
from comove.tables.steps import NANOSECONDS
from comove.tables.table import empty_steps


class Rows:
    """All of a file's rows that count, ready to be given in time order."""

    def __init__(self, path: str, layout: Layout, scratch: Path | None) -> None:
        self._path, self._layout, self._notes = path, layout, Notes()
        if layout.days and not layout.hours:
            raise InputError("--days needs --hours; for whole days, pass --hours 00:00-24:00")
        if layout.zone:
            require_zone(layout.zone)
        self.zone: str | None = None
        self.hours: Hours | None = None
        self.runs = ExternalSort(2, scratch)
        self.is_long = had_values = False
        for piece in self._read(scratch):
            if piece.streams is not None and not self.is_long:
                self.is_long, self.runs = True, ExternalSort(3, scratch)
            had_values = had_values or not np.isnan(piece.values).all()
            self.runs.add(*(column for column in self._placed(piece) if column is not None))
        if not had_values:
            raise InputError("the file has no values; it should be a table of numbers, as text, Excel or Parquet")
        if not len(self.runs):
            raise InputError(f"no row lies within --hours {layout.hours}; check them, --days and --zone")
        if not self.runs.came_in_order and not self.is_long:
            self._notes.say("rows put in time order")
        self.clock, self.names = self._pieces.clock, self._pieces.names
        self._places = np.arange(len(self.names), dtype=np.int32)
        if self.is_long:
            order = np.argsort(self.names)
            self.names, self._places = self.names[order], np.argsort(order).astype(np.int32)

    def _read(self, scratch: Path | None) -> Iterator[Piece]:
        how = self._layout, self._notes, scratch
        self._pieces: Pieces
        if self._path != "-" and Path(self._path).is_dir():
            self._pieces = folder = FolderPieces(*how)
            yield from folder.of_folder(Path(self._path))
            return
        with open_sheet(self._path, *how) as sheet:
            if (steps := steps_across(sheet, self._layout)) is None:
                self._pieces = Pieces(*how)
                yield from self._pieces.of_sheet(sheet)
            else:
                self._pieces = across = AcrossPieces(*how)
                yield from across.of_rows(sheet, steps)

    def _placed(self, piece: Piece) -> Piece:
        """Without empty steps or rows outside the hours, and in UTC if the zone is known."""
        layout, clock = self._layout, self._pieces.clock
        if piece.streams is None and len(empty := empty_steps(piece.values)):
            piece = Piece(np.delete(piece.times, empty), np.delete(piece.values, empty, axis=0))
        has_clock = clock is not None and piece.times.dtype == np.dtype("M8[ns]")
        if layout.hours and not has_clock:
            raise InputError("--hours needs a time column with times of day; for numbers, give --time-unit")
        if not (clock and has_clock):
            return piece
        self.zone = layout.zone or clock.zone
        if layout.hours:
            self.hours = self.hours or hours_for(layout.hours, layout.zone, layout.days, clock.is_absolute, clock.zone)
            inside = self.hours.sessions(piece.times.view(np.int64), local=not clock.is_absolute) != CLOSED
            self._notes.count("left out {count} row{s} outside the hours", len(inside) - inside.sum())
            piece = Piece(piece.times[inside], piece.values[inside], *(s[inside] for s in piece[2:] if s is not None))
        if layout.zone and not clock.is_absolute:
            piece = piece._replace(times=_in_utc(piece.times, layout.zone))
        return piece

    def in_order(self) -> Iterator[Piece]:
        for times, values, *streams in self.runs.in_order():
            yield Piece(times, values, self._places[streams[0]] if streams else None)

    def nanoseconds(self, times: Array) -> Ints:
        name = quoted(self.clock.name if self.clock else "")
        if times.dtype.kind == "f":
            if (times % 1).any():
                raise InputError(f"column {name} has times such as {times[times % 1 > 0][0]}; give their --time-unit")
            self._notes.say(f"{name} in ms (--time-unit gives another unit)")
            return times.astype(np.int64) * NANOSECONDS["ms"]
        if times.dtype != np.dtype("M8[ns]") and (times.astype("M8[ns]").astype(times.dtype) != times).any():
            raise InputError(f"column {name} has a time outside the years 1678 to 2261")
        return times.astype("M8[ns]", copy=False).view(np.int64)

    def note_repeats(self, times: SpillFile) -> None:
        repeats = sum(int(np.count_nonzero(piece[1:] == piece[:-1])) for piece in times.pieces())
        if self._pieces.texts and not self._layout.series_in and 3 * repeats >= len(times):
            name = self._pieces.texts[0]
            raise InputError(
                f"many rows repeat a time, and {listed(self._pieces.texts)} could name a series in each; "
                f"if so pass --stream {name!r}, and otherwise pass --ignore {name!r}"
            )
        self._notes.count("{count} repeated time{s}, each kept as a step (--step merges them)", repeats)

    def report(self) -> None:
        if line := str(self._notes):
            self._layout.report(f"Read {'standard input' if self._path == '-' else self._path}: {line}.")


def _in_utc(times: Array, zone: str) -> Array:
    placed = pl.Series(times).dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    for row in placed.is_null().arg_true().head(1):
        raise InputError(
            f"the clocks of {zone} skip {times[row].astype('M8[s]')}, or show it twice; "
            "save the times with their offsets, or leave out --zone to take them as they are"
        )
    return placed.to_numpy()
