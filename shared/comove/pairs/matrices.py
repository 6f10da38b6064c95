"""Every r between two lists of series, many windows at a time.

It serves where no filter can help: the whole matrix, each series' strongest partners, and a set against a few others.
"""

import functools
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.errors import InputError, require_memory
from comove.base.threads import run_ranges
from comove.kernels.pairs.verify import LAG_TIE, Verified, recompute
from comove.pairs.filters.settings import PairSettings
from comove.pairs.results import Run
from comove.pairs.strongest import best_of_each, contenders, strongest_columns
from comove.windows.derived import Units, factors_of, mark_factors, units_of
from comove.windows.keys import to_keys
from comove.windows.products import for_each_band
from comove.windows.settings import as_tuple
from comove.windows.window import Window

_VALUES_AT_ONCE = 1 << 18
_BAND, _CACHED_CELLS, _MOST_IN_FLOAT64 = 96, 1 << 15, 500
# Nearer than this to the threshold, an r is settled as in the verifier.
_DOUBT = 1e-7
_MOST_ON_THE_SHORT_SIDE = 100
_TINY = 2000


def as_flags(against: Sequence[int], series: int) -> Flags | None:
    """None if there is nothing to be against."""
    if not len(columns := as_tuple(against)):
        return None
    if not all(isinstance(column, Integral) and 0 <= int(column) < series for column in columns):
        raise InputError(f"against needs series' numbers, from 0 to {series - 1}, not {against!r}")
    if (flags := np.isin(np.arange(series), columns)).all():
        raise InputError("against has every series, so none is left to pair them with")
    return flags


def needs_no_filter(settings: PairSettings, series: int, against: Flags | None, in_bulk: bool) -> bool:
    """Whether standardising each window is most of the work. Only the verifier judges support.

    If steps come `in_bulk`, a few series under a lag or a factor are also spared the engine's calls for each window.
    """
    is_tiny = in_bulk and bool(settings.max_lag or settings.factors) and series * settings.window <= _TINY
    if against is not None:
        series = int(min(np.count_nonzero(against), np.count_nonzero(~against)))
    elif settings.method != "auto" or not (settings.is_derived or settings.min_lag or is_tiny):
        return False
    return series <= _MOST_ON_THE_SHORT_SIDE and not settings.support


class Batch:
    """The windows that end at `steps`, at each lag. They start at `starts` in `values`, which is series x steps."""

    def __init__(self, settings: PairSettings, steps: Ints, values: Floats, starts: Ints) -> None:
        self.settings, self.steps, self._values = settings, steps, values
        self._starts, places = starts, np.arange(len(starts))
        if settings.max_lag:
            lags = np.arange(settings.max_lag + 1)[:, None]
            self._starts, places = np.unique(starts - lags, return_inverse=True)
        self._places = places.reshape(-1, len(starts))
        self._named = np.array(settings.factor_columns, np.int64)
        self._factors = factors_of(settings, self._starts, values[self._named], [(values, self._named)])
        self.units = self.derive(settings.measure == "spearman")
        self.status: Array = self.units.status[self._places[0]]

    @property
    def first_values(self) -> Floats:
        """Those with which the windows of `units` began."""
        return self._values[:, self._starts].T

    def derive(self, ranked: bool) -> Units:
        units = units_of(self._values, self._starts, self._factors, ranked)
        mark_factors(units.status, self._named)
        units.values[:, self._named] = np.nan
        return units

    def at_lags(self, columns: Ints) -> list[Floats]:
        """By lag, windows x `columns` x steps."""
        values = self.units.of(columns)
        if self.settings.every == 1 or not self.settings.max_lag:
            return [values[places[0] : places[-1] + 1] for places in self._places]
        return [values[places] for places in self._places]

    def correlations(self, rows: list[Floats], columns: list[Floats], paired: bool = False) -> tuple[Floats, Ints]:
        """r at its best lag, and that lag, of each row with each column; or if `paired`, with its own."""
        settings = self.settings

        @functools.lru_cache(1)
        def at(lag: int) -> Floats:
            if lag < 0 and rows is columns:
                return at(-lag).mT.copy()
            first, second = rows[max(lag, 0)], columns[max(-lag, 0)]
            return np.asarray(np.vecdot(first, second) if paired else first @ second.mT)

        first, *others = settings.lags
        if not settings.max_lag:
            return at(0), np.broadcast_to(np.int64(0), at(0).shape)
        best = at(first).copy()
        lags, sizes = np.where(np.isnan(best), 0, first), np.fmax(settings.strength(best), -2)
        for lag in others:
            size = settings.strength(r := at(lag))
            better = np.flatnonzero(size > sizes + LAG_TIE)
            best.put(better, r.take(better))
            sizes.put(better, size.take(better))
            lags.put(better, lag)
        return best, lags

    def recompute(self, found: "Found") -> Floats:
        series, values = self.units.values.shape[1], self.units.values.reshape(-1, self.settings.window)
        first, second = (self._places[np.maximum(lag, 0), found.window] * series for lag in (found.lag, -found.lag))
        keys = to_keys(first + found.a, second + found.b)
        parts = run_ranges(
            lambda start, stop: recompute(values, values, keys[start:stop]), len(keys), 8 * len(keys) * values.shape[1]
        )
        return np.concatenate(parts)


