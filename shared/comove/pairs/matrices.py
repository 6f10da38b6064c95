"""Every r between two lists of series, many windows at a time.

It serves where no filter can help: the whole matrix, each series' strongest partners, and a small set or side.
"""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.errors import InputError, require_memory
from comove.base.threads import run_ranges
from comove.kernels.pairs.small_set import at_best_lags
from comove.kernels.pairs.verify import recompute
from comove.pairs.filters.settings import PairSettings
from comove.pairs.results import PairSummary, Run
from comove.pairs.strongest import best_of_each, contenders, strongest_columns
from comove.pairs.verifier import DOUBT, thresholds_for
from comove.pairs.watch import directions_of
from comove.windows.derived import Units, factors_of, units_of
from comove.windows.keys import lower_first, to_keys
from comove.windows.products import for_each_band
from comove.windows.settings import as_tuple
from comove.windows.window import Window

_VALUES_AT_ONCE = 1 << 18
_BAND, _CACHED_CELLS, _MOST_IN_FLOAT64 = 96, 1 << 15, 500
_MOST_PRODUCTS = 1 << 21


def as_flags(against: Sequence[int], series: int) -> Flags | None:
    """None if there is nothing to be against."""
    if not len(columns := as_tuple(against)):
        return None
    if not all(isinstance(column, Integral) and 0 <= int(column) < series for column in columns):
        raise InputError(f"against needs series' numbers, from 0 to {series - 1}, not {against!r}")
    if (flags := np.isin(np.arange(series), columns)).all():
        raise InputError("against has every series, so none is left to pair them with")
    return flags


class Found(NamedTuple):
    window: Ints
    a: Ints
    b: Ints
    correlation: Floats
    lag: Ints

    def select(self, which: Array) -> "Found":
        return Found._make(column[which] for column in self)


class Batch:
    """The windows that end at `steps`, at each lag. In `values`, which is series x steps, the first starts at `first`.

    `units` has them in the order of time, and those that lags share only once.
    """

    def __init__(self, source: "Batches", steps: Ints, values: Floats, first: int) -> None:
        self.settings = settings = source.settings
        self._source, self.steps, self._values = source, steps, values
        self._stride, longest = min(settings.every, settings.max_lag + 1), settings.max_lag
        if self._stride == settings.every:
            self._starts = np.arange(first - longest, first + (len(steps) - 1) * settings.every + 1)
        else:
            self._starts = (first + settings.every * np.arange(len(steps))[:, None] + np.arange(-longest, 1)).ravel()
        self._factors = factors_of(values, self._starts, settings.window, source.factors, source.named)
        self.units = self.derive(settings.measure == "spearman")
        self.status: Array = self.units.status[longest :: self._stride]

    @property
    def first_values(self) -> Floats:
        """Those with which the windows of `units` began."""
        return self._values[:, self._starts].T

    def derive(self, ranked: bool) -> Units:
        return units_of(self._values, self._starts, self._factors, ranked)

    def at_lags(self, series: Ints | None = None) -> Floats:
        """Windows x lags, longest first, x `series` or all x steps."""
        values = self.units.values if series is None else self.units.of(series)
        shape = len(self.steps), self.settings.max_lag + 1, *values.shape[1:]
        if len(values) == shape[0] * shape[1]:
            return values.reshape(shape)
        return as_strided(values, shape, (self._stride * values.strides[0], *values.strides))

    def correlations(self, rows: Floats, columns: Floats | None = None) -> tuple[Floats, Ints, int]:
        """Of windows `at_lags`: r at its best lag, that lag, and how many r are in doubt. A window is a row of them.

        It has each of `rows` with each of `columns`, or else with each later one of `rows`.
        """
        count, lagged = rows.shape[2], slice(self.settings.max_lag + 1 - self.settings.min_lag)
        # With a copy, BLAS takes its path for small products, and not the slower one for symmetric ones.
        ahead = behind = rows[:, lagged] @ (rows[:, -1:].mT.copy() if columns is None else columns[:, -1:].mT)
        if columns is not None and self.settings.max_lag:
            behind = columns[:, lagged] @ rows[:, -1:].mT
        # NumPy lays a product out as its operands are.
        ahead, behind = np.ascontiguousarray(ahead), np.ascontiguousarray(behind)
        shape = len(rows), count * (count - 1) // 2 if columns is None else count * columns.shape[2]
        r, lags, source = np.empty(shape), np.empty(shape, np.int64), self._source
        return r, lags, at_best_lags(ahead, behind, source.lags, source.levels, r, lags, np.empty(shape[1]))

    def recompute(self, found: Found) -> Floats:
        series, values = self.units.values.shape[1], self.units.values.reshape(-1, self.settings.window)
        latest = found.window * self._stride + self.settings.max_lag
        first, second = ((latest - np.maximum(lag, 0)) * series for lag in (found.lag, -found.lag))
        keys = to_keys(first + found.a, second + found.b)
        parts = run_ranges(
            lambda start, stop: recompute(values, values, keys[start:stop]), len(keys), 8 * len(keys) * values.shape[1]
        )
        return np.concatenate(parts)

    def in_doubt(self, r: Floats) -> Flags:
        return np.asarray(abs(self.settings.strength(r) - self.settings.threshold) < DOUBT)


