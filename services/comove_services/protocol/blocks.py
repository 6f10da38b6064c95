"""Blocks: a JSON header and little-endian arrays, cut into chunks that fit a Kafka message.

A chunk is `CMV`, a version byte, then the sender, its index and the number of chunks (uint32 each), then
its share of the body. The body is the JSON's length (uint32), the JSON, and the arrays in order.
"""

import struct
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, TypeVar, cast

import msgspec
import numpy as np

from comove.base.arrays import Array
from comove.base.errors import InputError
from comove_services.protocol.messages import BLOCK_VERSION, PAIR_VERSION, encode
from comove_services.protocol.migrations import upgraded

Header = TypeVar("Header")

CHUNK_BYTES = 900_000
_MAGIC = b"CMV"
_FRAME = struct.Struct("<3sBIII")
_LENGTH = struct.Struct("<I")
# NumPy would take the bytes of an array of objects for pointers.
_NUMBERS = {kind.str: kind for kind in (np.dtype(f"<{code}") for code in "?bhiqBHIQefd")}


class Envelope(msgspec.Struct, Generic[Header]):
    """The JSON of a block. `arrays` gives each one's name, NumPy type and shape."""

    header: Header
    arrays: list[tuple[str, str, list[int]]]


@dataclass
class Block(Generic[Header]):
    header: Header
    arrays: dict[str, Array] = field(default_factory=dict)
    sender: int = 0
    offset: int = 0

    @property
    def size(self) -> int:
        """Roughly what it costs to keep."""
        return 1000 + sum(array.nbytes for array in self.arrays.values())


def to_chunks(block: Block[Any]) -> list[bytes]:
    arrays = {name: np.ascontiguousarray(array, array.dtype.newbyteorder("<")) for name, array in block.arrays.items()}
    text = encode(Envelope(block.header, [(name, a.dtype.str, list(a.shape)) for name, a in arrays.items()]))
    parts: list[Any] = [_LENGTH.pack(len(text)), text, *(array.reshape(-1).view(np.uint8) for array in arrays.values())]
    bodies: list[list[memoryview]] = [[]]
    room = CHUNK_BYTES
    for part in (memoryview(each) for each in parts):
        while len(part) > room:
            bodies[-1].append(part[:room])
            bodies.append([])
            part, room = part[room:], CHUNK_BYTES
        bodies[-1].append(part)
        room -= len(part)
    return [
        b"".join([_FRAME.pack(_MAGIC, BLOCK_VERSION, block.sender, index, len(bodies)), *body])
        for index, body in enumerate(bodies)
    ]


def require_version(version: int, newest: int = PAIR_VERSION) -> None:
    if not 1 <= version <= newest:
        raise InputError(f"stored data has format {version}, and this comove reads up to format {newest}: upgrade it")


@cache
def _decoder(header: type) -> "msgspec.json.Decoder[Envelope[Any]]":
    return msgspec.json.Decoder(Envelope[header])  # type: ignore[valid-type]


class Assembler(Generic[Header]):
    """Joins the chunks of one partition, where those of different senders may be interleaved."""

    def __init__(self, header: type[Header]) -> None:
        self._decoder = _decoder(cast(Any, header))
        self._begun: dict[int, tuple[int, list[memoryview]]] = {}

    def unfinished(self) -> list[int]:
        """The offsets at which the incomplete blocks began."""
        return [offset for offset, _ in self._begun.values()]

    def add(self, chunk: bytes | None, offset: int) -> Block[Header] | None:
        """The block that `chunk` completes. One whose start was not seen belongs to the past, and is dropped."""
        if chunk is None or len(chunk) < _FRAME.size or chunk[:3] != _MAGIC:
            raise InputError(f"an internal topic holds a foreign message at offset {offset}; use another prefix")
        _, version, sender, index, count = _FRAME.unpack_from(chunk)
        require_version(version, BLOCK_VERSION)
        first, parts = (offset, []) if index == 0 else self._begun.get(sender, (offset, []))
        self._begun.pop(sender, None)
        if index != len(parts):
            return None
        parts.append(memoryview(chunk)[_FRAME.size :])
        if len(parts) < count:
            self._begun[sender] = first, parts
            return None
        try:
            header, arrays = self._decoded(parts[0] if count == 1 else memoryview(b"".join(parts)))
            return Block(*upgraded(header, arrays, version), sender, first)
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError, struct.error) as error:
            raise InputError(
                f"an internal topic holds a damaged block at offset {first} ({error!s:.200}); use another prefix"
            ) from None

    def _decoded(self, body: memoryview) -> tuple[Header, dict[str, Array]]:
        position = _LENGTH.size + _LENGTH.unpack_from(body)[0]
        envelope, arrays = self._decoder.decode(body[_LENGTH.size : position]), {}
        for name, kind, shape in envelope.arrays:
            # Copied, because kernels need aligned memory.
            arrays[name] = np.ndarray(shape, _NUMBERS[kind], body[position:]).copy()
            position += arrays[name].nbytes
        return envelope.header, arrays
