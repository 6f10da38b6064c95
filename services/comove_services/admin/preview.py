"""How the messages of the tick topics would be read. It creates no topic, joins no group and commits no offset."""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Message

from comove.base.units import NANOSECONDS
from comove_services.admin.captured import as_captured, captured_batches
from comove_services.config.pipeline import Config
from comove_services.decoding.dead_letters import PAYLOAD_BYTES, shown
from comove_services.decoding.parser import Parser
from comove_services.decoding.scalars import EARLY_1970, unit_advice
from comove_services.decoding.stream_names import NameIds
from comove_services.protocol.stage import Batch, Source
from comove_services.runners.kafka.cluster import KafkaCluster, is_end
from comove_services.runners.kafka.fetcher import batch_of

_MOST_LINES = 20


def preview_lines(cluster: KafkaCluster, count: int, only_new: bool, patience: float) -> Iterator[str]:
    """Lines about up to `count` messages of each topic. They quote the messages, unprintable characters and all."""
    config = cluster.config
    previewers = {name: _Previewer(config, name) for name in config.tick_formats}
    sources = {name: cluster.sources(name) for name in previewers}
    fetched = _fetch(cluster, sources, count, only_new, patience)
    for name, previewer in previewers.items():
        topic = config.topic(name)
        if not sources[name]:
            yield f"{topic}: there is no such topic"
        elif not fetched[topic]:
            yield f"{topic}: " + (f"no new message within {patience:g} s" if only_new else "no message to read")
        for message in fetched.get(topic, []):
            place = f"{topic}, partition {message.partition()}, offset {message.offset()}"
            yield from previewer.lines(place, batch_of(Source(name, message.partition() or 0), [message]))


def file_preview_lines(config: Config, path: str, count: int) -> Iterator[str]:
    """The same for a file of captured messages."""
    previewer, batches = _Previewer(*as_captured(config, path)), captured_batches(path, config.limits.message_bytes)
    for batch, index in islice(((each, at) for each in batches for at in range(len(each.values))), count):
        yield from previewer.lines(f"line {batch.offset(index)}", Batch(batch.source, [batch.values[index]], int))


def _fetch(
    cluster: KafkaCluster, sources: dict[str, list[Source]], count: int, only_new: bool, patience: float
) -> dict[str, list[Message]]:
    start = OFFSET_END if only_new else OFFSET_BEGINNING
    places = [cluster.partition(source, start) for partitions in sources.values() for source in partitions]
    fetched: dict[Any, list[Message]] = {place.topic: [] for place in places}
    unfinished = {(place.topic, place.partition) for place in places}
    with closing(cluster.consumer()) as consumer:
        consumer.assign(places)
        deadline = time.monotonic() + patience
        while unfinished and time.monotonic() < deadline:
            if (message := consumer.poll(0.1)) is None:
                continue
            topic, has_ended = message.topic(), is_end(message)
            if has_ended and not only_new:
                unfinished.discard((topic or "", message.partition() or 0))
            elif not has_ended and len(fetched[topic]) < count:
                fetched[topic].append(message)
                if len(fetched[topic]) == count:
                    consumer.pause([place for place in places if place.topic == topic])
                    unfinished = {place for place in unfinished if place[0] != topic}
    return fetched


class _Previewer:
    """Says what the normalizer's own parser makes of one topic's messages."""

    def __init__(self, config: Config, name: str) -> None:
        self._form = config.tick_formats[name]
        self._names = NameIds(config.limits.name_bytes)
        self._parser = Parser.of(config, name, self._names.ids_of)
        self._seen: set[tuple[int, int]] = set()

    def lines(self, place: str, message: Batch) -> Iterator[str]:
        parsed, encoding = self._parser.parse(message), self._parser.encoding
        [key], text = encoding.keys(message, [0]), encoding.as_json(encoding.framed(message).values[0] or b"")
        keyed = f", key {key[:PAYLOAD_BYTES]}" if isinstance(key, str) else ""
        yield place + keyed
        yield f"  {' '.join(shown(text).split()) or '(empty)'}{' ...' if len(text) > PAYLOAD_BYTES else ''}"
        ticks = list(zip(parsed.streams.tolist(), parsed.times.tolist(), parsed.values.tolist(), strict=True))
        yield from _capped([self._verdict(*tick) for tick in ticks[:_MOST_LINES]], len(ticks), "ticks")
        refusals = [f"set aside as {letter.reason}: {letter.detail}" for letter in parsed.refused]
        yield from _capped(refusals[:_MOST_LINES], len(refusals), "set aside")
        if parsed.ends_replay:
            yield "  -> the end of a replay"
        elif not ticks and not refusals:
            yield "  -> passed over: `where` or `unless` leaves it out, or it holds no value"
        known = len(self._seen)
        self._seen.update(tick[:2] for tick in ticks)
        if len(self._seen) < known + len(ticks):
            yield "  note: a stream has two ticks at one time. If they are two series, ticks.stream needs more labels"

    def _verdict(self, stream: int, nanoseconds: int, value: float) -> str:
        unit = self._form.time_unit
        when = np.datetime_as_string(np.datetime64(nanoseconds, "ns"), "ms", "UTC")
        tick = f"{self._names.by_id[stream]}  {when}  {value!r}"
        advice = unit_advice(nanoseconds / NANOSECONDS[unit])
        if nanoseconds in EARLY_1970 and unit != "s":
            return f"set aside as time-unit: {tick} is in early 1970; {advice}"
        return f"{tick}  (in early 1970? {advice})" if 0 <= nanoseconds < EARLY_1970.stop else tick


def _capped(lines: list[str], total: int, what: str) -> Iterator[str]:
    yield from (f"  -> {line}" for line in lines)
    if total > len(lines):
        yield f"  -> and {total - len(lines):,} more {what}"
