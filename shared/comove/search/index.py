"""`SearchIndex`: one or more saved indexes, searched as one."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from comove.arrays import Array, Floats, Ints, Singles
from comove.errors import InputError
from comove.kernels import search as kernels
from comove.kernels.search import Best
from comove.prepare import Transform
from comove.search import index_file
from comove.search.calibration import Effort, nothing_yet
from comove.search.quantiser import Scorer
from comove.search.question import (
    ORDERS,
    Order,
    Period,
    Question,
    position_of,
    require_one_query,
    unknown_series,
    variants,
)
from comove.search.scan import Similar, best_places, over_shifts, ranked
from comove.search.subspace import Subspace
from comove.threads import run_ranges, serial_blas

# Beyond this, keeping a sorted list of the best costs more than the scan.
_LONGEST_TOP = 1000
_QUERY_WORK = 200_000
_SIGNS = {"correlated": (1,), "opposed": (-1,), "strongest": (1, -1)}


class _Part:
    """One file."""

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


class SearchIndex:
    """Indexes saved by `build_index`, with the same steps and transform, searched as one.

    Every r is computed from the stored series. The look-up may miss a series: `recall` is the share of the true
    top that it aims to find, and 1 scans everything.

    >>> import tempfile
    >>> from comove import build_index
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = build_index([[1, 8, 0], [2, 6, 5], [3, 4, 1], [4, 2, 2]], f"{folder}/demo.index")
    ...     found = SearchIndex(f"{folder}/demo.index").search(query=[40, 30, 20, 10], top=1)
    >>> found.series.tolist(), found.correlation.round(6).tolist()
    ([1], [1.0])

    It follows Vanderkam, Schonberger, Rowley and Kumar, "Nearest neighbor search in Google Correlate" (2013).
    """

    def __init__(self, path: str | Path, *more: str | Path) -> None:
        paths = (path, *more)
        if len({Path(each).resolve() for each in paths}) < len(paths):
            raise InputError("an index is given twice")
        self._parts = [_Part(each) for each in paths]
        self.parts = [part.contents for part in self._parts]
        self.calendar = first = self.parts[0].calendar
        for other_path, other in zip(more, (part.calendar for part in self.parts[1:]), strict=True):
            if other.transform != first.transform:
                raise InputError(
                    f"{path} has the transform '{first.transform}', but {other_path} has '{other.transform}'"
                )
            if not first.has_steps_of(other):
                raise InputError(
                    f"{path} and {other_path} have different steps or trading hours, so they cannot be searched as one"
                )

    def __len__(self) -> int:
        return sum(len(part.names) for part in self.parts)

    def require_settings(self, transform: Transform, max_gap: int | None) -> None:
        """Refuse settings that ask for something other than what was built."""
        built = self.calendar.transform, self.parts[0].max_gap
        if transform not in ("none", built[0]) or max_gap not in (None, built[1]):
            raise InputError(f"the index was built with transform '{built[0]}' and max_gap {built[1]}, and keeps them")

    def locate(self, name: Any) -> tuple[int, int]:
        """The first part that holds a series, and its row there."""
        for number, part in enumerate(self.parts):
            if (row := position_of(part.names, str(name) if part.names.dtype.kind == "U" else name)) is not None:
                return number, row
        raise unknown_series(name, self.parts[0].names)

    def search(
        self,
        like: Any = None,
        *,
        query: Any = None,
        top: int = 10,
        order: Order = "correlated",
        max_shift: int = 0,
        hold_out: Sequence[Period] = (),
        recall: float = 0.99,
    ) -> Similar:
        """As `find_similar`. `query` has raw values: the index's transform is applied to it."""
        require_one_query(like, query)
        question = Question(top, order, max_shift, hold_out)
        if like is None:
            return self.answer(self.calendar.query(query), question, recall)[0]
        part, row = self.locate(like)
        return self.answer(self.parts[part].rows[row : row + 1].astype(float), question, recall, (part, row))[0]

    def search_many(self, queries: Any, *, recall: float = 0.99, **options: Any) -> list[Similar]:
        """`search` for each column of `queries`, on every core."""
        return self.answer(self.calendar.queries(queries), Question(**options), recall)

    def answer(
        self, queries: Floats, question: Question, recall: float, own: tuple[int, int] = (-1, -1)
    ) -> list[Similar]:
        """The search for each row of transformed values. `own` is the part and row of a series to pass over."""
        if not 0 < recall <= 1:
            raise InputError(f"recall must be above 0 and at most 1, not {recall!r}")
        if not len(queries):
            return []
        units, kept = variants(queries, question, self.calendar)
        answers = [
            part.search(units, kept, question, recall, own[1] if number == own[0] else None)
            for number, part in enumerate(self._parts)
        ]
        return answers[0] if len(answers) == 1 else [_merged(each, question) for each in zip(*answers, strict=True)]


def _merged(answers: Sequence[Similar], question: Question) -> Similar:
    columns: list[Array] = [
        np.concatenate(column) for column in zip(*(each.to_dict().values() for each in answers), strict=True)
    ]
    names, r, shifts = columns
    return ranked(names, r, shifts, question, answers[0].steps, None)
