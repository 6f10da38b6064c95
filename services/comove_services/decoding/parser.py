"""Messages -> columns of ticks. It knows nothing of steps, so parsers can run side by side."""

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from itertools import chain
from operator import add
from typing import Any, cast

import msgspec
import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.base.errors import InputError
from comove.base.units import NANOSECONDS
from comove_services.config.paths import spelled
from comove_services.config.pipeline import Config
from comove_services.config.sections import Limits
from comove_services.config.ticks import FIELD, TickFormat, keys_under
from comove_services.decoding import scalars
from comove_services.decoding.dead_letters import DeadLetters, shown
from comove_services.decoding.encodings import Encoding, Json
from comove_services.decoding.field_tree import FieldTree
from comove_services.decoding.record_finder import RecordFinder
from comove_services.decoding.records import Records
from comove_services.decoding.scalars import MISSING, Fault, Faults
from comove_services.decoding.stream_names import joined
from comove_services.protocol.messages import END_OF_REPLAY, encode
from comove_services.protocol.stage import Batch, Parsed

# Messages are decoded this much at a time, so that their objects stay in cache until they have been used.
_GROUP_BYTES = 256_000
# A byte of `[{},{},...]` takes 70 times its size once it is decoded, so bytes alone do not bound a message's memory.
_BYTES_PER_ITEM = 10
_NOT_A_MAP = Fault("is not a map")


def flat_tick_type(form: TickFormat) -> Any:
    """A struct of stream, time and value: in this format if it is flat, or else with comove's own keys."""
    keys = form.mapping.flat_keys or TickFormat().mapping.flat_keys
    return msgspec.defstruct("Tick", ["stream", "time", "value"], rename=keys, gc=False)


def flat_spelling(form: TickFormat) -> Callable[[str, int, float], str]:
    """Spells a parsed tick's name, time and value as a flat message."""
    tick, unit = flat_tick_type(form), NANOSECONDS[form.time_unit]

    def spell(name: str, time: int, value: float) -> str:
        whole, part = divmod(time, unit)
        return shown(encode(tick(name, whole + part / unit if part else whole, value)))

    return spell


