"""Records on their way from messages to ticks: filtered and multiplied, and traced back only if one is at fault."""

from functools import reduce
from itertools import chain, compress, repeat
from operator import iadd
from typing import Any

import numpy as np

from comove.base.arrays import Array, Flags, Ints
from comove_services.config.paths import Path


class Records:
    """`carried` has columns, as lists or arrays, that follow the records through every change.

    `array` is the path of the array elements that the nodes are, and is empty while they are whole messages.
    """

    def __init__(self, nodes: list[Any]) -> None:
        self.nodes = nodes
        self.array: Path = ()
        self.carried: dict[Any, Any] = {}
        # Each change: the flags of the records kept, or the number that each row became and whether that was an array.
        self._trail: list[tuple[Any, list[bool] | bool | None]] = []

    def keep(self, wanted: Flags) -> None:
        if np.count_nonzero(wanted) < len(wanted):
            flags = wanted.tolist()
            self.nodes = list(compress(self.nodes, flags))
            for key, column in self.carried.items():
                self.carried[key] = list(compress(column, flags)) if isinstance(column, list) else column[wanted]
            self._trail.append((wanted, None))

    def open_arrays(self) -> None:
        """Each node that is a list becomes a row per element. Any other stays as it is."""
        listed = [type(node) is list for node in self.nodes]
        arrays = [node if is_list else (node,) for node, is_list in zip(self.nodes, listed, strict=True)]
        self.spread(list(map(len, arrays)), reduce(iadd, arrays, []), listed)

    def spread(self, counts: list[int], nodes: list[Any], listed: list[bool] | bool = False) -> None:
        self.nodes = nodes
        for key, column in self.carried.items():
            self.carried[key] = (
                list(chain.from_iterable(map(repeat, column, counts)))
                if isinstance(column, list)
                else np.repeat(column, counts)
            )
        self._trail.append((counts, listed))

    def locate(self, records: Ints) -> tuple[Ints, list[Array]]:
        """Each row's message, and its position in each array that was opened: -1 where there was no array."""
        positions: list[Array] = []
        for change, listed in reversed(self._trail):
            if listed is None:
                records = np.flatnonzero(change)[records]
                continue
            ends = np.cumsum(change)
            owners = np.searchsorted(ends, records, "right")
            if listed is not False:
                positions.insert(0, np.where(np.array(listed)[owners], records - (ends - change)[owners], -1))
            records = owners
        return records, positions
