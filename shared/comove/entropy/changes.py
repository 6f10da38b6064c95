"""Which clusters split or merged between two windows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from comove.base.arrays import Array, Ints
from comove.clusters.components import SAT_OUT

_NAMED = 5


@dataclass(frozen=True)
class ClusterChange:
    """A cluster, and the `parts` that it split into or merged from, largest first.

    A part holds only members of this cluster. Members are columns, in the order of their names. `names` and
    `part_names` have the same by name.
    """

    members: Ints
    parts: tuple[Ints, ...]
    names: tuple[Any, ...] = ()
    part_names: tuple[tuple[Any, ...], ...] = ()

    def named(self, names: Array) -> "ClusterChange":
        whole, *parts = (tuple(names[columns].tolist()) for columns in (self.members, *self.parts))
        return ClusterChange(self.members, self.parts, whole, tuple(parts))


def largest_changes(whole: Ints, pieces: Ints, names: Sequence[Any] | Array | None) -> tuple[ClusterChange, ...]:
    """The largest clusters of `whole` that `pieces` divides. Both label the same series. Ties go by name."""
    columns = sorted(np.flatnonzero(whole != SAT_OUT).tolist(), key=None if names is None else names.__getitem__)
    divided = [members for members in _grouped(columns, whole) if len(set(pieces[members].tolist())) > 1]
    return tuple(
        ClusterChange(np.array(members), tuple(np.array(part) for part in _grouped(members, pieces)))
        for members in divided[:_NAMED]
    )


def _grouped(columns: Iterable[int], labels: Ints) -> list[list[int]]:
    """Largest first, and otherwise in the order of `columns`."""
    groups = defaultdict(list)
    for column in columns:
        groups[labels[column]].append(column)
    return sorted(groups.values(), key=len, reverse=True)
