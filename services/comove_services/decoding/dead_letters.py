"""Faults -> dead letters that name the field, and show the part of the message that holds it."""

from collections import defaultdict

import numpy as np

from comove_services.config.paths import Mark, Path, array_of, in_message, spelled
from comove_services.decoding.encodings import Encoding
from comove_services.decoding.records import Records
from comove_services.decoding.scalars import Fault, Faults
from comove_services.protocol.messages import END_OF_REPLAY, DeadLetter
from comove_services.protocol.stage import Batch

PAYLOAD_BYTES = 1000
# A letter is far larger than the `{},` that may cause it.
_MOST_PER_MESSAGE = 1000


def shown(payload: bytes | memoryview) -> str:
    return bytes(payload[:PAYLOAD_BYTES]).decode(errors="replace")


class DeadLetters:
    """Those of one batch. `first` is the index of the message that the records in hand start from."""

    def __init__(self, topic: str, encoding: Encoding, batch: Batch) -> None:
        self._topic, self._encoding, self._batch = topic, encoding, batch
        self._faults: defaultdict[int, dict[tuple[Path, str], Fault]] = defaultdict(dict)
        self.first = 0

    def refuse(self, records: Records, faults: Faults, path: Path, subject: str = "", drop: bool = True) -> None:
        """Note the faults of these records at `path`. The empty path is the record itself."""
        if not faults:
            return
        subject = subject or f"`{spelled(path)}`"
        indices = np.array(sorted(faults))
        messages, positions = records.locate(indices)
        ranks = np.arange(len(indices)) - np.searchsorted(messages, messages)
        for at in np.flatnonzero(ranks < _MOST_PER_MESSAGE).tolist():
            fault, message = faults[int(indices[at])], int(messages[at])
            detail = f"{subject} {fault.problem}"
            if ranks[at] == _MOST_PER_MESSAGE - 1 and (more := np.searchsorted(messages, message, "right") - at - 1):
                detail += f" ({more:,} more in this message were set aside without a letter)"
            element = _element(path, [int(column[at]) for column in positions], records.array)
            self._faults[self.first + message][element, detail] = fault
        if drop:
            wanted = np.ones(len(records.nodes), np.bool_)
            wanted[indices] = False
            records.keep(wanted)

    def written(self) -> list[DeadLetter]:
        batch, letters = self._batch, []
        for index, faults in sorted(self._faults.items()):
            if (message := batch.values[index] or b"") == END_OF_REPLAY:
                continue
            place = self._topic, batch.source.partition, batch.offset(index)
            if any(fault.reason == "too-large" for fault in faults.values()):
                parts = [memoryview(message)]
            else:
                parts = list(self._encoding.excerpts(message, [element for element, _ in faults]))
            for ((_, detail), fault), part in zip(faults.items(), parts, strict=True):
                letters.append(DeadLetter(fault.reason, detail[:PAYLOAD_BYTES], *place, shown(part)))
        return letters


def _element(path: Path, positions: list[int], opened: Path) -> Path:
    """The innermost array element that holds `path`. One position too many is in an array of whole messages."""
    if path and not in_message(path):
        return ()
    places = iter(positions)
    outer = [next(places)] if len(positions) > opened.count(Mark.EACH) else []
    array = array_of(path)[: len(opened)]
    return (*(place for place in outer if place >= 0), *(next(places) if s is Mark.EACH else s for s in array))
