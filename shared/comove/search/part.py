"""The search of one index file: a look-up where that pays, and otherwise a scan."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from comove.base.arrays import Floats, Ints, Singles
from comove.base.errors import InputError
from comove.base.threads import run_ranges, serial_blas
from comove.kernels.search import correlate as kernels
from comove.kernels.search.correlate import Best
from comove.search import index_file
from comove.search.calibration import Effort, nothing_yet
from comove.search.quantiser import Scorer
from comove.search.question import ORDERS, Order, Question
from comove.search.scan import Similar, best_places, over_shifts, ranked
from comove.search.subspace import Subspace

# Beyond this, keeping a sorted list of the best costs more than the scan.
_LONGEST_TOP = 1000
_QUERY_WORK = 200_000
_SIGNS = {"correlated": (1,), "opposed": (-1,), "strongest": (1, -1)}


class Part:
    def __init__(self, path: str | Path) -> None:
        self.contents, self._path = index_file.load(path), path
        self._effort = lru_cache(self._plan)

    @cached_property
    def _machinery(self) -> tuple[Subspace, Singles, Scorer]:
        quantised = self.contents.quantised
        assert quantised
        scorer = Scorer(quantised.codebooks, quantised.cells, quantised.codes)
        return quantised.subspace, np.ascontiguousarray(quantised.subspace.basis.T), scorer

    def _plan(self, recall: float, top: int, lacking: int) -> Effort | None:
        rows, quantised = self.contents.rows, self.contents.quantised
        if not quantised or top > _LONGEST_TOP:
            return None
        return quantised.calibration.effort(recall, top, lacking / rows.shape[1], len(rows))

    def require_whole(self, rows: Ints) -> None:
        """No checksum covers the stored series, but damage to one leaves it no longer standardised."""
        if not kernels.are_standardised(self.contents.rows, rows):
            raise InputError(f"{self._path} is damaged (a stored series has changed); build the index again")

    def search(self, units: Floats, kept: Ints, question: Question, recall: float, own: int | None) -> list[Similar]:
        """An answer for each query, whose variants at every shift are consecutive in `units`."""
        count, top, names = len(question.shifts), question.top + (own is not None), self.contents.names
        alike: dict[Effort | None, list[int]] = {}  # One query that needs a scan must not make all the others scan.
        for query, lacking in enumerate(_steps_lacking(units, kept, count)):
            effort = None if question.order == "uncorrelated" else self._effort(recall, top, lacking)
            alike.setdefault(effort, []).append(query)
        by_query: dict[int, Similar] = {}
        for effort, queries in alike.items():
            some = slice(None) if len(alike) == 1 else np.add.outer(np.array(queries) * count, np.arange(count)).ravel()
            by_query.update(zip(queries, self._rows_found(units[some], kept[some], question, effort, own), strict=True))
        answers = [by_query[query] for query in range(len(by_query))]
        for found in answers:
            self.require_whole(found.series)
        return [Similar(names[found.series], found.correlation, found.shift, found.steps) for found in answers]

    def _rows_found(
        self, units: Floats, kept: Ints, question: Question, effort: Effort | None, own: int | None
    ) -> Iterator[Similar]:
        stored, count, top = self.contents.rows, len(question.shifts), question.top + (own is not None)
        queries = [slice(at, at + count) for at in range(0, len(units), count)]
        if not effort:
            for some in queries:
                r, shifts = over_shifts(stored, units[some], kept[some], question, standardised=True)
                yield ranked(np.arange(len(stored)), r, shifts, question, kept[some.start], own)
            return
        rows, r = best = nothing_yet(len(units), top)
        scorer = self._machinery[2]  # Made here, or each thread would make its own.

        def look_up(start: int, stop: int) -> None:
            some = slice(start, stop)
            self._look_up(units[some], kept[some], question.order, scorer.shortlists, effort, Best(rows[some], r[some]))

        if len(units) == 1:
            self._look_up(units, kept, question.order, scorer.shortlist_in_parallel, effort, best)
        else:
            with serial_blas():
                run_ranges(look_up, len(units), _QUERY_WORK * len(units))
        for some in queries:
            at = some.start
            if count == 1 and own is None and rows[at, -1] >= 0:
                yield Similar(rows[at], r[at], np.zeros(top, np.int64), int(kept[at]))
            else:
                yield self._answer(rows[some], r[some], question, kept[at], own)

    def _look_up(
        self, units: Floats, kept: Ints, order: Order, shortlists: Callable[..., Ints], effort: Effort, best: Best
    ) -> None:
        subspace, directions, _ = self._machinery
        whole = units
        if min(kept.tolist()) < units.shape[1]:
            whole = np.array([subspace.completed(unit) for unit in units])
        coordinates = kernels.project(whole, directions)
        for sign in _SIGNS[order]:
            found = shortlists(coordinates if sign > 0 else -coordinates, *effort)
            only = sign if order == "strongest" else 0  # A row on both shortlists is offered once.
            kernels.rerank(self.contents.rows, units, kept, found, only, ORDERS.index(order), best)

    def _answer(self, rows: Ints, r: Floats, question: Question, steps: int, own: int | None) -> Similar:
        """From the best rows at each shift."""
        places = best_places(np.where((rows == own) | (rows < 0), np.nan, r).ravel(), question.order, r.size)
        places = places[np.sort(np.unique(rows.ravel()[places], return_index=True)[1])][: question.top]
        shifts = np.array(question.shifts)[places // rows.shape[1]]
        return Similar(rows.ravel()[places], r.ravel()[places], shifts, int(steps))


def _steps_lacking(units: Floats, kept: Ints, shifts: int) -> list[int]:
    """The most that each query lacks. One at either end counts thrice, as a walk strays that much more past its end."""
    if min(kept.tolist()) == units.shape[1]:
        return [0] * (len(units) // shifts)
    known = ~np.isnan(units)
    lacking = units.shape[1] - kept + 2 * (known.argmax(axis=1) + known[:, ::-1].argmax(axis=1))
    return list(lacking.reshape(-1, shifts).max(axis=1).tolist())
