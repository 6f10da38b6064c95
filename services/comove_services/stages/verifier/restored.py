"""The open pairs that a verifier starts from, divided among its tiles."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Ints
from comove.windows.keys import from_keys
from comove_services.protocol.open_pairs import OpenPairs
from comove_services.stages.inputs.steps import Selection


class Restored(NamedTuple):
    """One monitor's open pairs in one tile. A key has the places of streams a and b in `names`."""

    names: list[str]
    keys: Ints
    since: Ints

    def columns(self, left: Selection, right: Selection) -> tuple[Ints, Ints]:
        """Each pair's column in the left shard and in the right one, or -1 where that has no such stream."""
        a, b = from_keys(self.keys)
        used, columns = np.zeros(len(self.names), np.bool_), np.empty((2, len(self.names)), np.int64)
        used[a] = used[b] = True
        names = [self.names[place] for place in np.flatnonzero(used).tolist()]
        columns[:, used] = [[side.column_of.get(name, -1) for name in names] for side in (left, right)]
        a_is_left = columns[0, a] >= 0
        return columns[0, np.where(a_is_left, a, b)], columns[1, np.where(a_is_left, b, a)]

    def split(self, count: int) -> tuple[list[tuple[str, str, int]], "Restored"]:
        """The first `count` pairs as (a, b, since), and the rest."""
        firsts, seconds = ([self.names[place] for place in side.tolist()] for side in from_keys(self.keys[:count]))
        rest = Restored(self.names, self.keys[count:], self.since[count:])
        return list(zip(firsts, seconds, self.since[:count].tolist(), strict=True)), rest


def by_tile(pairs: OpenPairs) -> dict[int, dict[str, Restored]]:
    """By tile and monitor. `pairs` is emptied on the way, so that no pair is held twice."""
    streams, parts = pairs.streams, defaultdict(list)
    numbers: dict[str, int] = {}
    owners = np.array([numbers.setdefault(monitor, len(numbers)) for monitor, _ in streams.names], np.int64)
    monitors = list(numbers)
    for bucket in pairs.drain():
        a, b = from_keys(bucket.keys)
        groups = pairs.tile_of[streams.shards[a], streams.shards[b]] * len(monitors) + owners[a]
        order = np.argsort(groups, kind="stable")
        for rows in np.split(order, 1 + np.flatnonzero(np.diff(groups[order]))):
            parts[int(groups[rows[0]])].append((bucket.keys[rows], bucket.since[rows]))
    names = [name for _, name in streams.names]
    tiles: dict[int, dict[str, Restored]] = defaultdict(dict)
    for group in sorted(parts):
        tile, owner = divmod(group, len(monitors))
        tiles[tile][monitors[owner]] = Restored(names, *map(np.concatenate, zip(*parts.pop(group), strict=True)))
    return tiles
