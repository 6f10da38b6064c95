"""Arrays and frames as one shape: values, series names and the time of each step."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from comove.arrays import Array, Flags, Floats
from comove.errors import InputError
from comove.prepare import as_numbers


@dataclass(frozen=True)
class Table:
    """`values` is steps x series. `names` and `times` are positions where the source had no labels.

    With a `zone`, `times` are in UTC and are to be shown in that zone. Under trading hours, `opens` marks the
    steps that begin a session.
    """

    values: Floats
    names: Array
    times: Array
    zone: str | None = None
    opens: Flags | None = None


def as_table(data: Any) -> Table:
    """Read a NumPy array, or a pandas or Polars frame or series.

    Time is a frame's one date column, or else a pandas index. Rows with dates are put in time order.
    """
    if isinstance(data, Table):
        return data
    if hasattr(data, "to_frame"):
        data = data.to_frame()
    if hasattr(data, "columns"):
        return without_empty_steps(_from_frame(data))
    values = as_numbers(data)
    if values.ndim not in (1, 2):
        raise InputError(f"expected steps x series, but the array's shape is {values.shape}")
    if values.ndim == 1:
        values = values[:, None]
    return without_empty_steps(Table(values, np.arange(values.shape[1]), np.arange(len(values))))


def without_empty_steps(table: Table) -> Table:
    """A step in which no series has a value does not count. In a lone series, though, it is a gap."""
    if table.values.shape[1] < 2:
        return table
    suspects = np.flatnonzero(np.isnan(table.values[:, 0]))
    empty = suspects[np.isnan(table.values[suspects]).all(axis=1)]
    if not len(empty):
        return table
    return replace(table, values=np.delete(table.values, empty, axis=0), times=np.delete(table.times, empty))


def in_time_order(table: Table) -> Table:
    if (table.times != table.times).any():
        raise InputError(f"row {np.argmax(table.times != table.times)} has no time")
    if (table.times[1:] >= table.times[:-1]).all():
        return table
    order = np.argsort(table.times, kind="stable")
    return replace(table, values=table.values[order], times=table.times[order])


def _from_frame(frame: Any) -> Table:
    is_pandas = hasattr(frame, "iloc")
    types = dict(zip(frame.columns, frame.dtypes, strict=True))
    dates = [name for name, kind in types.items() if str(kind).lower().startswith("date")]
    times = frame.index if is_pandas else np.arange(len(frame))
    if dates:
        times = frame[dates[0]]
        frame = frame.drop(columns=dates[0]) if is_pandas else frame.drop(dates[0])
    for name in frame.columns:
        if not (types[name].kind in "biuf" if is_pandas else types[name].is_numeric()):
            raise InputError(f"column {name!r} holds {types[name]}, not numbers: drop it or convert it")
    values = frame.to_numpy(np.float64, na_value=np.nan) if is_pandas else frame.to_numpy()
    names = np.fromiter(frame.columns, object, len(frame.columns))
    table = Table(as_numbers(values), names, np.asarray(times))
    return in_time_order(table) if dates or times.dtype.kind == "M" else table
