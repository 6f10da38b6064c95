"""Messages -> columns of ticks. It knows nothing of steps, so parsers could run side by side before the aligner."""

from collections.abc import Callable, Sequence
from itertools import chain
from operator import add
from typing import Any, NamedTuple

import msgspec
import numpy as np

from comove.arrays import Array, Floats, Ints
from comove.steps import NANOSECONDS
from comove_services.normalizer import cells
from comove_services.normalizer.cells import MISSING, Fault, Faults
from comove_services.normalizer.encodings import encoding_for
from comove_services.normalizer.letters import Letters, shown
from comove_services.normalizer.names import joined
from comove_services.normalizer.paths import spelled
from comove_services.normalizer.recipe import FIELD, keys_under
from comove_services.normalizer.records import Records
from comove_services.normalizer.roster import NAME_TOO_LONG, TOO_MANY_STREAMS
from comove_services.normalizer.rows import Rows
from comove_services.normalizer.shapes import Shape
from comove_services.runtime.messages import END_OF_REPLAY, DeadLetter, encode
from comove_services.runtime.sections import Limits
from comove_services.runtime.stage import Batch
from comove_services.runtime.tick_format import TickFormat

# Messages are decoded this much at a time, so that their objects stay in cache until they have been used.
_GROUP_BYTES = 256_000
_NOT_A_MAP = Fault("is not a map")


class Parsed(NamedTuple):
    """`times` are in nanoseconds. `ends_replay` says that the batch's last message was the end marker."""

    streams: Array
    times: Ints
    values: Floats
    refused: list[DeadLetter]
    ends_replay: bool = False


def flat_tick_type(form: TickFormat) -> Any:
    """A struct of stream, time and value: in this format if it is flat, or else with comove's own keys."""
    keys = form.recipe.flat_keys or TickFormat().recipe.flat_keys
    return msgspec.defstruct("Tick", ["stream", "time", "value"], rename=keys, gc=False)


