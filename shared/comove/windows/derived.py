"""Windows that no running sum can follow: ranks, and what several factors leave. Each is worked out afresh.

The functions take many windows at once, by the positions at which they start in a row of values for each series.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.threads import run_ranges
from comove.kernels.windows import derived as kernels
from comove.kernels.windows.moments import ERROR, SCALE
from comove.windows.keys import NO_KEYS
from comove.windows.ring import Rings
from comove.windows.settings import WindowSettings
from comove.windows.view import View

_RANKED_AT_ONCE = 1 << 15


class Units(NamedTuple):
    """By window and series: the `values`, with mean 0 and length 1 or else NaN, and the length that they had."""

    values: Floats
    status: Array
    sizes: Floats

    def of(self, series: Ints) -> Floats:
        """Their `values`, with no copy if they are neighbours."""
        if len(series) and (np.diff(series) == 1).all():
            return self.values[:, series[0] : series[-1] + 1]
        return self.values.take(series, axis=1)


class Factors(NamedTuple):
    """For each window, an orthonormal `basis` of its factors, if they are all `defined`. Some are `named` series."""

    basis: Floats
    defined: Flags
    named: Ints = NO_KEYS

    @classmethod
    def none(cls, windows: int, length: int) -> "Factors":
        return cls(np.empty((windows, 0, length)), np.ones(windows, np.bool_))


def units_of(values: Floats, starts: Ints, factors: Factors, ranked: bool = False, out: Floats | None = None) -> Units:
    """What `factors` leave of each window of each row of `values`; or, if `ranked`, the ranks of that."""
    (windows, count, length), series = factors.basis.shape, len(values)
    out = np.empty((windows, series, length)) if out is None else out
    units = Units(out, np.empty((windows, series), np.int8), np.empty((windows, series)))

    def fill(first: int, last: int) -> None:
        kernels.standardise(values, starts, factors[:], units[:], first, last)
        height = max(1, _RANKED_AT_ONCE // length)
        for window in range(windows if ranked else 0):
            for top in range(first, last, height):
                rows = slice(top, min(last, top + height))
                # Standardising may make two values equal that were not.
                source = out[window, rows].copy() if count else _window(values[rows], starts[window], length)
                kernels.rank(source, source.argsort(), units.status[window, rows], out[window, rows])

    run_ranges(fill, series, series * length * (3 + count + 10 * ranked) * (windows if series > 64 else 1))
    return units


def _window(values: Floats, start: int, length: int) -> Floats:
    return np.concatenate([values[:, start : start + length], values[:, : max(0, start + length - values.shape[1])]], 1)


def factors_of(values: Floats, starts: Ints, length: int, count: int, named: Ints) -> Factors:
    """The `named` rows of `values` and, if there is a `count` of one more, the mean of the others."""
    factors = Factors(np.empty((len(starts), count, length)), np.empty(len(starts), np.bool_), named)
    kernels.find_factors(values, starts, named, factors.basis, factors.defined)
    return factors


class Derivation:
    """What a `Window` keeps when its views are derived: the `source` values, and a ring for each lag to fill.

    Those rings have their windows in time order, and say nothing about the next ones.
    """

    def __init__(self, settings: WindowSettings, first_step: int) -> None:
        self._settings = settings
        self.source = Rings(WindowSettings(window=settings.window + settings.max_lag), first_step)
        self.rings = [Rings(WindowSettings(window=settings.window), first_step) for _ in range(settings.max_lag + 1)]
        self.factors = Factors.none(len(self.rings), settings.window)

    def grow(self, series: int) -> None:
        for rings in (self.source, *self.rings[1:]):
            rings.grow(series)

    def write(self, prepared: Floats) -> None:
        self.source.write(prepared, np.empty((0, 0)), -1)
        for rings in self.rings:
            rings.next_step = self.source.next_step

    @property
    def starts(self) -> Ints:
        """Of the windows at each lag, in the source."""
        first = self.source.next_step - self._settings.window
        return np.asarray((first - np.arange(len(self.rings))) % self.source.values.shape[1])

    def latest(self) -> Floats:
        """The latest window of the source, in which step `t` lies at position `t % window`."""
        return np.roll(_window(self.source.values, self.starts[0], self._settings.window), self.source.next_step, 1)

    def advance(self, views: Sequence[View], factors: Factors) -> None:
        self.factors, starts, ranked = factors, self.starts, self._settings.measure == "spearman"
        for lag, (view, rings) in enumerate(zip(views, self.rings, strict=True)):
            one = slice(lag, lag + 1)
            own = Factors(factors.basis[one], factors.defined[one], factors.named)
            view.status[:] = units_of(self.source.values, starts[one], own, ranked, rings.values[None]).status[0]
            view.moments[:, SCALE], view.moments[:, ERROR] = 1, self._settings.window
            view.evaluations += 1
