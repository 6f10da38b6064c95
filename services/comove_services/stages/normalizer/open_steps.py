"""The ticks of open steps. Each batch is kept in order of steps, so closing a step touches only its own ticks."""

from typing import NamedTuple

import numpy as np

from comove.base.arrays import Ints
from comove.tables.steps import Aggregate, Grid, Ticks, condensed

_MOST_BATCHES = 4096


class _Batch(NamedTuple):
    """`ticks` has `counts` ticks of each of the steps `numbers`, in turn."""

    ticks: Ticks
    numbers: Ints
    counts: Ints


class OpenSteps:
    """`count` is the number of ticks, and `first` that of the earliest step."""

    def __init__(self, grid: Grid, aggregate: Aggregate, ticks: Ticks) -> None:
        self._grid, self._aggregate = grid, aggregate
        self.replace(ticks)

    def replace(self, ticks: Ticks) -> None:
        self._batches: list[_Batch] = []
        self.count = 0
        self.first: int | None = None
        self.add(ticks)
        self._least_count = self.count

    @property
    def parts(self) -> list[Ticks]:
        return [batch.ticks for batch in self._batches]

    def add(self, ticks: Ticks) -> None:
        if not len(numbers := self._grid.numbers(ticks.times)):
            return
        if (numbers[1:] < numbers[:-1]).any():
            order = np.argsort(numbers, kind="stable")
            ticks, numbers = ticks.select(order), numbers[order]
        ends = np.append(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1, len(numbers))
        self._batches.append(_Batch(ticks, numbers[ends - 1], np.diff(ends, prepend=0)))
        self.count += len(numbers)
        self.first = int(numbers[0] if self.first is None else min(self.first, numbers[0]))

    def condense(self, slack: int) -> None:
        """Once the ticks have doubled and grown by `slack`, keep only one per stream and step."""
        if self.count > 2 * self._least_count + slack or len(self._batches) > _MOST_BATCHES:
            self.replace(condensed(Ticks.joined(self.parts), self._grid, self._aggregate))

    def numbers(self) -> Ints:
        """The steps that have a tick."""
        return np.unique(np.concatenate([batch.numbers for batch in self._batches]))

    def take(self, numbers: Ints) -> tuple[Ticks, Ints]:
        """The ticks of these steps, which are the earliest, and each one's place among them."""
        taken, rows, kept = [], [], []
        for batch in self._batches:
            if batch.numbers[0] <= numbers[-1]:
                steps = np.searchsorted(batch.numbers, numbers[-1], "right")
                rows.append(np.repeat(np.searchsorted(numbers, batch.numbers[:steps]), batch.counts[:steps]))
                taken.append(batch.ticks.select(slice(len(rows[-1]))))
                rest = batch.ticks.select(slice(len(rows[-1]), None))
                # A few ticks that are far ahead must not keep their whole batch in memory.
                rest = Ticks.joined([rest]) if 0 < len(rest.times) <= len(rows[-1]) else rest
                batch = _Batch(rest, batch.numbers[steps:], batch.counts[steps:])
            if len(batch.numbers):
                kept.append(batch)
        self._batches, self.first = kept, min((int(batch.numbers[0]) for batch in kept), default=None)
        self.count = self._least_count = self.count - sum(map(len, rows))
        return Ticks.joined(taken), np.concatenate(rows)
