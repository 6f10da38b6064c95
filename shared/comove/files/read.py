"""A wide file (a column per series) or a long one (a row per tick), as a table or as ticks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from comove.arrays import Array, Floats, Ints
from comove.errors import InputError
from comove.files.frames import as_values, named_like_time, read_frame
from comove.files.layout import Layout
from comove.files.times import parse_times
from comove.steps import NANOSECONDS, Ticks, number_steps, on_grid, parse_duration
from comove.table import Table, in_time_order, without_empty_steps


@dataclass(frozen=True)
class Contents:
    """`values` is rows x series for a wide file. For a long one it is flat, and `streams` indexes `names`."""

    values: Floats
    names: Array
    times: pl.Series | None
    streams: Array | None = None


def read_table(path: str, layout: Layout) -> Table:
    contents = _read(path, layout)
    times = contents.times
    if contents.streams is None and layout.step is None:
        labels = np.arange(len(contents.values)) if times is None else times.to_numpy()
        return without_empty_steps(in_time_order(Table(contents.values, contents.names, labels, _zone(times))))
    if times is None:
        raise InputError("a long file, or --step, needs a time column; name it with --time")
    ticks = as_ticks(contents, nanoseconds(times))
    starts, rows = number_steps(ticks.times, parse_duration("--step", layout.step or "1ns"))
    values = on_grid(ticks, rows, (len(starts), len(contents.names)), layout.aggregate)
    return Table(values, contents.names, *step_labels(starts, times, layout))


def step_labels(starts: Ints, times: pl.Series, layout: Layout) -> tuple[Array, str | None]:
    """Steps that start at these nanoseconds, in the kind of time that the file has; and its zone."""
    if times.dtype.is_numeric() and layout.step is None:
        return (starts / NANOSECONDS["ms"]).astype(times.to_numpy().dtype), None
    unit = "datetime64[D]" if times.dtype == pl.Date else "datetime64[ns]"
    return starts.astype("datetime64[ns]").astype(unit), _zone(times)


def _zone(times: pl.Series | None) -> str | None:
    return None if times is None else getattr(times.dtype, "time_zone", None)


def read_ticks(path: str, layout: Layout, step: int) -> tuple[Array, Ticks]:
    """Stream names, and ticks in time order. Without a time column, each row is one `step` from the epoch."""
    contents = _read(path, layout)
    times = np.arange(len(contents.values)) * step if contents.times is None else nanoseconds(contents.times)
    ticks = as_ticks(contents, times)
    return contents.names, ticks.select(np.argsort(ticks.times, kind="stable"))


def tick_pieces(path: str, layout: Layout, step: int) -> Iterator[tuple[Array, Ticks]]:
    """`read_ticks` in pieces, in time order. `streams` indexes the names, which may grow from piece to piece."""
    yield read_ticks(path, layout, step)


def nanoseconds(times: pl.Series) -> Ints:
    if times.dtype.is_numeric():
        return np.asarray((times * NANOSECONDS["ms"]).round().cast(pl.Int64).to_numpy())
    if not times.dt.year().is_between(1678, 2261).all():
        raise InputError(f"column {times.name!r} has a time outside the years 1678 to 2261")
    return np.asarray(times.dt.epoch("ns").to_numpy())


def as_ticks(contents: Contents, times: Ints) -> Ticks:
    present = ~np.isnan(contents.values)
    if contents.streams is not None:
        return Ticks.of(contents.streams[present], times[present], contents.values[present])
    rows, columns = np.nonzero(present)
    return Ticks.of(columns, times[rows], contents.values[present])


def _read(path: str, layout: Layout) -> Contents:
    contents = contents_of(read_frame(path, layout), layout)
    if not contents.values.size:
        raise InputError("the file has no values")
    return contents


def resolved(frame: pl.DataFrame, layout: Layout) -> Layout:
    """`layout`, with the time and stream columns that the frame makes obvious."""
    for name in filter(None, (layout.time, layout.stream, layout.value, *layout.ignore)):
        if name not in frame.columns:
            raise InputError(f"there is no column {name!r}; the first ones are {', '.join(frame.columns[:12])}")
    frame = frame.drop(layout.ignore)
    if layout.stream is None and {"stream", layout.value or "value"} <= set(frame.columns):
        layout = replace(layout, stream="stream")
    return layout if layout.time is not None else replace(layout, time=_find_time(frame, layout))


def contents_of(frame: pl.DataFrame, layout: Layout) -> Contents:
    layout = resolved(frame, layout)
    times = None if layout.time is None else parse_times(frame[layout.time], layout)
    frame = frame.drop(layout.ignore).drop([] if layout.time is None else [layout.time])
    return _long(frame, times, layout) if layout.stream else _wide(frame, times, layout)


def _find_time(frame: pl.DataFrame, layout: Layout) -> str | None:
    types = {name: kind for name, kind in frame.schema.items() if name not in (layout.stream, layout.value)}
    dated = [name for name, kind in types.items() if kind in (pl.Date, pl.Datetime)]
    named = sorted(filter(named_like_time, types), key=lambda name: types[name].is_numeric() or not name)
    first = frame.columns[0]
    spelled = (
        types.get(first) == pl.String
        and frame[first].head(50).str.contains(r"\d[-/:. ]\w+[-/:., ]+\d|^\d{4}-\d\d").any()
    )
    return next(iter(dated + ([first] if spelled else []) + named), None)


def _timed_rows(times: pl.Series, has_value: Array) -> Array:
    timed = times.is_not_null().to_numpy()
    if (lost := has_value & ~timed).any():
        raise InputError(f"data row {np.argmax(lost) + 1} has a value but no time in column {times.name!r}")
    return timed


def _wide(frame: pl.DataFrame, times: pl.Series | None, layout: Layout) -> Contents:
    if layout.value:
        frame = frame.select(layout.value)
    frame = pl.DataFrame([as_values(column, layout) for column in frame])
    values = frame.to_numpy(order="c")
    rows = np.ones(len(values), np.bool_)
    if times is not None and len(values):
        rows = _timed_rows(times, ~np.isnan(values).all(axis=1))
        times = times.filter(rows)
    elif frame.width > 1 and frame[:, 0].null_count():
        rows = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    return Contents(values if rows.all() else values[rows], np.array(frame.columns, object), times)


def _long(frame: pl.DataFrame, times: pl.Series | None, layout: Layout) -> Contents:
    others = [name for name in frame.columns if name != layout.stream]
    value = layout.value or ("value" if "value" in others else others[0] if len(others) == 1 else None)
    if times is None:
        raise InputError("a long file needs a time column; name it with --time")
    if value is None:
        raise InputError(f"say which column holds the values with --value: one of {', '.join(others[:12])}")
    values = as_values(frame[value], layout).to_numpy()
    rows = _timed_rows(times, ~np.isnan(values)) & ~np.isnan(values)
    streams = frame[str(layout.stream)].cast(pl.String).str.strip_chars().replace("", None).filter(rows)
    if streams.null_count():
        row = np.flatnonzero(rows)[streams.is_null().arg_true()[0]]
        raise InputError(f"data row {row + 1} has no name in column {streams.name!r}")
    names = streams.unique().sort()
    return Contents(
        values[rows],
        names.to_numpy(),
        times.filter(rows),
        streams.cast(pl.Enum(names)).to_physical().to_numpy(),
    )
