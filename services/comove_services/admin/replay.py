"""Publishing ticks."""

import time
from collections.abc import Iterable, Iterator

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message

from comove.base.arrays import Array
from comove.base.errors import InputError
from comove.base.units import NANOSECONDS, SECOND
from comove.tables.steps import Ticks
from comove_services.config.ticks import TICKS
from comove_services.decoding.parser import Parser, flat_tick_type
from comove_services.decoding.stream_names import NameIds
from comove_services.protocol.messages import END_OF_REPLAY, encode
from comove_services.protocol.stage import Batch
from comove_services.runners.kafka.cluster import KafkaCluster, flush, send
from comove_services.runners.kafka.stored import read_to_end
from comove_services.runners.kafka.tick_topics import require_tick_topics
from comove_services.runners.kafka.topics import create_topics

_AT_ONCE = 10_000


class Publisher:
    """Sends a message per tick, keyed by stream, to a topic or else the first of flat JSON. Raises what fails."""

    def __init__(self, cluster: KafkaCluster, name: str | None = None) -> None:
        spellable = [each for each, form in cluster.config.tick_formats.items() if form.is_flat_json]
        if not (name := name or next(iter(spellable), None)):
            raise InputError(
                "comove publishes only flat JSON ticks, and no tick topic takes them. Add an empty [[ticks]] section, "
                f"which reads comove's own topic {cluster.config.topic(TICKS)}, or use `comove backfill`"
            )
        self._name, self._form = name, cluster.config.tick_formats[name]
        require_tick_topics(cluster, [self._name])
        create_topics(cluster, [self._name])
        self._cluster = cluster
        self.topic = cluster.config.topic(self._name)
        self._tick = flat_tick_type(self._form)
        self._unit = NANOSECONDS[self._form.time_unit]
        self._producer = cluster.producer(on_failure=self._fail)

    @staticmethod
    def _fail(error: KafkaError, _: Message) -> None:
        raise KafkaException(error)

    def send(self, names: Array, ticks: Ticks) -> None:
        times = ticks.times / self._unit if (ticks.times % self._unit).any() else ticks.times // self._unit
        # JSON has no infinity, and the largest float is just as much a hole.
        values = np.nan_to_num(ticks.values)
        for name, at, value in zip(names[ticks.streams].tolist(), times.tolist(), values.tolist(), strict=True):
            send(self._producer, self.topic, encode(self._tick(name, at, value)), name.encode())
        self._producer.poll(0)

    def replay(self, pieces: Iterable[tuple[Array, Ticks]], speed: float | None = None) -> Iterator[int]:
        """Send pieces of names and ticks that are in time order, and mark their end. Yields how many were just sent."""
        origin: tuple[int, float] | None = None
        for names, ticks in pieces:
            start = 0
            while start < len(ticks.times):
                times = ticks.times[start : start + _AT_ONCE]
                count = len(times)
                if speed:
                    first, started = origin = origin or (int(times[0]), time.monotonic())
                    time.sleep(0.005)
                    reached = first + int((time.monotonic() - started) * speed * SECOND)
                    count = int(np.searchsorted(times, min(reached, int(times[-1])), "right"))
                self.send(names, ticks.select(slice(start, start + count)))
                start += count
                yield count
        self._mark_end()

    def replay_messages(self, batches: Iterable[Batch]) -> Iterator[int]:
        """Send them as they are. One partition keeps them in order."""
        for batch in batches:
            for message in batch.values:
                send(self._producer, self.topic, message, None, 0)
            yield len(batch.values)
        self._mark_end()

    def _mark_end(self) -> None:
        flush(self._producer)
        for source in self._cluster.sources(self._name):
            send(self._producer, self.topic, END_OF_REPLAY, b"comove", source.partition)
        flush(self._producer)

    def latest_time(self) -> int | None:
        """That of the newest among the ticks at the topic's end, if there are any."""
        cluster, times = self._cluster, []
        parser = Parser.of(cluster.config, self._name, NameIds(cluster.config.limits.name_bytes).ids_of)
        for source, end in cluster.ends(cluster.sources(self._name)).items():
            if values := [message.value() for message in read_to_end(cluster, [source], False, max(0, end - 2))]:
                times += parser.parse(Batch(source, values, int)).times.tolist()
        return max(times, default=None)
