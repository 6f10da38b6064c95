"""Waiting, in one partition, for every sender's part of a window."""

import heapq
from collections import Counter
from typing import Generic, TypeVar

from comove_services.protocol.blocks import Assembler, Block
from comove_services.protocol.headers import WindowHeader
from comove_services.protocol.stage import Assignment, Batch, Reader, Source
from comove_services.stages.inputs.windows import Evaluation

Header = TypeVar("Header", bound=WindowHeader)

FULL_BYTES = 16 << 20


class Barrier(Reader, Generic[Header]):
    """A sender that runs ahead cannot be paused without pausing the slow one that shares its partition.

    So past `FULL_BYTES` its later windows are passed over, and read again when their time comes.

    While a new config rolls out, only some senders may know a monitor. A window that any of them skips is dropped.
    """

    def __init__(self, assignment: Assignment, source: Source, header: type[Header], senders: int) -> None:
        self._next_offset = assignment.offset(source.partition, source)
        super().__init__(source, self._next_offset)
        self.done = Evaluation.of(assignment.checkpoint(source.partition))
        self._latest: dict[int, Evaluation] = {}
        self._header = header
        self._senders = senders
        self._assembler = Assembler(header)
        self._waiting: dict[Evaluation, list[Block[Header]]] = {}
        self._order: list[Evaluation] = []
        self._sizes: Counter[Evaluation] = Counter()
        self._bytes = 0
        self._passed_over: int | None = None

    def take(self, batch: Batch) -> None:
        for index, chunk in enumerate(batch.values):
            if block := self._assembler.add(chunk, batch.offset(index)):
                header, size = block.header, block.size
                for evaluation in map(
                    Evaluation._make, [(header.step, header.monitor), *getattr(header, "following", ())]
                ):
                    if evaluation > self.done:
                        self._add(evaluation, block, size)
        self._next_offset = batch.offset(len(batch.values) - 1) + 1
        self._drop_skipped()
        self.full |= self._bytes > FULL_BYTES // 2 and self.ready

    def _add(self, evaluation: Evaluation, block: Block[Header], size: int) -> None:
        self._latest[block.sender] = evaluation
        if evaluation not in self._waiting:
            if self._passed_over is not None or self._bytes > FULL_BYTES:
                self._passed_over = block.offset if self._passed_over is None else min(self._passed_over, block.offset)
                return
            heapq.heappush(self._order, evaluation)
            self._waiting[evaluation] = []
        self._waiting[evaluation].append(block)
        self._sizes[evaluation] += size
        self._bytes += size

    @property
    def evaluation(self) -> Evaluation:
        """The earliest that has begun to arrive."""
        return self._order[0]

    @property
    def ready(self) -> bool:
        return bool(self._waiting) and len(self._waiting[self.evaluation]) == self._senders

    def parts(self) -> list[Block[Header]]:
        """The blocks of `evaluation`, by sender."""
        return sorted(self._waiting[self.evaluation], key=lambda block: block.sender)

    def finish(self) -> None:
        self._drop()
        self._drop_skipped()
        self.full &= self.ready

    def _drop_skipped(self) -> None:
        while self._waiting and not self.ready:
            evaluation = self.evaluation
            sent = {block.sender for block in self._waiting[evaluation]}
            if not any(latest > evaluation for sender, latest in self._latest.items() if sender not in sent):
                return
            self._drop()

    def _drop(self) -> None:
        self.done = heapq.heappop(self._order)
        self._bytes -= self._sizes.pop(self.done)
        del self._waiting[self.done]
        if self._passed_over is not None and not self._waiting:
            self.seek_to = self._next_offset = self.restart_point()[2]
            self._assembler, self._passed_over, self._latest = Assembler(self._header), None, {}

    def restart_point(self) -> tuple[str, int, int]:
        # Each sender's blocks come in order, so a window that has them all has the earliest.
        windows = [self._waiting[self.evaluation]] if self.ready else self._waiting.values()
        offsets = [block.offset for blocks in windows for block in blocks] + self._assembler.unfinished()
        return *self.source, min([*offsets, self._next_offset if self._passed_over is None else self._passed_over])
