"""A whole table's series, prepared, with the holes that they have."""

import copy
import math
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from comove.base.arrays import Flags, Floats, Ints, in_c_order
from comove.base.errors import InputError, require_count
from comove.base.threads import run_ranges
from comove.kernels.ragged import overlaps as kernels
from comove.kernels.search.correlate import standardise
from comove.kernels.windows.derived import orthonormalise
from comove.kernels.windows.factor import AS_GOOD_AS_CONSTANT, FEWEST_IN_A_MEAN
from comove.kernels.windows.moments import CONSTANT, EXPLAINED, FRESH, HOLE, IS_FACTOR, NO_FACTOR
from comove.kernels.windows.transforms import LARGEST
from comove.tables.table import Table
from comove.windows.attendance import WholeAttendance
from comove.windows.settings import MEAN, WindowSettings
from comove.windows.transforms import Preparer, Transform, steps_used

Settings = TypeVar("Settings", bound=WindowSettings)

_LEAST_USABLE = {"returns": math.ulp(0), "log-returns": math.ulp(0), "rate": 0.0}
# Of a series' length, as in a window.
_LEAST_RESIDUAL = 1e-7


def least_overlap(min_overlap: int | None, steps: int) -> int:
    """By default a quarter of the steps, from 30 to 250, but at most half. Fewer would pair series by chance.

    >>> [least_overlap(None, steps) for steps in (2, 4, 8, 100, 500, 5000)]
    [2, 3, 4, 30, 125, 250]
    """
    if min_overlap is None:
        return min(steps, max(3, min(math.ceil(steps / 2), max(30, steps // 4), 250)))
    require_count("min_overlap", min_overlap, 1)
    if min_overlap > steps:
        raise InputError(f"min_overlap is {min_overlap:,}, but there are only {steps:,} steps to compare")
    return int(min_overlap)


def has_gaps(values: Floats, transform: Transform) -> bool:
    """Whether any value is missing, or is one that `transform` cannot use."""
    flat, least = read_only(values.ravel("K")), _LEAST_USABLE.get(transform, -LARGEST)
    counts = run_ranges(lambda start, stop: kernels.count_usable(flat[start:stop], least), len(flat), len(flat) / 2)
    return sum(counts) < len(flat)


def read_only(values: Floats) -> Floats:
    """Frames and mapped files come this way, and a kernel would compile once for each kind."""
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view


def prepared(table: Table, settings: WindowSettings, ragged: bool = True) -> tuple[Floats, Preparer]:
    """Steps x series, filled and transformed. It may be the table's own array.

    If `ragged`, only gaps that end within `max_gap` steps are filled: a series that has ended is not carried on.
    """
    series = len(table.names)
    preparer = Preparer(series, settings.transform, settings.gap)
    if settings.transform == "none" and table.values.flags.forc and not has_gaps(table.values, "none"):
        preparer.present[:] = len(table.values)
        return table.values, preparer
    raw = in_c_order(table.values)
    values = preparer.apply(raw, table.elapsed)
    if ragged and preparer.carried.any():
        arguments = read_only(raw), settings.gap, values, np.zeros(series, np.int64), preparer.carried
        run_ranges(lambda start, stop: kernels.unfill(*arguments, start, stop), series, raw.size)
    return values[steps_used(settings.transform) :], preparer


def standardised(rows: Floats) -> Floats:
    """Each row with mean 0 and length 1 over its own steps. It is 0 at the others, and throughout if constant."""
    units, _ = standardise(rows)
    np.copyto(units, 0.0, where=~np.isfinite(units))
    return units


def residuals(rows: Floats, factors: Floats) -> Floats:
    """What `factors` leave of each row, by least squares over the steps that it has. Next to nothing is 0."""
    holes, left = np.isnan(rows), standardised(rows)
    new = np.append(True, (holes[1:] != holes[:-1]).any(axis=1))[: len(rows)]
    bases = np.stack([standardised(np.where(holes[new], np.nan, factor)) for factor in factors], axis=1)
    orthonormalise(bases)
    for basis in np.moveaxis(bases, 1, 0):
        own = basis[np.cumsum(new) - 1]
        left -= np.vecdot(left, own)[:, None] * own
    left[np.linalg.norm(left, axis=1) < _LEAST_RESIDUAL] = 0.0
    return np.where(holes, np.nan, left)


class Histories:
    """`values` is steps x series, prepared, with NaN for a hole. A step that a factor lacks is a hole in all.

    Of the series that take part, the `complete` ones have no hole, and the `partial` ones have `min_overlap` steps.
    `factors` has a row for each. If given, they stand in for `settings.remove`.
    """

    def __init__(
        self, table: Table, settings: WindowSettings, min_overlap: int | None, factors: Floats | None = None
    ) -> None:
        self.min_overlap = least_overlap(min_overlap, settings.window)
        self.values, preparer = prepared(table, settings)
        self.factors: Floats = np.empty((0, len(self.values)))
        self.ranked = settings.measure == "spearman"
        status = self._status(HOLE)
        if settings.factors:
            if factors is None:
                factors, status[settings.factor_columns] = self.values.T[settings.factor_columns], IS_FACTOR
                factors = np.vstack([factors, self._mean(status == FRESH)]) if MEAN in settings.factors else factors
            self._remove(factors, status)
        whole = self._present.all(axis=0)
        self.complete, self.partial = (np.flatnonzero((status == FRESH) & which) for which in (whole, ~whole))
        self.active = np.flatnonzero(status == FRESH)
        self.attendance = WholeAttendance(preparer, len(table.values), status, self.min_overlap, len(self.partial))

    @cached_property
    def _present(self) -> Flags:
        return np.asarray(~np.isnan(self.values))

    def only(self, chosen: Flags) -> "Histories":
        """The same, as if no other series took part."""
        some = copy.copy(self)
        some.complete, some.partial, some.active = (
            columns[chosen[columns]] for columns in (self.complete, self.partial, self.active)
        )
        return some

    def in_order_of_span(self, columns: Ints) -> Ints:
        """So that series with the same steps are neighbours, and share their sums."""
        present = self._present[:, columns]
        return columns[np.lexsort((present.sum(axis=0), present[::-1].argmax(axis=0), present.argmax(axis=0)))]

    def rows(self, columns: Ints, steps: slice = slice(None)) -> Floats:
        """A row for each of `columns`: its values, or what is left of them by the factors over its own steps."""
        rows = np.ascontiguousarray(self.values[steps].T[columns])
        return residuals(rows, self.factors[:, steps]) if len(self.factors) else rows

    def for_a_window(self, settings: Settings) -> tuple[Floats, Settings]:
        """Values and settings under which a window sees just the complete series, each in its own column."""
        series = self.values.shape[1]
        settings = replace(settings, transform="none", max_gap=0, remove=range(series, series + len(self.factors)))
        if not len(self.factors) and (not settings.max_lag or not len(self.partial)):
            return self.values, settings
        values = np.hstack([self.values, self.factors.T])
        values[:, self.partial] = np.nan
        if len(self.factors):
            values[:, np.setdiff1d(np.arange(series), self.active)] = np.nan
        return values, settings

    def _status(self, if_short: int) -> Ints:
        constant = ~(np.fmax.reduce(self.values, axis=0) - np.fmin.reduce(self.values, axis=0) > 1 / LARGEST)
        return np.where(self._present.sum(axis=0) < self.min_overlap, if_short, np.where(constant, CONSTANT, FRESH))

    def _mean(self, members: Flags) -> Floats:
        """Each member is taken from its own mean, so that the level of one that joins makes no jump."""
        if not members.any():
            return np.full(len(self.values), np.nan)
        values, present = self.values[:, members], self._present[:, members]
        values -= np.fmin.reduce(values, axis=0)
        values -= np.nanmean(values, axis=0)
        counts = present.sum(axis=1)
        mean = np.where(counts >= FEWEST_IN_A_MEAN, np.sum(values, axis=1, where=present), np.nan) / counts.clip(1)
        rounding = np.fmax.reduce(np.abs(mean)) <= AS_GOOD_AS_CONSTANT * np.fmax.reduce(values, axis=None)
        return np.asarray(mean * (not rounding))

    def _remove(self, factors: Floats, status: Ints) -> None:
        self.factors = factors
        if (lacking := np.asarray(np.isnan(factors).any(axis=0))).any():
            self.values = np.where(lacking[:, None], np.nan, self.values)
            del self._present
            np.copyto(status, self._status(NO_FACTOR), where=status == FRESH)
        columns = np.flatnonzero(status == FRESH)

        def explained(start: int, stop: int) -> Flags:
            return np.asarray(~(np.abs(self.rows(columns[start:stop])) > 0).any(axis=1))

        status[columns[np.concatenate(run_ranges(explained, len(columns), 20 * self.values.size))]] = EXPLAINED
