"""The discords of a whole series at no given length: searches at several lengths vote for theirs."""

import math
from typing import Literal, NamedTuple

import numpy as np

from comove.base.arrays import Floats
from comove.discords.breaks import Sessions
from comove.discords.settings import DEFAULT_NOISE_FLOOR
from comove.kernels.discords.distance import LEVELS_PER_OCTAVE, SHAPE_ROWS, VALUE, Metric
from comove.kernels.discords.search import whole_series


class View(NamedTuple):
    """One search. It compares `length` steps as `points` means of equal parts."""

    measure: Literal["centred", "normalised", "roughness"]
    length: int
    points: int


# Normalising turns short stretches of noise into shapes, and without it long ones differ mostly in size.
VIEWS = (
    *(View("centred", length, min(length, 32)) for length in (4, 8, 16, 32, 64)),
    *(View("normalised", length, 32) for length in (64, 128, 256, 512)),
    *(View("roughness", length, 8) for length in (32, 64, 128, 256)),
)
VOTES = 2
"""A view votes for so many discords, each by how far it stands above the next after them."""

_LEAST_LENGTHS = 6
LEAST_STEPS = _LEAST_LENGTHS * VIEWS[0].length
_MOST_RATIO = 1000
# Smaller distances in each step tie, and get no vote: a share of the usual change, or of a normalised deviation.
_RESOLUTION = 0.01


class Candidate(NamedTuple):
    start: int
    distance: float
    neighbor: int
    length: int
    score: float = 0.0

    def overlaps(self, other: "Candidate") -> bool:
        return self.start < other.start + other.length and other.start < self.start + self.length


def search(values: Floats, metric: Metric, top: int, epsilon: float) -> list[Candidate]:
    """The `top` discords by one metric."""
    shapes = np.empty((SHAPE_ROWS, len(values)))
    shapes[VALUE] = values
    found, distances = np.empty((2, top), np.int64), np.empty(top)
    count = whole_series(shapes, metric, epsilon, found, distances)
    rows = zip(found[0, :count].tolist(), distances.tolist(), found[1].tolist(), strict=False)
    return [Candidate(*row, metric.length) for row in rows]


class Ballot:
    """A view's discords, best first. More are searched for when they run out."""

    def __init__(self, view: View, values: Floats, epsilon: float, expected: int) -> None:
        self._part, self._epsilon = view.length // view.points, epsilon
        self._length, self._asked = view.length, expected
        if view.measure == "roughness":
            changes = _means(np.abs(np.diff(values, prepend=np.nan)), self._part)
            self._values = np.log(changes + 0.1 * _usual(changes))
        else:
            self._values = _means(_bridged(values, view.length // 10), self._part)
        self._floor, noise_floor, divisor = _RESOLUTION * math.sqrt(view.points), DEFAULT_NOISE_FLOOR, 0.0
        if view.measure == "centred":
            # No subsequence deviates more than this, so all are divided by the same.
            noise_floor, divisor = 0.0, float(np.fmax.reduce(np.abs(self._values), initial=1))
            self._floor /= divisor
        padding = self._floor**2 * LEVELS_PER_OCTAVE
        self._metric = Metric(view.points, noise_floor, divisor, view.measure != "roughness", padding)
        self._found = self._search()

    def _search(self) -> list[Candidate]:
        return [
            Candidate(each.start * self._part, each.distance, each.neighbor * self._part, self._length)
            for each in search(self._values, self._metric, self._asked, self._epsilon)
        ]

    def votes(self, taken: list[Candidate], count: int = VOTES) -> list[Candidate]:
        """For its best that overlap none of `taken`."""
        while True:
            left = [each for each in self._found if not any(map(each.overlaps, taken))][: count + 1]
            if len(left) > count or len(self._found) < self._asked:
                break
            self._asked *= 2
            self._found = self._search()
        if not left:
            return []
        usual = max(left[-1].distance, left[0].distance / _MOST_RATIO, self._floor)
        return [each._replace(score=math.log(max(each.distance / usual, 1))) for each in left[:count]]


def ballots_of(
    values: Floats, sessions: Sessions | None, top: int, epsilon: float, views: tuple[View, ...] = VIEWS
) -> list[Ballot]:
    """For the views that fit the series."""
    known = values[~np.isnan(values)]
    if not len(known):
        return []
    with np.errstate(over="ignore"):
        scaled = np.clip((values - np.median(known)) / _usual(np.abs(np.diff(known))), -1e100, 1e100)
    ballots = []
    for view in views:
        if len(values) >= _LEAST_LENGTHS * view.length:
            # Unlike a NaN, an infinite value is neither bridged nor left out of a mean.
            cut = scaled if sessions is None else np.where(sessions.holes(view.length), np.inf, scaled)
            with np.errstate(invalid="ignore"):
                ballots.append(Ballot(view, cut, epsilon, VOTES + top + top // 2))
    return ballots


def elect(ballots: list[Ballot], top: int, count: int = VOTES) -> list[Candidate]:
    """The stretch with the most votes, as the view that is surest of it sees it; then the next, without it."""
    taken: list[Candidate] = []
    while len(taken) < top and (votes := [vote for ballot in ballots for vote in ballot.votes(taken, count)]):
        backers = max(([other for other in votes if other.overlaps(vote)] for vote in votes), key=_total)
        taken.append(max(backers, key=lambda vote: vote.score)._replace(score=_total(backers)))
    return taken


def voted_discords(values: Floats, sessions: Sessions | None, top: int, epsilon: float) -> list[Candidate]:
    """Views measure in units of their own, so `distance` is measured again: in the series' units, means taken out."""
    found = []
    for each in elect(ballots_of(values, sessions, top, epsilon), top):
        apart = values[each.start : each.start + each.length] - values[each.neighbor : each.neighbor + each.length]
        apart = apart[~np.isnan(apart)]
        found.append(each._replace(distance=math.hypot(*apart - apart.mean()) if len(apart) else math.nan))
    return found


def _usual(sizes: Floats) -> float:
    """The median of those above 0."""
    sizes = sizes[sizes > 0]
    return float(np.median(sizes)) if len(sizes) else 1.0


def _total(votes: list[Candidate]) -> float:
    return sum(vote.score for vote in votes)


def _bridged(values: Floats, most: int) -> Floats:
    """With a straight line across each gap of at most `most` steps. A value carried forward would be a discord."""
    missing = np.isnan(values)
    if not (most and missing.any()):
        return values
    known, gaps = np.flatnonzero(~missing), np.flatnonzero(missing)
    widths = np.concatenate([[most + 1], np.diff(known) - 1, [most + 1]])
    short = gaps[widths[known.searchsorted(gaps)] <= most]
    filled = values.copy()
    filled[short] = np.interp(short, known, values[known])
    return filled


def _means(values: Floats, part: int) -> Floats:
    """Of each `part` steps in a row, if half of them have a value and none is infinite."""
    parts = values[: len(values) // part * part].reshape(-1, part)
    means: Floats = parts @ np.full(part, 1 / part)
    if np.isfinite(means).all():
        return means
    counts = part - np.isnan(parts).sum(axis=1)
    return np.where((2 * counts >= part) & ~np.isinf(parts).any(axis=1), np.nansum(parts, axis=1) / counts, np.nan)
