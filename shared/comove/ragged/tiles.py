"""The r of many pairs over the steps that each shares, a tile at a time.

With holes set to 0, one product gives every pair's sum of products. Each series' sum and sum of squares over its
partner's steps come from running totals, at a cost for each run of steps. Series with the same steps have one mask.
A pair whose shared steps hold next to none of a series' variance is computed again from its values.
So is every pair of ranks, which depend on the steps shared.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.base.errors import require_memory
from comove.base.threads import run_ranges, run_tasks, serial_blas
from comove.kernels.ragged import overlaps as kernels
from comove.ragged.histories import Histories, standardised

Result = TypeVar("Result")

_BAND = 512
_ALL = slice(None)
_LEAST_REST = 1e-12


class Band:
    """Some series of one table, over some of its steps."""

    def __init__(self, histories: Histories, columns: Ints, steps: slice) -> None:
        self.columns, self.rows, self.ranked = columns, histories.rows(columns, steps), histories.ranked
        self.units, present = standardised(self.rows), ~np.isnan(self.rows)
        differs = np.append(True, (present[1:] != present[:-1]).any(axis=1))
        self.masks, self.mask_of = present[differs].astype(np.float64), np.cumsum(differs, dtype=np.uint64) - 1
        is_edge = np.diff(present[differs], prepend=False, append=False)
        self._runs = np.flatnonzero(is_edge) % is_edge.shape[1], is_edge.sum(axis=1).cumsum()

    def sums_of(self, other: "Band") -> Floats:
        """Those of `other`'s series, and then of their squares, over each mask of this band."""
        return kernels.masked_sums(other.units, *self._runs)


class Tile:
    """`r` is NaN for a pair that shares too few steps, or in which a series is constant over them."""

    def __init__(self, left: Band, right: Band, min_overlap: int, diagonal: bool) -> None:
        self.a, self.b, self._left, self._right = left.columns, right.columns, left, right
        self.r: Floats = left.units @ right.units.T
        self._counts = left.masks @ right.masks.T
        sums = kernels.Sums(
            right.sums_of(left).T.copy(), left.sums_of(right), self._counts, left.mask_of, right.mask_of
        )
        self.short, unsettled = kernels.finish(self.r, sums, min_overlap, diagonal)
        if unsettled or left.ranked:
            self.recompute(*np.nonzero(~np.isnan(self.r) if left.ranked else np.isinf(self.r)))

    def recompute(self, rows: Ints, columns: Ints) -> None:
        if len(rows):
            pairs = self._left.rows, rows.copy(), self._right.rows, columns.copy()
            self.r[rows, columns], _ = _correlate(*pairs, self._left.ranked)

    def overlap(self, rows: Ints, columns: Ints) -> Ints:
        return np.asarray(self._counts[self._left.mask_of[rows], self._right.mask_of[columns]], np.int64)


def _correlate(left: Floats, a: Ints, right: Floats, b: Ints, ranked: bool) -> tuple[Floats, Ints]:
    if ranked:
        return kernels.correlate_ranks(left, a, right, b, (left.argsort(), right.argsort()))
    return kernels.correlate_pairs(left, a, right, b)


class Pairing(NamedTuple):
    """The steps of the first and of the second series that are compared."""

    first: slice = _ALL
    second: slice = _ALL

    @classmethod
    def at(cls, lag: int, max_lag: int) -> "Pairing":
        """The second follows the first by `lag` steps. As in a monitor, the one that follows has the latest steps."""
        latest, earlier = slice(max_lag, None), slice(max_lag - abs(lag), -abs(lag) or None)
        return cls(earlier, latest) if lag > 0 else cls(latest, earlier)


_IN_STEP = Pairing()


