"""The pursuit itself."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Array, Floats
from comove.base.errors import InputError, require_count
from comove.pursuit.atoms import Atom, Atoms, IndexAtoms, TableAtoms, as_atom
from comove.search.index import SearchIndex
from comove.search.question import Calendar
from comove.tables.lengths import Length
from comove.tables.results import Result
from comove.tables.table import Table, as_table
from comove.windows.attendance import Attendance
from comove.windows.transforms import Transform, steps_used

# A residual or a gain smaller than this, in lengths of the target, is rounding.
_NEGLIGIBLE = 1e-7


@dataclass(frozen=True, repr=False)
class Pursuit(Result):
    """The transformed target is `intercept`, plus each of `series` times its `weight`, plus `residual`.

    There is one entry for each pick, in order. `explained` is the share of the variance explained so far.
    `attendance` says which series of an array or a frame sat out.
    """

    series: Array
    weight: Floats
    explained: Floats
    intercept: float
    residual: Floats
    attendance: Attendance | None

    def to_dict(self) -> dict[str, Array]:
        return {"series": self.series, "weight": self.weight, "explained": self.explained}


@checked
class Dictionary:
    """An array (steps x series), a frame or a `SearchIndex`, made ready once for many targets. See `pursue`.

    It may keep the array itself, which must then not be changed.
    """

    def __init__(self, data: Any, *, transform: Transform = "none", max_gap: Length | None = None) -> None:
        self._atoms: Atoms
        if isinstance(data, SearchIndex):
            data.require_settings(transform, max_gap)
            self._atoms = IndexAtoms(data)
        else:
            self._atoms = TableAtoms(as_table(data), transform, max_gap)

    @checked
    def pursue(
        self,
        like: Any = None,
        *,
        target: Any = None,
        atoms: int = 10,
        explain: float = 1.0,
        orthogonal: bool = True,
        exact: bool = False,
    ) -> Pursuit:
        if (like is None) == (target is None):
            raise InputError("give either like, the name of a series, or target, the values of your own")
        require_count("atoms", atoms, 1)
        if not 0 < explain <= 1:
            raise InputError(f"explain must be a share above 0 and at most 1, not {explain!r}")
        goal = self._standardised(target) if like is None else self._atoms.named(like)
        residual, directions = goal.unit, np.empty((0, len(goal.unit)))
        picks: list[Atom] = []
        gains, explained = [], []
        while len(picks) < atoms and (left := np.linalg.norm(residual)) ** 2 > max(1 - explain, _NEGLIGIBLE**2):
            atom = self._atoms.strongest(residual / left, goal.name, exact)
            if atom is None or abs(atom.unit @ residual) < _NEGLIGIBLE:
                break
            direction = atom.unit
            if orthogonal:
                for _ in range(2):  # One pass leaves too much of a nearly parallel atom.
                    direction = direction - (directions @ direction) @ directions
                direction /= np.linalg.norm(direction)
                directions = np.vstack([directions, direction])
            picks.append(atom)
            gains.append(direction @ residual)
            residual = residual - gains[-1] * direction
            explained.append(1 - residual @ residual)
        if orthogonal and picks:
            gains = list(np.linalg.solve(directions @ np.array([atom.unit for atom in picks]).T, gains))
        weight = np.array(gains) * [atom.scale for atom in picks] / goal.scale
        intercept = float(goal.mean - weight @ [atom.mean for atom in picks])
        names = np.fromiter((atom.name for atom in picks), self._atoms.name_type, len(picks))
        return Pursuit(names, weight, np.array(explained), intercept, residual / goal.scale, self._atoms.attendance)

    def _standardised(self, target: Any) -> Atom:
        calendar = self._atoms.calendar
        [values] = calendar.query(target, self._atoms.max_gap)
        if np.isnan(values).any():
            time = calendar.times[steps_used(calendar.transform) + np.isnan(values).argmax()]
            raise InputError(f"the target has no usable value at {time}; fill it in, or raise max_gap")
        if (values == values[0]).all():
            raise InputError("the target is constant, so there is nothing to explain")
        return as_atom(None, values)


@checked
def pursue(
    data: Any,
    like: Any = None,
    *,
    target: Any = None,
    transform: Transform = "none",
    max_gap: Length | None = None,
    **options: Any,
) -> Pursuit:
    """Explain the series named `like`, or your own `target`, by a few series of an array, a frame or an index.

    Each pick is the series that correlates most with what is still unexplained, until there are `atoms` picks or
    `explain` of the variance is explained. `orthogonal=False` keeps earlier weights instead of fitting them again.

    >>> found = pursue([[1, 0, 3], [2, 5, 1], [3, 1, 4], [4, 2, 1], [5, 0, 5]], target=[12, 9, 15, 16, 20])
    >>> found.series.tolist(), found.weight.round(6).tolist(), round(found.intercept, 6)
    ([0, 1], [2.0, -1.0], 10.0)

    Mallat and Zhang, "Matching pursuits with time-frequency dictionaries" (1993).
    """
    if target is not None and not isinstance(data, SearchIndex):
        data, target = on_shared_steps(as_table(data), target)
    return Dictionary(data, transform=transform, max_gap=max_gap).pursue(like, target=target, **options)


def on_shared_steps(table: Table, target: Any) -> tuple[Table, Table]:
    """Both, from the target's first value to its last."""
    aligned = Calendar.of(table, "none").aligned(target, "the target")
    present = np.flatnonzero(~np.isnan(aligned.values).all(axis=1))
    span = slice(present[0], present[-1] + 1) if len(present) else slice(None)
    elapsed = None if table.elapsed is None else table.elapsed[span]
    table, aligned = (
        replace(each, values=each.values[span], times=each.times[span], opens=None, elapsed=elapsed)
        for each in (table, aligned)
    )
    return table, aligned
