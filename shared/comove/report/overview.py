"""Everything that a first look at a table needs, with settings chosen from the data where none are given."""

from dataclasses import dataclass

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.clusters.find import Clusters, find_clusters
from comove.clusters.tree import SpanningTree
from comove.discords.find import Discords, find_discords
from comove.entropy.find import EntropyCurve, find_entropy
from comove.pairs.find import FoundPairs, find_pairs
from comove.ragged.histories import Histories, standardised
from comove.ragged.tiles import Tile, for_each_tile
from comove.tables.table import Table
from comove.tables.wandering import suitable_transform
from comove.windows.settings import WindowSettings
from comove.windows.transforms import Transform, steps_used

PAIRS_SHOWN = 50
_CELLS = 150
_CURVE_POINTS = 300
# In a short series, every shape is far from its few neighbours.
_SHARE_FOR_DISCORDS = 0.9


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
    min_overlap: int | None = None,
) -> Overview:
    steps, series = table.values.shape
    table = Table(table.values, np.arange(series), np.arange(steps), elapsed=table.elapsed)
    transform = transform or suitable_transform(table.values)
    usable = steps - steps_used(transform)
    clusters = find_clusters(table, 1.0, transform=transform, method="exact", min_overlap=min_overlap)
    assert clusters.tree is not None
    strengths = clusters.tree.strength
    threshold = _suitable_threshold(strengths) if threshold is None else threshold
    pairs = entropy = discords = None
    if len(strengths):
        # A tree has only some of the strongest pairs, but shows how strong the weakest to be listed must be.
        least = strengths[PAIRS_SHOWN - 1] if len(strengths) >= PAIRS_SHOWN else 0.0
        pairs = find_pairs(table, max(1e-9, least - 1e-7), transform=transform, method="exact", min_overlap=min_overlap)
    if window or usable >= 20:
        window = window or int(np.clip(usable // 6, 10, 60))
        every = 1 + max(0, usable - window) // _CURVE_POINTS
        entropy = find_entropy(table, threshold, window=window, every=every, transform=transform)
    members, attendance = clusters.tree.members, clusters.attendance
    members = members[(attendance.present + attendance.carried)[members] >= _SHARE_FOR_DISCORDS * steps]
    if len(members) and (length or steps >= 40):
        length = length or int(np.clip(steps // 40, 8, 100))
        discords = find_discords(Table(table.values[:, members], members, table.times), length)
    groups = np.array_split(_leaf_order(clusters.tree), max(1, min(_CELLS, len(clusters.tree.members))))
    correlogram = _mean_correlations(
        Histories(table, WindowSettings(window=usable, transform=transform), min_overlap), groups
    )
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
    trees = {run[0]: run for run in runs.values()}
    return np.array([member for run in trees.values() for member in run], np.int64)


def _mean_correlations(histories: Histories, groups: list[Ints]) -> Floats:
    """Of the pairs that were compared, and NaN where none was. A series that is alone in its group has r 1."""
    if not len(groups[0]):
        return np.empty((0, 0))
    count, group_of = len(groups), np.zeros(histories.values.shape[1], np.int64)
    for index, group in enumerate(groups):
        group_of[group] = index

    def add_up(tile: Tile) -> Floats:
        compared = ~np.isnan(tile.r)
        cells = (group_of[tile.a, None] * count + group_of[tile.b])[compared]
        return np.array([np.bincount(cells, weights, count**2) for weights in (tile.r[compared], None)], np.float64)

    totals = sum(for_each_tile(add_up, histories), np.zeros((2, count**2))).reshape(2, count, count)
    complete = [group[np.isin(group, histories.complete)] for group in groups]
    units, sizes = (
        np.array([standardised(histories.rows(each)).sum(axis=0) for each in complete]),
        list(map(len, complete)),
    )
    sums, pairs = totals + totals.transpose(0, 2, 1) + [units @ units.T, np.outer(sizes, sizes)] - np.diag(sizes)
    alone = np.diag([len(group) == 1 for group in groups])
    return np.where(alone, 1.0, np.divide(sums, pairs, out=np.full(sums.shape, np.nan), where=pairs > 0))
