"""The series that are clustered or searched, and each one's best match among others."""

import numpy as np

from comove.base.arrays import Ints, Singles
from comove.kernels.clusters import linkage
from comove.kernels.clusters.linkage import Edges, Members
from comove.windows.products import float32_error, for_each_tile
from comove.windows.settings import SIGNS, Sign
from comove.windows.window import Window


def members_of(window: Window, rows: Ints, sign: Sign) -> Members:
    doubt = float32_error(window.settings.window)
    return Members(window.standardised_in_parallel(rows), window.ring, rows, SIGNS[sign], doubt, window.factor)


def best_matches(members: Members, others: Members) -> Edges:
    """One edge for each member, to the strongest of `others`, of which there is at least one."""
    best = Edges(np.empty(len(members.rows), np.int64), np.full(len(members.rows), -np.inf))

    def match(_: None, tile: Singles, top: int, left: int) -> None:
        linkage.match(tile, top, left, members, others, best)

    for_each_tile(match, members.unit, others.unit, lambda: None)
    return best
