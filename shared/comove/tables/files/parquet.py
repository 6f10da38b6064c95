"""Parquet as a sheet."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from comove.base.arrays import Floats
from comove.tables.sheets.layout import Layout
from comove.tables.sheets.sheet import SAMPLE_ROWS, TypedSheet, in_zone
from comove.tables.sheets.spill import side_by_side

TILE_VALUES = 1 << 21
BAND_ROWS = 1 << 18
_READ_AT_ONCE = 1 << 25
# pandas stores a period as a count of these since 1970: NumPy's unit, how many of it, and where the count starts.
_PERIODS = {"D": ("D", 1, 0), "W": ("D", 7, -10), "M": ("M", 1, 0), "Q": ("M", 3, 0), "Y": ("Y", 1, 0)}
_PERIODS |= {"h": ("h", 1, 0), "min": ("m", 1, 0), "s": ("s", 1, 0)}

os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")  # Or it panics at a zone such as +05:30.


class ScanSheet(TypedSheet):
    """Parquet is stored by column, so a wide file is read a few columns at a time, and put back into rows."""

    def __init__(self, scan: pl.LazyFrame, layout: Layout, scratch: Path | None) -> None:
        self._scan, self._scratch, schema = scan, scratch, scan.collect_schema()
        kinds = [type(kind) for kind in schema.dtypes()]
        numeric = {kind for kind in set(kinds) if kind.is_numeric() or kind in (pl.Boolean, pl.Null)}
        spelled = [column for column, kind in enumerate(kinds) if kind not in numeric]
        # pandas spells a name of two levels as a tuple.
        self.levels = [tuple(re.findall(r"'([^']*)'", n)) if re.fullmatch(r"\('.*'\)", n) else (n,) for n in schema]
        rows = scan.select(pl.len()).collect().item()
        if not scratch and rows <= SAMPLE_ROWS and rows * len(kinds) <= _READ_AT_ONCE:
            self._scan = scan.collect().lazy()  # Or each look at a column would go through the list of them all.
        super().__init__([" ".join(levels).strip() for levels in self.levels], spelled, rows, layout)

    def _read(self, columns: Sequence[int], top: int, rows: int) -> list[pl.Series]:
        found = self._scan.select(pl.nth(columns)).slice(top, rows).collect().get_columns() if columns else []
        named = zip(columns, map(self.named, found, columns), strict=True)
        return [_plain(cells) if column in self._spelled else cells for column, cells in named]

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


def _plain(cells: pl.Series) -> pl.Series:
    if zone := getattr(cells.dtype, "time_zone", None):
        return in_zone(cells, zone)
    if not isinstance(cells.dtype, pl.BaseExtension):
        return cells.dt.total_seconds(fractional=True) if cells.dtype == pl.Duration else cells
    frequency = json.loads(cells.dtype.ext_metadata() or "{}").get("freq", "").partition("-")[0].lstrip("0123456789")
    if frequency not in _PERIODS:
        return cells.ext.storage().cast(pl.String)
    unit, count, start = _PERIODS[frequency]
    starts = (cells.ext.storage().fill_null(-(2**63)).to_numpy() * count + start).view(f"M8[{unit}]")
    return pl.Series(cells.name, starts.astype(np.dtype("M8[us]")))
