"""A filter's parameters, tried on a sample."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from comove.base.arrays import Array, Flags, Ints, Singles
from comove.kernels.pairs.sign_grid import BITS, WORDS
from comove.pairs.filters import costs
from comove.pairs.filters.parameters import MOST_CELL_BITS, GridParameters, StatStreamParameters
from comove.pairs.filters.settings import PairSettings
from comove.pairs.filters.sign_grid import GridShape, SignGrid, half_cut, layout
from comove.pairs.filters.sketch import random_basis, signs_of
from comove.pairs.filters.statstream.vectors import StructuredVectors, basic_window
from comove.pairs.filters.statstream.voting import ballot_for, voting_cost
from comove.tuning.design import Parameter, Point
from comove.tuning.sample import Sample
from comove.windows.settings import SIGNS

_GRIDS = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 192)
_GROUP_SIZES = (1, 2, 3)
_LARGEST_SKETCH = 120


class Trial(NamedTuple):
    """Which sampled pairs become candidates, and the filter's nanoseconds for one window of all the series."""

    candidates: Flags
    cost: float


class Trials(Protocol):
    """Predicts a filter's decisions on one sample, for any parameters, without running it."""

    @property
    def ranges(self) -> Sequence[Parameter]: ...

    def settings_at(self, point: Point) -> PairSettings: ...

    def run(self, point: Point) -> Trial: ...


def grid_vectors(settings: PairSettings) -> Singles:
    return random_basis(settings.window)


class GridTrials:
    # The last is the cut, in deviations above the bits in which a pair at the threshold differs on average.
    ranges = (
        Parameter((1, 6, 8, 10, 12, 14, 16), range(1, MOST_CELL_BITS + 1)),
        Parameter((4, 8, 16, 32, 64, 128), _GRIDS),
        Parameter(range(-1, 6), [quarters / 4 for quarters in range(-12, 25)]),
    )

    def __init__(self, settings: PairSettings, sample: Sample) -> None:
        self._settings = settings
        self._sample = sample
        differing = signs_of(sample.first) ^ signs_of(sample.second)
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


def _twentieths(first: int, last: int, step: int = 1) -> list[float]:
    return [count / 20 for count in range(first, last + 1, step)]


def statstream_vectors(settings: PairSettings) -> Singles:
    parameters = replace(settings.statstream or StatStreamParameters(), sketch_size=_LARGEST_SKETCH)
    return StructuredVectors.of(settings, parameters).expanded


class StatStreamTrials:
    # The coarse values are the published ones. The finer search may go on as far as the defaults.
    ranges = (
        Parameter((30, 36, 40, 60), (30, 36, 40, 48, 60, 90, _LARGEST_SKETCH)),
        Parameter(_GROUP_SIZES, _GROUP_SIZES),
        Parameter(_twentieths(2, 26, 2), _twentieths(2, 32)),
        Parameter(_twentieths(2, 20, 2), _twentieths(1, 20)),
    )

    def __init__(self, settings: PairSettings, sample: Sample) -> None:
        self._settings = settings
        self._sample = sample
        self._base = settings.statstream or StatStreamParameters()
        signs = [SIGNS[settings.sign]] if SIGNS[settings.sign] else [1, -1]
        squares = np.array([(sample.first - sign * sample.second).T ** 2 for sign in signs])
        # By group size: signs x groups x pairs.
        self._squares = {
            size: squares.reshape(len(signs), -1, size, len(sample.strata)).sum(axis=2) for size in _GROUP_SIZES
        }
        self._widest = {size: np.sqrt(squares[:, :size].max(axis=1)) for size in _GROUP_SIZES}
        self._weights = sample.weights[sample.strata]
        self._votes: dict[Point, Array] = {}

    def settings_at(self, point: Point) -> PairSettings:
        return replace(self._settings, statstream=self._parameters(point))

    def _parameters(self, point: Point) -> StatStreamParameters:
        size, group_size, distance_factor, vote_share = point
        return replace(
            self._base,
            sketch_size=size - size % group_size,
            group_size=group_size,
            distance_factor=distance_factor,
            vote_share=vote_share,
            basic_window=basic_window(self._settings, self._base),
        )

    def run(self, point: Point) -> Trial:
        settings, sample, parameters = self._settings, self._sample, self._parameters(point)
        ballot = ballot_for(settings, parameters)
        grids = parameters.groups, parameters.group_size, ballot.radius
        if grids not in self._votes:
            close = self._squares[parameters.group_size][:, : parameters.groups] <= ballot.radius**2
            self._votes[grids] = close.sum(axis=1, dtype=np.uint8).max(axis=0)
        # Cells reach half a side beyond the radius, on average.
        neighbors = np.mean((self._widest[parameters.group_size] <= ballot.radius + ballot.side / 2) @ self._weights)
        voting = sample.pairs * parameters.groups * voting_cost(ballot, float(neighbors))
        length = basic_window(settings, parameters)
        updating = length * costs.MULTIPLY + settings.window // length * costs.RUNNING_SUM
        return Trial(self._votes[grids] >= ballot.votes, voting + sample.series * parameters.sketch_size * updating)
