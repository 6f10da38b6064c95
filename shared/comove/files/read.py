"""A file as a table, or as ticks."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import gettempdir

import numpy as np
import polars as pl

from comove.arrays import Array, Floats, Ints
from comove.errors import InputError
from comove.files.layout import Layout
from comove.files.notes import Notes, listed, quoted
from comove.files.pieces import Piece, Pieces
from comove.files.runs import Runs
from comove.files.tape import Tape, piece_height, require_room
from comove.hours import CLOSED, Hours, hours_for, opening, require_zone
from comove.steps import NANOSECONDS, Ticks, condensed, on_grid, parse_duration
from comove.table import Table, empty_steps

_LARGEST_SPARSE_GRID = 1 << 27


def read_table(path: str, layout: Layout, scratch: Path | None = None) -> Table:
    """With `scratch`, memory does not grow with the file: a large table is mapped from a nameless file there."""
    step = None if layout.step is None else parse_duration("--step", layout.step)
    rows = _Rows(path, layout, scratch)
    if step and rows.hours:
        rows.hours.require_step(step)
    if rows.is_long or step:
        if rows.clock is None and step:
            raise InputError("--step needs a time column; name it with --time")
        times, values = _gridded(rows, step, layout, scratch)
    elif rows.runs.came_in_order:
        times, values = rows.runs.tapes
    else:
        times, values = _taped(rows.runs.in_order(), scratch)
    if not rows.is_long and not step:
        rows.note_repeats(times)
    if times.whole().dtype.kind == "f" and not any((piece % 1).any() for piece in times.pieces()):
        [times] = _taped(((piece.astype(np.int64),) for piece in times.pieces()), scratch, 1)
    opens = _opens(times, rows.hours, step or 1, rows.zone is None, scratch) if rows.hours else None
    rows.report()
    return Table(np.asarray(values.whole()), rows.names, np.asarray(times.whole()), rows.zone, opens)


def tick_pieces(path: str, layout: Layout, step: int) -> Iterator[tuple[Array, Ticks]]:
    """Stream names, and bounded pieces of ticks in time order. Without a time column, rows are `step` apart.

    The whole file is read, and checked, before the first piece.
    """
    rows = _Rows(path, layout, Path(gettempdir()))
    for number, piece in enumerate(rows.in_order()):
        times = piece.times.astype(np.int64) * step if rows.clock is None else rows.nanoseconds(piece.times)
        if not number:
            rows.report()
        yield rows.names, _as_ticks(piece, times)


def read_ticks(path: str, layout: Layout, step: int) -> tuple[Array, Ticks]:
    """`tick_pieces`, joined."""
    names, pieces = zip(*tick_pieces(path, layout, step), strict=True)
    return names[-1], Ticks.joined(pieces)


class _Rows:
    """All of a file's rows that count, ready to be given in time order."""

    def __init__(self, path: str, layout: Layout, scratch: Path | None) -> None:
        self._path, self._layout, self._notes = path, layout, Notes()
        if layout.days and not layout.hours:
            raise InputError("--days needs --hours; for whole days, pass --hours 00:00-24:00")
        if layout.zone:
            require_zone(layout.zone)
        self._pieces = pieces = Pieces(path, layout, self._notes, scratch)
        self.zone: str | None = None
        self.hours: Hours | None = None
        self.runs = Runs(2, scratch)
        self.is_long = had_values = False
        for piece in pieces:
            if piece.streams is not None and not self.is_long:
                self.is_long, self.runs = True, Runs(3, scratch)
            had_values = had_values or not np.isnan(piece.values).all()
            self.runs.add(*(column for column in self._placed(piece) if column is not None))
        if not had_values:
            raise InputError("the file has no values; it should be a table of numbers, as text, Excel or Parquet")
        if not len(self.runs):
            raise InputError(f"no row lies within --hours {layout.hours}; check them, --days and --zone")
        if not self.runs.came_in_order and not self.is_long:
            self._notes.say("rows put in time order")
        self.clock, self.names = pieces.clock, pieces.names
        self._places = np.arange(len(self.names), dtype=np.int32)
        if self.is_long:
            order = np.argsort(self.names)
            self.names, self._places = self.names[order], np.argsort(order).astype(np.int32)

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

    def note_repeats(self, times: Tape) -> None:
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


