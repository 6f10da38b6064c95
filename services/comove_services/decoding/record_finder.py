"""Walking from messages down through their arrays to the records that hold values."""

from typing import Any, NamedTuple

import numpy as np

from comove_services.config.paths import Mark, Path, array_of, in_message
from comove_services.config.ticks import Condition, FieldMapping, TickFormat, keys_under
from comove_services.decoding.dead_letters import DeadLetters
from comove_services.decoding.encodings import Encoding
from comove_services.decoding.field_tree import FieldTree
from comove_services.decoding.records import Records
from comove_services.decoding.scalars import MISSING, Fault, all_text, nanoseconds, text_of
from comove_services.decoding.stream_names import Labels, name_parts
from comove_services.protocol.stage import Batch

_NOT_AN_ARRAY = Fault("is not an array")


class _Level(NamedTuple):
    """What is read at one depth: beside the message, from the message, or from the elements of one array."""

    conditions: list[Condition]
    has_time: bool
    name_paths: list[Path]

    @classmethod
    def of(cls, mapping: FieldMapping, array: Path | None) -> "_Level":
        here = [path for path in mapping.paths if (array_of(path) if in_message(path) else None) == array]
        conditions = [test for test in mapping.conditions if test.path in here]
        return cls(conditions, mapping.time in here, [path for path in mapping.name_paths if path in here])


class RecordFinder:
    def __init__(self, topic: str, form: TickFormat, tree: FieldTree, encoding: Encoding, name_bytes: int) -> None:
        mapping = self._mapping = form.mapping
        self._topic, self._unit, self._encoding = topic, form.time_unit, encoding
        # One letter past the limit is as surely refused as a million, and far cheaper to repeat.
        self._longest_part = name_bytes + 1
        self._shares_parts = mapping.flat_keys is None
        self._may_be_listed = not tree.is_array
        arrays = [(), *(mapping.array[: at + 1] for at, step in enumerate(mapping.array) if step is Mark.EACH)]
        self._trees = {array: tree.at(array) for array in arrays}
        self._levels = {array: _Level.of(mapping, array) for array in arrays}
        self._beside = {path for path in mapping.paths if not in_message(path)}
        self._outermost = _Level.of(mapping, None)
        self._labels = {
            path: Labels(keys_under(path, [mapping.time, *mapping.value_paths]))
            for path in mapping.name_paths
            if path[-1] is Mark.ALL
        }

    def find(self, records: Records, batch: Batch, letters: DeadLetters) -> None:
        """Open the messages down to the records with values, which carry their `time` and their name's parts by path.

        What many records share is converted once. Its faults wait, since a `where` further in may pass them over.
        """
        doubtful: list[Path] = []
        if self._beside:
            indices = (letters.first + records.locate(np.arange(len(records.nodes)))[0]).tolist()
            records.carried |= {path: self._from_kafka(path, batch, indices) for path in self._beside}
            doubtful += self._read(records, self._outermost)
        if self._may_be_listed and [node for node in records.nodes if type(node) is list]:
            records.open_arrays()
        for array, level in self._levels.items():
            if array:
                self._descend(records, array, letters)
            doubtful += self._read(records, level)
        for path in doubtful:
            letters.refuse(
                records, {at: item for at, item in enumerate(records.carried[path]) if type(item) is Fault}, path
            )

    def column(self, records: Records, path: Path) -> list[Any]:
        if path in self._beside:
            return list(records.carried[path])
        return self._trees[records.array].column(records.nodes, path[len(records.array) :])

    def _from_kafka(self, path: Path, batch: Batch, indices: list[int]) -> list[Any]:
        if path[0] is Mark.KEY:
            return self._encoding.keys(batch, indices)
        if path[0] is Mark.TIMESTAMP:
            return [MISSING if stamp < 0 else stamp for stamp in map(batch.timestamp, indices)]
        return [self._topic] * len(indices)

    def _read(self, records: Records, level: _Level) -> list[Path]:
        """Filter by what lies at this depth, and pick up the rest. Returns the paths whose columns hold faults."""
        for path, texts, wanted in level.conditions:
            column = self.column(records, path)
            matches = map(texts.__contains__, column if all_text(column) else map(text_of, column))
            records.keep(np.frombuffer(bytes(matches), np.bool_) == wanted)
        doubtful = []
        for path in level.name_paths:
            if path in self._labels:
                parts, sound = self._labels[path].name_parts(self.column(records, path[:-1]))
            else:
                parts, sound = name_parts(self.column(records, path))
            if self._shares_parts and not (sound and max(map(len, parts), default=0) <= self._longest_part):
                parts = [part[: self._longest_part] if type(part) is str else part for part in parts]
            records.carried[path] = parts
            if not sound:
                doubtful.append(path)
        if level.has_time:
            path = self._mapping.time
            records.carried["time"], faults = nanoseconds(self.column(records, path), self._unit)
            if faults:
                records.carried[path] = list(map(faults.get, range(len(records.nodes))))
                doubtful.append(path)
        return doubtful

    def _descend(self, records: Records, array: Path, letters: DeadLetters) -> None:
        records.nodes = [[] if node is None else node for node in self.column(records, array[:-1])]
        odd = enumerate(records.nodes)
        faults = {at: MISSING if node is MISSING else _NOT_AN_ARRAY for at, node in odd if type(node) is not list}
        # Without the array, a `where` on its elements cannot match.
        if any(test.wanted and test.path[: len(array)] == array for test in self._mapping.conditions):
            records.keep(np.array([type(node) is list for node in records.nodes], np.bool_))
        else:
            letters.refuse(records, faults, array[:-1], "" if len(array) > 1 else "the message")
        records.open_arrays()
        records.array = array