def for_each_tile(
    visit: Callable[[Tile], Result],
    histories: Histories,
    others: Histories | None = None,
    pairing: Pairing = _IN_STEP,
    complete_too: bool = False,
) -> list[Result]:
    """`visit` of the tiles that hold each pair with a partial series once; or each pair, if `complete_too`.

    With `others`, the pairs are all those between the two sets. The attendance learns how many were too short.
    """
    across = others or histories
    rows, columns = _bands_of(histories), _bands_of(across, others is not None or complete_too)
    steps, width = len(histories.values), sum(map(len, columns))
    require_memory(f"comparing {width:,} series with gaps over {steps:,} steps", 24 * width * steps)
    bands = run_tasks(lambda some: Band(across, some, pairing.second), columns, 20 * width * steps)

    def visit_band(index: int) -> list[tuple[Result, int]]:
        within = others is None and index < len(bands)
        shared = within and pairing.first == pairing.second
        left = bands[index] if shared else Band(histories, rows[index], pairing.first)
        tiles = (
            Tile(left, right, histories.min_overlap, within and right is bands[index])
            for right in bands[index * within :]
        )
        return [(visit(tile), tile.short) for tile in tiles]

    with serial_blas():
        work = len(histories.active) * (width + 100) * (steps + 50) / 8
        visited = [each for band in run_tasks(visit_band, range(len(rows) if bands else 0), work) for each in band]
    if pairing.first == pairing.second:
        across.attendance.short_pairs = sum(short for _, short in visited)
    return [result for result, _ in visited]


def _bands_of(histories: Histories, complete_too: bool = True) -> list[Ints]:
    groups = [histories.in_order_of_span(histories.partial)] + [histories.complete] * complete_too
    return [band for group in groups if len(group) for band in np.array_split(group, -(-len(group) // _BAND))]


def correlate_pairs(histories: Histories, a: Ints, b: Ints, pairing: Pairing = _IN_STEP) -> tuple[Floats, Ints]:
    """r and overlap of each `a` with its `b`, from their values. r is NaN as in a tile, or if either sits out."""

    def correlate(start: int, stop: int) -> tuple[Floats, Ints]:
        places = np.arange(stop - start)
        left, right = histories.rows(a[start:stop], pairing.first), histories.rows(b[start:stop], pairing.second)
        return _correlate(left, places, right, places, histories.ranked)

    r, overlap = map(
        np.concatenate, zip(*run_ranges(correlate, len(a), 20 * len(a) * len(histories.values)), strict=True)
    )
    r[(overlap < histories.min_overlap) | ~np.isin(a, histories.active) | ~np.isin(b, histories.active)] = np.nan
    return r, overlap


def without_worst_step(histories: Histories, a: Ints, b: Ints, signs: Floats, pairing: Pairing) -> Floats:
    """The least that each pair's r, times its sign, becomes when one step is left out."""

    def weakest(start: int) -> Floats:
        some = slice(start, start + _BAND)
        left, right = histories.rows(a[some], pairing.first), histories.rows(b[some], pairing.second)
        lacking, places = np.isnan(left) | np.isnan(right), np.arange(len(left))
        for row in range(len(left) * histories.ranked):
            ranks = np.empty((2, left.shape[1]))
            kernels.rank_pair(left[row], left[row].argsort(), right[row], right[row].argsort(), ranks)
            left[row], right[row] = np.where(lacking[row], np.nan, ranks)
        x, y = (standardised(np.where(lacking, np.nan, rows)) for rows in (left, right))
        weight = 1 + 1 / (np.count_nonzero(~lacking, axis=1, keepdims=True) - 1)
        x_rest, y_rest = ((1 - weight * each**2).clip(_LEAST_REST) for each in (x, y))
        r = signs[some, None] * (np.vecdot(x, y)[:, None] - weight * x * y) / np.sqrt(x_rest * y_rest)
        # That is imprecise for a step that holds nearly all of a series, so those are tried too.
        suspects = np.where(lacking, np.inf, r).argmin(axis=1), x_rest.argmin(axis=1), y_rest.argmin(axis=1)
        steps = np.arange(left.shape[1])
        trials = (np.where(steps == step[:, None], np.nan, left) for step in suspects)
        rest = [kernels.correlate_pairs(rows, places, right, places)[0] for rows in trials]
        return np.asarray(np.min(signs[some] * rest, axis=0))

    return np.concatenate(
        [np.empty(0), *run_tasks(weakest, range(0, len(a), _BAND), 50 * len(a) * len(histories.values))]
    )


def count_short_pairs(histories: Histories) -> int:
    """The pairs that share too few steps, for a caller that needs no r."""
    if len(histories.partial):
        for_each_tile(lambda _: None, histories)
    return histories.attendance.short_pairs
