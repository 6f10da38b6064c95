"""Where a pursuit finds its atoms: in a table, or in a saved index."""

from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from comove.arrays import Floats
from comove.errors import InputError
from comove.kernels import search as kernels
from comove.pairs.summary import Attendance
from comove.prepare import Transform
from comove.search import compact
from comove.search.find import in_ring_order, in_time_order, levels, whole_window
from comove.search.index import SearchIndex
from comove.search.question import Calendar, Question, position_of, unknown_series
from comove.search.scan import correlations, ranked
from comove.table import Table


class Atom(NamedTuple):
    """A series' transformed values are `mean + unit / scale`."""

    name: Any
    unit: Floats
    mean: float
    scale: float


class Atoms(Protocol):
    calendar: Calendar
    max_gap: int
    attendance: Attendance | None

    def named(self, name: Any) -> Atom: ...

    def strongest(self, unit: Floats, without: Any, exact: bool) -> Atom | None:
        """The atom with the greatest |r| with a standardised residual, apart from the one named `without`."""


class TableAtoms:
    def __init__(self, table: Table, transform: Transform, max_gap: int | None) -> None:
        self._names = table.names
        self._window, attendance = whole_window(table, transform, max_gap)
        self.attendance: Attendance | None = attendance
        self.calendar, self.max_gap = Calendar.of(table, transform), self._window.settings.gap
        if not len(self._window.active()):
            raise InputError("every series of the dictionary is constant, or has a gap too long to fill")

    @cached_property
    def _compact(self) -> compact.CompactScan:
        return compact.CompactScan(self._window)

    def _atom(self, row: int) -> Atom:
        units, _ = kernels.standardise(in_time_order(self._window, self._window.ring[row : row + 1]))
        mean, scale = levels(self._window, np.array([row]))
        return Atom(self._names[row], units[0], mean[0], scale[0])

    def named(self, name: Any) -> Atom:
        row = position_of(self._names, name)
        if row is None:
            raise unknown_series(name, self._names)
        if row not in self._window.active():
            raise InputError(f"series {name!r} is constant, or has a gap too long to fill")
        return self._atom(row)

    def strongest(self, unit: Floats, without: Any, exact: bool) -> Atom | None:
        window, unit = self._window, in_ring_order(self._window, unit)
        own = None if without is None else position_of(self._names, without)
        if exact or len(unit) > compact.LONGEST:
            rows = window.active()
            r = correlations(window.ring, unit, len(unit))[rows]
        else:
            rows = self._compact.strongest(unit, own)
            r = kernels.correlate_chosen(window.ring, rows, unit)
        r[rows == (-1 if own is None else own)] = np.nan
        found = ranked(rows, r, rows, Question(1, "strongest"), len(unit), None)
        return self._atom(found.series[0]) if len(found) else None


class IndexAtoms:
    def __init__(self, index: SearchIndex) -> None:
        self._index = index
        self.calendar, self.max_gap = index.calendar, index.parts[0].max_gap
        self.attendance: Attendance | None = None

    def named(self, name: Any) -> Atom:
        number, row = self._index.locate(name)
        part = self._index.parts[number]
        units, _ = kernels.standardise(part.rows[row : row + 1].astype(float))
        return Atom(part.names[row], units[0], part.mean[row], part.scale[row])

    def strongest(self, unit: Floats, without: Any, exact: bool) -> Atom | None:
        # A residual is unlike the series that the look-up was tuned on, so every one of them is scanned.
        [found] = self._index.answer(unit[None], Question(2, "strongest"), recall=1)
        return next((self.named(name) for name in found.series if str(name) != str(without)), None)
