"""`SearchIndex`: one or more saved indexes, searched as one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Array, Floats
from comove.base.errors import InputError
from comove.search.part import Part
from comove.search.question import Order, Period, Question, require_one_query, variants
from comove.search.scan import Similar, ranked
from comove.tables.lengths import Length, in_steps, steps_of
from comove.tables.lookup import position_of, unknown_series
from comove.tables.table import Table
from comove.windows.transforms import Transform


@checked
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
        self._parts = [Part(each) for each in paths]
        self.parts = [part.contents for part in self._parts]
        self.calendar = first = self.parts[0].calendar
        opens = None if first.elapsed is None else np.isinf(first.elapsed)
        self._steps = Table(np.empty((len(first.times), 0)), np.empty(0), first.times, first.zone, opens).timed()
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

    def require_settings(self, transform: Transform, max_gap: Length | None) -> None:
        """Refuse settings that ask for something other than what was built."""
        [max_gap] = steps_of(self._steps, max_gap=max_gap)
        built = self.calendar.transform, self.parts[0].max_gap
        if transform not in ("none", built[0]) or max_gap not in (None, built[1]):
            raise InputError(f"the index was built with transform '{built[0]}' and max_gap {built[1]}, and keeps them")

    def locate(self, name: Any) -> tuple[int, int]:
        """The first part that holds a series, and its row there."""
        for number, part in enumerate(self.parts):
            if (row := position_of(part.names, name)) is not None:
                self._parts[number].require_whole(np.array([row]))
                return number, row
        raise unknown_series(name, self.parts[0].names)

    @checked
    def search(
        self,
        like: Any = None,
        *,
        query: Any = None,
        top: int = 10,
        order: Order = "correlated",
        max_shift: Length = 0,
        hold_out: Sequence[Period] = (),
        recall: float = 0.99,
    ) -> Similar:
        """As `find_similar`. `query` has raw values: the index's transform is applied to it."""
        require_one_query(like, query)
        question = Question(top, order, hold_out=hold_out, **in_steps(self._steps, max_shift=max_shift))
        if like is None:
            return self.answer(self.calendar.query(query), question, recall)[0]
        part, row = self.locate(like)
        return self.answer(self.parts[part].rows[row : row + 1].astype(float), question, recall, (part, row))[0]

    @checked
    def search_many(self, queries: Any, *, recall: float = 0.99, **options: Any) -> list[Similar]:
        """`search` for each column of `queries`, on every core."""
        return self.answer(self.calendar.queries(queries), Question(**in_steps(self._steps, **options)), recall)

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
