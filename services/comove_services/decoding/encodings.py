"""Bytes -> nodes that a tree can take columns from. JSON is here; Avro and Protobuf are built on `schema_registry`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Raw

from comove_services.config.paths import Path
from comove_services.decoding.field_tree import FieldTree
from comove_services.decoding.scalars import MISSING, Fault, Faults

_split = msgspec.json.Decoder(dict[str, Raw] | list[Raw]).decode


class Encoding(ABC):
    @abstractmethod
    def decode(self, messages: Sequence[bytes]) -> tuple[list[Any], Faults]:
        """A node for each message, and which could not be decoded."""

    def keys(self, keys: list[bytes | None]) -> list[Any]:
        """Cells for `$key`."""
        return [MISSING if key is None else _utf8(key) for key in keys]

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


def _utf8(key: bytes) -> str | Fault:
    try:
        return key.decode()
    except UnicodeDecodeError:
        return Fault("is not UTF-8")


class Json(Encoding):
    def __init__(self, tree: FieldTree) -> None:
        self._expected, self._forgiving = (
            msgspec.json.Decoder(_message_type(tree, forgiving), strict=False).decode for forgiving in (False, True)
        )

    def decode(self, messages: Sequence[bytes]) -> tuple[list[Any], Faults]:
        try:
            return list(map(self._expected, messages)), {}
        except (ValueError, RecursionError):
            nodes = list(map(self._salvage, messages))
            return nodes, {index: node for index, node in enumerate(nodes) if type(node) is Fault}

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
