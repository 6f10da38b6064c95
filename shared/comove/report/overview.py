"""Everything that a first look at a table needs, with settings chosen from the data where none are given."""

from dataclasses import dataclass

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.clusters.find import Clusters, find_clusters
from comove.clusters.tree import SpanningTree
from comove.discords.find import Discords, find_discords
from comove.entropy.find import EntropyCurve, find_entropy
from comove.pairs.find import FoundPairs, find_pairs
from comove.tables.table import Table
from comove.windows.settings import WindowSettings
from comove.windows.transforms import Transform, steps_used
from comove.windows.window import Window

PAIRS_SHOWN = 50
_CELLS = 150
_CURVE_POINTS = 300
_TRENDING = 0.9
# A series that falls no more often than this, for each rise, is a counter.
_RESETS = 0.02


@dataclass(frozen=True)
class Overview:
    """`correlogram` has the mean r between `groups` of neighbouring series, or of single ones if they are few.

    `pairs` and `discords` name series by their column, and times by their step.
    """

    transform: Transform
    threshold: float
    window: int
    length: int
    clusters: Clusters
    groups: list[Ints]
    correlogram: Floats
    pairs: FoundPairs | None
    entropy: EntropyCurve | None
    discords: Discords | None


def overview(
    table: Table,
    transform: Transform | None = None,
    threshold: float | None = None,
    window: int | None = None,
    length: int | None = None,
) -> Overview:
    steps, series = table.values.shape
    table = Table(table.values, np.arange(series), np.arange(steps), elapsed=table.elapsed)
    transform = transform or _suitable_transform(table.values)
    usable = steps - steps_used(transform)
    clusters = find_clusters(table, 1.0, transform=transform, method="exact")
    assert clusters.tree is not None
    strengths = clusters.tree.strength
    threshold = _suitable_threshold(strengths) if threshold is None else threshold
    pairs = entropy = discords = None
    if len(strengths):
        # A tree has only some of the strongest pairs, but shows how strong the weakest to be listed must be.
        least = strengths[PAIRS_SHOWN - 1] if len(strengths) >= PAIRS_SHOWN else 0.0
        pairs = find_pairs(table, max(1e-9, least - 1e-9), transform=transform, method="exact")
    if window or usable >= 20:
        window = window or int(np.clip(usable // 6, 10, 60))
        every = 1 + max(0, usable - window) // _CURVE_POINTS
        entropy = find_entropy(table, threshold, window=window, every=every, transform=transform)
    # Only of series that took part: in a short one, every shape is far from its few neighbours.
    if len(members := clusters.tree.members) and (length or steps >= 40):
        length = length or int(np.clip(steps // 40, 8, 100))
        discords = find_discords(Table(table.values[:, members], members, table.times), length)
    groups = np.array_split(_leaf_order(clusters.tree), max(1, min(_CELLS, len(clusters.tree.members))))
    correlogram = _mean_correlations(table, transform, groups)
    return Overview(
        transform,
        threshold,
        window or 0,
        length or 0,
        clusters.cut(threshold),
        groups,
        correlogram,
        pairs,
        entropy,
        discords,
    )


def _suitable_transform(values: Floats) -> Transform:
    """Levels that wander correlate by chance, so their changes are compared instead."""
    persistence, positive, rising = [], [], []
    for column in values[:, :: 1 + values.shape[1] // 200].T:
        present = column[np.isfinite(column)]
        if len(present) > 2 and (spread := np.ptp(present)) > 0:
            scaled = (present - present[0]) / spread
            persistence.append(1 - np.var(np.diff(scaled)) / (2 * np.var(scaled)))
            positive.append(present.min() > 0)
            changes = np.diff(present)
            rising.append(present.min() >= 0 and np.sum(changes < 0) <= _RESETS * np.sum(changes > 0))
    if not persistence or np.median(persistence) < _TRENDING:
        return "none"
    if np.mean(rising) > 0.95:
        return "rate"
    return "returns" if np.mean(positive) > 0.95 else "diff"


def _suitable_threshold(strengths: Floats) -> float:
    """Where about a quarter of the series have a partner."""
    return float(np.clip(np.floor(20 * np.quantile(strengths, 0.75)) / 20, 0.5, 0.9)) if len(strengths) else 0.9


def _leaf_order(tree: SpanningTree) -> Ints:
    """The members in dendrogram order, in which every cluster at every threshold is one run."""
    runs = {member: [member] for member in tree.members.tolist()}
    for a, b in zip(tree.a.tolist(), tree.b.tolist(), strict=True):
        larger, smaller = sorted((runs[a], runs[b]), key=len, reverse=True)
        larger += smaller
        runs.update(dict.fromkeys(smaller, larger))
    return np.array(next(iter(runs.values()), []), np.int64)


def _mean_correlations(table: Table, transform: Transform, groups: list[Ints]) -> Floats:
    if not len(groups[0]):
        return np.empty((0, 0))
    steps, series = table.values.shape
    window = Window(WindowSettings(window=steps - steps_used(transform), every=steps, transform=transform), series)
    list(window.feed(table.values, table.elapsed))
    sums = np.array([window.standardised(group).sum(axis=0, dtype=np.float64) for group in groups])
    sizes = np.array([len(group) for group in groups])
    # Leaving out each series' r with itself, unless it is alone.
    selves = np.diag(np.where(sizes > 1, sizes, 0))
    return np.asarray((sums @ sums.T - selves) / (np.outer(sizes, sizes) - selves))
