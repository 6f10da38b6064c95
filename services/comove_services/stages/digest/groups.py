"""Which streams make a group, and what is kept of each group's past."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np

from comove.base.arrays import Array, Flags, Ints, extended
from comove_services.config.incidents import Labels
from comove_services.config.monitors import Monitor
from comove_services.config.pipeline import Config
from comove_services.stages.inputs.steps import Steps

# A group's past is kept by stretches of so many steps, and what is usual for it changes only from one to the next.
STRETCH = 128
FAR = 1 << 40
# A group that has grown by this factor learns its past again. One whose count of values rises by less is steady.
_GROWN, _STEADY = 1.25, 1.05


def own_group(monitor: Monitor) -> Labels:
    """Monitors of the same streams share it, so that one event is one incident."""
    return (("streams", ",".join(sorted(set(monitor.streams)))),)


class Groups:
    """A group has a row in each of `columns`. Which one depends on how steps were batched, so no result may."""

    def __init__(self, config: Config, labels: Sequence[Labels], saved: dict[str, Array]) -> None:
        self.labels = list(labels)
        self.columns: dict[str, Array] = {}
        self._blanks: dict[str, float] = {}
        self._saved = saved
        self._rows = {labels: row for row, labels in enumerate(self.labels)}
        self._free: list[int] = []
        self._labels_of: Callable[[str], Labels] = lru_cache(1 << 18)(config.incidents.group_of)
        self._selections = {own_group(monitor): monitor for monitor in config.monitors}
        self._shards = [_Shard(list(self._selections)) for _ in range(config.kafka.shards)]
        self.add_column("last_step", -1, np.int64)

    def add_column(self, name: str, blank: float, kind: type, *shape: int) -> None:
        if name in self.columns:
            return
        self._blanks[name] = blank
        self.columns[name] = self._saved.pop(name, np.full((len(self.labels), *shape), blank, kind))

    def __getitem__(self, name: str) -> Array:
        return self.columns[name][: len(self.labels)]

    def __len__(self) -> int:
        return len(self.labels)

    def rows_of(self, streams: Iterable[str], monitor: Monitor) -> Ints:
        """-1 for a stream whose group is gone."""
        own = own_group(monitor)
        return np.array([self._rows.get(self._labels_of(stream) or own, -1) for stream in streams], np.int64)

    def holding(self, monitor: Monitor) -> Labels:
        """The one group that has all of a monitor's streams, or else its own."""
        rows = np.unique(np.concatenate([shard.rows[own_group(monitor)] for shard in self._shards]))
        rows = rows[rows >= 0]
        return self.labels[rows[0]] if len(rows) == 1 else own_group(monitor)

    def members(self, row: int) -> list[str]:
        return sorted(shard.names[slot] for shard in self._shards for slot in shard.slots_of(row).tolist())

    def count_values(self, shards: Sequence[Steps]) -> Ints:
        """Steps by groups: how many streams had a value."""
        for shard, steps in zip(self._shards, shards, strict=True):
            self._admit(shard, {slot: name for slot, name in steps.renamed.items() if name is not None})
        counts = np.zeros((len(shards[0].times), len(self)), np.int64)
        for shard, steps in zip(self._shards, shards, strict=True):
            if len(shard.slots):
                present = ~np.isnan(steps.values).take(shard.slots, axis=1)
                counts[:, shard.groups] += np.add.reduceat(present, shard.starts, axis=1, dtype=np.int32)
        return counts

    def _admit(self, shard: "_Shard", joined: dict[int, str]) -> None:
        """A stream that has left keeps its slot here until another takes it, so that a silent group has names."""
        if not joined:
            return
        shard.names |= joined
        for own, monitor in self._selections.items():
            rows = shard.rows[own] = extended(shard.rows[own], max(len(shard.rows[own]), max(joined) + 1), -1)
            rows[list(joined)] = [
                self._row(self._labels_of(name) or own) if monitor.matches(name) else -1 for name in joined.values()
            ]
        shard.sort()

    def _row(self, labels: Labels) -> int:
        if (row := self._rows.get(labels)) is not None:
            return row
        if self._free:
            self.labels[row := self._free.pop()] = labels
        else:
            row = len(self.labels)
            self.labels.append(labels)
            for name, column in self.columns.items():
                if row == len(column):
                    self.columns[name] = extended(column, 2 * row + 1, self._blanks[name])
        self._rows[labels] = row
        return row

    def forget(self, gone: Flags) -> None:
        """Drop these groups' past, and free the rows that have neither a past nor a stream."""
        for name, blank in self._blanks.items():
            self[name][gone] = blank
        unused = self["last_step"] < 0
        for shard in self._shards:
            unused[shard.groups] = False
        self._free = np.flatnonzero(unused).tolist()
        for row in self._free:
            if self._rows.get(self.labels[row]) == row:
                del self._rows[self.labels[row]]

    def snapshot(self) -> tuple[list[Labels], dict[str, Array]]:
        kept = np.flatnonzero(self["last_step"] >= 0)
        return [self.labels[row] for row in kept.tolist()], {name: self[name][kept] for name in self.columns}


class Sizes:
    """How many of each group's streams had a value in one step.

    The columns: at `most` in this stretch, in its last one (`size`), and when it began to learn its past; at `fewest`
    in this stretch and in the last; and the end of the last stretch in which streams joined or came back.
    """

    def __init__(self, groups: Groups) -> None:
        self._groups = groups
        blanks = {"most": 0, "size": 0, "learnt_size": 0, "fewest": FAR, "fewest_before": FAR, "joined_at": -FAR}
        for name, blank in blanks.items():
            groups.add_column(name, blank, np.int64)

    def follow(self, first: int, counts: Ints) -> None:
        groups = self._groups
        fewest = np.minimum(np.minimum.accumulate(counts), groups["fewest"])
        joined = (counts > _STEADY * np.minimum(fewest, groups["fewest_before"])).any(axis=0)
        groups["joined_at"][joined] = first | STRETCH - 1
        groups["fewest"][:], groups["most"][:] = fewest[-1], np.maximum(groups["most"], counts.max(axis=0))

    def close_stretch(self) -> tuple[Flags, Flags]:
        """Which groups had a value in it, and which have outgrown their past."""
        groups, most = self._groups, self._groups["most"].copy()
        active, grown = most > 0, most > _GROWN * groups["learnt_size"]
        groups["learnt_size"][grown], groups["size"][active] = most[grown], most[active]
        groups["fewest_before"][:], groups["fewest"][:], groups["most"][:] = groups["fewest"], FAR, 0
        return active, grown


class _Shard:
    """`rows` has, for each selection of streams, each slot's group. Sorted by group, `slots` start at `starts`."""

    def __init__(self, selections: list[Labels]) -> None:
        self.names: dict[int, str] = {}
        self.rows = {own: np.empty(0, np.int64) for own in selections}
        self.sort()

    def sort(self) -> None:
        rows = np.stack(list(self.rows.values()))
        width = max(1, rows.shape[1])
        self._sorted_rows, self.slots = np.divmod(
            np.unique((rows * width + np.arange(rows.shape[1]))[rows >= 0]), width
        )
        self.groups, self.starts = np.unique(self._sorted_rows, return_index=True)

    def slots_of(self, row: int) -> Ints:
        return self.slots[slice(*self._sorted_rows.searchsorted([row, row + 1]))]
