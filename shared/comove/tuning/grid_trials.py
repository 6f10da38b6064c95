"""The sign grid's parameters, tried on a sample."""

import math
from dataclasses import replace

import numpy as np

from comove.base.arrays import Ints, Singles
from comove.kernels.pairs.sign_grid import BITS, WORDS
from comove.pairs.filters import costs
from comove.pairs.filters.parameters import MOST_CELL_BITS, GridParameters
from comove.pairs.filters.settings import PairSettings
from comove.pairs.filters.sign_grid import GridShape, SignGrid, half_cut, layout
from comove.pairs.filters.sketch import random_basis
from comove.tuning.design import Parameter, Point
from comove.tuning.sample import Sample
from comove.tuning.trials import Trial
from comove.windows.settings import SIGNS

_GRIDS = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 192)


def grid_vectors(settings: PairSettings) -> Singles:
    return random_basis(settings.window)


class GridTrials:
    # The last is the cut, in deviations above the bits in which a pair at the threshold differs on average.
    factors = (
        Parameter((1, 6, 8, 10, 12, 14, 16), range(1, MOST_CELL_BITS + 1)),
        Parameter((4, 8, 16, 32, 64, 128), _GRIDS),
        Parameter(range(-1, 6), [quarters / 4 for quarters in range(-12, 25)]),
    )

    def __init__(self, settings: PairSettings, sample: Sample) -> None:
        self._settings = settings
        self._sample = sample
        differing = np.packbits((sample.first < 0) != (sample.second < 0), axis=1).view(np.uint64)
        distances = np.bitwise_count(differing).sum(axis=1, dtype=np.int64)
        self._shares = np.bincount(distances, sample.weights[sample.strata], BITS + 1).astype(np.float64)
        sign = SIGNS[settings.sign]
        opposed = np.full(len(distances), sign < 0) if sign else distances > BITS // 2
        self._differing = np.where(opposed[:, None], ~differing, differing).T.copy()
        counts = np.bitwise_count(self._differing)
        self._half, self._whole = counts[: WORDS // 2].sum(axis=0), counts.sum(axis=0)
        self._first_meetings = {1: np.zeros(len(distances), np.int64)}

    def settings_at(self, point: Point) -> PairSettings:
        return replace(self._settings, grid=self._parameters(point))

    def _parameters(self, point: Point) -> GridParameters:
        cell_bits, grids, deviations = point
        chance = math.acos(min(self._settings.threshold, 0.999)) / math.pi
        cut = round(BITS * chance + deviations * math.sqrt(BITS * chance * (1 - chance)))
        return GridParameters(
            cell_bits=cell_bits, grids=grids if cell_bits > 1 else 1, differing_bits=max(0, min(cut, BITS // 2))
        )

    def run(self, point: Point) -> Trial:
        settings, series, grid = self.settings_at(point), round(self._sample.series), self._parameters(point)
        close = (self._whole <= grid.differing_bits) & (self._half <= half_cut(grid.differing_bits))
        depth = settings.every if settings.slides else settings.window
        sketching = series * BITS * (depth * costs.MULTIPLY + costs.SCAN + costs.RUNNING_SUM)
        matching = SignGrid(settings).cheapest(self._shares, series)[1]
        return Trial(close & (self._first_meeting(grid.cell_bits) < grid.grids), sketching + matching)

    def _first_meeting(self, cell_bits: int) -> Ints:
        """The first grid in which each pair shares a cell. Fewer grids are always the first of more."""
        if cell_bits not in self._first_meetings:
            first = np.full(len(self._whole), _GRIDS[-1])
            apart, differing = np.arange(len(first)), self._differing
            for grid, mask in enumerate(layout(GridShape(cell_bits, _GRIDS[-1]))[1]):
                met = np.bitwise_or.reduce(differing & mask[:, None]) == 0
                first[apart[met]] = np.minimum(first[apart[met]], grid)
                if grid % 16 == 7:
                    waiting = first[apart] > grid
                    apart, differing = apart[waiting], np.ascontiguousarray(differing[:, waiting])
            self._first_meetings[cell_bits] = first
        return self._first_meetings[cell_bits]
