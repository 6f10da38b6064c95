"""The clusters of a monitor's open pairs, and how they differ from those of the window before."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Ints
from comove.clusters.components import connected_components
from comove.entropy.changes import largest_changes
from comove_services.protocol.messages import Cluster, Streams

# So that a digest fits on one screen.
NAMED = 6


class Difference(NamedTuple):
    merges: int
    splits: int
    merged: list[Cluster]
    split: list[Cluster]
    alone: Streams


NO_DIFFERENCE = Difference(0, 0, [], [], Streams(0, []))


def some_of(streams: Iterable[str]) -> Streams:
    distinct = sorted(set(streams))
    return Streams(len(distinct), distinct[:NAMED])


def united(groups: list[list[str]]) -> list[list[str]]:
    """The groups, with any that share a member made one."""
    names = list(dict.fromkeys(chain.from_iterable(groups)))
    clusters = defaultdict(list)
    for name, label in zip(names, _labels(groups, names).tolist(), strict=True):
        clusters[label].append(name)
    return list(clusters.values())


def difference(before: list[list[str]], after: list[list[str]]) -> Difference:
    """A stream that is in no cluster counts as one of its own, so a new pair of such streams is a merge."""
    were_in, are_in = set(chain.from_iterable(before)), set(chain.from_iterable(after))
    names = sorted(were_in | are_in)
    old, new = _labels(before, names), _labels(after, names)
    overlaps = np.unique(old * len(names) + new)
    splits, merges = (np.count_nonzero(np.bincount(side) > 1) for side in np.divmod(overlaps, max(1, len(names))))
    merged = _largest(new, old, names) if merges else []
    split = _largest(old, new, names) if splits else []
    return Difference(int(merges), int(splits), merged, split, some_of(were_in - are_in))


def _labels(groups: list[list[str]], names: list[str]) -> Ints:
    place = {name: index for index, name in enumerate(names)}
    members = np.array([place[name] for group in groups for name in group], np.int64)
    leaders = np.repeat(np.array([place[group[0]] for group in groups], np.int64), [len(group) for group in groups])
    return connected_components(leaders, members, len(names))


def _largest(whole: Ints, pieces: Ints, names: list[str]) -> list[Cluster]:
    return [Cluster.of(change, names, NAMED) for change in largest_changes(whole, pieces, None)]
