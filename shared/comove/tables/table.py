"""Arrays and frames as one shape: values, series names and the time of each step."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.errors import InputError
from comove.windows.gaps import elapsed_of
from comove.windows.transforms import as_numbers

BLOCK_VALUES = 1 << 19
_STEPS_SAMPLED = 1 << 14


@dataclass(frozen=True)
class Table:
    """`values` is steps x series. `names` and `times` are positions where the source had no labels.

    With a `zone`, `times` are in UTC and are to be shown in that zone. Under trading hours, `opens` marks the
    steps that begin a session. `elapsed` is as in `windows.gaps`, and None if every step follows the last.
    `step` is a step's length in nanoseconds, if it was given or if most rows are that far apart.
    """

    values: Floats
    names: Array
    times: Array
    zone: str | None = None
    opens: Flags | None = None
    elapsed: Floats | None = None
    step: int | None = None

    def blocks(self, height: int | None = None) -> Iterator[tuple[Floats, Floats | None]]:
        """`values` and `elapsed`, some steps at a time. A table mapped from a file gives its memory back as it goes."""
        maps = [found for array in (self.values, self.times, self.opens) if (found := _map_of(array))]
        height = height or max(1, BLOCK_VALUES // max(1, len(self.names)) if maps else len(self.values))
        for top in range(0, len(self.values), height):
            yield self.values[top : top + height], None if self.elapsed is None else self.elapsed[top : top + height]
            for mapped in maps:
                mapped.madvise(mmap.MADV_DONTNEED)

    def timed(self, are_rows: bool = False) -> "Table":
        """With `elapsed` and `step` worked out from its times, which may be the numbers of its rows."""
        return replace(self, elapsed=elapsed_of(self.times, self.opens, are_rows), step=self.step or _step(self.times))

    def select(self, steps: Array) -> "Table":
        """These steps, in this order. Where one that began a session is left out, the next that is kept begins it."""
        opens = None if self.opens is None else np.diff(np.cumsum(self.opens)[steps], prepend=0) != 0
        return replace(self, values=self.values[steps], times=self.times[steps], opens=opens).timed()


def _step(times: Array) -> int | None:
    if times.dtype.kind != "M" or len(times) < 2:
        return None
    spacings, counts = np.unique(np.diff(times[:_STEPS_SAMPLED]).astype("m8[ns]").view(np.int64), return_counts=True)
    step = int(spacings[counts.argmax()])
    return step if step > 0 and 2 * counts.max() > counts.sum() else None


def _map_of(array: Any) -> mmap.mmap | None:
    """The read-only file mapping behind an array. Any other could lose changes by being given back."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and array.mode == "r" and isinstance(array.base, mmap.mmap):
            return array.base if hasattr(mmap, "MADV_DONTNEED") else None
        array = array.base
    return None


def as_table(data: Any) -> Table:
    """Read a NumPy array, or a pandas or Polars frame or series.

    Time is a frame's one date column, or else a pandas index. Rows with dates are put in time order.
    """
    if isinstance(data, Table):
        return data
    if hasattr(data, "to_frame"):
        data = data.to_frame()
    if hasattr(data, "columns"):
        return without_empty_steps(_from_frame(data)).timed()
    values = as_numbers(data)
    if values.ndim not in (1, 2):
        raise InputError(f"expected steps x series, but the array's shape is {values.shape}")
    if values.ndim == 1:
        values = values[:, None]
    return without_empty_steps(Table(values, np.arange(values.shape[1]), np.arange(len(values)))).timed(are_rows=True)


def empty_steps(values: Floats) -> Ints:
    """A step in which no series has a value does not count. In a lone series, though, it is a gap."""
    if values.shape[1] < 2:
        return np.empty(0, np.int64)
    suspects = np.flatnonzero(np.isnan(values[:, 0]))
    return suspects[np.isnan(values[suspects]).all(axis=1)]


def without_empty_steps(table: Table) -> Table:
    empty = empty_steps(table.values)
    return table.select(np.delete(np.arange(len(table.values)), empty)) if len(empty) else table


def in_time_order(table: Table) -> Table:
    if (table.times != table.times).any():
        raise InputError(f"row {np.argmax(table.times != table.times)} has no time")
    if (table.times[1:] >= table.times[:-1]).all():
        return table
    return table.select(np.argsort(table.times, kind="stable"))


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
    table = Table(as_numbers(values), names, np.asarray(times), getattr(times.dtype, "time_zone", None))
    return in_time_order(table) if dates or times.dtype.kind == "M" else table
