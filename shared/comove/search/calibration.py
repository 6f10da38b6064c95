"""How much of an index a search must look at, measured on the index's own series."""

import math
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Ints, Singles
from comove.base.threads import run_ranges, serial_blas
from comove.kernels.search import correlate as kernels
from comove.kernels.search.correlate import Best
from comove.search.quantiser import Scorer
from comove.search.subspace import Subspace, sampled

_TOP = 10
_QUERIES = 512
_TILE_ROWS = 1024
_LONGEST_SHORTLIST = 8192
# The trial has about 5,000 neighbours, too few to vouch for more.
_HIGHEST_RECALL = 0.999
# Shares of the misses that `recall` allows. They leave a margin, because the trial is a sample.
_PROBE_SHARE, _SHORTLIST_SHARE = 0.3, 0.15
# A row's own values at the query's missing steps move it from where the query is looked up. The effort grows by
# these factors of the share that is missing, which were fitted on stock prices.
_PROBES_FOR_MISSING, _SHORTLIST_FOR_MISSING = 10, 100
_MOST_MISSING = 0.25


class Effort(NamedTuple):
    probes: int
    shortlist: int


class Calibration(NamedTuple):
    """For the true neighbours of trial queries, sorted: the cells and the shortlist that it took to find each."""

    probes_needed: Ints
    shortlist_needed: Ints

    @classmethod
    def measured(cls, rows: Singles, subspace: Subspace, scorer: Scorer, cells: Array) -> "Calibration":
        queries = sampled(rows, _QUERIES, seed=1)
        queries[::2] *= -1  # Unlike a stored series, its mirror image has no close relatives in the index.
        neighbours = true_neighbours(rows, queries, _TOP + 1)[:, 1:]
        coordinates = queries @ subspace.basis
        turns = np.argsort(scorer.cells_in_order(coordinates), axis=1)
        probes = np.take_along_axis(turns, cells[neighbours], axis=1) + 1
        plenty = _covering(np.sort(probes, axis=None), 1 - _HIGHEST_RECALL)
        longest = min(_LONGEST_SHORTLIST, len(rows))

        def places(start: int, stop: int) -> Ints:
            found = (
                scorer.shortlists(coordinates[start:stop], plenty, longest)[:, None] == neighbours[start:stop, :, None]
            )
            return np.where(found.any(axis=2), found.argmax(axis=2) + 1, len(rows))

        shortlist = np.concatenate(run_ranges(places, len(queries), rows.size))
        return cls(np.sort(probes, axis=None), np.sort(shortlist[probes <= plenty]))

    def effort(self, recall: float, top: int, missing: float, series: int) -> Effort | None:
        """None where a scan of all the series is the better way. `missing` is a share of the query's steps."""
        if recall > _HIGHEST_RECALL or missing > _MOST_MISSING:
            return None
        more = max(1, top / _TOP)
        probes = _covering(self.probes_needed, _PROBE_SHARE * (1 - recall)) * math.sqrt(more)
        shortlist = max(2 * _TOP, _covering(self.shortlist_needed, _SHORTLIST_SHARE * (1 - recall))) * more
        probes *= 1 + _PROBES_FOR_MISSING * missing
        shortlist *= 1 + _SHORTLIST_FOR_MISSING * missing
        return Effort(round(probes), round(shortlist)) if 8 * shortlist < series else None


def _covering(needed: Ints, misses: float) -> int:
    return int(needed[-1 - int(misses * len(needed))])


def nothing_yet(queries: int, top: int) -> Best:
    best = Best(np.empty((queries, top), np.int64), np.empty((queries, top)))
    best.rows.fill(-1)
    return best


def true_neighbours(rows: Singles, queries: Singles, top: int) -> Ints:
    def scan(start: int, stop: int) -> Best:
        best = nothing_yet(len(queries), top)
        for first in range(start, stop, _TILE_ROWS):
            kernels.keep_highest(queries @ rows[first : min(stop, first + _TILE_ROWS)].T, first, best)
        return best

    with serial_blas():
        found, r = map(np.hstack, zip(*run_ranges(scan, len(rows), rows.size), strict=True))
    return np.take_along_axis(found, np.argsort(-r, axis=1)[:, :top], axis=1)
