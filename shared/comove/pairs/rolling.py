"""The whole rolling matrix of a small set, with betas."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Array, Floats, Ints
from comove.base.errors import require_memory
from comove.base.threads import serial_blas
from comove.pairs.filters.settings import PairSettings
from comove.pairs.matrices import Batch, Batches, as_flags
from comove.tables.absence import account_for_absences
from comove.tables.lengths import Length, in_steps
from comove.tables.lookup import columns_matching, removal_for, window_for
from comove.tables.results import Result
from comove.tables.table import Table, as_table
from comove.windows.attendance import Attendance
from comove.windows.derived import Units
from comove.windows.gaps import as_elapsed
from comove.windows.settings import Measure
from comove.windows.transforms import Transform
from comove.windows.window import Window


@dataclass(frozen=True, repr=False)
class RollingMatrix(Result):
    """`correlation` and `beta` are `time` x `a` x `b`, with NaN where a series sat out.

    `beta` is the least-squares slope of `a` on `b`. As a table, there is a row for each entry.
    """

    time: Array
    a: Array
    b: Array
    correlation: Floats
    beta: Floats
    attendance: Attendance
    zone: str | None = None

    def __len__(self) -> int:
        return self.correlation.size

    def to_dict(self) -> dict[str, Array]:
        return as_columns(self.time, self.a, self.b, self.correlation, self.beta)


def as_columns(time: Array, a: Array, b: Array, correlation: Floats, beta: Floats) -> dict[str, Array]:
    return {
        "time": np.repeat(time, len(a) * len(b)),
        "a": np.tile(np.repeat(a, len(b)), len(time)),
        "b": np.tile(b, len(time) * len(a)),
        "correlation": correlation.ravel(),
        "beta": beta.ravel(),
    }


class Matrices(NamedTuple):
    steps: Ints
    correlation: Floats
    beta: Floats

    @property
    def step(self) -> int:
        return int(self.steps[-1])


class TableMatrices:
    """The matrices of a table's `rows` with its `columns`, some windows at a time. Its factors are in neither."""

    def __init__(self, table: Table, /, against: Any = None, remove: Any = None, **options: Any) -> None:
        options, series = in_steps(table, **options), len(table.names)
        window_for(table, options["window"], options["every"], options["transform"])
        self.settings = settings = PairSettings(threshold=1, remove=removal_for(table, remove), **options)
        kept = np.setdiff1d(np.arange(series), settings.factor_columns)
        chosen = as_flags(columns_matching(table, "against", against), series)
        self.rows, self.columns = (kept, kept) if chosen is None else (kept[~chosen[kept]], kept[chosen[kept]])
        self.cells = len(self.rows) * len(self.columns)
        require_memory(f"a matrix of {len(self.rows):,} by {len(self.columns):,} series", 64 * self.cells)
        window = Window(settings, series)
        self._batches, self.attendance = Batches(settings, window, 2 * self.cells), Attendance(window)

    def stream(self, block: Floats, elapsed: Floats | None = None) -> Iterator[Matrices]:
        for batch in self._batches.feed(block, as_elapsed(len(block), elapsed)):
            self.attendance.record(batch.status)
            yield self._of(batch)

    def _of(self, batch: Batch) -> Matrices:
        plain = batch.units if self.settings.measure == "pearson" else batch.derive(ranked=False)
        r = self._correlations(plain)
        with np.errstate(all="ignore"):
            beta = r * (plain.sizes[:, self.rows, None] / plain.sizes[:, None, self.columns])
        return Matrices(batch.steps, r if plain is batch.units else self._correlations(batch.units), beta)

    def _correlations(self, units: Units) -> Floats:
        with serial_blas():
            r: Floats = units.of(self.rows) @ units.of(self.columns).mT
        if self.rows is self.columns:
            diagonal = np.einsum("wii->wi", r)
            diagonal[:] = diagonal.round()
        return r.clip(-1, 1, out=r)


@checked
def find_matrix(
    data: Any,
    window: Length,
    *,
    every: Length = 1,
    transform: Transform = "none",
    against: Any = None,
    remove: Any = None,
    measure: Measure = "pearson",
    max_gap: Length | None = None,
) -> RollingMatrix:
    """Every correlation and beta in each window of an array (steps x series) or a frame.

    The settings are those of `find_pairs`. With `against`, those series are the columns, and the others the rows.

    >>> find_matrix([[1, 8], [2, 6], [3, 4], [4, 2]], window=4)
    time  a  b  correlation  beta
    3     0  0  1            1
    3     0  1  -1           -0.5
    3     1  0  -1           -2
    3     1  1  1            1
    (4 rows)
    """
    table = as_table(data)
    options = {"window": window, "every": every, "transform": transform, "measure": measure, "max_gap": max_gap}
    source = TableMatrices(table, against, remove, **options)
    steps = np.arange(source.settings.first_evaluation, len(table.times), source.settings.every)
    a, b = table.names[source.rows], table.names[source.columns]
    require_memory(f"{len(steps):,} matrices of {len(a):,} by {len(b):,} series", 16 * len(steps) * source.cells)
    r, beta = np.empty((2, len(steps), len(a), len(b)))
    for some in source.stream(table.values, table.elapsed):
        windows = slice(first := np.searchsorted(steps, some.steps[0]), first + len(some.steps))
        r[windows], beta[windows] = some.correlation, some.beta
    account_for_absences(source.attendance, table)
    return RollingMatrix(table.times[steps], a, b, r, beta, source.attendance, table.zone)
