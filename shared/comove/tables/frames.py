"""A pandas, Polars or Arrow frame as a sheet, so that it is read by the same rules as a file."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from comove.base.arrays import Array, Floats
from comove.base.errors import InputError, require_choice
from comove.tables.pieces import Pieces
from comove.tables.rows import Rows
from comove.tables.sheets.columns import TIMELY
from comove.tables.sheets.layout import Layout
from comove.tables.sheets.sheet import TypedSheet, in_zone, is_dated, is_number, plain
from comove.tables.steps import Grid, Ticks
from comove.windows.transforms import as_numbers


class FrameSheet(TypedSheet):
    """A pandas index gives the first columns, unless it only has `labels` for the rows."""

    def __init__(self, data: Any, layout: Layout) -> None:
        data = data.to_frame() if hasattr(data, "to_frame") else data
        self._index, self._is_pandas = list[pl.Series](), hasattr(data, "iloc")
        self.labels: Array | None = None
        self._frame: Any = data
        if self._is_pandas:
            self.keys: list[Any] = self._take_index(data.index, layout) + list(data.columns)
            numeric = [kind.kind in "biuf" for kind in data.dtypes]
        else:
            self._frame = data.collect() if isinstance(data, pl.LazyFrame) else pl.DataFrame(data)
            self.keys, numeric = self._frame.columns, list(map(is_number, self._frame.dtypes))
        self.levels = [tuple(map(str, key)) if isinstance(key, tuple) else (str(key),) for key in self.keys]
        numeric = [cells.dtype.is_numeric() for cells in self._index] + numeric
        super().__init__(numeric, len(self._frame), layout)

    def _take_index(self, index: Any, layout: Layout) -> list[Any]:
        """The names of the columns that it gives."""
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        levels = [level.to_timestamp() if hasattr(level, "to_timestamp") else level for level in levels]
        cells = list(map(_from_pandas, levels))
        is_told = str(index.name) in (layout.time, layout.stream) or layout.series_in == "rows"
        is_timed = is_dated(cells[0]) or (TIMELY.fullmatch(str(index.name)) and levels[0].dtype.kind != "m")
        is_streams = cells[0].dtype == pl.String and index.name and not index.is_unique
        if not (len(levels) > 1 or is_timed or is_told or is_streams):
            self.labels = np.asarray(index)
            return []
        self._index, is_stacked = cells, len(levels) == 2 and is_timed and not is_dated(cells[1])
        return [level.name or ("stream" if is_stacked and at else "") for at, level in enumerate(levels)]

    def _read(self, columns: Sequence[int], top: int, rows: int) -> list[pl.Series]:
        return [self.named(self._column(column - len(self._index), rows), column) for column in columns]

    def _column(self, place: int, rows: int) -> pl.Series:
        if place < 0:
            return self._index[place].head(rows)
        if self._is_pandas:
            return _from_pandas(self._frame.iloc[:rows, place])
        return plain(self._frame.to_series(place).head(rows))

    def pieces(self, labels: Sequence[int], numbers: Sequence[int]) -> Iterator[tuple[list[pl.Series], Floats]]:
        places = [column - len(self._index) for column in numbers]
        if not numbers or self._spelled.intersection(numbers) or places[0] < 0:
            values = self._parsed(numbers, 0, self.rows)
        elif self._is_pandas:
            is_run = places[-1] - places[0] < len(places)  # A slice copies nothing.
            frame = self._frame.iloc[:, slice(places[0], places[-1] + 1) if is_run else places]
            values = frame.to_numpy(np.float64, na_value=np.nan)
        else:
            values = self._frame[:, places].to_numpy()
        yield self._read(labels, 0, self.rows), np.asarray(values, np.float64)


def _from_pandas(column: Any) -> pl.Series:
    """Polars' own conversion would need PyArrow."""
    if column.dtype.kind == "m":
        return pl.Series(column.to_numpy("m8[ns]", na_value=np.timedelta64("NaT", "ns")) / np.timedelta64(1, "s"))
    if column.dtype.kind == "M" and (column := import_module("pandas").DatetimeIndex(column)).tz:
        return in_zone(pl.Series(column.tz_convert(None).to_numpy("M8[ns]")), str(column.tz))
    if (cells := column.to_numpy()).dtype.kind in "Mbiuf":
        return pl.Series(cells.astype("M8[ms]") if cells.dtype == np.dtype("M8[s]") else cells)
    texts = [None if is_null else str(cell) for cell, is_null in zip(cells, column.isna(), strict=True)]
    return pl.Series(texts, dtype=pl.String)


@contextmanager
def _reading(data: Any, options: dict[str, Any], grid: Grid | None = None) -> Iterator[tuple[FrameSheet, Pieces, Rows]]:
    pieces = Pieces(layout := _layout(options), grid=grid)
    try:
        sheet = FrameSheet(data, layout)
        yield sheet, pieces, Rows(pieces, pieces.of_sheet(sheet))
    except InputError as error:
        message = re.sub(r"--([a-z-]+)(?: ('[^']*'))?", _as_keyword, str(error))
        raise InputError(message + " (options are those of comove.as_table)" * (message != str(error))) from None
    for phrase in re.findall(r"left out .*, as not series", str(pieces.notes)):
        warnings.warn(f"comove {phrase}", stacklevel=6)


def frame_ticks(data: Any, options: dict[str, Any], grid: Grid) -> Iterator[tuple[Array, Ticks]]:
    """As `tick_pieces` gives a file's. The series of an array are named by their columns' numbers."""
    if not (hasattr(data, "to_frame") or hasattr(type(data), "columns")):
        values = np.column_stack([as_numbers(data)])
        data = pl.DataFrame(values, list(map(str, range(values.shape[1]))), orient="row")
    with _reading(data, options, grid) as (_, _, rows):
        yield from rows.timed_ticks(grid.step)


def frame_steps(data: Any, options: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """The fields of a table, with the frame's own labels as names, and whether its times number its rows."""
    with _reading(data, options) as (sheet, pieces, rows):
        fields = rows.steps()
    keys = dict(zip(sheet.names, sheet.keys, strict=True))
    if streams := pieces.roles.streams:
        keys = {
            name: int(name) for name in rows.names if len(streams) == 1 and sheet.sample(streams[0]).dtype.is_integer()
        }
    fields["names"] = np.fromiter((keys.get(name, name) for name in rows.names), object, len(rows.names))
    clock = sheet.sample(pieces.roles.times[0].get("time", 0)).dtype if pieces.roles.times else None
    if isinstance(clock, pl.Datetime) and not clock.time_zone and not rows.layout.step:  # As the frame has them.
        fields["times"] = fields["times"].astype(f"M8[{clock.time_unit}]", copy=False)
    if sheet.labels is not None and not rows.is_timed:
        fields["times"] = sheet.labels[fields["times"].astype(int)]
    return fields, not rows.is_timed and (sheet.labels is None or np.array_equal(sheet.labels, np.arange(sheet.rows)))


def _layout(options: dict[str, Any]) -> Layout:
    given: dict[str, Any] = {}
    for name, value in options.items():
        require_choice("an option", name, list(Layout.__dataclass_fields__)[:-1])
        texts = tuple(map(str, value if isinstance(value, list | tuple) else [value]))
        if name == "decimal_comma":
            given[name] = value
        elif value is not None:
            given[name] = texts if name in ("ignore", "select", "missing") else ",".join(texts)
    return Layout(**given)


def _as_keyword(option: re.Match[str]) -> str:
    name = {"from": "start", "to": "end"}.get(option[1], option[1]).replace("-", "_")
    return f"{name}={option[2] or ''}"
