"""What the normalizer reads: the decoders' columns, and backfills."""

from collections.abc import Callable

import numpy as np

from comove.base.arrays import Array, extended
from comove.tables.steps import Ticks
from comove_services.protocol.blocks import Assembler, Block
from comove_services.protocol.headers import BackfillHeader, ColumnsHeader
from comove_services.protocol.messages import BACKFILL, COLUMNS
from comove_services.protocol.stage import Batch, Reader, Source
from comove_services.stages.normalizer.streams import StreamRegistry

# The rank of backfilled ticks, which come from no tick partition.
HISTORY = -1


class ColumnsReader(Reader):
    """One share's blocks. Their numbering began at `names_from`, and their ticks are new from `next_offset`."""

    def __init__(
        self,
        share: int,
        names_from: int,
        next_offset: int,
        registry: StreamRegistry,
        take: Callable[["ColumnsReader", Block[ColumnsHeader]], None],
    ) -> None:
        super().__init__(Source(COLUMNS, share), names_from)
        self.names_from, self.next_offset = names_from, next_offset
        self.names: list[str] = []
        self._registry, self._take = registry, take
        self._assembler = Assembler(ColumnsHeader)
        self._ids: Array = np.empty(0, np.int32)
        self._retirements = registry.retirements

    def take(self, batch: Batch) -> None:
        for index, chunk in enumerate(batch.values):
            if block := self._assembler.add(chunk, offset := batch.offset(index)):
                if block.header.first_number == 0:
                    self.names, self._ids = [], self._ids[:0]
                if not self.names:
                    self.names_from = block.offset
                self.names += block.header.names
                if offset >= self.next_offset:
                    self._take(self, block)
                    self.next_offset = offset + 1

    def ids_of(self, numbers: Array) -> Array:
        """The streams' ids in the registry, with a negative one for a stream that it refuses."""
        if self._retirements != self._registry.retirements:
            self._retirements, self._ids = self._registry.retirements, self._ids[:0]
        if len(self._ids) < len(self.names):
            self._ids = extended(self._ids, len(self.names) * 5 // 4, -1)
        if (ids := self._ids[numbers]).min() < 0:
            unknown = np.unique(numbers[ids < 0])
            self._ids[unknown] = self._registry.ids_of([self.names[number] for number in unknown.tolist()])
            ids = self._ids[numbers]
        return ids


class BackfillReader(Reader):
    def __init__(self, offset: int, registry: StreamRegistry, take: Callable[[Ticks], None]) -> None:
        super().__init__(Source(BACKFILL, 0), offset)
        self.next_offset = offset
        self._registry, self._take = registry, take
        self._assembler = Assembler(BackfillHeader)

    def take(self, batch: Batch) -> None:
        for index, chunk in enumerate(batch.values):
            if block := self._assembler.add(chunk, batch.offset(index)):
                ids = np.array(self._registry.ids_of(block.header.names))[block.arrays["streams"]]
                self._take(Ticks.of(ids, block.arrays["times"], block.arrays["values"], HISTORY))
                self.next_offset = batch.offset(index) + 1
