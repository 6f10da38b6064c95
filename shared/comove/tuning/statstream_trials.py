"""StatStream's parameters, tried on a sample."""

from dataclasses import replace

import numpy as np

from comove.base.arrays import Array, Singles
from comove.pairs.filters import costs
from comove.pairs.filters.parameters import StatStreamParameters
from comove.pairs.filters.settings import PairSettings
from comove.pairs.filters.statstream.vectors import StructuredVectors, basic_window
from comove.pairs.filters.statstream.voting import ballot_for, voting_cost
from comove.tuning.design import Parameter, Point
from comove.tuning.sample import Sample
from comove.tuning.trials import Trial
from comove.windows.settings import SIGNS

_GROUP_SIZES = (1, 2, 3)
_LARGEST_SKETCH = 120


def _twentieths(first: int, last: int, step: int = 1) -> list[float]:
    return [count / 20 for count in range(first, last + 1, step)]


def statstream_vectors(settings: PairSettings) -> Singles:
    parameters = replace(settings.statstream or StatStreamParameters(), sketch_size=_LARGEST_SKETCH)
    return StructuredVectors.of(settings, parameters).expanded


class StatStreamTrials:
    # The coarse values are the published ones. The finer search may go on as far as the defaults.
    factors = (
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
