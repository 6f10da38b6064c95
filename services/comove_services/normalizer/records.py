"""Walking from messages down through their arrays to the records that hold values."""

from typing import Any, NamedTuple

import numpy as np

from comove_services.normalizer.cells import MISSING, Fault, all_text, nanoseconds, text_of
from comove_services.normalizer.encodings import Encoding
from comove_services.normalizer.letters import Letters
from comove_services.normalizer.names import Labels, name_parts
from comove_services.normalizer.paths import Mark, Path, array_of, in_message
from comove_services.normalizer.recipe import Condition, Recipe, keys_under
from comove_services.normalizer.rows import Rows
from comove_services.normalizer.shapes import Shape
from comove_services.runtime.stage import Batch
from comove_services.runtime.tick_format import TickFormat

_NOT_AN_ARRAY = Fault("is not an array")


class _Level(NamedTuple):
    """What is read at one depth: beside the message, from the message, or from the elements of one array."""

    conditions: list[Condition]
    has_time: bool
    name_paths: list[Path]

    @classmethod
    def of(cls, recipe: Recipe, array: Path | None) -> "_Level":
        here = [path for path in recipe.paths if (array_of(path) if in_message(path) else None) == array]
        conditions = [test for test in recipe.conditions if test.path in here]
        return cls(conditions, recipe.time in here, [path for path in recipe.name_paths if path in here])


class Records:
    def __init__(self, topic: str, form: TickFormat, shape: Shape, encoding: Encoding, name_bytes: int) -> None:
        recipe = self._recipe = form.recipe
        self._topic, self._unit, self._encoding = topic, form.time_unit, encoding
        # One letter past the limit is as surely refused as a million, and far cheaper to repeat.
        self._longest_part = name_bytes + 1
        self._shares_parts = recipe.flat_keys is None
        self._may_be_listed = not shape.is_array
        arrays = [(), *(recipe.array[: at + 1] for at, step in enumerate(recipe.array) if step is Mark.EACH)]
        self._shapes = {array: shape.at(array) for array in arrays}
        self._levels = {array: _Level.of(recipe, array) for array in arrays}
        self._beside = {path for path in recipe.paths if not in_message(path)}
        self._outermost = _Level.of(recipe, None)
        self._labels = {
            path: Labels(keys_under(path, [recipe.time, *recipe.value_paths]))
            for path in recipe.name_paths
            if path[-1] is Mark.ALL
        }

    def find(self, rows: Rows, batch: Batch, letters: Letters) -> None:
        """Turn rows of messages into rows of records, which carry their `time`, and each part of their name by path.

        What many records share is converted once. Its faults wait, since a `where` further in may pass them over.
        """
        doubtful: list[Path] = []
        if self._beside:
            indices = (letters.first + rows.locate(np.arange(len(rows.nodes)))[0]).tolist()
            rows.carried |= {path: self._from_kafka(path, batch, indices) for path in self._beside}
            doubtful += self._read(rows, self._outermost)
        if self._may_be_listed and [node for node in rows.nodes if type(node) is list]:
            rows.open_arrays()
        for array, level in self._levels.items():
            if array:
                self._descend(rows, array, letters)
            doubtful += self._read(rows, level)
        for path in doubtful:
            letters.refuse(rows, {at: cell for at, cell in enumerate(rows.carried[path]) if type(cell) is Fault}, path)

    def column(self, rows: Rows, path: Path) -> list[Any]:
        if path in self._beside:
            return list(rows.carried[path])
        return self._shapes[rows.array].column(rows.nodes, path[len(rows.array) :])

    def _from_kafka(self, path: Path, batch: Batch, indices: list[int]) -> list[Any]:
        if path[0] is Mark.KEY:
            return self._encoding.keys(list(map(batch.key, indices)))
        if path[0] is Mark.TIMESTAMP:
            return [MISSING if stamp < 0 else stamp for stamp in map(batch.timestamp, indices)]
        return [self._topic] * len(indices)

    def _read(self, rows: Rows, level: _Level) -> list[Path]:
        """Filter by what lies at this depth, and pick up the rest. Returns the paths whose columns hold faults."""
        for path, texts, wanted in level.conditions:
            column = self.column(rows, path)
            matches = map(texts.__contains__, column if all_text(column) else map(text_of, column))
            rows.keep(np.frombuffer(bytes(matches), np.bool_) == wanted)
        doubtful = []
        for path in level.name_paths:
            if path in self._labels:
                parts, sound = self._labels[path].name_parts(self.column(rows, path[:-1]))
            else:
                parts, sound = name_parts(self.column(rows, path))
            if self._shares_parts and not (sound and max(map(len, parts), default=0) <= self._longest_part):
                parts = [part[: self._longest_part] if type(part) is str else part for part in parts]
            rows.carried[path] = parts
            if not sound:
                doubtful.append(path)
        if level.has_time:
            path = self._recipe.time
            rows.carried["time"], faults = nanoseconds(self.column(rows, path), self._unit)
            if faults:
                rows.carried[path] = list(map(faults.get, range(len(rows.nodes))))
                doubtful.append(path)
        return doubtful

    def _descend(self, rows: Rows, array: Path, letters: Letters) -> None:
        rows.nodes = [[] if node is None else node for node in self.column(rows, array[:-1])]
        odd = enumerate(rows.nodes)
        faults = {at: MISSING if node is MISSING else _NOT_AN_ARRAY for at, node in odd if type(node) is not list}
        # Without the array, a `where` on its elements cannot match.
        if any(test.wanted and test.path[: len(array)] == array for test in self._recipe.conditions):
            rows.keep(np.array([type(node) is list for node in rows.nodes], np.bool_))
        else:
            letters.refuse(rows, faults, array[:-1], "" if len(array) > 1 else "the message")
        rows.open_arrays()
        rows.array = array
