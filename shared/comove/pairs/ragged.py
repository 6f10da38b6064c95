"""The pairs of a whole table that has gaps: the engine finds those of complete series, and tiles the rest."""

from collections import Counter
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from comove.base.arrays import Flags, Floats, Ints
from comove.kernels.pairs.verify import LAG_TIE
from comove.pairs.filters.settings import PairSettings
from comove.pairs.matrices import Wanted
from comove.pairs.monitor import PairMonitor
from comove.pairs.results import PairSummary, Run
from comove.pairs.strongest import best_of_each, strongest_columns
from comove.pairs.verifier import DOUBT
from comove.pairs.watch import directions_of
from comove.ragged.histories import Histories
from comove.ragged.tiles import Pairing, Tile, correlate_pairs, for_each_tile, without_worst_step
from comove.windows.keys import from_keys, to_keys


class _Found(NamedTuple):
    keys: Ints
    correlation: Floats
    lag: Ints
    overlap: Ints

    @classmethod
    def joined(cls, parts: list["_Found"]) -> "_Found":
        none = np.empty(0, np.int64)
        return cls(*map(np.concatenate, zip((none, np.empty(0), none, none), *parts, strict=True)))

    def select(self, which: Any) -> "_Found":
        return _Found(self.keys[which], self.correlation[which], self.lag[which], self.overlap[which])


def ragged_pairs(
    histories: Histories, settings: PairSettings, wanted: Wanted, watch: Ints, last_step: int
) -> tuple[Run, PairSummary]:
    summary, is_filtered = PairSummary(histories.attendance), wanted.top is None and wanted.against is None
    parts = [_complete_pairs(histories, settings, summary)] if is_filtered and len(histories.complete) > 1 else []
    by_lag = [part for lag in settings.lags for part in _at_lag(histories, settings, wanted, lag)]
    partial = _at_best_lags(by_lag, settings)
    reaching = settings.strength(partial.correlation) >= (wanted.threshold or -2)
    summary.consider(partial.keys, partial.correlation, settings.sign)
    partial = partial.select(reaching)
    if settings.support:
        kept = _supported(histories, settings, partial)
        partial, summary.unsupported = partial.select(kept), summary.unsupported + int(np.count_nonzero(~kept))
    found = _Found.joined([*parts, partial])
    found = (
        _strongest(found, settings, wanted.top) if wanted.top else found.select(np.argsort(found.keys, kind="stable"))
    )
    summary.pairs, summary.strongest = len(found.keys), None if len(found.keys) else summary.strongest
    summary.methods = summary.methods or Counter(dense=1)
    watched = _watched(histories, settings, watch)
    run = Run(
        np.array([last_step]),
        np.array([len(found.keys)]),
        *from_keys(found.keys),
        found.correlation,
        found.lag,
        watched.correlation[None],
        watched.lag[None],
        overlap=found.overlap,
        watched_overlap=watched.overlap,
    )
    return run, summary


def _complete_pairs(histories: Histories, settings: PairSettings, summary: PairSummary) -> _Found:
    values, settings = histories.for_a_window(settings)
    options = {field.name: getattr(settings, field.name) for field in fields(settings)}
    monitor = PairMonitor(values.shape[1], steps=len(values), **options)
    [run] = monitor.runs(values)
    vars(summary).update(vars(monitor.summary), attendance=histories.attendance)
    return _Found(to_keys(run.a, run.b), run.correlation, run.lag, np.full(len(run.a), settings.window))


def _at_lag(histories: Histories, settings: PairSettings, wanted: Wanted, lag: int) -> list[_Found]:
    """Of the pairs left to tiles, those that may be wanted; or else a tile's strongest."""

    def visit(tile: Tile) -> _Found:
        if wanted.top:
            rows, columns = strongest_columns(tile.r, settings, wanted.top)
            more = strongest_columns(tile.r.T, settings, wanted.top)
            places = np.union1d(rows * len(tile.b) + columns, more[1] * len(tile.b) + more[0])
        elif not len(places := np.flatnonzero(settings.strength(tile.r) >= settings.threshold - DOUBT)):
            places = strongest_columns(tile.r.reshape(1, -1), settings, 1)[1]
        rows, columns = np.divmod(places, len(tile.b))
        near = np.abs(settings.strength(tile.r[rows, columns]) - settings.threshold) <= DOUBT
        tile.recompute(rows[near], columns[near])
        a, b = tile.a[rows], tile.b[columns]
        keys = to_keys(np.minimum(a, b), np.maximum(a, b))
        return _Found(keys, tile.r[rows, columns], np.where(a < b, lag, -lag), tile.overlap(rows, columns))

    pairing = Pairing.at(lag, settings.max_lag)
    if wanted.against is None:
        return for_each_tile(visit, histories, pairing=pairing, complete_too=bool(wanted.top))
    return for_each_tile(visit, histories.only(~wanted.against), histories.only(wanted.against), pairing)


def _strongest(found: _Found, settings: PairSettings, top: int) -> _Found:
    """Each series as the first of its `top` pairs."""
    a, b = from_keys(found.keys)
    found = _Found.joined([found, found._replace(keys=to_keys(b, a), lag=-found.lag)])
    return found.select(best_of_each(*from_keys(found.keys), settings.strength(found.correlation), top))


def _at_best_lags(parts: list[_Found], settings: PairSettings) -> _Found:
    """One entry for each key. Of lags that tie, the shortest wins, and then the positive one."""
    found = _Found.joined(parts)
    if not settings.max_lag or not len(found.keys):
        return found
    found = found.select(np.lexsort((-found.lag, np.abs(found.lag), found.keys)))
    strengths = np.nan_to_num(settings.strength(found.correlation), nan=-2)
    starts = np.diff(found.keys, prepend=-1) != 0
    best = np.maximum.reduceat(strengths, np.flatnonzero(starts))[np.cumsum(starts) - 1]
    found = found.select(strengths >= best - LAG_TIE)
    return found.select(np.diff(found.keys, prepend=-1) != 0)


def _supported(histories: Histories, settings: PairSettings, found: _Found) -> Flags:
    flags = np.empty(len(found.keys), np.bool_)
    for lag in np.unique(found.lag).tolist():
        some = found.select(chosen := found.lag == lag)
        pairing = Pairing.at(lag, settings.max_lag)
        least = without_worst_step(histories, *from_keys(some.keys), np.sign(some.correlation), pairing)
        flags[chosen] = least >= max(settings.release_level - DOUBT, DOUBT)
    return flags


def _watched(histories: Histories, settings: PairSettings, watch: Ints) -> _Found:
    """Its keys are places in the watch list."""
    (a, b), turn, parts = np.sort(watch).T, directions_of(watch), []
    for lag in settings.lags if len(watch) else ():
        r, overlap = correlate_pairs(histories, a, b, Pairing.at(lag, settings.max_lag))
        parts.append(_Found(np.arange(len(watch)), r, np.full(len(watch), lag), overlap))
    found = _at_best_lags(parts, settings)
    return found._replace(lag=found.lag * turn)
