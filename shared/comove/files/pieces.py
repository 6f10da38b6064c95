"""A large file as frames that fit in memory."""

import gzip
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import polars as pl

from comove.errors import InputError
from comove.files.frames import is_parquet, parse, reading
from comove.files.layout import Layout
from comove.files.read import resolved

PIECE_BYTES = 1 << 25
_ROW = "comove row"


def pieces(path: str, layout: Layout) -> Iterator[tuple[pl.DataFrame, Layout]]:
    """Each frame, with a layout that names its time column. Where the file has none, rows are numbered."""
    with reading(path, layout):
        for frame, first_row in _parquet(path, layout) if is_parquet(path) else _text(path, layout):
            layout = resolved(frame, layout)
            if layout.time is not None:
                yield frame, layout
            elif layout.stream or layout.step:
                raise InputError("a long file, or --step, needs a time column; name it with --time")
            else:
                yield frame.with_row_index(_ROW, first_row), replace(layout, time=_ROW, time_unit=None)


def _parquet(path: str, layout: Layout) -> Iterator[tuple[pl.DataFrame, int]]:
    whole = pl.scan_parquet(path, glob=False)
    head, rows = whole.head(50).collect(), whole.select(pl.len()).collect().item()
    layout = resolved(head, layout)
    if layout.stream or layout.value:
        height = max(1, PIECE_BYTES // (8 * head.width))
        for first in range(0, rows, height):
            yield whole.slice(first, height).collect(), first
        return
    always = [name for name in head.columns if name == layout.time or name in layout.ignore]
    series = [name for name in head.columns if name not in always]
    width = max(1, PIECE_BYTES // (8 * max(1, rows)))
    for first in range(0, len(series), width):
        yield pl.read_parquet(path, columns=always + series[first : first + width], glob=False), 0


def _text(path: str, layout: Layout) -> Iterator[tuple[pl.DataFrame, int]]:
    with (gzip.open if path.lower().endswith(".gz") else open)(path, "rt", encoding=layout.encoding) as file:
        first_line = next((line for line in islice(file, layout.skip_rows, None) if line.strip()), "")
        layout, rows, repeated = replace(layout, skip_rows=0), 0, 0
        while text := file.read(PIECE_BYTES) + file.readline():
            # Every piece starts with the file's first line, which is data if there is no header.
            frame = parse(first_line + text, layout)[repeated:]
            yield frame, rows
            if not rows:
                repeated = len(parse(first_line + text.lstrip("\n").partition("\n")[0], layout)) - 1
            rows += len(frame)
