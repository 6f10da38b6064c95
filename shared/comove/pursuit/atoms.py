"""Where a pursuit finds its atoms: in a table, or in a saved index."""

from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from comove.base.arrays import Floats
from comove.base.errors import InputError
from comove.kernels.search import correlate as kernels
from comove.search import compact
from comove.search.index import SearchIndex
from comove.search.question import Calendar, Question
from comove.search.scan import best_places, correlations
from comove.search.whole import WholeTable
from comove.tables.absence import account_for_absences
from comove.tables.lengths import Length
from comove.tables.lookup import position_of, unknown_series
from comove.tables.table import Table
from comove.windows.attendance import Attendance
from comove.windows.transforms import Transform


class Atom(NamedTuple):
    """A series' transformed values are `mean + unit / scale`."""

    name: Any
    unit: Floats
    mean: float
    scale: float


class Atoms(Protocol):
    calendar: Calendar
    max_gap: int
    name_type: np.dtype[Any]
    attendance: Attendance | None

    def named(self, name: Any) -> Atom: ...

    def strongest(self, unit: Floats, without: Any, exact: bool) -> Atom | None:
        """The atom with the greatest |r| with a standardised residual, apart from the one named `without`."""


def as_atom(name: Any, values: Floats) -> Atom:
    """From transformed values that have no hole and are not constant."""
    centred = values - values[0]
    offset = centred.mean()
    centred -= offset
    largest = np.abs(centred).max()  # Divided by this first, or the squares could overflow.
    scale = 1 / (largest * np.linalg.norm(centred / largest))
    return Atom(name, centred * scale, values[0] + offset, scale)


class TableAtoms:
    def __init__(self, table: Table, transform: Transform, max_gap: Length | None) -> None:
        whole = WholeTable(table, transform, max_gap)
        self.calendar, self.max_gap = Calendar.of(table, transform), whole.max_gap
        self._names, self._values, self.name_type = table.names, whole.values, table.names.dtype
        self._scan = compact.CompactScan(whole.values)
        self.attendance: Attendance | None = whole.attendance(~self._scan.usable)
        if not self._scan.usable.any():
            raise InputError("every series of the dictionary is constant, or has a gap too long to fill")
        account_for_absences(self.attendance, table)

    @cached_property
    def _rows(self) -> Floats:
        return np.ascontiguousarray(self._values.T)

    def named(self, name: Any) -> Atom:
        column = position_of(self._names, name)
        if column is None:
            raise unknown_series(name, self._names)
        if not self._scan.usable[column]:
            raise InputError(f"series {name!r} is constant, or has a gap too long to fill")
        return as_atom(self._names[column], self._values[:, column])

    def strongest(self, unit: Floats, without: Any, exact: bool) -> Atom | None:
        own = None if without is None else position_of(self._names, without)
        if exact or len(unit) > compact.LONGEST:
            columns, rows = np.arange(len(self._names)), self._rows
        else:
            columns = self._scan.strongest(unit, -1 if own is None else own)
            rows = np.ascontiguousarray(self._values[:, columns].T)
        r = correlations(rows, unit, len(unit))
        best = [place for place in best_places(r, "strongest", 2) if columns[place] != own]
        return as_atom(self._names[columns[best[0]]], rows[best[0]]) if best else None


class IndexAtoms:
    def __init__(self, index: SearchIndex) -> None:
        self._index = index
        self.calendar, self.max_gap = index.calendar, index.parts[0].max_gap
        self.name_type = np.result_type(*(part.names for part in index.parts))
        self.attendance: Attendance | None = None

    def named(self, name: Any) -> Atom:
        number, row = self._index.locate(name)
        part = self._index.parts[number]
        units, _ = kernels.standardise(part.rows[row : row + 1].astype(float))
        return Atom(part.names[row], units[0], part.mean[row], part.scale[row])

    def strongest(self, unit: Floats, without: Any, exact: bool) -> Atom | None:
        # A residual is unlike the series that the look-up was tuned on, so every one of them is scanned.
        [found] = self._index.answer(unit[None], Question(2, "strongest"), recall=1)
        return next((self.named(name) for name in found.series if without is None or str(name) != str(without)), None)
