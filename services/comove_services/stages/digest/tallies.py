"""Reading what the discord shards, the entropy partitions and the normalizer have to tell."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from comove_services.protocol import messages
from comove_services.protocol.blocks import Assembler, Block
from comove_services.protocol.headers import FEED_SENDER, AlertsHeader
from comove_services.protocol.stage import Assignment, Batch, Reader, Source

FULL_BYTES = 16 << 20
_ALERT_BYTES, _NAME_BYTES = 200, 100


def _size(block: Block[AlertsHeader]) -> int:
    return block.size + _ALERT_BYTES * len(block.header.alerts) + _NAME_BYTES * len(block.header.streams)


class AlertReader(Reader):
    """One partition of `tallies`. What has not been handed over stays in the log, and not in a checkpoint.

    A sender that runs ahead cannot be paused without pausing a slow one. So past its share of `FULL_BYTES`, its blocks
    are passed over and read again later. `silences` are the normalizer's notices, which wait for nobody.
    """

    def __init__(self, assignment: Assignment, partition: int, senders: Iterable[int]) -> None:
        source = Source(messages.TALLIES, partition)
        self._next_offset = assignment.offset(0, source)
        super().__init__(source, self._next_offset)
        saved = dict(assignment.checkpoint(0).state.get("through", {}).get(str(partition), []))
        self.handed_over: dict[int, int] = {sender: saved.get(sender, -1) for sender in senders}
        self.received = dict(self.handed_over)
        self.silences: list[Block[AlertsHeader]] = []
        self._blocks: dict[int, deque[Block[AlertsHeader]]] = {sender: deque() for sender in self.received}
        self._bytes = dict.fromkeys(self.received, 0)
        self._passed_over: dict[int, int] = {}
        self._assembler = Assembler(AlertsHeader)

    def take(self, batch: Batch) -> None:
        for index, chunk in enumerate(batch.values):
            if block := self._assembler.add(chunk, batch.offset(index)):
                self._keep(block)
        self._next_offset = batch.offset(len(batch.values) - 1) + 1

    def _keep(self, block: Block[AlertsHeader]) -> None:
        sender, through = block.sender, block.header.through
        if sender == FEED_SENDER:
            self.silences.append(block)
        elif sender in self._passed_over or through <= self.received.get(sender, through):
            return
        elif self._bytes[sender] > FULL_BYTES // len(self._bytes):
            self._passed_over[sender] = block.offset
        else:
            self.received[sender] = through
            self._blocks[sender].append(block)
            self._bytes[sender] += _size(block)

    def hand_over(self, step: int) -> list[Block[AlertsHeader]]:
        """Blocks with the alerts up to `step` that have not been handed over. Their arrays may reach beyond."""
        found = []
        for sender, blocks in self._blocks.items():
            after = self.handed_over[sender]
            while blocks and after < step:
                header = blocks[0].header
                due = [alert for alert in header.alerts if after < alert.step <= step]
                found.append(replace(blocks[0], header=msgspec.structs.replace(header, alerts=due)))
                after = self.handed_over[sender] = min(step, header.through)
                if header.through <= step:
                    self._bytes[sender] -= _size(blocks.popleft())
        if any(not self._blocks[sender] for sender in self._passed_over):
            self.seek_to = self._next_offset = min([*self._passed_over.values(), *self._assembler.unfinished()])
            self._assembler, self._passed_over = Assembler(AlertsHeader), {}
        return found

    def restart_point(self) -> tuple[str, int, int]:
        waiting = [blocks[0].offset for blocks in (*self._blocks.values(), self.silences) if blocks]
        waiting += [*self._passed_over.values(), *self._assembler.unfinished()]
        return *self.source, min(waiting, default=self._next_offset)
