"""Walking from messages down through their arrays to the records that hold values."""

from typing import Any

import numpy as np

from comove_services.normalizer.cells import MISSING, Fault, all_text, text_of
from comove_services.normalizer.encodings import Encoding
from comove_services.normalizer.letters import Letters
from comove_services.normalizer.names import Labels, name_parts
from comove_services.normalizer.paths import Mark, Path, array_of, in_message
from comove_services.normalizer.recipe import Recipe, keys_under
from comove_services.normalizer.rows import Rows
from comove_services.normalizer.shapes import Shape
from comove_services.runtime.stage import Batch

_NOT_AN_ARRAY = Fault("is not an array")


class Records:
    def __init__(self, topic: str, recipe: Recipe, shape: Shape, encoding: Encoding, name_bytes: int) -> None:
        self._topic, self._recipe, self._shape, self._encoding = topic, recipe, shape, encoding
        # One letter past the limit is as surely refused as a million, and far cheaper to repeat.
        self._longest_part = name_bytes + 1
        self._shares_parts = len(recipe.template) > 1 or bool(recipe.array)
        self._arrays = [recipe.array[: at + 1] for at, step in enumerate(recipe.array) if step is Mark.EACH]
        self._beside = {path for path in recipe.paths if not in_message(path)}
        self._labels = {
            path: Labels(keys_under(path, [recipe.time, *recipe.value_paths]))
            for path in recipe.name_paths
            if path[-1] is Mark.ALL
        }

    def find(self, rows: Rows, batch: Batch, letters: Letters) -> None:
        """Turn rows of messages into rows of records, which carry their time and each part of their name by its path.

        Faults in a name wait until the end, since a `where` further in may yet pass the record over.
        """
        if self._beside:
            indices = (letters.first + rows.locate(np.arange(len(rows.nodes)))[0]).tolist()
            rows.carried |= {path: self._from_kafka(path, batch, indices) for path in self._beside}
        if not self._shape.is_array and list in map(type, rows.nodes):
            rows.open_arrays()
        doubtful = self._read_level(rows)
        for array in self._arrays:
            self._descend(rows, array, letters)
            doubtful += self._read_level(rows)
        for path in doubtful:
            letters.refuse(rows, {at: part for at, part in enumerate(rows.carried[path]) if type(part) is Fault}, path)

    def column(self, rows: Rows, path: Path) -> list[Any]:
        if path in self._beside:
            return list(rows.carried[path])
        return self._shape.at(rows.array).column(rows.nodes, path[len(rows.array) :])

    def _from_kafka(self, path: Path, batch: Batch, indices: list[int]) -> list[Any]:
        if path[0] is Mark.KEY:
            return self._encoding.keys(list(map(batch.key, indices)))
        if path[0] is Mark.TIMESTAMP:
            return [MISSING if stamp < 0 else stamp for stamp in map(batch.timestamp, indices)]
        return [self._topic] * len(indices)

    def _read_level(self, rows: Rows) -> list[Path]:
        """Filter by what lies at this depth, and pick up the rest. Returns the name's parts that have faults."""
        recipe, doubtful = self._recipe, []
        for path, texts, wanted in recipe.conditions:
            if array_of(path) == rows.array:
                column = self.column(rows, path)
                matches = map(texts.__contains__, column if all_text(column) else map(text_of, column))
                rows.keep(np.frombuffer(bytes(matches), np.bool_) == wanted)
        if array_of(recipe.time) == rows.array:
            rows.carried[recipe.time] = self.column(rows, recipe.time)
        for path in recipe.name_paths:
            if array_of(path) == rows.array:
                if path in self._labels:
                    parts, sound = self._labels[path].name_parts(self.column(rows, path[:-1]))
                else:
                    parts, sound = name_parts(self.column(rows, path))
                if self._shares_parts and not (sound and max(map(len, parts), default=0) <= self._longest_part):
                    parts = [part[: self._longest_part] if type(part) is str else part for part in parts]
                rows.carried[path] = parts
                doubtful += [] if sound else [path]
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
