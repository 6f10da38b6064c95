"""A set of series too large for memory, as tables that each hold some of the series and all of the steps."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from comove.base.errors import InputError
from comove.tables.files.read import read_table
from comove.tables.files.sources import reading
from comove.tables.sheets.layout import Layout
from comove.tables.sheets.spill import side_by_side
from comove.tables.table import Table, as_table
from comove.windows.transforms import as_numbers

BATCH_VALUES = 1 << 22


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
        values = as_numbers(data[times if empty else slice(None), span])
        yield Table(values, np.arange(span.start, span.stop), times).timed(are_rows=True)


def file_batches(path: str, layout: Layout, scratch: Path) -> Iterator[Table]:
    """A `.npy` array (steps x series), or any file that `read_table` takes. A large one goes through `scratch`."""
    if Path(path).suffix.lower() == ".npy":
        if layout.select or layout.missing or layout.start or layout.end:
            raise InputError("--select, --missing, --from and --to do not apply to a .npy array")
        with reading(path, layout):
            try:
                array = np.lib.format.open_memmap(path, mode="r")
            except ValueError as error:
                raise InputError(f"cannot read {path} as an array of numbers: {error}") from error
        yield from column_batches(array)
        return
    table = read_table(path, layout, scratch)
    if table.values.size <= BATCH_VALUES:
        yield table
        return
    first, span = 0, next(_spans(len(table.names), len(table.times)))
    tiles = (values.T for values, _ in table.blocks())
    for series in side_by_side(tiles, scratch, (span.stop + 1) * len(table.times)):
        yield replace(table, values=series.T, names=table.names[first : first + len(series)])
        first += len(series)
