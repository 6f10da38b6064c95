"""The `[ticks]` keys that read a sample of messages: those of a known format, or else a guess from their fields."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from comove.base.errors import InputError
from comove_services.config.paths import Mark, Path, spelled
from comove_services.config.sections import Limits
from comove_services.config.ticks import TickFormat
from comove_services.decoding.encodings import FRAME_BYTES, VALUE_HEADER, with_frame
from comove_services.decoding.parser import Parser
from comove_services.decoding.scalars import EARLY_1970
from comove_services.decoding.stream_names import NameIds
from comove_services.protocol.stage import Batch, Parsed

Keys = dict[str, Any]

_KNOWN: dict[str, Keys] = {
    "OpenTelemetry metrics in Protobuf": {"encoding": "otlp"},
    "OpenTelemetry metrics in JSON": {"encoding": "otlp-json"},
    "comove's own ticks": {},
    "Telegraf's metrics": {"stream": "{name}.{tags.*}.{$field}", "time": "timestamp", "value": "fields.*"},
    "Telegraf's batches": {
        "stream": "{metrics[*].name}.{metrics[*].tags.*}.{$field}",
        "time": "metrics[*].timestamp",
        "value": "metrics[*].fields.*",
    },
    "an exchange's trades": {"where": {"e": ["trade", "aggTrade"]}, "stream": "s", "time": "T", "value": "p"},
}
_PROBED, _MOST_REFUSED = 500, 0.2
_NAMES = re.compile(r"stream|sym(bol)?|ticker|instrument|inst_?id|product_?id", re.IGNORECASE)
_VALUES = re.compile(r"value|price|px|ltp|last|close", re.IGNORECASE)
_IDS = re.compile(r"(.*_)?(id|ID|seq|sequence|offset)|.*[a-z]Id")
_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:")
# From 2001 to 2100, in each unit.
_EPOCHS = {unit: (1e9 * 1000**power, 4.1e9 * 1000**power) for power, unit in enumerate(("s", "ms", "us", "ns"))}


class Format(NamedTuple):
    """`name` is empty if the keys are a guess."""

    name: str
    keys: Keys


def parser_of(keys: Keys, names: NameIds) -> Parser:
    return Parser("the sample", TickFormat(**keys), Limits(), names.ids_of)


def format_of(sample: Batch, registry: str | None) -> Format:
    batch = sample._replace(values=sample.values[:_PROBED])
    for name, keys in _candidates(batch, registry):
        parsed = _parsed(batch, keys)
        if len(parsed.times) and EARLY_1970.start <= np.median(parsed.times) < EARLY_1970.stop:
            parsed = _parsed(batch, keys := keys | {"time_unit": "s"})
        for unit in ("us", "ns"):
            if not len(parsed.times) and any(letter.reason == "time-unit" for letter in parsed.refused):
                parsed = _parsed(batch, keys := keys | {"time_unit": unit})
        if len(parsed.times) and len(parsed.refused) <= _MOST_REFUSED * len(parsed.times):
            return Format(name, keys)
    framed = not registry and (with_frame(batch.values[0], batch.headers(0), VALUE_HEADER) or b"")[:1] in FRAME_BYTES
    raise InputError(
        "the messages name their schemas: give the registry's URL with --registry"
        if framed
        else "found no stream, time and value in the messages: write [ticks] by hand, and try it with `comove preview`"
    )


def _parsed(batch: Batch, keys: Keys) -> Parsed:
    return parser_of(keys, NameIds(Limits().name_bytes)).parse(batch)


def _candidates(batch: Batch, registry: str | None) -> Iterator[tuple[str, Keys]]:
    framings: list[Keys] = [{}]
    if registry:
        framings = [{"encoding": encoding, "registry": registry} for encoding in ("avro", "protobuf")] + framings
    else:
        yield from _KNOWN.items()
    for framing in framings:
        encoding, fields = parser_of(framing, NameIds(0)).encoding, defaultdict(list)
        for message in encoding.framed(batch).values:
            with suppress(ValueError, RecursionError):
                for path, cell in _leaves(msgspec.json.decode(encoding.as_json(message or b"")), ()):
                    fields[path].append(cell)
        if keys := _guessed(fields, batch):
            yield "", framing | keys


def _leaves(node: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(node, dict):
        for key, child in node.items():
            yield from _leaves(child, (*path, key))
    elif isinstance(node, list):
        for child in node:
            if isinstance(child, dict):
                yield from _leaves(child, (*path, Mark.EACH) if path else ())
    elif path and node is not None and not isinstance(node, bool):
        yield path, node


def _guessed(fields: dict[Path, list[Any]], batch: Batch) -> Keys | None:
    times: list[Path] = []
    numbers: list[Path] = []
    texts: list[Path] = []
    for path, cells in fields.items():
        try:
            middle = np.median(np.array(cells, np.float64))
        except (ValueError, OverflowError):
            if _DATE.match(str(cells[0])):
                times.append(path)
            elif 2 * len(set(cells)) <= len(cells) or not _IDS.fullmatch(str(path[-1])):
                texts.append(path)
        else:
            is_time = any(low < middle < high for low, high in _EPOCHS.values())
            if not _IDS.fullmatch(str(path[-1])):
                (times if is_time and np.ptp(np.array(cells, np.float64)) < middle / 20 else numbers).append(path)
            elif 2 * len(set(cells)) <= len(cells):
                texts.append(path)
    varying = [path for path in texts if len(set(fields[path])) > 1]
    names = [spelled(path) for path in _named(texts, _NAMES) or varying or texts[:1]]
    names = names or (["$key"] if batch.key(0) else [])
    values = [spelled(path) for path in _named(numbers, _VALUES) or numbers]
    time = spelled(times[0]) if times else "$timestamp"
    if not values or not (names or len(values) > 1):
        return None
    parts = names + ["$field"] * (len(values) > 1)
    stream = parts[0] if parts == names[:1] else ".".join(f"{{{part}}}" for part in parts)
    keys = {"stream": stream, "time": time, "value": values if len(values) > 1 else values[0]}
    with suppress(InputError):
        TickFormat(**keys)  # type: ignore[arg-type]
        return keys
    return None


def _named(paths: list[Path], pattern: re.Pattern[str]) -> list[Path]:
    return [path for path in paths if pattern.fullmatch(str(path[-1]))][:1]
