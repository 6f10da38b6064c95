"""A file as a table, or as ticks."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import gettempdir

from comove.base.arrays import Array
from comove.base.errors import InputError
from comove.tables.files.folder import FilePieces
from comove.tables.rows import Rows
from comove.tables.sheets.layout import Layout
from comove.tables.steps import Grid, Ticks
from comove.tables.table import Table


def read_table(path: str, layout: Layout, scratch: Path | None = None) -> Table:
    """With `scratch`, memory does not grow with the file: a large table is mapped from a nameless file there."""
    rows = _rows(path, layout, scratch)
    table = Table(**rows.steps()).timed(are_rows=not rows.is_timed)
    _report(path, rows)
    return table


def tick_pieces(path: str, layout: Layout, grid: Grid) -> Iterator[tuple[Array, Ticks]]:
    """Stream names, and bounded pieces of ticks in time order. The whole file is checked before the first piece.

    A date is the start of that day on the `grid`.
    """
    rows = _rows(path, layout, Path(gettempdir()), grid)
    for number, piece in enumerate(rows.timed_ticks(grid.step)):
        if not number:
            _report(path, rows)
        yield piece


def _rows(path: str, layout: Layout, scratch: Path | None, grid: Grid | None = None) -> Rows:
    pieces = FilePieces(layout, scratch, grid)
    if not (rows := Rows(pieces, pieces.of_file(Path(path)))).has_values:
        raise InputError("the file has no values; it should be a table of numbers, as text, Excel or Parquet")
    return rows


def _report(path: str, rows: Rows) -> None:
    if line := str(rows.notes):
        rows.layout.report(f"Read {'standard input' if path == '-' else path}: {line}.")