def _as_ticks(piece: Piece, times: Ints) -> Ticks:
    if piece.streams is not None:
        return Ticks.of(piece.streams, times, piece.values)
    rows, columns = np.nonzero(present := ~np.isnan(piece.values))
    return Ticks.of(columns, times[rows], piece.values[present])


def _taped(pieces: Iterator[tuple[Array, ...]], scratch: Path | None, columns: int = 2) -> list[Tape]:
    tapes = [Tape(scratch) for _ in range(columns)]
    for piece in pieces:
        for tape, column in zip(tapes, piece, strict=True):
            tape.append(column)
    return tapes


def _gridded(rows: _Rows, step: int | None, layout: Layout, scratch: Path | None) -> list[Tape]:
    def starts(times: Array) -> Array:
        if step is None:
            return times
        in_days = times.dtype == np.dtype("M8[D]") and step % (86400 * NANOSECONDS["s"]) == 0
        return (rows.nanoseconds(times) // step * step).astype("M8[ns]").astype("M8[D]" if in_days else "M8[ns]")

    series, ticks = len(rows.names), len(rows.runs) * rows.runs.tapes[1].width
    if len(rows.runs) * series > _LARGEST_SPARSE_GRID:  # It could be too large, so it is worth counting the steps.
        steps = sum(1 + np.count_nonzero(np.diff(starts(times))) for [times] in rows.runs.in_order(1))
        what = f"{steps:,} steps of {series:,} series (a longer --step makes fewer)"
        require_room(what, 8 * int(steps) * series, scratch)
        if step is None and steps * series > max(_LARGEST_SPARSE_GRID, 100 * ticks):
            raise InputError(
                f"with each distinct time as a step, {series:,} series would take {8e-9 * steps * series:,.1f} GB "
                "and be almost all gaps; pass --step, such as 1s or 1m"
            )
    return _taped(_steps(((starts(p.times), p) for p in rows.in_order()), series, layout), scratch)


def _steps(pieces: Iterator[tuple[Array, Piece]], series: int, layout: Layout) -> Iterator[tuple[Array, Floats]]:
    """Steps and their values. A piece's last step may go on in the next, so it is carried over."""
    carried, last = Ticks.joined([]), None
    for starts, piece in pieces:
        starts = np.concatenate([starts[:1] if last is None else last, starts])
        numbers = np.cumsum(starts[1:] != starts[:-1])
        # The ticks are in order, so their step's number is all the time that they need.
        ticks = Ticks.joined([carried, _as_ticks(piece, numbers)])
        starts = starts[np.append(True, starts[1:] != starts[:-1])]
        done = len(starts) - 1
        for top in range(0, done, piece_height(series)):
            bottom = min(done, top + piece_height(series))
            these = ticks.select(slice(*ticks.times.searchsorted([top, bottom])))
            values = on_grid(these, these.times - top, (bottom - top, series), layout.aggregate)
            filled = np.bincount(these.times - top, minlength=len(values)) > 0
            yield (starts[top:bottom], values) if filled.all() else (starts[top:bottom][filled], values[filled])
        carried = condensed(ticks.select(slice(ticks.times.searchsorted(done), None)), 1, layout.aggregate)
        carried, last = carried._replace(times=np.zeros_like(carried.times)), starts[-1:]
    if last is not None and len(carried.times):
        yield last, on_grid(carried, carried.times, (1, series), layout.aggregate)


def _opens(times: Tape, hours: Hours, step: int, local: bool, scratch: Path | None) -> Array:
    opens, before = Tape(scratch), CLOSED
    for piece in times.pieces():
        sessions = hours.of_steps(piece.view(np.int64), step, local)
        opens.append(opening(sessions, before))
        before = sessions[-1]
    return np.asarray(opens.whole())
