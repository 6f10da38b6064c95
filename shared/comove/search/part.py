"""The search of one index file: a look-up where that pays, and otherwise a scan."""

from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from comove.base.arrays import Floats, Ints, Singles
from comove.base.threads import run_ranges, serial_blas
from comove.kernels.search import correlate as kernels
from comove.kernels.search.correlate import Best
from comove.search import index_file
from comove.search.calibration import Effort, nothing_yet
from comove.search.quantiser import Scorer
from comove.search.question import (
    ORDERS,
    Order,
    Question,
)
from comove.search.scan import Similar, best_places, over_shifts, ranked
from comove.search.subspace import Subspace

# Beyond this, keeping a sorted list of the best costs more than the scan.
_LONGEST_TOP = 1000
_QUERY_WORK = 200_000
_SIGNS = {"correlated": (1,), "opposed": (-1,), "strongest": (1, -1)}


class Part:
    def __init__(self, path: str | Path) -> None:
        self.contents = index_file.load(path)
        self._effort = lru_cache(self._plan)

    @cached_property
    def _machinery(self) -> tuple[Subspace, Singles, Scorer]:
        quantised = self.contents.quantised
        assert quantised
        scorer = Scorer(quantised.codebooks, quantised.cells, quantised.codes)
        return quantised.subspace, np.ascontiguousarray(quantised.subspace.basis.T), scorer

    def _plan(self, recall: float, top: int, kept: int) -> Effort | None:
        rows, quantised = self.contents.rows, self.contents.quantised
        if not quantised or top > _LONGEST_TOP:
            return None
        return quantised.calibration.effort(recall, top, 1 - kept / rows.shape[1], len(rows))

    def search(self, units: Floats, kept: Ints, question: Question, recall: float, own: int | None) -> list[Similar]:
        """An answer for each query, whose variants at every shift are consecutive in `units`."""
        contents, count, steps = self.contents, 2 * question.max_shift + 1, kept.tolist()
        top, starts = question.top + (own is not None), range(0, len(units), count)
        effort = None if question.order == "uncorrelated" else self._effort(recall, top, min(steps))
        if not effort:
            scans = (
                over_shifts(contents.rows, units[at : at + count], kept[at : at + count], question, True)
                for at in starts
            )
            return [
                ranked(contents.names, *scan, question, steps[at], own) for at, scan in zip(starts, scans, strict=True)
            ]
        rows, r = best = nothing_yet(len(units), top)
        if len(units) == 1:
            self._look_up(units, kept, question.order, effort, best)
        else:
            _ = self._machinery  # Made here, or each thread would make its own.
            with serial_blas():
                run_ranges(
                    lambda start, stop: self._look_up(
                        units[start:stop],
                        kept[start:stop],
                        question.order,
                        effort,
                        Best(rows[start:stop], r[start:stop]),
                    ),
                    len(units),
                    _QUERY_WORK * len(units),
                )
        return [
            Similar(contents.names[rows[at]], r[at], np.zeros(top, np.int64), steps[at])
            if count == 1 and own is None and rows[at, -1] >= 0
            else self._answer(rows[at : at + count], r[at : at + count], question, steps[at], own)
            for at in starts
        ]

    def _look_up(self, units: Floats, kept: Ints, order: Order, effort: Effort, best: Best) -> None:
        subspace, directions, scorer = self._machinery
        whole = units
        if min(kept.tolist()) < units.shape[1]:
            whole = np.array([subspace.completed(unit) for unit in units])
        coordinates = kernels.project(whole, directions)
        for sign in _SIGNS[order]:
            shortlists = scorer.shortlists(coordinates if sign > 0 else -coordinates, *effort)
            only = sign if order == "strongest" else 0  # A row on both shortlists is offered once.
            kernels.rerank(self.contents.rows, units, kept, shortlists, only, ORDERS.index(order), best)

    def _answer(self, rows: Ints, r: Floats, question: Question, steps: int, own: int | None) -> Similar:
        """From the best rows at each shift."""
        places = best_places(np.where((rows == own) | (rows < 0), np.nan, r).ravel(), question.order, r.size)
        places = places[np.sort(np.unique(rows.ravel()[places], return_index=True)[1])][: question.top]
        shifts = np.array(question.shifts)[places // rows.shape[1]]
        return Similar(self.contents.names[rows.ravel()[places]], r.ravel()[places], shifts, int(steps))
