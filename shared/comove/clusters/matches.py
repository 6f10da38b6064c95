"""Each series' best match in a second set."""

import numpy as np

from comove.clusters.tiles import sweep
from comove.kernels.clusters import linkage
from comove.kernels.clusters.linkage import Edges, Members


def best_matches(members: Members, others: Members) -> Edges:
    """One edge for each member, to the strongest of `others`, of which there is at least one."""
    best = Edges(np.empty(len(members.rows), np.int64), np.full(len(members.rows), -np.inf))
    sweep(
        members.unit,
        others.unit,
        lambda: best,
        lambda edges, tile, top, left: linkage.match(tile, top, left, members, others, edges),
    )
    return best
