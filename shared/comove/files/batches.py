"""A set of series too large for memory, as tables that each hold some of the series and all of the steps."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from comove.errors import InputError
from comove.files.frames import reading
from comove.files.layout import Layout
from comove.files.pieces import pieces
from comove.files.read import Contents, as_ticks, contents_of, nanoseconds, read_table, step_labels
from comove.prepare import as_numbers
from comove.steps import Ticks, number_steps, on_grid, parse_duration
from comove.table import Table, as_table

BATCH_VALUES = 1 << 22
LARGEST_READ_WHOLE = 1 << 26
_TICK_COLUMNS = ("streams", "times", "values")


def _spans(series: int, steps: int) -> Iterator[slice]:
    count = max(1, min(series, math.ceil(series * steps / BATCH_VALUES)))
    return (slice(*ends) for ends in pairwise(series * part // count for part in range(count + 1)))


def column_batches(data: Any) -> Iterator[Table]:
    """`as_table`, a batch at a time, so that a memory-mapped array is never read whole."""
    if not (isinstance(data, np.ndarray) and data.ndim == 2 and data.shape[1] > 1):
        table = as_table(data)
        for span in _spans(len(table.names), len(table.times)):
            yield replace(table, values=table.values[:, span], names=table.names[span])
        return
    suspects = np.flatnonzero(np.isnan(as_numbers(data[:, 0])))
    empty = [step for step in suspects if np.isnan(as_numbers(data[step])).all()]
    times = np.delete(np.arange(len(data)), empty)
    for span in _spans(data.shape[1], len(data)):
        yield Table(as_numbers(data[times if empty else slice(None), span]), np.arange(span.start, span.stop), times)


def file_batches(path: str, layout: Layout, scratch: Path) -> Iterator[Table]:
    """A `.npy` array (steps x series), or any file that `read_table` takes. A large one goes through `scratch`."""
    if Path(path).suffix.lower() == ".npy":
        with reading(path, layout):
            try:
                array = np.lib.format.open_memmap(path, mode="r")
            except ValueError as error:
                raise InputError(f"cannot read {path} as an array of numbers: {error}") from error
        yield from column_batches(array)
    elif not Path(path).is_file() or Path(path).stat().st_size <= LARGEST_READ_WHOLE:
        yield from column_batches(read_table(path, layout))
    else:
        with TemporaryDirectory(prefix=".comove-", dir=scratch) as folder:
            yield from _regrouped(path, layout, Path(folder))


def _regrouped(path: str, layout: Layout, folder: Path) -> Iterator[Table]:
    """Each piece's ticks are saved in order of series, so that a batch is one slice of each."""
    step = parse_duration("--step", layout.step or "1ns")
    numbers: dict[str, int] = {}
    starts = np.empty(0, np.int64)
    saved: list[list[Path]] = []
    times = pl.Series()
    for frame, piece_layout in pieces(path, layout):
        contents = contents_of(frame, piece_layout)
        assert contents.times is not None
        times = contents.times
        ticks = _numbered_ticks(contents, times, numbers, layout)
        starts = np.union1d(starts, number_steps(ticks.times, step)[0])
        saved.append([folder / f"{len(saved)}-{column}.npy" for column in _TICK_COLUMNS])
        order = np.argsort(ticks.streams, kind="stable")
        for file, column in zip(saved[-1], ticks, strict=False):
            np.save(file, column[order])
    if not len(starts):
        raise InputError("the file has no values")
    names, (labels, zone) = np.array(list(numbers), object), step_labels(starts, times, layout)
    for span in _spans(len(names), len(starts)):
        ticks = Ticks.joined([_saved_ticks(files, span) for files in saved])
        rows = np.searchsorted(starts, ticks.times, side="right") - 1
        values = on_grid(ticks, rows, (len(starts), span.stop - span.start), layout.aggregate)
        yield Table(values, names[span], labels, zone)


def _numbered_ticks(contents: Contents, times: pl.Series, numbers: dict[str, int], layout: Layout) -> Ticks:
    if contents.streams is None and layout.step is None and times.n_unique() < len(times):
        raise InputError(f"column {times.name!r} repeats a time; pass --step to put the rows on a grid")
    ticks = as_ticks(contents, nanoseconds(times))
    known = np.array([numbers.setdefault(name, len(numbers)) for name in contents.names], np.int32)
    return ticks._replace(streams=known[ticks.streams])


def _saved_ticks(files: list[Path], span: slice) -> Ticks:
    streams, times, values = (np.load(file, mmap_mode="r") for file in files)
    these = slice(*np.searchsorted(streams, np.array([span.start, span.stop], np.int32)))
    return Ticks.of(streams[these] - span.start, np.array(times[these]), np.array(values[these]))
