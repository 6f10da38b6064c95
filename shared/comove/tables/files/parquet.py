"""Parquet as a sheet."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from comove.base.arrays import Floats
from comove.tables.files.layout import Layout
from comove.tables.files.numbers import as_numbers, not_a_number
from comove.tables.files.sheet import SAMPLE_CELLS
from comove.tables.files.spill import side_by_side

TILE_VALUES = 1 << 21
BAND_ROWS = 1 << 18


class ParquetSheet:
    """Parquet is stored by column, so a wide file is read a few columns at a time, and put back into rows."""

    has_header = True

    def __init__(self, file: Path | IO[bytes], layout: Layout, scratch: Path | None) -> None:
        self._scan, self._scratch = pl.scan_parquet(file, glob=False, hive_partitioning=False), scratch
        self._mark = None if layout.decimal_comma is None else ",."[not layout.decimal_comma]
        schema = self._scan.collect_schema()
        self.names: list[str] = schema.names()
        self.rows: int = self._scan.select(pl.len()).collect().item()
        kinds = [type(kind) for kind in schema.dtypes()]
        numeric = {kind for kind in set(kinds) if kind.is_numeric() or kind in (pl.Boolean, pl.Null)}
        self._spelled = {column for column, kind in enumerate(kinds) if kind not in numeric}
        self._samples = {
            column.name: column for column in self._read(sorted({0, *self._spelled}), 0, SAMPLE_CELLS // 4)
        }
        self.texts = [column for column in sorted(self._spelled) if not self._is_numbers(self.sample(column))]

    def _read(self, columns: Sequence[int], top: int, rows: int) -> pl.DataFrame:
        return self._scan.select(pl.nth(columns)).slice(top, rows).collect()

    def _is_numbers(self, cells: pl.Series) -> bool:
        return cells.dtype == pl.String and 2 * len(as_numbers(cells, self._mark)[1]) <= cells.count()

    def sample(self, column: int) -> pl.Series:
        name = self.names[column]
        if name not in self._samples:
            self._samples[name] = self._read([column], 0, SAMPLE_CELLS // 4).to_series()
        return self._samples[name]

    def pieces(self, labels: Sequence[int], numbers: Sequence[int]) -> Iterator[tuple[list[pl.Series], Floats]]:
        for top in range(0, self.rows, BAND_ROWS):
            rows = min(BAND_ROWS, self.rows - top)
            # Each read goes through the list of all the columns, so the more there are, the fewer reads there must be.
            width = max(TILE_VALUES // rows, len(numbers) // 64, 1) if self._scratch else max(1, len(numbers))
            if len(numbers) <= width:
                frame = self._read([*labels, *numbers], top, rows).get_columns()
                yield frame[: len(labels)], self._values(frame[len(labels) :], numbers, top, rows)
                continue
            parts = (numbers[first : first + width] for first in range(0, len(numbers), width))
            tiles = (self._values(self._read(part, top, rows).get_columns(), part, top, rows) for part in parts)
            cells, done = self._read(labels, top, rows), 0
            for values in side_by_side(tiles, self._scratch):
                yield cells.slice(done, len(values)).get_columns(), values
                done += len(values)

    def _values(self, cells: list[pl.Series], columns: Sequence[int], top: int, rows: int) -> Floats:
        for place, column in enumerate(columns):
            if column in self._spelled:
                text = cells[place].cast(pl.String)
                values, wrong = as_numbers(text, self._mark)
                for row in wrong[:1].tolist():
                    raise not_a_number(text.name, text[row], top + row, self._mark)
                cells[place] = pl.Series(text.name, values)
        frame = pl.DataFrame(cells)
        if set(map(type, frame.dtypes)) - {pl.Float32, pl.Float64}:
            frame = frame.cast(pl.Float64)
        return np.asarray(frame.to_numpy(order="c", writable=True), np.float64).reshape(rows, len(columns))
