"""Pairs in an array or a frame, in one call."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Array, Floats, Ints
from comove.base.errors import InputError
from comove.pairs.filters.settings import settings_for
from comove.pairs.matrices import Wanted, as_flags
from comove.pairs.monitor import PairMonitor
from comove.pairs.ragged import ragged_pairs
from comove.pairs.results import PairSummary, Run
from comove.ragged.histories import Histories, has_gaps, least_overlap
from comove.tables.absence import account_for_absences
from comove.tables.lengths import Length, in_steps
from comove.tables.lookup import columns_matching, columns_of_pairs, removal_for, window_for
from comove.tables.results import Result
from comove.tables.table import Table, as_table
from comove.windows.transforms import Transform

Follow = Callable[[Table, Callable[..., Iterator[Run]]], Iterator[Run]]


@dataclass(frozen=True, repr=False)
class FoundPairs(Result):
    """One entry per pair and window. `time`, `a` and `b` are a frame's labels, or positions in an array.

    With `max_lag`, `b` follows `a` by `lag` steps. With `watch`, `watched` has every watched pair in every window,
    as it was given, and with an r of NaN if a member sat out. Without a `window`, each r is over `overlap` steps.
    """

    time: Array
    a: Array
    b: Array
    correlation: Floats
    summary: PairSummary
    lag: Ints | None = None
    watched: "FoundPairs | None" = None
    overlap: Ints | None = None
    zone: str | None = None

    def to_dict(self) -> dict[str, Array]:
        columns = {name: getattr(self, name) for name in ("time", "a", "b", "correlation", "lag", "overlap")}
        return {name: column for name, column in columns.items() if column is not None}


class TablePairs:
    """The pairs of a table, run by run. Settings go by its names. `summary` is whole once `runs` ends."""

    summary: PairSummary

    def __init__(
        self, table: Table, /, watch: Sequence[Sequence[Any]] = (), against: Any = None, **options: Any
    ) -> None:
        options = in_steps(
            table, **{"window": None, "every": 1, "transform": "none", "remove": None, "top": None} | options
        )
        self._table, self._is_whole = table, options["window"] is None
        self._min_overlap = options.pop("min_overlap", None)
        if not self._is_whole and self._min_overlap is not None:
            raise InputError("min_overlap applies without a window; in a window, a series with a hole sits out")
        options["window"], options["every"] = window_for(
            table, options["window"], options["every"], options["transform"], options.get("max_lag", 0)
        )
        self._options: dict[str, Any] = options | {"remove": removal_for(table, options["remove"])}
        self._options["against"] = columns_matching(table, "against", against)
        self.settings, self.top = settings_for(**self._options), options["top"]
        self._wanted = Wanted(options["threshold"], self.top, as_flags(self._options["against"], len(table.names)))
        self.watch = columns_of_pairs(table, watch, "a watched pair")
        least_overlap(self._min_overlap, self.settings.window)

    def runs(self, follow: Follow | None = None) -> Iterator[Run]:
        """`follow` feeds the table to a monitor's `runs`."""
        table, settings = self._table, self.settings
        if self._is_whole and has_gaps(table.values, settings.transform):
            histories = Histories(table, settings, self._min_overlap)
            run, self.summary = ragged_pairs(histories, settings, self._wanted, self.watch, len(table.values) - 1)
            yield run
            return
        monitor = PairMonitor(len(table.names), watch=self.watch.tolist(), steps=len(table.values), **self._options)
        self.summary = monitor.summary
        for run in follow(table, monitor.runs) if follow else monitor.runs(table.values, elapsed=table.elapsed):
            if self._is_whole:
                watched = np.full(len(self.watch), settings.window)
                run = run._replace(overlap=np.full(len(run.a), settings.window), watched_overlap=watched)
            yield run


@checked
def find_pairs(
    data: Any,
    threshold: float | None = None,
    *,
    top: int | None = None,
    window: Length | None = None,
    every: Length = 1,
    transform: Transform = "none",
    min_overlap: Length | None = None,
    against: Any = None,
    remove: Any = None,
    watch: Sequence[Sequence[Any]] = (),
    **options: Any,
) -> FoundPairs:
    """The correlated pairs of an array (steps x series) or a pandas or Polars frame.

    Without `window`, a pair's r is over all the steps that both series have, if there are at least `min_overlap`.
    The other settings are those of `PairMonitor`, but `remove` and `watch` take a frame's names, and `against` also
    shell-style patterns. `remove="series:mean"` is the series that is called "mean".

    >>> find_pairs([[1, None, 0], [2, 6, 5], [3, 4, 1], [4, 2, 2]], threshold=0.9)
    time  a  b  correlation  overlap
    3     0  1  -1           3
    (1 row)
    """
    table = as_table(data)
    options |= {"window": window, "every": every, "transform": transform, "min_overlap": min_overlap}
    search = TablePairs(table, threshold=threshold, top=top, against=against, remove=remove, watch=watch, **options)
    runs = list(search.runs())
    account_for_absences(search.summary.attendance, table)
    run = runs[0] if len(runs) == 1 else Run(*map(np.concatenate, list(zip(*runs, strict=True))[:-2]))
    times, lagged = table.times[run.steps], search.settings.max_lag > 0
    found = FoundPairs(
        np.repeat(times, run.counts),
        table.names[run.a],
        table.names[run.b],
        run.correlation,
        search.summary,
        run.lag if lagged else None,
        overlap=run.overlap,
        zone=table.zone,
    )
    if not len(search.watch):
        return found
    a, b = table.names[np.tile(search.watch.T, len(times))]
    watched = replace(found, time=np.repeat(times, len(search.watch)), a=a, b=b, correlation=run.watched.ravel())
    watched = replace(watched, lag=run.watched_lag.ravel() if lagged else None, overlap=run.watched_overlap)
    return replace(found, watched=watched)
