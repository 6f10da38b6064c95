"""Stream names from a template's parts, and ids for them."""

from itertools import repeat
from secrets import randbits
from typing import Any, cast

import msgspec
import numpy as np
from msgspec import Raw

from comove.base.arrays import Array, Words, extended
from comove.base.labels import spelled_labels
from comove.kernels import names as kernels
from comove_services.config.paths import Path
from comove_services.decoding.scalars import MISSING, NULL, Fault, all_text, msgpack_header, text_of, to_msgpack

_EMPTY = Fault("is empty")
_NOT_LABELS = Fault("is not a map of labels")
_CACHE_BYTES, _ENTRY_BYTES = 128 << 20, 150
_decode_map = msgspec.json.Decoder(dict[str, Raw] | None).decode


def name_parts(column: list[Any]) -> tuple[list[Any], bool]:
    """The scalars as text or faults, and whether none is a fault."""
    if all_text(column) and all(column):
        return column, True
    parts = [text_of(item) or _EMPTY for item in column]
    return parts, all_text(parts)


def joined(template: list[str | Path], parts: dict[Path, list[str]], count: int) -> list[str]:
    if len(template) == 1 and isinstance(template[0], tuple):
        return parts[template[0]]
    columns = [repeat(piece, count) if isinstance(piece, str) else parts[piece] for piece in template]
    return list(map("".join, zip(*columns, strict=True))) if columns else [""] * count


def labels_text(labels: Any, left_out: frozenset[str] = frozenset()) -> str | Fault:
    if labels is None or labels is MISSING:
        return ""
    if type(labels) is not dict:
        return _NOT_LABELS
    texts = {str(key): text for key in labels.keys() - left_out if (text := text_of(labels[key])) is not NULL}
    return spelled_labels(cast(dict[str, str], texts)) if all_text(list(texts.values())) else _NOT_LABELS


class Labels(dict[bytes, str | Fault]):
    """The text of each map of labels, by its JSON. Emptied when it is full."""

    def __init__(self, left_out: frozenset[str]) -> None:
        self._left_out = left_out
        self._bytes = 0

    def __missing__(self, written: bytes) -> str | Fault:
        try:
            text = labels_text(_decode_map(written), self._left_out)
        except (ValueError, RecursionError):
            text = _NOT_LABELS
        self._bytes += 2 * len(written) + _ENTRY_BYTES
        if self._bytes > _CACHE_BYTES:
            self.clear()
            self._bytes = 0
        else:
            self[written] = text
        return text

    def name_parts(self, column: list[Any]) -> tuple[list[Any], bool]:
        parts = [self[bytes(item)] if type(item) is Raw else labels_text(item, self._left_out) for item in column]
        return parts, all_text(parts)


class NameIds:
    """An id for each name that has been met, in order, or a negative one for a name over `name_bytes`."""

    def __init__(self, name_bytes: int) -> None:
        self._name_bytes = name_bytes
        # So that no feed can be made of names that collide. The ids do not depend on it.
        self._seed = np.uint64(randbits(64))
        self.clear()

    def clear(self) -> None:
        self.by_id: list[str] = []
        self._slots, self._known = np.zeros((2, 1), np.uint64)

    def ids_of(self, names: list[str]) -> Array:
        count, before = len(names), len(self.by_id)
        packed = to_msgpack(names) + bytes(8)
        text: Words = np.ndarray(len(packed) - 7, "<u8", packed, strides=(1,))
        spans, hashes, ids = np.empty((count, 2), np.int64), np.empty(count, np.uint64), np.empty(count, np.int32)
        kernels.hash_names(text, msgpack_header(count), self._seed, spans, hashes)
        self._make_room(before + count, int(self._known[0]) + 1 + 2 * count + len(packed) // 8)
        if kernels.find_or_add(text, spans, hashes, self._name_bytes, self._slots, self._known, before, ids) > before:
            new = np.flatnonzero(ids >= before)
            self.by_id += map(names.__getitem__, new[np.unique(ids[new], return_index=True)[1]].tolist())
        return ids

    def _make_room(self, names: int, words: int) -> None:
        if len(self._slots) <= 2 * names:
            slots, self._slots = self._slots, np.zeros(1 << (2 * names).bit_length(), np.uint64)
            kernels.move_slots(slots, self._slots)
        if len(self._known) < words:
            self._known = extended(self._known, words * 3 // 2, 0)