class Batches:
    """Stores and evaluates a `window`'s steps in its stead. Each of its windows gives rise to so many `cells`."""

    def __init__(self, settings: PairSettings, window: Window, cells: int) -> None:
        self.settings, self._window = settings, window
        self.lags, self.levels = np.array(settings.lags), thresholds_for(settings)
        self.factors, self.named = len(settings.factors), np.array(settings.factor_columns, np.int64)
        views = min(settings.every, settings.max_lag + 1)
        each = len(window) * (settings.window * views + settings.every) + cells * (settings.max_lag + 1)
        self._most = max(1, _VALUES_AT_ONCE // each)
        self._recent: Floats = np.empty((len(window), 0))
        self._used = 0
        size = 24 * len(window) * settings.window * (settings.max_lag + 1)
        require_memory(f"{len(window):,} windows of {settings.window:,} steps at each lag", size)

    @property
    def prepared(self) -> Floats:
        """As that of a `Window`."""
        latest = self._recent[:, max(0, self._used - self.settings.window) : self._used]
        return np.roll(latest, self._window.next_step, axis=1)

    def feed(self, block: Floats, elapsed: Floats, one_by_one: bool = False) -> Iterator[Batch]:
        settings, window, taken = self.settings, self._window, 0
        while taken < len(block):
            due = settings.next_evaluation(step := window.next_step)
            some = slice(taken, taken + due + 1 - step + (0 if one_by_one else self._most - 1) * settings.every)
            self._store(prepared := window.pass_on(block[some], elapsed[some]))
            taken, step = some.stop, step + len(prepared)
            if due < step:
                steps = np.arange(due, step, settings.every)
                window.evaluations += len(steps)
                yield Batch(self, steps, self._recent, self._used - (step - 1 - due) - settings.window)

    def _store(self, prepared: Floats) -> None:
        """With room to spare, so that most steps move no others."""
        if self._used + len(prepared) > self._recent.shape[1]:
            kept = self._recent[:, max(0, self._used + 1 - self.settings.window - self.settings.max_lag) : self._used]
            self._recent, self._used = np.empty((len(kept), kept.shape[1] + len(prepared) + 32)), kept.shape[1]
            self._recent[:, : self._used] = kept
        self._recent[:, self._used : self._used + len(prepared)] = prepared.T
        self._used += len(prepared)


class Wanted(NamedTuple):
    """The pairs that reach `threshold`, if there is one; with `top`, only each series' strongest of them.

    With `against`, a pair is of a series that it flags and one that it does not.
    """

    threshold: float | None
    top: int | None
    against: Flags | None


class Unfiltered:
    """Each series' `top` pairs, or those of one set `against` another."""

    def __init__(self, settings: PairSettings, window: Window, wanted: Wanted, watch: Ints) -> None:
        threshold, top, against = wanted
        self._settings, self._threshold, self._top, self._watch = settings, threshold, top, watch
        everyone, self._within = np.arange(len(window)), against is None
        self._sides = [(everyone, everyone) if against is None else (everyone[~against], everyone[against])]
        rows, columns = self._sides[0]
        self._pairs = len(rows) * (len(rows) - 1) // 2 if against is None else len(rows) * len(columns)
        if top and against is not None:
            self._sides.append((columns, rows))
        self.batches = Batches(settings, window, 3 * min(len(rows), _BAND) * len(columns))

    def runs(self, block: Floats, elapsed: Floats, one_by_one: bool, summary: PairSummary) -> Iterator[Run]:
        for batch in self.batches.feed(block, elapsed, one_by_one):
            parts = [part for rows, columns in self._sides for part in self._search(batch, rows, columns)]
            found = seen = Found._make(map(np.concatenate, zip(*parts, strict=True)))
            if self._threshold is not None:
                if (doubtful := batch.in_doubt(found.correlation)).any():
                    found.correlation[doubtful] = batch.recompute(found.select(doubtful))
                found = found.select(self._settings.strength(found.correlation) >= self._threshold)
            found = self._in_order(found, batch.status.shape[1])
            counts = np.bincount(found.window, minlength=len(batch.steps))
            run = Run(batch.steps, counts, *found[1:], *self._watched(batch))
            summary.record(run, "dense", len(run.steps) * self._pairs, batch.status)
            if not summary.pairs:
                summary.consider(lower_first(to_keys(seen.a, seen.b)), seen.correlation, self._settings.sign)
            yield run

    def _in_order(self, found: Found, series: int) -> Found:
        window, a, b, r, lag = found
        if not self._top:
            found = Found(window, np.minimum(a, b), np.maximum(a, b), r, np.where(a < b, lag, -lag))
        keys = (window * series + found.a) * series + (0 if self._top else found.b)
        return found.select(np.argsort(keys, kind="stable"))

    def _search(self, batch: Batch, rows: Ints, columns: Ints) -> list[Found]:
        settings, ours = self._settings, batch.at_lags(rows)
        theirs = ours if self._within else batch.at_lags(columns)
        if self._top and not settings.max_lag and len(columns) > _MOST_IN_FLOAT64:
            return [
                self._settled(batch, window, rows[row], columns[column])
                for window, units in enumerate(ours[:, 0])
                for row, column in contenders(units, None if self._within else theirs[window, 0], settings, self._top)
            ]
        most = max(1, _MOST_PRODUCTS // (len(columns) * (settings.max_lag + 1)))
        height = min(most, max(_BAND, _CACHED_CELLS // len(columns)))

        def search(band: slice) -> Found:
            r, lags, _ = batch.correlations(ours[:, :, band], theirs)
            cube = r.reshape(len(r), -1, len(columns))
            if self._within:
                cube[:, rows[band, None] == columns] = np.nan
            window, row, column = np.unravel_index(places := self._chosen(r.reshape(-1, len(columns))), cube.shape)
            return Found(window, rows[band][row], columns[column], r.take(places), lags.take(places))

        work = len(batch.steps) * len(rows) * len(columns) * len(settings.lags) * (settings.window + 20) / 8
        return for_each_band(search, len(rows), work, height)

    def _settled(self, batch: Batch, window: int, a: Ints, b: Ints) -> Found:
        """The top of these contenders, by their exact r."""
        found = Found(np.full(len(a), window), a, b, np.empty(len(a)), np.zeros(len(a), np.int64))
        found = found._replace(correlation=batch.recompute(found))
        return found.select(best_of_each(a, b, self._settings.strength(found.correlation), self._top or 0))

    def _chosen(self, r: Floats) -> Ints:
        """Places in the flattened tile. If none is near the threshold, that of the strongest."""
        least = -2.0 if self._threshold is None else self._threshold - DOUBT
        if self._top:
            rows, columns = strongest_columns(r, self._settings, self._top, least)
            places = rows * r.shape[1] + columns
        else:
            places = np.flatnonzero(self._settings.strength(r) >= least)
        return places if len(places) else strongest_columns(r.reshape(1, -1), self._settings, 1)[1]

    def _watched(self, batch: Batch) -> tuple[Floats, Ints]:
        if not len(self._watch):
            return np.empty((len(batch.steps), 0)), np.empty((len(batch.steps), 0), np.int64)
        # Each pair of each window is a window of one pair.
        sides = (batch.at_lags(side).transpose(0, 2, 1, 3) for side in np.sort(self._watch).T)
        r, lags, _ = batch.correlations(*(side.reshape(-1, side.shape[2], 1, side.shape[3]) for side in sides))
        return r.reshape(-1, len(self._watch)), lags.reshape(-1, len(self._watch)) * directions_of(self._watch)
