"""Parquet as a sheet."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from comove.base.arrays import Floats
from comove.tables.sheets.layout import Layout
from comove.tables.sheets.sheet import SAMPLE_ROWS, TypedSheet, is_number, plain
from comove.tables.sheets.spill import side_by_side

TILE_VALUES = 1 << 21
BAND_ROWS = 1 << 18
_READ_AT_ONCE = 1 << 25


class ScanSheet(TypedSheet):
    """Parquet is stored by column, so a wide file is read a few columns at a time, and put back into rows."""

    def __init__(self, scan: pl.LazyFrame, layout: Layout, scratch: Path | None) -> None:
        self._scan, self._scratch, schema = scan, scratch, scan.collect_schema()
        # pandas spells a name of two levels as a tuple.
        self.levels = [tuple(re.findall(r"'([^']*)'", n)) if re.fullmatch(r"\('.*'\)", n) else (n,) for n in schema]
        rows = scan.select(pl.len()).collect().item()
        if not scratch and rows <= SAMPLE_ROWS and rows * len(schema) <= _READ_AT_ONCE:
            self._scan = scan.collect().lazy()  # Or each look at a column would go through the list of them all.
        super().__init__(list(map(is_number, schema.dtypes())), rows, layout)

    def _read(self, columns: Sequence[int], top: int, rows: int) -> list[pl.Series]:
        found = self._scan.select(pl.nth(columns)).slice(top, rows).collect().get_columns() if columns else []
        named = zip(columns, map(self.named, found, columns), strict=True)
        return [plain(cells) if column in self._spelled else cells for column, cells in named]

    def _values(self, columns: Sequence[int], top: int, rows: int) -> Floats:
        if not columns or self._spelled.intersection(columns):
            return self._parsed(columns, top, rows)
        frame = self._scan.select(pl.nth(columns)).slice(top, rows).collect()
        frame = frame.cast(pl.Float64) if set(map(type, frame.dtypes)) - {pl.Float32, pl.Float64} else frame
        return np.asarray(frame.to_numpy(order="c", writable=True), np.float64)

    def pieces(self, labels: Sequence[int], numbers: Sequence[int]) -> Iterator[tuple[list[pl.Series], Floats]]:
        for top in range(0, self.rows, BAND_ROWS):
            rows, done = min(BAND_ROWS, self.rows - top), 0
            # Each read goes through the list of all the columns, so the more there are, the fewer reads there must be.
            width = max(TILE_VALUES // rows, len(numbers) // 64, 1) if self._scratch else max(1, len(numbers))
            tiles = (self._values(numbers[at : at + width], top, rows) for at in range(0, len(numbers) or 1, width))
            cells = self._read(labels, top, rows)
            for values in tiles if len(numbers) <= width else side_by_side(tiles, self._scratch):
                yield [column.slice(done, len(values)) for column in cells], values
                done += len(values)