class Parser:
    """`ids_of` gives streams' ids, with a negative one for a name that is too long. `prices` test streams' names."""

    def __init__(
        self,
        topic: str,
        form: TickFormat,
        limits: Limits,
        ids_of: Callable[[list[str]], Array],
        prices: Sequence[Callable[[str], object]] = (),
    ) -> None:
        self._topic, self._form, self._limits, self._ids_of = topic, form, limits, ids_of
        # Protobuf reads an absent number as 0. A gauge or a counter may well be 0, but a price is not.
        self._prices = prices if form.encoding == "protobuf" else ()
        self._mapping = mapping = form.mapping
        tree = FieldTree.of(mapping)
        self.encoding = encoding_for(form, tree)
        self._records = RecordFinder(topic, form, tree, self.encoding, limits.name_bytes)
        field = mapping.template.index(FIELD) if FIELD in mapping.template else len(mapping.template)
        self._before_field, self._after_field = mapping.template[:field], mapping.template[field + 1 :]
        self._not_values = keys_under(mapping.value_paths[0], mapping.paths) if mapping.takes_map else frozenset()
        self._take_values = (
            self._take_map if mapping.takes_map else self._take_listed if len(mapping.values) > 1 else self._take_one
        )
        self._too_large = Fault(f"is too large: limits.message_bytes is {limits.message_bytes:,}", "too-large")
        self._most_items = max(limits.message_bytes, Limits().message_bytes) // _BYTES_PER_ITEM
        self._too_dense = Fault(f"holds more than {self._most_items:,} items: send smaller batches", "too-large")
        self._too_long = Fault(f"has too long a name: limits.name_bytes is {limits.name_bytes:,}", "name-too-long")

    @classmethod
    def of(cls, config: Config, name: str, ids_of: Callable[[list[str]], Array]) -> "Parser":
        """The parser of one of the config's tick topics."""
        prices = [
            lambda stream, monitor=monitor: monitor.matches(stream) and "returns" in monitor.transform_of(stream)
            for monitor in config.monitors
            if any("returns" in transform for transform in monitor.transforms.values())
        ]
        return cls(config.topic(name), config.tick_formats[name], config.limits, ids_of, prices)

    def parse(self, batch: Batch) -> Parsed:
        """Raises `InputError` or `Unreachable` if a schema registry refuses or fails, and sets nothing aside for it."""
        batch = self.encoding.framed(batch)
        letters, groups = DeadLetters(self._topic, self.encoding, batch), []
        for letters.first, messages, size in _groups(batch.values):
            records = self._decoded(messages, size, letters)
            self._records.find(records, batch, letters)
            groups.append(self._ticks(records, letters))
        streams, times, values = groups[0] if len(groups) == 1 else map(np.concatenate, zip(*groups, strict=True))
        return Parsed(streams, times, values, letters.written(), batch.values[-1] == END_OF_REPLAY)

    def _decoded(self, messages: Sequence[bytes], size: int, letters: DeadLetters) -> Records:
        large: Faults = {}
        if size > min(self._limits.message_bytes, self._most_items):
            large = {index: fault for index, message in enumerate(messages) if (fault := self._excess(message))}
            messages = [b"" if index in large else message for index, message in enumerate(messages)]
        nodes, faults = self.encoding.decode(messages)
        records = Records(nodes)
        letters.refuse(records, faults | large, (), "the message")
        return records

    def _excess(self, message: bytes) -> Fault | None:
        if len(message) > self._limits.message_bytes:
            return self._too_large
        countable = self._form.encoding.endswith("json") and len(message) > self._most_items
        return self._too_dense if countable and sum(map(message.count, b",[{")) > self._most_items else None

    def _ticks(self, records: Records, letters: DeadLetters) -> tuple[Array, Ints, Floats]:
        mapping, carried = self._mapping, records.carried
        # The name around `$field` is built once for all of a record's values.
        parts = {path: carried.pop(path) for path in mapping.name_paths}
        carried["name"] = joined(self._before_field, parts, len(records.nodes))
        if self._after_field:
            carried["ending"] = joined(self._after_field, parts, len(records.nodes))
        self._take_values(records, letters)
        records.keep(carried["value"] == carried["value"])
        names = carried.pop("name")
        for key in ("field", "ending"):
            names = list(map(add, names, carried.pop(key))) if key in carried else names
        if self._prices and len(zeros := np.flatnonzero(carried["value"] == 0)):
            present, carried["name"] = np.ones(len(names), np.bool_), names
            present[zeros] = [not any(is_price(names[at]) for is_price in self._prices) for at in zeros.tolist()]
            records.keep(present)
            names = carried.pop("name")
        carried["stream"] = streams = self._ids_of(names)
        if len(streams) and streams.item(streams.argmin()) < 0:
            refused = dict.fromkeys(np.flatnonzero(streams < 0).tolist(), self._too_long)
            letters.refuse(records, refused, mapping.array, "the stream")
        return carried["stream"], carried["time"], carried["value"]

    def _take_one(self, records: Records, letters: DeadLetters) -> None:
        path = self._mapping.value_paths[0]
        records.carried["value"], faults = scalars.numbers(self._records.column(records, path))
        letters.refuse(records, faults, path)
        if FIELD in self._mapping.template:
            records.carried["field"] = list(self._mapping.values) * len(records.nodes)

    def _take_listed(self, records: Records, letters: DeadLetters) -> None:
        """A row per value. One that is missing is passed over, unless all are."""
        mapping, paths, count = self._mapping, self._mapping.value_paths, len(records.nodes)
        values, faults = zip(*(scalars.numbers(self._records.column(records, path)) for path in paths), strict=True)
        for path, found in zip(paths, faults, strict=True):
            letters.refuse(
                records, {at: fault for at, fault in found.items() if fault is not MISSING}, path, drop=False
            )
        if absent := {at: MISSING for at in faults[0] if all(other.get(at) is MISSING for other in faults)}:
            subject = "each of " + ", ".join(f"`{spelled(path)}`" for path in paths)
            letters.refuse(records, absent, mapping.array, subject, drop=False)
        records.spread([len(paths)] * count, [None] * (len(paths) * count))
        records.carried |= {"value": np.column_stack(values).ravel(), "field": list(mapping.values) * count}

    def _take_map(self, records: Records, letters: DeadLetters) -> None:
        """A row per entry. What is not a number is passed over."""
        path = self._mapping.value_paths[0]
        records.nodes = [{} if node is None else node for node in self._records.column(records, path[:-1])]
        odd = enumerate(records.nodes)
        faults = {at: MISSING if node is MISSING else _NOT_A_MAP for at, node in odd if type(node) is not dict}
        letters.refuse(records, faults, path[:-1], "" if len(path) > 1 else "the message")
        maps = records.nodes
        fields = list(chain.from_iterable(maps))
        records.spread(list(map(len, maps)), list(chain.from_iterable(map(dict.values, maps))))
        records.carried["field"] = fields
        if self._not_values:
            records.keep(np.array([field not in self._not_values for field in fields], np.bool_))
        records.carried["value"] = scalars.numbers(records.nodes)[0]


def _groups(values: Sequence[Any]) -> Iterator[tuple[int, Sequence[bytes], int]]:
    """Runs of about `_GROUP_BYTES`, or one larger message: the index of the first, the messages and their size."""
    first = 0
    while first < len(values):
        messages = values[first : first + max(1, _GROUP_BYTES // max(50, len(values[first] or b"")))]
        try:
            size = sum(map(len, messages))
        except TypeError:  # A tombstone has no length.
            messages = [message or b"" for message in messages]
            size = sum(map(len, messages))
        while size > 4 * _GROUP_BYTES and len(messages) > 1:
            messages = messages[: len(messages) // 2]
            size = sum(map(len, messages))
        yield first, messages, size
        first += len(messages)


def encoding_for(form: TickFormat, tree: FieldTree) -> Encoding:
    if form.encoding == "json":
        return Json(tree)
    if form.is_otlp:
        otlp = import_module("comove_services.decoding.otlp")  # Only those who need Protobuf pay for loading it.
        return cast(Encoding, otlp.Otlp() if form.encoding == "otlp" else otlp.OtlpJson())
    try:
        from comove_services.decoding.avro import Avro
        from comove_services.decoding.protobuf import Protobuf
    except ImportError as error:
        raise InputError(
            f"reading {form.encoding} needs the `registry` extra: pip install 'comove[registry]' ({error})"
        ) from None
    return Avro(form) if form.encoding == "avro" else Protobuf(form, tree)
