"""A JSON Lines file of captured messages, read as the config's `[ticks]` would read them from a topic."""

import codecs
import gzip
import io
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from tempfile import gettempdir

import msgspec
import numpy as np

from comove.base.arrays import Array
from comove.base.errors import InputError
from comove.base.units import NANOSECONDS
from comove.base.wording import counted
from comove.tables.files.sources import reading
from comove.tables.periods import between
from comove.tables.sheets.external_sort import ExternalSort
from comove.tables.sheets.layout import Layout
from comove.tables.steps import Ticks
from comove_services.config.pipeline import Config
from comove_services.config.ticks import TICKS, TickFormat
from comove_services.decoding.parser import Parser
from comove_services.decoding.scalars import EARLY_1970, unit_advice
from comove_services.decoding.stream_names import NameIds
from comove_services.protocol.stage import Batch, Source

_BATCH_CHARACTERS = 1 << 20
_MOST_BLANK_BATCHES = 4


def is_captured(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))


def captured_batches(path: str, longest: int) -> Iterator[Batch]:
    """A message's offset is the number of its line. `longest` is the most that a line may hold."""
    with reading(path, Layout()), (gzip.open if path.lower().endswith(".gz") else open)(path, "rb") as file:
        is_wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text, first, blank = io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8-sig"), 1, 0
        while piece := text.read(_BATCH_CHARACTERS):
            lines = (piece + text.readline(longest + 1)).removesuffix("\n").encode().split(b"\n")
            if len(lines[-1]) > longest:
                raise InputError(f"line {first + len(lines) - 1:,} of {path} is longer than limits.message_bytes")
            filled = list(map(bytes.strip, lines))
            numbers = list(compress(range(first, first + len(lines)), filled))
            first += len(lines)
            if (blank := 0 if numbers else blank + 1) > _MOST_BLANK_BATCHES:
                raise InputError(f"{path} has millions of blank lines in a row")
            if numbers:
                yield Batch(Source(TICKS, 0), list(filter(None, filled)), numbers.__getitem__)


def as_captured(config: Config, path: str) -> tuple[Config, str]:
    """The config with every format in JSON, as messages are printed, and the topic whose format fits the file."""
    forms = config.ticks if isinstance(config.ticks, list) else [config.ticks]
    config = msgspec.structs.replace(config, ticks=list(map(_in_json, forms)))
    if (batch := next(captured_batches(path, config.limits.message_bytes), None)) is None:
        raise InputError(f"{path} is empty")
    ids_of = NameIds(config.limits.name_bytes).ids_of
    return config, max(config.tick_formats, key=lambda name: len(Parser.of(config, name, ids_of).parse(batch).times))


def _in_json(form: TickFormat) -> TickFormat:
    return msgspec.structs.replace(form, encoding="otlp-json" if form.is_otlp else "json", registry={})


def captured_ticks(path: str, config: Config, layout: Layout) -> Iterator[tuple[Array, Ticks]]:
    """Stream names, and pieces of ticks in time order."""
    config, topic = as_captured(config, path)
    names, ticks = NameIds(config.limits.name_bytes), ExternalSort(Path(gettempdir()))
    parser, unit = Parser.of(config, topic, names.ids_of), config.tick_formats[topic].time_unit
    selected, refused, fault = np.empty(0, np.bool_), 0, ""
    for batch in captured_batches(path, config.limits.message_bytes):
        streams, times, values, letters, _ = parser.parse(batch)
        if unit != "s" and len(times) and (middle := int(np.median(times))) in EARLY_1970:
            raise InputError(f"read in {unit}, the times are in early 1970: {unit_advice(middle / NANOSECONDS[unit])}")
        refused += len(letters)
        fault = fault or next((f"line {each.offset:,}: {each.detail}" for each in letters), "")
        selected = np.append(selected, np.array(list(map(layout.selects, names.by_id[len(selected) :])), np.bool_))
        wanted = selected[streams] & between(times.view("M8[ns]"), layout.start, layout.end, layout.zone, True)
        ticks.add([times[wanted], values[wanted], streams[wanted]])
    if not len(ticks):
        raise InputError(f"{path} has no tick that the config's [ticks] reads" + (f" ({fault})" if fault else ""))
    if refused:
        layout.report(f"Read {path}: {counted(refused, 'tick')} set aside, the first on {fault}.")
    known = np.array(names.by_id, object)
    for times, values, streams in ticks.in_order():
        yield known, Ticks.of(streams, times, values)
