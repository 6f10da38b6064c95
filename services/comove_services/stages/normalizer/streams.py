"""Which stream has which slot of which shard. A stream's id is `slot * shards + shard`."""

import heapq
from collections.abc import Sequence

import numpy as np

from comove.base.arrays import Array, Floats, extended
from comove_services.config.pipeline import Config
from comove_services.protocol.headers import StepsHeader
from comove_services.protocol.partitioning import shard_of


class StreamRegistry:
    def __init__(self, config: Config, names: list[list[str | None]] | None = None, seen: Array | None = None) -> None:
        self._limits = config.limits
        self._shards = config.kafka.shards
        self.names = names or [[] for _ in range(self._shards)]
        # By id: the last step with a value, and how many steps that was after the one before.
        self.seen: Array = np.empty((0, 2), np.int64) if seen is None else seen
        # How often a slot has been freed, so that whoever keeps ids knows to ask again.
        self.retirements = 0
        self._free = [[slot for slot, name in enumerate(shard) if name is None] for shard in self.names]
        self._joined: list[dict[int, str]] = [{} for _ in self.names]
        self._ids = {
            name: slot * self._shards + shard
            for shard, slots in enumerate(self.names)
            for slot, name in enumerate(slots)
            if name is not None
        }

    def __len__(self) -> int:
        return len(self._ids)

    def ids_of(self, names: Sequence[str]) -> Sequence[int]:
        """Admits the names that are new. One that is refused gets a negative id."""
        return [self._ids[name] if name in self._ids else self._admit(name) for name in names]

    def _admit(self, name: str) -> int:
        if len(self) >= self._limits.streams or len(name.encode()) > self._limits.name_bytes:
            return -1
        shard = shard_of(name, self._shards)
        if not self._free[shard]:
            self._free[shard].append(len(self.names[shard]))
            self.names[shard].append(None)
        slot = heapq.heappop(self._free[shard])
        self.names[shard][slot] = self._joined[shard][slot] = name
        self._ids[name] = slot * self._shards + shard
        return self._ids[name]

    @property
    def width(self) -> int:
        """More than any id."""
        return self._shards * max(map(len, self.names))

    def name_of(self, stream: int) -> str:
        return str(self.names[stream % self._shards][stream // self._shards])

    def record(self, first_step: int, values: Floats, zeros_for: int) -> None:
        """Note who had a value in these steps, which are indexed by id. A silence is 0 for `zeros_for` steps."""
        self._cover_ids()
        last, stride = self.seen.T
        for step, present in enumerate(~np.isnan(values), first_step):
            np.subtract(step, last, out=stride, where=present & (last >= 0))
            np.copyto(last, step, where=present)
            if zeros_for:
                values[step - first_step, ~present & (last >= max(0, step - zeros_for))] = 0

    def retire(self, silent_since: int, waiting: list[Array]) -> None:
        """Free the slots of streams with no value from that step on, and no tick among `waiting`."""
        self._cover_ids()
        gone = self.seen[:, 0] < max(silent_since, 0)
        for streams in waiting if gone.any() else ():
            gone[streams] = False
        self.seen[gone] = -1
        for stream in np.flatnonzero(gone).tolist():
            slot, shard = divmod(stream, self._shards)
            if slot < len(self.names[shard]) and (name := self.names[shard][slot]) is not None:
                del self._ids[name]
                self.retirements += 1
                self.names[shard][slot] = None
                heapq.heappush(self._free[shard], slot)

    def _cover_ids(self) -> None:
        if len(self.seen) < self.width:
            self.seen = extended(self.seen, self.width, -1)

    def announce(self, shard: int, first_step: int, keyframe: bool) -> StepsHeader:
        joined, self._joined[shard] = self._joined[shard], {}
        return StepsHeader(first_step, self.names[shard]) if keyframe else StepsHeader(first_step, None, joined)
