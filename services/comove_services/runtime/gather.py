"""Waiting, in one partition, for every sender's part of a window."""

import heapq
from typing import Generic, TypeVar

from comove_services.runtime.blocks import Assembler, Block
from comove_services.runtime.headers import WindowHeader
from comove_services.runtime.stage import Assignment, Batch, Reader, Source
from comove_services.runtime.windows import Turn

Header = TypeVar("Header", bound=WindowHeader)

FULL_BYTES = 16 << 20


class Gather(Reader, Generic[Header]):
    """A sender that runs ahead cannot be paused without pausing the slow one that shares its partition.

    So past `FULL_BYTES` its later windows are passed over, and read again when their time comes.

    While a new config rolls out, only some senders may know a monitor. A window that any of them skips is dropped.
    """

    def __init__(self, assignment: Assignment, source: Source, header: type[Header], senders: int) -> None:
        self._next_offset = assignment.offset(source.partition, source)
        super().__init__(source, self._next_offset)
        self.done = Turn.of(assignment.checkpoint(source.partition))
        self._latest: dict[int, Turn] = {}
        self._header = header
        self._senders = senders
        self._assembler = Assembler(header)
        self._waiting: dict[Turn, list[Block[Header]]] = {}
        self._order: list[Turn] = []
        self._bytes = 0
        self._passed_over: int | None = None

    def take(self, batch: Batch) -> None:
        for index, chunk in enumerate(batch.values):
            block = self._assembler.add(chunk, batch.offset(index))
            if block is None or (turn := Turn(block.header.step, block.header.monitor)) <= self.done:
                continue
            self._latest[block.sender] = turn
            if turn in self._waiting or (self._passed_over is None and self._bytes <= FULL_BYTES):
                if turn not in self._waiting:
                    heapq.heappush(self._order, turn)
                self._waiting.setdefault(turn, []).append(block)
                self._bytes += block.size
            else:
                self._passed_over = block.offset if self._passed_over is None else min(self._passed_over, block.offset)
        self._next_offset = batch.offset(len(batch.values) - 1) + 1
        self._drop_skipped()
        self.full |= self._bytes > FULL_BYTES // 2 and self.ready

    @property
    def turn(self) -> Turn:
        """The earliest that has begun to arrive."""
        return self._order[0]

    @property
    def ready(self) -> bool:
        return bool(self._waiting) and len(self._waiting[self.turn]) == self._senders

    def parts(self) -> list[Block[Header]]:
        """The blocks of `turn`, by sender."""
        return sorted(self._waiting[self.turn], key=lambda block: block.sender)

    def finish(self) -> None:
        self._drop()
        self._drop_skipped()
        self.full &= self.ready

    def _drop_skipped(self) -> None:
        while self._waiting and not self.ready:
            turn = self.turn
            sent = {block.sender for block in self._waiting[turn]}
            if not any(latest > turn for sender, latest in self._latest.items() if sender not in sent):
                return
            self._drop()

    def _drop(self) -> None:
        self.done = heapq.heappop(self._order)
        self._bytes -= sum(block.size for block in self._waiting.pop(self.done))
        if self._passed_over is not None and not self._waiting:
            self.seek_to = self._next_offset = self.restart_point()[2]
            self._assembler, self._passed_over, self._latest = Assembler(self._header), None, {}

    def restart_point(self) -> tuple[str, int, int]:
        offsets = [block.offset for blocks in self._waiting.values() for block in blocks] + self._assembler.unfinished()
        return *self.source, min([*offsets, self._next_offset if self._passed_over is None else self._passed_over])
