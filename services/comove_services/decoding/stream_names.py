"""Stream names from a template's parts, and ids for them."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from operator import itemgetter
from typing import Any, cast

import msgspec
from msgspec import Raw

from comove.base.labels import spelled_labels
from comove_services.config.paths import Path
from comove_services.decoding.scalars import MISSING, NULL, Fault, all_text, text_of

NAME_TOO_LONG = -1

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
    """An id for each name that has been met, or `NAME_TOO_LONG`."""

    def __init__(self, name_bytes: int) -> None:
        self._name_bytes = name_bytes
        self._ids: dict[str, int] = {}
        self.by_id: list[str] = []

    def ids_of(self, names: Sequence[str]) -> Sequence[int]:
        if len(names) > 1:
            with suppress(KeyError):
                return cast(Sequence[int], itemgetter(*names)(self._ids))
        return [self._ids[name] if name in self._ids else self._add(name) for name in names]

    def _add(self, name: str) -> int:
        if len(name.encode()) > self._name_bytes:
            return NAME_TOO_LONG
        self._ids[name] = len(self.by_id)
        self.by_id.append(name)
        return self._ids[name]

    def clear(self) -> None:
        self._ids, self.by_id = {}, []
