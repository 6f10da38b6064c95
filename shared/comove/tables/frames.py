"""A pandas, Polars or Arrow frame as a sheet, so that it is read by the same rules as a file."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from comove.base.arrays import Array, Floats
from comove.base.errors import InputError, require_choice
from comove.tables.pieces import Pieces
from comove.tables.rows import Rows
from comove.tables.sheets.columns import TIMELY
from comove.tables.sheets.layout import Layout
from comove.tables.sheets.sheet import TypedSheet, in_zone, is_dated
from comove.tables.steps import Grid, Ticks
from comove.windows.transforms import as_numbers


class FrameSheet(TypedSheet):
    """A pandas index gives the first columns, unless it only has `labels` for the rows."""

    def __init__(self, data: Any, layout: Layout) -> None:
        data = data.to_frame() if hasattr(data, "to_frame") else data
        self.keys: list[Any] = list(data.columns) if hasattr(data, "index") else []
        self._index, self.labels = list[pl.Series](), None
        if self.keys or hasattr(data, "index"):
            levels = [data.index.get_level_values(level) for level in range(data.index.nlevels)]
            levels = [level.to_timestamp() if hasattr(level, "to_timestamp") else level for level in levels]
            self._index = [_cells(nw.from_native(level.to_series(name=""), series_only=True)) for level in levels]
            name = str(data.index.name)
            is_told = name in (layout.time, layout.stream) or layout.series_in == "rows"
            is_timed = is_dated(self._index[0]) or (TIMELY.fullmatch(name) and levels[0].dtype.kind != "m")
            is_key = len(levels) > 1 or is_timed or is_told
            if not is_key and not (self._index[0].dtype == pl.String and data.index.name and not data.index.is_unique):
                self._index, self.labels = [], np.asarray(data.index)
            is_stacked = len(levels) == 2 and is_timed and not is_dated(self._index[1])
            unnamed = ["", "stream" if is_stacked else "", *[""] * len(levels)]
            self.keys = [levels[at].name or unnamed[at] for at in range(len(self._index))] + self.keys
            data = data.set_axis(range(data.shape[1]), axis=1)
        frame = nw.from_native(data, pass_through=True)
        frame = frame if isinstance(frame, nw.DataFrame | nw.LazyFrame) else nw.from_arrow(data, backend="polars")
        self._frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
        self._own = self._frame.columns
        self.keys = self.keys or self._own
        self.levels = [tuple(map(str, key)) if isinstance(key, tuple) else (str(key),) for key in self.keys]
        native = self._frame.to_native()
        types = list(native.dtypes) if hasattr(native, "dtypes") else self._frame.schema.dtypes()
        # Narwhals is slow on thousands of columns, so it is asked about one of each type.
        kinds = {own: self._frame[:, at].dtype for own, at in {own: at for at, own in enumerate(types)}.items()}
        numeric = {own for own, kind in kinds.items() if kind.is_numeric() or kind == nw.Boolean}
        spelled = [at for at, cells in enumerate(self._index) if not cells.dtype.is_numeric()]
        spelled += [at for at, own in enumerate(types, len(self._index)) if own not in numeric]
        super().__init__([" ".join(levels).strip() for levels in self.levels], spelled, len(self._frame), layout)

    def _read(self, columns: Sequence[int], top: int, rows: int) -> list[pl.Series]:
        lead = len(self._index)
        found = (
            self._index[at][:rows] if at < lead else _cells(self._frame.get_column(self._own[at - lead]).head(rows))
            for at in columns
        )
        return [self.named(cells, column) for column, cells in zip(columns, found, strict=True)]

    def pieces(self, labels: Sequence[int], numbers: Sequence[int]) -> Iterator[tuple[list[pl.Series], Floats]]:
        if not numbers or self._spelled.intersection(numbers) or numbers[0] < len(self._index):
            values = self._parsed(numbers, 0, self.rows)
        else:
            frame = self._frame.drop(set(self._own) - {self._own[at - len(self._index)] for at in numbers}).to_native()
            is_pandas = hasattr(frame, "index")
            values = frame.to_numpy(np.float64, na_value=np.nan) if is_pandas else pl.DataFrame(frame).to_numpy()
        yield self._read(labels, 0, self.rows), np.asarray(values, np.float64)


def _cells(column: nw.Series[Any]) -> pl.Series:
    if column.dtype == nw.Duration:
        return pl.Series(column.to_numpy() / np.timedelta64(1, "s"))
    if isinstance(native := column.to_native(), pl.Series):
        return native
    if zone := getattr(column.dtype, "time_zone", None):
        utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return in_zone(pl.Series(utc.astype("M8[ns]")), zone)
    if (cells := column.to_numpy()).dtype.kind in "Mbiuf":
        return pl.Series(cells.astype("M8[ms]") if cells.dtype == np.dtype("M8[s]") else cells)
    found = np.ma.array(cells, mask=column.is_null().to_numpy()).tolist()
    return pl.Series([cell if cell is None else str(cell) for cell in found], dtype=pl.String)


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
