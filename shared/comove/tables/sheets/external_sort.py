"""Rows that come in any order, and leave in time order, in pieces."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from comove.base.arrays import Array
from comove.tables.sheets.spill import SpillFile, piece_height

_MARKS_PER_PIECE = 64


class ExternalSort:
    """A merge sort. Rows are given as columns, of which the first is time. Rows of equal time keep their order."""

    def __init__(self, scratch: Path | None) -> None:
        self.spills, self._scratch = list[SpillFile](), scratch
        self.came_in_order = True
        self._runs: list[tuple[int, int, Array]] = []
        self._marks: list[Array] = []

    def __len__(self) -> int:
        return len(self.spills[0]) if self.spills else 0

    @property
    def _height(self) -> int:
        return piece_height(sum(spill.width for spill in self.spills))

    def add(self, columns: Sequence[Array], as_they_come: bool = False) -> None:
        self.spills = self.spills or [SpillFile(self._scratch) for _ in columns]
        if not as_they_come and (columns[0][1:] < columns[0][:-1]).any():
            order = np.argsort(columns[0], kind="stable")
            columns, self.came_in_order = tuple(column[order] for column in columns), False
        times, start = columns[0], len(self)
        if not len(times) and start:
            return
        for spill, column in zip(self.spills, columns, strict=True):
            spill.append(column)
        if not len(times):
            return
        if self._runs and times[0] < self._runs[-1][2][1] and not as_they_come:
            self.came_in_order = False
        # Each run is sampled from another offset, or runs that cover the same times would leave the same gaps.
        stride = max(1, self._height // _MARKS_PER_PIECE)
        self._marks.append(times[int(len(self._runs) * 0.618 % 1 * stride) :: stride].copy())
        self._runs.append((start, len(self), times[[0, -1]]))

    def in_order(self, columns: int | None = None) -> Iterator[tuple[Array, ...]]:
        """Pieces of all the columns, or of the first few."""
        spills = self.spills[:columns]
        if self.came_in_order:
            yield from zip(*(spill.pieces(self._height) for spill in spills), strict=True)
            return
        starts, ends, spans = (np.array(column) for column in zip(*self._runs, strict=True))
        marks = min(_MARKS_PER_PIECE, self._height)
        cuts = np.sort(np.concatenate(self._marks))[marks::marks]
        for cut in np.unique(np.append(cuts, spans.max())):
            slices = []
            for run in np.flatnonzero((starts < ends) & (spans[:, 0] <= cut)):
                stop = ends[run] if spans[run, 1] <= cut else self._after(cut, starts[run], ends[run])
                slices.append((starts[run], stop))
                starts[run] = stop
            piece = [np.concatenate([spill.read(*rows) for rows in slices]) for spill in spills]
            order = np.argsort(piece[0], kind="stable")
            yield tuple(column[order] for column in piece)

    def _after(self, time: Array, start: int, stop: int) -> int:
        return start + int(self.spills[0].whole()[start:stop].searchsorted(time, "right"))
