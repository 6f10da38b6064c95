"""Building and extending an index, a batch of series at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Array, Singles
from comove.base.atomic import whole_file
from comove.base.errors import InputError
from comove.kernels.windows.moments import OFFSET, REFERENCE, SCALE
from comove.search import index_file
from comove.search.calibration import Calibration
from comove.search.index_file import Contents, Quantised
from comove.search.quantiser import Codebooks, Scorer
from comove.search.question import Calendar
from comove.search.subspace import Subspace
from comove.search.whole import whole_settings
from comove.tables.files.batches import column_batches
from comove.tables.lengths import Length, steps_of
from comove.tables.lookup import name_as_text
from comove.tables.table import Table
from comove.windows.attendance import Attendance
from comove.windows.transforms import Transform, default_gap
from comove.windows.window import Window

# Fewer series are scanned in about a millisecond.
FEWEST_QUANTISED = 10_000


@dataclass
class BuildSummary:
    """`series` counts all that the index holds. `with_holes` and `constant` name those that were left out.

    `left_out` has the same names, by the reason in words.
    """

    series: int = 0
    added: int = 0
    steps: int = 0
    carried: int = 0
    unusable: int = 0
    with_holes: list[Any] = field(default_factory=list)
    constant: list[Any] = field(default_factory=list)
    left_out: dict[str, list[Any]] = field(default_factory=dict)


@checked
def build_index(
    data: Any, path: str | Path, *, transform: Transform = "none", max_gap: Length | None = None
) -> BuildSummary:
    """Save the series of `data` as an index, which `SearchIndex` searches.

    `data` is an array (steps x series, memory-mapped if large), a frame, or an iterator of these that each hold
    some of the series, in which case the first sets the steps. An earlier index stays whole until the new one is.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     summary = build_index([[1, 8, 0], [2, 6, 0], [3, 4, 0], [4, 2, 0]], f"{folder}/demo.index")
    >>> summary.series, summary.constant
    (2, [2])
    """
    if Path(path).exists() and not index_file.is_index(path):
        raise InputError(f"{path} exists and is not a comove index; remove it, or choose another name")
    with whole_file(path) as sink:
        return _Writer(sink, transform, max_gap, None).write(data)


@checked
def extend_index(data: Any, path: str | Path) -> BuildSummary:
    """Add series to a saved index. They are read at its steps, with its transform. `data` is as for `build_index`."""
    old = index_file.load(path)
    with whole_file(path) as sink:
        return _Writer(sink, old.calendar.transform, old.max_gap, old).write(data)


class _Writer:
    def __init__(self, sink: IO[bytes], transform: Transform, max_gap: Length | None, old: Contents | None) -> None:
        self._sink, self._transform, self._old = sink, transform, old
        self._max_gap: Any = max_gap
        self._summary = BuildSummary()
        self._columns: list[tuple[Array, Array, Array]] = []
        self._next_number = 0
        index_file.begin(sink)
        if old:
            sink.write(old.rows.data)
            self._columns.append((old.names, old.mean, old.scale))
            self._next_number = int(old.names.max()) + 1 if old.names.dtype.kind == "i" else len(old.names)

    def write(self, data: Any) -> BuildSummary:
        calendar = self._old.calendar if self._old else None
        for source in data if isinstance(data, Iterator) else [data]:
            for table in column_batches(source):
                [self._max_gap] = steps_of(table, max_gap=self._max_gap)
                calendar = calendar or Calendar.of(table, self._transform)
                if isinstance(source, np.ndarray) and len(source) == len(table.times) == len(calendar.times):
                    table = replace(table, times=calendar.times, zone=calendar.zone)
                self._add(calendar.aligned(table, "the new ones"))
        if calendar is None or not self._summary.added:
            raise InputError("there is nothing to index: every series is constant, or has a gap too long to fill")
        names, mean, scale = map(np.concatenate, zip(*self._columns, strict=True))
        distinct, counts = np.unique(names, return_counts=True)
        if len(distinct) < len(names):
            raise InputError(f"the index would hold two series named {distinct[counts.argmax()].item()!r}")
        rows = index_file.map_rows(self._sink, len(names), calendar.length)
        quantised = (
            _quantise(rows, self._old.quantised if self._old else None) if len(rows) >= FEWEST_QUANTISED else None
        )
        max_gap = default_gap(calendar.length) if self._max_gap is None else self._max_gap
        index_file.finish(self._sink, Contents(calendar, max_gap, names, mean, scale, rows, quantised))
        return replace(self._summary, series=len(names), steps=calendar.length)

    def _add(self, table: Table) -> None:
        window = Window(whole_settings(table, self._transform, self._max_gap), len(table.names))
        attendance = Attendance(window)
        for _ in window.feed(table.values, table.elapsed):
            attendance.record()
        numbered = table.names.dtype.kind == "i"
        names = (
            self._next_number + np.arange(len(window)) if numbered else np.array(list(map(name_as_text, table.names)))
        )
        self._next_number += len(window)
        active = window.active()
        self._sink.write(np.roll(window.standardised_in_parallel(active), -window.next_step, axis=1).ravel().data)
        moments = window.side.moments[active]
        self._columns.append((names[active], moments[:, REFERENCE] + moments[:, OFFSET], moments[:, SCALE]))
        summary = self._summary
        summary.added += len(active)
        summary.carried += int(attendance.carried.sum())
        summary.unusable += int(attendance.unusable.sum())
        summary.with_holes += names[attendance.with_holes > 0].tolist()
        summary.constant += names[attendance.constant > 0].tolist()
        attendance.locate_holes([table.values])
        for reason, windows in attendance.sat_out().items():
            if windows.any():
                summary.left_out.setdefault(reason, []).extend(names[windows > 0].tolist())


def _quantise(rows: Singles, old: Quantised | None) -> Quantised:
    # Cells are kept until the series have doubled in number since they were drawn.
    if old and Codebooks.cells_for(len(rows) // 2, old.codebooks.centres.shape[1]) < len(old.codebooks.centres):
        subspace, codebooks = old.subspace, old.codebooks
        new_cells, new_codes = codebooks.encode(rows[len(old.cells) :], subspace)
        cells, codes = np.concatenate([old.cells, new_cells]), np.concatenate([old.codes, new_codes])
    else:
        subspace = Subspace.of(rows)
        codebooks = Codebooks.trained(rows, subspace)
        cells, codes = codebooks.encode(rows, subspace)
    calibration = Calibration.measured(rows, subspace, Scorer(codebooks, cells, codes), cells)
    return Quantised(subspace, codebooks, calibration, cells, codes)
