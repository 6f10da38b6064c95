"""The half of a normalizer that every replica works at: messages of its tick partitions -> columns of ticks.

A share is the tick partitions whose blocks go to one partition of `columns`. There, a stream is a number, and its name
is sent once. Now and then the numbering starts again, so that a reader need not go far back for the names.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from comove.base.arrays import Array, extended
from comove.kernels.ticks import NEVER
from comove_services.config.pipeline import Config
from comove_services.decoding.parser import Parser
from comove_services.decoding.stream_names import NameIds
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import Checkpoint, ColumnsHeader
from comove_services.protocol.messages import COLUMNS, DEAD_LETTERS, encode
from comove_services.protocol.partitioning import share_of
from comove_services.protocol.stage import Assignment, Batch, Output, Parsed, Reader, Source, Stage, block_outputs

# A block costs its reader about as much as this many ticks, so ticks wait for one another, but only for a moment.
_BLOCK_COST, _FULL_BLOCK = 4000, 20_000
# The numbering starts again once it has served so many ticks, for each name and in all.
_TICKS_PER_NAME, _LEAST_TICKS = 32, 8_000_000
# A partition waits once it is so many ticks ahead of another of its share, as only whole shares can be paused later.
_MOST_AHEAD = 500_000


class _Numbering:
    """One share's numbers, by id."""

    def __init__(self) -> None:
        self._numbers: Array = np.empty(0, np.int32)
        self.count = 0

    def of(self, ids: Array, names: list[str]) -> tuple[Array, list[str]]:
        """The numbers, and the names that have just been given one."""
        if len(self._numbers) < len(names):
            self._numbers = extended(self._numbers, len(names) * 5 // 4, -1)
        new = np.unique(ids[self._numbers[ids] < 0])
        self._numbers[new] = self.count + np.arange(len(new))
        self.count += len(new)
        return self._numbers[ids], [names[each] for each in new.tolist()]


class _TickReader(Reader):
    """Everything before `sent` is in a block. `time` is one that most of its latest ticks have reached."""

    def __init__(self, source: Source, offset: int, parser: Parser, share: int) -> None:
        super().__init__(source, offset)
        self._parser, self.share = parser, share
        self.sent = self.read = offset
        # The first block says where reading starts, even if nothing is there.
        self.has_news, self.at_end = True, False
        self.waiting: list[Parsed] = []
        self.messages = self.ticks = self.ahead = 0
        self.time = NEVER

    def take(self, batch: Batch) -> None:
        self.waiting.append(parsed := self._parser.parse(batch))
        self.read, self.has_news, self.at_end = batch.offset(len(batch.values) - 1) + 1, True, False
        self.messages += len(batch.values)
        self.ticks += len(parsed.times) + len(parsed.refused)
        self.ahead += len(parsed.times)
        if len(sample := parsed.times[:: 1 + len(parsed.times) // 16]):
            self.time = int(np.sort(sample)[len(sample) // 4])

    def reach_end(self, offset: int) -> None:
        self.has_news |= offset > self.read
        self.read, self.at_end = max(self.read, offset), True


class DecoderStage(Stage):
    readers: list[_TickReader]

    def __init__(self, config: Config, assignment: Assignment) -> None:
        self._most_names = 2 * config.limits.streams
        self._names = NameIds(config.limits.name_bytes)
        parsers = {name: Parser.of(config, name, self._names.ids_of) for name in config.tick_formats}
        self.readers = [
            _TickReader(source, assignment.offset(share, source, start), parsers[source.topic], share)
            for source, start in assignment.ticks.items()
            if (share := share_of(source.topic, source.partition, config)) in assignment.partitions
        ]
        # During a rolling restart, another replica's config may have a topic that this one lacks.
        self._others = {
            share: [place for place in assignment.checkpoint(share).offsets if place[0] not in parsers]
            for share in assignment.partitions
        }
        self._is_due = False
        self._number_afresh()

    def _number_afresh(self) -> None:
        self._names.clear()
        self._numberings = {share: _Numbering() for share in self._others}
        self._served = 0

    def confirm_ends(self, ended: set[Source] | None, now: float) -> None:
        self._is_due = True

    def work(self) -> Iterator[list[Output]]:
        self._pause_leaders()
        named = sum(numbering.count for numbering in self._numberings.values())
        is_stale = self._served > max(_LEAST_TICKS, _TICKS_PER_NAME * named)
        is_stale |= len(self._names.by_id) > self._most_names
        is_due, self._is_due = self._is_due or is_stale, False
        for reader in self.readers:
            if reader.has_news and (is_due or reader.ticks >= _FULL_BLOCK):
                yield self._outputs(reader)
        if is_stale:
            self._number_afresh()

    def _pause_leaders(self) -> None:
        slowest: dict[int, int] = {}
        for reader in self.readers:
            if not reader.at_end:
                slowest[reader.share] = min(reader.time, slowest.get(reader.share, reader.time))
        for reader in self.readers:
            reader.ahead *= reader.time > slowest.get(reader.share, reader.time)
            reader.full = reader.ahead > _MOST_AHEAD

    def _outputs(self, reader: _TickReader) -> list[Output]:
        letters = [letter for parsed in reader.waiting for letter in parsed.refused]
        numbering = self._numberings[reader.share]
        header = ColumnsHeader(
            *reader.source,
            reader.read,
            reader.messages,
            numbering.count,
            ends_replay=bool(reader.waiting) and reader.waiting[-1].ends_replay,
            refused=Counter(letter.reason for letter in letters),
            details={letter.reason: letter.detail for letter in letters},
        )
        arrays = {}
        if reader.ticks > len(letters):
            ids, times, values = map(np.concatenate, zip(*(parsed[:3] for parsed in reader.waiting), strict=True))
            numbers, header.names = numbering.of(ids, self._names.by_id)
            arrays = {"streams": numbers, "times": times, "values": values}
        self._served += reader.ticks + _BLOCK_COST
        reader.sent, reader.has_news, reader.waiting, reader.messages, reader.ticks = reader.read, False, [], 0, 0
        outputs = [Output(DEAD_LETTERS, 0, None, encode(letter)) for letter in letters]
        return outputs + block_outputs(COLUMNS, [reader.share], Block(header, arrays))

    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        offsets = {share: list(others) for share, others in self._others.items()}
        for reader in self.readers:
            offsets[reader.share].append((*reader.source, reader.sent))
        return {share: Block(Checkpoint(places, -1)) for share, places in offsets.items()}
