"""The discords of whole arrays and frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Array, Floats, Ints
from comove.base.errors import InputError, require_count, require_memory
from comove.base.threads import run_tasks, thread_count
from comove.discords.breaks import Breaks
from comove.discords.monitor import BYTES_PER_STEP, DiscordMonitor
from comove.discords.settings import (
    DEFAULT_NOISE_FLOOR,
    checked_gap,
    checked_metric,
    checked_window,
    non_negative,
    require_length,
)
from comove.discords.vote import LEAST_STEPS, VIEWS, search, voted_discords
from comove.tables.lengths import Length, in_steps
from comove.tables.results import Result
from comove.tables.table import Table, as_table
from comove.windows.transforms import Preparer

# A batch is about this many values, but never so few steps that each series' call costs more than its work.
_BATCH_VALUES, _LEAST_BATCH_STEPS = 200_000, 256

Row: TypeAlias = tuple[float, ...]  # The window's last step, and a `Candidate`.


@dataclass(frozen=True, repr=False)
class Discords(Result):
    """A row per discord, in order of `time`, then series, then rank.

    `start` and `neighbor` are 0-based steps. `time` is that of the window's last step. If no length was given,
    `score` has the votes for each discord, and ranks those of different series.
    """

    time: Array
    series: Array
    start: Ints
    start_time: Array
    distance: Floats
    neighbor: Ints
    length: Ints
    score: Floats | None = None
    zone: str | None = None

    def to_dict(self) -> dict[str, Array]:
        return {name: column for name, column in vars(self).items() if name != "zone" and column is not None}


class Batch(NamedTuple):
    """Rows of `Discords`, with positions in place of labels."""

    step: Ints
    series: Ints
    start: Ints
    length: Ints
    score: Floats
    distance: Floats
    neighbor: Ints


@checked
class TableSearch:
    """Searches a table batch by batch, so that a caller need not hold all the rows."""

    def __init__(
        self,
        table: Table,
        length: int | None = None,
        *,
        top: int = 1,
        window: int | None = None,
        noise_floor: float = DEFAULT_NOISE_FLOOR,
        min_deviation: float = 0.0,
        normalize: bool = True,
        epsilon: float = 0.0,
        max_gap: int | None = None,
    ) -> None:
        steps, series = table.values.shape
        self._length, self._sessions = length, None
        least = LEAST_STEPS if length is None else 2 * length
        if length is None:
            require_length(noise_floor, min_deviation, normalize, window=window is not None)
            length = VIEWS[0].length
            if table.elapsed is not None and np.isinf(table.elapsed).any():
                self._sessions = Breaks().follow(table.elapsed, np.empty((steps, 0), np.bool_))
        self._metric = checked_metric(length, noise_floor, min_deviation, normalize)
        require_count("top", top, 1)
        if series == 0:
            raise InputError("there is no series to search")
        if steps < least:
            what = "a search with no length" if self._length is None else f"length {length}"
            raise InputError(f"{what} needs at least {least} steps; there are only {steps}")
        size = checked_window(steps if window is None else window, length, 2)
        if size > steps:
            raise InputError(f"a window needs {size} steps; there are only {steps}")
        self._table, self._values, self._window = table, table.values, window
        self._top, self._epsilon = min(top, size // length), non_negative("epsilon", epsilon)
        self._max_gap = checked_gap(max_gap, length)
        self.values_done = 0
        self.carried = 0
        """Missing values that took the previous value."""
        self.holes: Ints = np.zeros(series, np.int64)
        """For each series, the steps left with no value."""

    def batches(self) -> Iterator[Batch]:
        return self._whole() if self._window is None else self._sliding(self._window)

    def _whole(self) -> Iterator[Batch]:
        steps, series = self._values.shape
        width = max(4 * thread_count(), _BATCH_VALUES // steps)
        for first in range(0, series, width):
            block = self._values[:, first : first + width]
            columns = self._prepare(Preparer(block.shape[1], "none", self._max_gap), block, first)
            yield _as_batch(run_tasks(self._search, columns, work=block.size * steps), first)

    def _sliding(self, window: int) -> Iterator[Batch]:
        series = self._values.shape[1]
        require_memory(f"{series:,} windows of {window:,} steps", series * window * BYTES_PER_STEP)
        metric = self._metric
        new_monitor = partial(
            DiscordMonitor,
            top=self._top,
            noise_floor=metric.noise_floor,
            min_deviation=metric.min_deviation,
            normalize=metric.normalize,
            epsilon=self._epsilon,
            max_gap=0,
        )
        monitors = [new_monitor(metric.length, window) for _ in range(series)]
        preparer = Preparer(series, "none", self._max_gap)
        height = max(_LEAST_BATCH_STEPS, _BATCH_VALUES // series)
        for block, _ in self._table.blocks(height):
            tasks = list(zip(monitors, self._prepare(preparer, block, 0), strict=True))
            yield _as_batch(run_tasks(self._slide, tasks, block.size * window), 0)

    def _prepare(self, preparer: Preparer, block: Floats, first_series: int) -> list[Floats]:
        """The block's columns, with their gaps filled and counted."""
        carried_before = int(preparer.carried.sum())
        prepared = preparer.apply(block)
        self.carried += int(preparer.carried.sum()) - carried_before
        self.holes[first_series : first_series + block.shape[1]] += np.isnan(prepared).sum(axis=0)
        self.values_done += block.size
        return list(prepared.T)

    def _search(self, values: Floats) -> list[Row]:
        if self._length is None:
            found = voted_discords(values, self._sessions, self._top, self._epsilon)
        else:
            found = search(values, self._metric, self._top, self._epsilon)
        return [(len(values) - 1, *each) for each in found]

    def _slide(self, task: tuple[DiscordMonitor, Floats]) -> list[Row]:
        return [(*each, self._metric.length, 0) for each in task[0].update(task[1])]


def _as_batch(found: list[list[Row]], first_series: int) -> Batch:
    series = first_series + np.repeat(np.arange(len(found)), [len(discords) for discords in found])
    rows = np.array([discord for discords in found for discord in discords], np.float64).reshape(-1, 6)
    order = np.argsort(rows[:, 0], kind="stable")
    step, start, neighbor, length = rows[order][:, [0, 1, 3, 4]].T.astype(np.int64)
    return Batch(step, series[order], start, length, rows[order, 5], rows[order, 2], neighbor)


@checked
def find_discords(
    data: Any, length: Length | None = None, *, top: int = 1, window: Length | None = None, **options: Any
) -> Discords:
    """The `top` discords, none overlapping another, of each series in an array or a frame.

    With no `length`, searches at lengths from 4 to 512 vote. With a `length` and a `window`, it slides, and a series
    has rows whenever its discords change. A series whose holes leave no subsequence with a neighbour has no rows.
    `options` are those of `DiscordMonitor`.

    >>> import numpy as np
    >>> values = np.sin(np.arange(1000) / 5)
    >>> values[800:810] = 0
    >>> [770 < int(find_discords(values, length).start[0]) < 810 for length in (None, 30)]
    [True, True]

    Discords are from Keogh, Lin and Fu, "HOT SAX: Efficiently Finding the Most Unusual Time Series
    Subsequence", ICDM 2005.
    """
    table = as_table(data)
    batches = TableSearch(table, top=top, **in_steps(table, length=length, window=window, **options)).batches()
    step, series, start, lengths, score, distance, neighbor = map(np.concatenate, zip(*batches, strict=True))
    labels = table.times[step], table.names[series]
    votes = score if length is None else None
    return Discords(*labels, start, table.times[start], distance, neighbor, lengths, votes, table.zone)
