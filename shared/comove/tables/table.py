"""Arrays and frames as one shape: values, series names and the time of each step."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from comove.base.arrays import Array, Flags, Floats
from comove.base.errors import InputError, require_choice
from comove.tables.steps import empty_steps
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

    def labelled(self, label: str) -> "Table":
        """With each step named by its "start", as it comes, or by its "end": the first time that is no longer in it."""
        require_choice("label", label, ("start", "end"))
        if label == "start":
            return self
        if self.step is None or self.times.dtype.kind != "M":
            raise InputError("label 'end' needs to know how long a step is: dates that are evenly spaced, or --step")
        return replace(self, times=(self.times + np.timedelta64(self.step, "ns")).astype(self.times.dtype))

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


def as_table(data: Any, **options: Any) -> Table:
    """An array, or a pandas, Polars or Arrow frame or series, as a table that every `find_*` function takes.

    A frame is read by the same rules as a file. `options` are those of the commands, with `start` and `end` for
    `--from` and `--to`. `label="end"` names each step by its end.

    >>> import polars as pl
    >>> ticks = pl.DataFrame({"ts": [1, 1, 2, 2], "who": ["a", "b", "a", "b"], "bid": [1, 2, 3, -9], "ask": 5})
    >>> as_table(ticks, stream="who", value="bid", missing=-9).values.tolist()
    [[1.0, 2.0], [3.0, nan]]
    """
    if label := options.pop("label", None):
        return as_table(data, **options).labelled(label)
    if hasattr(data, "to_frame") or hasattr(type(data), "columns"):
        from comove.tables.frames import frame_steps  # Here, so that arrays and services do not load Polars.

        fields, are_rows = frame_steps(data, options)
        return Table(**fields).timed(are_rows)
    if options:
        raise InputError(f"{', '.join(options)} can be given only for a frame, which has named columns and times")
    if isinstance(data, Table):
        return data
    values = as_numbers(data)
    if values.ndim not in (1, 2):
        raise InputError(f"expected steps x series, but the array's shape is {values.shape}")
    if values.ndim == 1:
        values = values[:, None]
    table, empty = Table(values, np.arange(values.shape[1]), np.arange(len(values))), empty_steps(values)
    return (table.select(np.delete(table.times, empty)) if len(empty) else table).timed(are_rows=True)


def within_hours(data: Any, hours: str, zone: str | None = None, days: str | None = None) -> Table:
    """The rows of a frame that lie within trading hours. No transform of them spans a close.

    Times with no zone are taken to be on the exchange's clocks.

    >>> import polars as pl
    >>> times = np.array(["2024-03-07T15:59", "2024-03-07T16:00", "2024-03-08T09:30"], "datetime64[us]")
    >>> table = within_hours(pl.DataFrame({"time": times, "a": [1.0, 2.0, 3.0]}), "09:30-16:00")
    >>> table.values.ravel().tolist(), table.opens.tolist()
    ([1.0, 3.0], [True, True])
    """
    return as_table(data, hours=hours, zone=zone, days=days)
