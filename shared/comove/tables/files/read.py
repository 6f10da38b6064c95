"""A file as a table, or as ticks."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import gettempdir

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.base.errors import InputError
from comove.tables.files.layout import Layout
from comove.tables.files.pieces import Piece
from comove.tables.files.rows import Rows
from comove.tables.files.spill import SpillFile, piece_height, require_room
from comove.tables.hours import CLOSED, Hours, opening
from comove.tables.steps import NANOSECONDS, Grid, Ticks, condensed, on_grid, parse_duration
from comove.tables.table import Table

_LARGEST_SPARSE_GRID = 1 << 27


def read_table(path: str, layout: Layout, scratch: Path | None = None) -> Table:
    """With `scratch`, memory does not grow with the file: a large table is mapped from a nameless file there."""
    step = None if layout.step is None else parse_duration("--step", layout.step)
    rows = Rows(path, layout, scratch)
    if step and rows.hours:
        rows.hours.require_step(step)
    if rows.is_long or step:
        if rows.clock is None and step:
            raise InputError("--step needs a time column; name it with --time")
        times, values = _gridded(rows, step, layout, scratch)
    elif rows.runs.came_in_order:
        times, values = rows.runs.spills
    else:
        times, values = _taped(rows.runs.in_order(), scratch)
    if not rows.is_long and not step:
        rows.note_repeats(times)
    if times.whole().dtype.kind == "f" and not any((piece % 1).any() for piece in times.pieces()):
        [times] = _taped(((piece.astype(np.int64),) for piece in times.pieces()), scratch, 1)
    opens = _opens(times, rows.hours, step or 1, rows.zone is None, scratch) if rows.hours else None
    rows.report()
    table = Table(np.asarray(values.whole()), rows.names, np.asarray(times.whole()), rows.zone, opens, step=step)
    return table.timed(rows.clock is None)


def tick_pieces(path: str, layout: Layout, step: int) -> Iterator[tuple[Array, Ticks]]:
    """Stream names, and bounded pieces of ticks in time order. Without a time column, rows are `step` apart.

    The whole file is read, and checked, before the first piece.
    """
    rows = Rows(path, layout, Path(gettempdir()))
    for number, piece in enumerate(rows.in_order()):
        times = piece.times.astype(np.int64) * step if rows.clock is None else rows.nanoseconds(piece.times)
        if not number:
            rows.report()
        yield rows.names, _as_ticks(piece, times)


def _as_ticks(piece: Piece, times: Ints) -> Ticks:
    if piece.streams is not None:
        return Ticks.of(piece.streams, times, piece.values)
    rows, columns = np.nonzero(present := ~np.isnan(piece.values))
    return Ticks.of(columns, times[rows], piece.values[present])


def _taped(pieces: Iterator[tuple[Array, ...]], scratch: Path | None, columns: int = 2) -> list[SpillFile]:
    spills = [SpillFile(scratch) for _ in range(columns)]
    for piece in pieces:
        for spill, column in zip(spills, piece, strict=True):
            spill.append(column)
    return spills


def _gridded(rows: Rows, step: int | None, layout: Layout, scratch: Path | None) -> list[SpillFile]:
    def starts(times: Array) -> Array:
        if step is None:
            return times
        in_days = times.dtype == np.dtype("M8[D]") and step % (86400 * NANOSECONDS["s"]) == 0
        return (rows.nanoseconds(times) // step * step).astype("M8[ns]").astype("M8[D]" if in_days else "M8[ns]")

    series, ticks = len(rows.names), len(rows.runs) * rows.runs.spills[1].width
    if len(rows.runs) * series > _LARGEST_SPARSE_GRID:  # It could be too large, so it is worth counting the steps.
        count = sum(1 + np.count_nonzero(np.diff(starts(times))) for [times] in rows.runs.in_order(1))
        what = f"{count:,} steps of {series:,} series (a longer --step makes fewer)"
        require_room(what, 8 * int(count) * series, scratch)
        if step is None and count * series > max(_LARGEST_SPARSE_GRID, 100 * ticks):
            raise InputError(
                f"with each distinct time as a step, {series:,} series would take {8e-9 * count * series:,.1f} GB "
                "and be almost all gaps; pass --step, such as 1s or 1m"
            )
    steps = _steps(((starts(p.times), p) for p in rows.in_order()), series, layout)
    return _taped(_with_zeros(steps, series) if layout.aggregate == "sum" else steps, scratch)


def _with_zeros(steps: Iterator[tuple[Array, Floats]], series: int) -> Iterator[tuple[Array, Floats]]:
    """Once a series has begun, the sum of no ticks is 0."""
    begun = np.zeros(series, np.bool_)
    for starts, values in steps:
        since = np.logical_or.accumulate(~np.isnan(values), axis=0) | begun
        begun = since[-1] if len(since) else begun
        yield starts, np.where(since & np.isnan(values), 0.0, values)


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
        carried = condensed(ticks.select(slice(ticks.times.searchsorted(done), None)), Grid(1), layout.aggregate)
        carried, last = carried._replace(times=np.zeros_like(carried.times)), starts[-1:]
    if last is not None and len(carried.times):
        yield last, on_grid(carried, carried.times, (1, series), layout.aggregate)


def _opens(times: SpillFile, hours: Hours, step: int, local: bool, scratch: Path | None) -> Array:
    opens, before = SpillFile(scratch), CLOSED
    for piece in times.pieces():
        sessions = hours.of_steps(piece.view(np.int64), step, local)
        opens.append(opening(sessions, before))
        before = sessions[-1]
    return np.asarray(opens.whole())