class Parser:
    """`ids_of` gives streams' ids, with a negative code for one that is refused."""

    def __init__(
        self, topic: str, form: TickFormat, limits: Limits, ids_of: Callable[[list[str]], Sequence[int]]
    ) -> None:
        self._topic, self._form, self._limits, self._ids_of = topic, form, limits, ids_of
        self._recipe = recipe = form.recipe
        shape = Shape.of(recipe)
        self.encoding = encoding_for(form, shape)
        self._records = Records(topic, form, shape, self.encoding, limits.name_bytes)
        self._tick = flat_tick_type(form)
        field = recipe.template.index(FIELD) if FIELD in recipe.template else len(recipe.template)
        self._before_field, self._after_field = recipe.template[:field], recipe.template[field + 1 :]
        self._not_values = keys_under(recipe.value_paths[0], recipe.paths) if recipe.takes_map else frozenset()
        self._take_values = (
            self._take_map if recipe.takes_map else self._take_listed if len(recipe.values) > 1 else self._take_one
        )
        self._too_large = Fault(f"is too large: limits.message_bytes is {limits.message_bytes:,}", "too-large")
        self._refusals = {
            NAME_TOO_LONG: Fault(f"has too long a name: limits.name_bytes is {limits.name_bytes:,}", "name-too-long"),
            TOO_MANY_STREAMS: Fault(f"is one too many: limits.streams is {limits.streams:,}", "too-many-streams"),
        }

    def parse(self, batch: Batch) -> Parsed:
        """Raises `InputError` or `Unreachable` if a schema registry refuses or fails, and sets nothing aside for it."""
        letters, groups = Letters(self._topic, self.encoding, batch), []
        size = max(1, _GROUP_BYTES // max(50, len(batch.values[0] or b"")))
        for letters.first in range(0, len(batch.values), size):
            rows = self._decoded(batch.values[letters.first : letters.first + size], letters)
            self._records.find(rows, batch, letters)
            groups.append(self._ticks(rows, letters))
        streams, times, values = groups[0] if len(groups) == 1 else map(np.concatenate, zip(*groups, strict=True))
        return Parsed(streams, times, values, letters.written(), batch.values[-1] == END_OF_REPLAY)

    def _decoded(self, messages: Any, letters: Letters) -> Rows:
        large: Faults = {}
        try:
            ordinary = sum(map(len, messages)) <= self._limits.message_bytes
        except TypeError:  # A tombstone has no length.
            ordinary = False
        if not ordinary:
            sizes = enumerate(len(message or b"") for message in messages)
            large = {index: self._too_large for index, size in sizes if size > self._limits.message_bytes}
            messages = [b"" if index in large else message or b"" for index, message in enumerate(messages)]
        nodes, faults = self.encoding.decode(messages)
        rows = Rows(nodes)
        letters.refuse(rows, faults | large, (), "the message")
        return rows

    def _ticks(self, rows: Rows, letters: Letters) -> tuple[Array, Ints, Floats]:
        recipe, carried = self._recipe, rows.carried
        # The name around `$field` is built once for all of a record's values.
        parts = {path: carried.pop(path) for path in recipe.name_paths}
        carried["name"] = joined(self._before_field, parts, len(rows.nodes))
        if self._after_field:
            carried["ending"] = joined(self._after_field, parts, len(rows.nodes))
        self._take_values(rows, letters)
        rows.keep(carried["value"] == carried["value"])
        names = carried.pop("name")
        for key in ("field", "ending"):
            names = list(map(add, names, carried.pop(key))) if key in carried else names
        carried["stream"] = streams = cells.packed(self._ids_of(names), "i")
        if len(streams) and streams.item(streams.argmin()) < 0:
            refused = {index: self._refusals[streams[index]] for index in np.flatnonzero(streams < 0).tolist()}
            letters.refuse(rows, refused, recipe.array, "the stream")
        return carried["stream"], carried["time"], carried["value"]

    def _take_one(self, rows: Rows, letters: Letters) -> None:
        path = self._recipe.value_paths[0]
        rows.carried["value"], faults = cells.numbers(self._records.column(rows, path))
        letters.refuse(rows, faults, path)
        if FIELD in self._recipe.template:
            rows.carried["field"] = list(self._recipe.values) * len(rows.nodes)

    def _take_listed(self, rows: Rows, letters: Letters) -> None:
        """A row per value. One that is missing is passed over, unless all are."""
        recipe, paths, count = self._recipe, self._recipe.value_paths, len(rows.nodes)
        values, faults = zip(*(cells.numbers(self._records.column(rows, path)) for path in paths), strict=True)
        for path, found in zip(paths, faults, strict=True):
            letters.refuse(rows, {at: fault for at, fault in found.items() if fault is not MISSING}, path, drop=False)
        if absent := {at: MISSING for at in faults[0] if all(other.get(at) is MISSING for other in faults)}:
            subject = "each of " + ", ".join(f"`{spelled(path)}`" for path in paths)
            letters.refuse(rows, absent, recipe.array, subject, drop=False)
        rows.spread([len(paths)] * count, [None] * (len(paths) * count))
        rows.carried |= {"value": np.column_stack(values).ravel(), "field": list(recipe.values) * count}

    def _take_map(self, rows: Rows, letters: Letters) -> None:
        """A row per entry. What is not a number is passed over."""
        path = self._recipe.value_paths[0]
        rows.nodes = [{} if node is None else node for node in self._records.column(rows, path[:-1])]
        odd = enumerate(rows.nodes)
        faults = {at: MISSING if node is MISSING else _NOT_A_MAP for at, node in odd if type(node) is not dict}
        letters.refuse(rows, faults, path[:-1], "" if len(path) > 1 else "the message")
        maps = rows.nodes
        fields = list(chain.from_iterable(maps))
        rows.spread(list(map(len, maps)), list(chain.from_iterable(map(dict.values, maps))))
        rows.carried["field"] = fields
        if self._not_values:
            rows.keep(np.array([field not in self._not_values for field in fields], np.bool_))
        rows.carried["value"] = cells.numbers(rows.nodes)[0]

    def shown(self, name: str, time: int, value: float) -> str:
        """A parsed tick, spelled as a flat message."""
        unit = NANOSECONDS[self._form.time_unit]
        whole, part = divmod(time, unit)
        return shown(encode(self._tick(name, whole + part / unit if part else whole, value)))