class Batches:
    """Feeds a `window` in place of its own `feed`. Each of its windows gives rise to so many `cells`."""

    def __init__(self, settings: PairSettings, window: Window, cells: int) -> None:
        self._settings, self._window = settings, window
        views = min(settings.every, settings.max_lag + 1)
        each = len(window) * (settings.window * views + settings.every) + cells
        self._most = max(1, _VALUES_AT_ONCE // each)
        self._recent: Floats = np.empty((len(window), 0))
        size = 24 * len(window) * settings.window * (settings.max_lag + 1)
        require_memory(f"{len(window):,} windows of {settings.window:,} steps at each lag", size)

    def feed(self, block: Floats, elapsed: Floats, one_by_one: bool = False) -> Iterator[Batch]:
        settings, window = self._settings, self._window
        while len(block):
            due = settings.next_evaluation(window.next_step)
            count = due + 1 - window.next_step + (0 if one_by_one else self._most - 1) * settings.every
            prepared = window.take(block[:count], elapsed[:count])
            block, elapsed = block[count:], elapsed[count:]
            kept = self._recent[:, 1 - settings.window - settings.max_lag :]
            self._recent = values = np.empty((len(window), kept.shape[1] + len(prepared)))
            np.concatenate([kept, prepared.T], axis=1, out=values)
            if len(steps := np.arange(due, window.next_step, settings.every)):
                window.evaluations += len(steps)
                yield Batch(settings, steps, values, steps + 1 - settings.window - window.next_step + values.shape[1])


class Found(NamedTuple):
    window: Ints
    a: Ints
    b: Ints
    correlation: Floats
    lag: Ints

    def select(self, which: Array) -> "Found":
        return Found._make(column[which] for column in self)

    def as_verified(self) -> Verified:
        return Verified(to_keys(np.minimum(self.a, self.b), np.maximum(self.a, self.b)), self.correlation)


class Wanted(NamedTuple):
    """The pairs that reach `threshold`, if there is one; with `top`, only each series' strongest of them.

    With `against`, a pair is of a series that it flags and one that it does not.
    """

    threshold: float | None
    top: int | None
    against: Flags | None


class Unfiltered:
    def __init__(self, settings: PairSettings, window: Window, wanted: Wanted, watch: Ints) -> None:
        threshold, top, against = wanted
        self._settings, self._threshold, self._top, self._watch = settings, threshold, top, watch
        everyone, self._within = np.arange(len(window)), against is None
        self._sides = [(everyone, everyone) if against is None else (everyone[~against], everyone[against])]
        rows, columns = self._sides[0]
        self.pairs = len(rows) * (len(rows) - 1) // 2 if against is None else len(rows) * len(columns)
        if top and against is not None:
            self._sides.append((columns, rows))
        self._batches = Batches(
            settings, window, min(len(rows), _BAND) * len(columns) * (1 + 3 * bool(settings.max_lag))
        )

    def runs(self, block: Floats, elapsed: Floats, one_by_one: bool) -> Iterator[tuple[Run, Array, Found]]:
        """Each comes with the series' statuses, a row for each window, and the strongest pairs that fell short."""
        for batch in self._batches.feed(block, elapsed, one_by_one):
            parts = [part for rows, columns in self._sides for part in self._search(batch, rows, columns)]
            found = Found._make(map(np.concatenate, zip(*parts, strict=True)))
            np.clip(found.correlation, -1, 1, out=found.correlation)
            short = found.select(np.arange(0))
            if self._threshold is not None:
                doubtful = np.flatnonzero(abs(self._settings.strength(found.correlation) - self._threshold) < _DOUBT)
                if len(doubtful):
                    found.correlation[doubtful] = batch.recompute(found.select(doubtful))
                reaching = self._settings.strength(found.correlation) >= self._threshold
                found, short = found.select(reaching), found.select(~reaching)
            found = self._in_order(found, batch.status.shape[1])
            counts = np.bincount(found.window, minlength=len(batch.steps))
            yield Run(batch.steps, counts, *found[1:], *self._watched(batch)), batch.status, short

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
                for window, units in enumerate(ours[0])
                for row, column in contenders(units, None if self._within else theirs[0][window], settings, self._top)
            ]
        height = max(_BAND, _CACHED_CELLS // len(columns))

        def search(band: slice) -> Found:
            r, lags = batch.correlations([units[:, band] for units in ours] if height < len(rows) else ours, theirs)
            if self._within:
                own = rows[band, None]
                r[:, (own == columns) if self._top else (own >= columns)] = np.nan
            window, row, column = place = np.unravel_index(self._chosen(r.reshape(-1, len(columns))), r.shape)
            return Found(window, rows[band][row], columns[column], r[place], lags[place])

        work = len(batch.steps) * len(rows) * len(columns) * len(settings.lags) * (settings.window + 20) / 8
        return for_each_band(search, len(rows), work, height)

    def _settled(self, batch: Batch, window: int, a: Ints, b: Ints) -> Found:
        """The top of these contenders, by their exact r."""
        found = Found(np.full(len(a), window), a, b, np.empty(len(a)), np.zeros(len(a), np.int64))
        found = found._replace(correlation=batch.recompute(found))
        return found.select(best_of_each(a, b, self._settings.strength(found.correlation), self._top or 0))

    def _chosen(self, r: Floats) -> Ints:
        """Places in the flattened tile. If none is near the threshold, that of the strongest."""
        least = -2.0 if self._threshold is None else self._threshold - _DOUBT
        if self._top:
            rows, columns = strongest_columns(r, self._settings, self._top, least)
            places = rows * r.shape[1] + columns
        else:
            places = np.flatnonzero(self._settings.strength(r) >= least)
        return places if len(places) else strongest_columns(r.reshape(1, -1), self._settings, 1)[1]

    def _watched(self, batch: Batch) -> tuple[Floats, Ints]:
        if not len(self._watch):
            return np.empty((len(batch.steps), 0)), np.empty((len(batch.steps), 0), np.int64)
        a, b = np.sort(self._watch).T
        r, lags = batch.correlations(batch.at_lags(a), batch.at_lags(b), paired=True)
        return r.clip(-1, 1), lags * np.sign(self._watch[:, 1] - self._watch[:, 0])
