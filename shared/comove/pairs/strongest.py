"""Each series' strongest partners."""

from collections.abc import Iterator

import numpy as np

from comove.base.arrays import Array, Floats, Ints, Singles
from comove.base.threads import serial_blas
from comove.kernels.pairs import strongest as kernels
from comove.pairs.filters.settings import PairSettings
from comove.windows.products import float32_error, for_each_tile
from comove.windows.settings import SIGNS

_DOUBTFUL_AT_ONCE = 256


class _Leaders:
    """For each row, the columns of its strongest entries so far, and then -1."""

    def __init__(self, settings: PairSettings, rows: int, count: int, least: float = -2.0) -> None:
        self._sign = SIGNS[settings.sign]
        self.sizes, self.columns = np.full((rows, count), least), np.full((rows, count), -1)

    def offer(self, tile: Array, top: int, left: int) -> None:
        kernels.offer(np.ascontiguousarray(tile), self._sign, left, self.sizes[top:], self.columns[top:])


def strongest_columns(tile: Floats, settings: PairSettings, top: int, least: float = -2.0) -> tuple[Ints, Ints]:
    """The row and column of each row's `top` entries that are stronger than `least`, strongest first."""
    leaders = _Leaders(settings, len(tile), max(1, min(top, tile.shape[1])), least)
    leaders.offer(tile, 0, 0)
    return np.nonzero(leaders.columns >= 0)[0], leaders.columns[leaders.columns >= 0]


def best_of_each(series: Ints, partners: Ints, strengths: Floats, top: int) -> Ints:
    """The places of each series' `top` pairs, series by series and strongest first. Of equals, the earlier partner."""
    order = np.lexsort((partners, -strengths, series))
    return order[np.arange(len(order)) - np.searchsorted(series[order], series[order]) < top]


def contenders(rows: Floats, columns: Floats | None, settings: PairSettings, top: int) -> Iterator[tuple[Ints, Ints]]:
    """By a float32 product, the rows and columns that may be among each row's `top`. A row is in one part only.

    Without `columns`, the rows are paired among themselves, and each product is taken once.
    """
    ours, theirs = rows.astype(np.float32), None if columns is None else columns.astype(np.float32)
    others = ours if theirs is None else theirs
    top = min(top, len(others))

    def visit(leaders: _Leaders, tile: Singles, first_row: int, first_column: int) -> None:
        if theirs is None and first_row == first_column:
            np.fill_diagonal(tile, np.nan)
        elif theirs is None:
            leaders.offer(tile.T, first_column, first_row)
        leaders.offer(tile, first_row, first_column)

    states = for_each_tile(visit, ours, theirs, lambda: _Leaders(settings, len(ours), top + 1))
    sizes, found = np.hstack([each.sizes for each in states]), np.hstack([each.columns for each in states])
    order = np.argsort(-sizes, axis=1)[:, : top + 1]
    sizes, found = np.take_along_axis(sizes, order, 1), np.take_along_axis(found, order, 1)
    floors = sizes[:, top - 1] - 2 * float32_error(settings.window)
    is_close = (found[:, top] >= 0) & (sizes[:, top] >= floors)
    row, place = np.nonzero((found[:, :top] >= 0) & ~is_close[:, None])
    yield row, found[row, place]
    close = np.flatnonzero(is_close)
    for some in np.split(close, range(_DOUBTFUL_AT_ONCE, len(close), _DOUBTFUL_AT_ONCE)):
        with serial_blas():
            row, column = np.nonzero(settings.strength(ours[some] @ others.T) >= floors[some, None])
        kept = (some[row] != column) | (theirs is not None)
        yield some[row[kept]], column[kept]
