"""Links and matches of series that have holes, by their r over the steps that each pair shares."""

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.clusters.tree import SpanningTree
from comove.kernels.ragged.overlaps import spanning
from comove.ragged.histories import Histories
from comove.ragged.tiles import Tile, correlate_pairs, for_each_tile
from comove.windows.keys import NO_KEYS, from_keys, to_keys
from comove.windows.settings import SIGNS, Sign, strength_of


def with_partial_series(tree: SpanningTree | None, histories: Histories, sign: Sign) -> SpanningTree:
    """The tree of all that take part, given that of the complete series. Without one, it has none of their links."""
    series = histories.values.shape[1]

    def links(tile: Tile) -> tuple[Ints, Floats]:
        rows, columns = spanning(strength_of(tile.r, SIGNS[sign]))
        return to_keys(tile.a[rows], tile.b[columns]), tile.r[rows, columns]

    parts = [(NO_KEYS, np.empty(0)), *for_each_tile(links, histories)]
    rough = SpanningTree.among(parts, sign, histories.active, series)
    # From the values, so that a copy of a series reaches a threshold of 1.
    parts = [(to_keys(rough.a, rough.b), correlate_pairs(histories, rough.a, rough.b)[0])]
    parts += [(to_keys(tree.a, tree.b), tree.correlation)] if tree else []
    return SpanningTree.among(parts, sign, histories.active, series)


def ragged_matches(histories: Histories, others: Histories, sign: Sign) -> tuple[Ints, Ints, Floats, Ints]:
    """Each series that has a match, with its strongest among `others`, their r and their overlap."""

    def strongest(tile: Tile) -> tuple[Ints, Floats, Ints]:
        columns = np.nan_to_num(strength_of(tile.r, SIGNS[sign]), nan=-2).argmax(axis=1)
        rows = np.flatnonzero(~np.isnan(tile.r[np.arange(len(columns)), columns]))
        columns = columns[rows]
        return to_keys(tile.a[rows], tile.b[columns]), tile.r[rows, columns], tile.overlap(rows, columns)

    parts = [(NO_KEYS, np.empty(0), NO_KEYS), *for_each_tile(strongest, histories, others)]
    keys, r, overlap = map(np.concatenate, zip(*parts, strict=True))
    a, b = from_keys(keys)
    order = np.lexsort((b, -strength_of(r, SIGNS[sign]), a))
    best = order[np.diff(a[order], prepend=-1) != 0]
    return a[best], b[best], r[best], overlap[best]
