"""All correlations in one picture: the series in an order that shows their blocks, and the mean r between groups."""

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.clusters.tree import SpanningTree
from comove.ragged.histories import Histories, standardised
from comove.ragged.tiles import Tile, for_each_tile

_MOST_GROUPS = 150


def groups_of(tree: SpanningTree) -> list[Ints]:
    """Neighbours in the dendrogram. No group mixes opposed series, whose correlations would cancel out."""
    size = max(1, len(tree.members) / _MOST_GROUPS)
    return [group for camp in _camps(tree) if camp for group in np.array_split(camp, max(1, int(len(camp) / size)))]


def _camps(tree: SpanningTree) -> tuple[list[int], list[int]]:
    """Each in dendrogram order. An edge of negative r joins one camp to the other."""
    camps: dict[int, tuple[list[int], list[int]]] = {member: ([member], []) for member in tree.members.tolist()}
    side = dict.fromkeys(camps, 0)
    for a, b, r in zip(tree.a.tolist(), tree.b.tolist(), tree.correlation.tolist(), strict=True):
        turned = side[a] ^ side[b] ^ (r < 0)
        smaller, larger = sorted((camps[a], camps[b]), key=lambda both: len(both[0]) + len(both[1]))
        for was, members in enumerate(smaller):
            larger[was ^ turned].extend(members)
            camps.update(dict.fromkeys(members, larger))
            side.update(dict.fromkeys(members, was ^ turned))
    trees = {id(both): sorted(both, key=len, reverse=True) for both in camps.values()}.values()
    return [member for main, _ in trees for member in main], [member for _, rest in trees for member in rest]


def mean_correlations(histories: Histories, groups: list[Ints]) -> Floats:
    """Of the pairs that were compared, and NaN where none was. A series that is alone in its group has r 1."""
    if not groups:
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
