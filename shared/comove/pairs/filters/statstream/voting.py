"""The `statstream` filter: a pair is a candidate if its sketches are close in enough groups of coordinates."""

import math

import numpy as np

from comove.base.arrays import Ints, Singles
from comove.base.threads import run_tasks
from comove.kernels.pairs.voting import AXES, Ballot, elect, fill_grids
from comove.pairs.filters.parameters import StatStreamParameters
from comove.pairs.filters.proposal import Proposal, Request
from comove.pairs.filters.settings import PairSettings
from comove.pairs.filters.statstream.sketches import StructuredSketcher
from comove.pairs.filters.statstream.vectors import StructuredVectors
from comove.windows.keys import NO_KEYS, joined, renumbered
from comove.windows.settings import SIGNS
from comove.windows.window import Window

# Float32 rounding parts the sketches even of copies.
_LEAST_DISTANCE = 1e-3
# Coordinates have variance 1, so a grid this wide holds nearly all of them.
_WIDTH = 6.0
_MOST_CELLS = 4096
# Where more pairs than this would share neighbouring cells, one cell is faster: its loop is vectorised.
_CROWDED = 0.12
# On the scale of `costs`: a pair in a lone cell, finding a row's cells (per pair), and a pair in those cells.
_COMPARISON, _VISIT, _MEETING = 0.15, 0.07, 0.7
_LEAST_BAND, _MOST_BAND = 512, 4096


def votes_needed(parameters: StatStreamParameters, recall: float) -> int:
    """Without a `vote_share`, the most votes that a pair at the threshold gets with chance `recall`, on any data.

    A group's mean square difference estimates the squared distance without bias, whatever the vectors and the
    data. So by Markov's inequality it fails to vote with chance `1 / distance_factor**2` at most, and groups
    are independent. A normal approximation would ask for more votes, and miss pairs of sparse series.
    """
    groups = parameters.groups
    if parameters.vote_share is not None:
        return max(1, math.ceil(parameters.vote_share * groups - 1e-9))
    failing = parameters.distance_factor**-2
    chances = np.ones(1)
    for _ in range(groups):
        chances = np.convolve(chances, [failing, 1 - failing])
    return min(groups, int(np.searchsorted(np.cumsum(chances), 1 - recall, side="right")))


def ballot_for(settings: PairSettings, parameters: StatStreamParameters) -> Ballot:
    axes = parameters.group_size
    distance = max(_LEAST_DISTANCE, math.sqrt(2 * (1 - settings.threshold)))
    radius = parameters.distance_factor * distance * math.sqrt(axes)
    side = max(radius, _WIDTH / _MOST_CELLS ** (1 / axes))
    crowded = math.erf((radius + side / 2) / 2) ** axes > _CROWDED
    along = 1 if crowded else math.ceil(_WIDTH / side)
    cells = (along if axes > 2 else 1, along if axes > 1 else 1, along)
    return Ballot(radius, votes_needed(parameters, settings.recall), SIGNS[settings.sign], side, cells)


def voting_cost(ballot: Ballot, neighbors: float) -> float:
    """Nanoseconds for one pair in one grid, if a share `neighbors` of pairs lie in neighbouring cells."""
    one_sign = _COMPARISON if ballot.cells[-1] == 1 else _VISIT + neighbors * _MEETING
    return one_sign * (1 if ballot.sign else 2)


def vote(sketches: Singles, ids: Ints, group_size: int, ballot: Ballot) -> Proposal:
    """The pairs of rows that get enough votes, as keys of `ids`, which ascend."""
    count, groups = len(sketches), sketches.shape[1] // group_size
    if count < 2:
        return Proposal(NO_KEYS)
    points = np.zeros((count, groups, AXES), np.float32)
    points[:, :, AXES - group_size :] = sketches.reshape(count, groups, group_size)
    # Each band of rows gets grids of its own, which stay in cache while every earlier row visits them.
    band = _LEAST_BAND if ballot.cells[-1] == 1 else min(_MOST_BAND, max(_LEAST_BAND, count // 4))

    def elect_band(start: int) -> tuple[Ints, float, int]:
        grids = fill_grids(np.ascontiguousarray(points[start : start + band].transpose(1, 2, 0)), ballot)
        keys, distance, closest = elect(points, grids, ballot, start)
        return renumbered(keys, ids), distance, closest

    bands = run_tasks(elect_band, range(0, count, band)[::-1], work=count**2 * groups / 4)
    _, closest = min((distance, key) for _, distance, key in bands)
    keys = joined([keys for keys, _, _ in bands])
    keys.sort()
    return Proposal(keys, renumbered(np.array([closest] if closest >= 0 else [], np.int64), ids))


class StatStreamFilter:
    """Sketch StatStream.

    >>> import comove
    >>> found = comove.find_pairs([[1, 8, 0], [2, 6, 5], [3, 4, 1], [4, 2, 2]], 0.9, method="statstream")
    >>> found.a.tolist(), found.b.tolist()
    ([0], [1])

    Cole, Shasha and Zhao, "Fast window correlations over uncooperative time series" (2005).
    """

    def __init__(self, settings: PairSettings, window: Window) -> None:
        parameters = settings.statstream or StatStreamParameters()
        vectors = StructuredVectors.of(settings, parameters)
        self._window = window
        self._sketcher = StructuredSketcher(window, vectors, convolve=parameters.variant == "pointwise")
        self._group_size = parameters.group_size
        self._ballot = ballot_for(settings, parameters)

    def propose(self, request: Request) -> Proposal:
        active = self._window.active()
        return vote(self._sketcher.sketches()[active], active, self._group_size, self._ballot)
