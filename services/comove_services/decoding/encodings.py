"""Bytes -> nodes that a tree can take columns from. JSON is here; Avro and Protobuf are built on `schema_registry`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

import msgspec
from msgspec import Raw

from comove_services.config.paths import Path
from comove_services.decoding.field_tree import FieldTree
from comove_services.decoding.scalars import MISSING, Fault, Faults
from comove_services.decoding.stream_names import labels_text
from comove_services.protocol.stage import Batch, Headers

# A registry's serializers put a frame before a payload, or in a header: a 0 and the schema's id, or a 1 and its GUID.
FRAME_BYTES = {b"\0": 5, b"\1": 17}
KEY_HEADER, VALUE_HEADER = "__key_schema_id", "__value_schema_id"
_split = msgspec.json.Decoder(dict[str, Raw] | list[Raw]).decode


def with_frame(payload: bytes | None, headers: Headers, name: str) -> bytes | None:
    for header, frame in headers or ():
        if header == name and frame and payload is not None:
            return frame + payload
    return payload


class Encoding(ABC):
    @abstractmethod
    def decode(self, messages: Sequence[bytes]) -> tuple[list[Any], Faults]:
        """A node for each message, and which could not be decoded."""

    def framed(self, batch: Batch) -> Batch:
        """With the frames that are in headers put before their messages, if they are needed."""
        return batch

    def keys(self, batch: Batch, indices: list[int]) -> list[Any]:
        """Cells for `$key`."""
        keys: list[Any] = list(map(batch.key, indices))
        if any(headers := list(map(batch.headers, indices))):
            keys = list(map(with_frame, keys, headers, repeat(KEY_HEADER)))
        with suppress(TypeError, ValueError):
            if min(keys) > b"\2":  # None has a frame.
                return list(map(bytes.decode, keys))
        return list(map({key: MISSING if key is None else self.key(key) for key in set(keys)}.get, keys))

    def key(self, key: bytes) -> Any:
        try:
            return key.decode()
        except UnicodeDecodeError:
            return Fault("is not UTF-8")

    def as_json(self, message: bytes) -> bytes:
        """For people to read. What cannot be decoded stays as it is."""
        return message

    def excerpts(self, message: bytes, paths: list[Path]) -> Iterator[memoryview]:
        """What the message holds at these paths, which it is known to have."""
        whole = self.as_json(message)
        opened: dict[Path, Any] = {}
        for path in paths:
            part = whole
            try:
                for depth, step in enumerate(path):
                    if path[:depth] not in opened:
                        opened[path[:depth]] = ()
                        opened[path[:depth]] = _split(part)
                    part = opened[path[:depth]][step]
            except (ValueError, LookupError, TypeError, RecursionError):
                part = whole
            yield memoryview(part)


class Json(Encoding):
    def __init__(self, tree: FieldTree) -> None:
        self._expected, self._forgiving = (
            msgspec.json.Decoder(_message_type(tree, forgiving), strict=False).decode for forgiving in (False, True)
        )

    def decode(self, messages: Sequence[bytes]) -> tuple[list[Any], Faults]:
        with suppress(ValueError, RecursionError):
            return list(map(self._expected, messages)), {}
        messages = list(map(self.as_json, messages))
        with suppress(ValueError, RecursionError):
            return list(map(self._expected, messages)), {}
        nodes = list(map(self._salvage, messages))
        return nodes, {index: node for index, node in enumerate(nodes) if type(node) is Fault}

    def as_json(self, message: bytes) -> bytes:
        """Without the frame of a JSON Schema serializer. JSON names its own fields, so the schema is not needed."""
        payload = message[FRAME_BYTES.get(message[:1], 0) :]
        return payload if payload[:1] + payload[-1:] in (b"{}", b"[]", b'""') else message

    def key(self, key: bytes) -> Any:
        if key[:1] in FRAME_BYTES:
            with suppress(ValueError, RecursionError):
                found = msgspec.json.decode(key[FRAME_BYTES[key[:1]] :])
                return labels_text(found) if type(found) is dict else found
        return super().key(key)

    def _salvage(self, message: bytes) -> Any:
        """One bad tick does not spoil its array, and what is not a tick at all gets as far as `where`."""
        try:
            try:
                return self._expected(message)
            except ValueError:
                return self._forgiving(message)
        except RecursionError:
            return Fault("is nested too deeply")
        except ValueError as error:
            framed = "; if it is Avro or Protobuf, set ticks.encoding" if message.startswith(b"\0") else ""
            return Fault(f"cannot be read as JSON: {error}{framed}")


def _message_type(tree: FieldTree, forgiving: bool) -> Any:
    """Where a message is an object, an array of such objects will do as well."""
    one = tree.json_type(forgiving)
    if tree.is_array:
        return one
    return tree.container(forgiving) | list[one] | str | float | bool | None  # type: ignore[valid-type]
