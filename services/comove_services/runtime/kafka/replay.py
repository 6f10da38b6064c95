"""Publishing a file's ticks."""

import time
from collections.abc import Iterator

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from comove.arrays import Array
from comove.steps import NANOSECONDS, SECOND, Ticks
from comove_services.normalizer.parser import tick_type
from comove_services.runtime.kafka.cluster import Cluster, send
from comove_services.runtime.kafka.setup import create_topics
from comove_services.runtime.messages import END_OF_REPLAY, TICKS, encode

_AT_ONCE = 10_000


def replay(cluster: Cluster, names: Array, ticks: Ticks, speed: float | None = None) -> Iterator[int]:
    """Send ticks that are in time order, keyed by stream, and mark their end. Yields how many were just sent."""
    create_topics(cluster, [TICKS])
    failures: list[KafkaError] = []

    def note_failure(error: KafkaError, _: Message) -> None:
        failures.append(error)

    def flush(producer: Producer) -> None:
        while producer.flush(0.5) and not failures:
            pass
        if failures:
            raise KafkaException(failures[0])

    producer = cluster.producer(on_failure=note_failure)
    topic, tick = cluster.config.topic(TICKS), tick_type(cluster.config.ticks)
    unit, keys = NANOSECONDS[cluster.config.ticks.time_unit], [name.encode() for name in names]
    started, start = time.monotonic(), 0
    while start < len(ticks.times) and not failures:
        stop = start + _AT_ONCE
        if speed:
            reached = int(ticks.times[0]) + int((time.monotonic() - started) * speed * SECOND)
            stop = start + int(np.searchsorted(ticks.times[start:stop], min(reached, int(ticks.times[-1])), "right"))
        some = ticks.select(slice(start, stop))
        times = some.times / unit if (some.times % unit).any() else some.times // unit
        # JSON has no infinity, and the largest float is just as much a hole.
        for stream, at, value in zip(
            some.streams.tolist(), times.tolist(), np.nan_to_num(some.values).tolist(), strict=True
        ):
            send(producer, topic, encode(tick(at, value, names[stream])), keys[stream])
        producer.poll(0 if len(times) else 0.01)
        start = stop
        yield len(times)
    flush(producer)
    for source in cluster.sources(TICKS):
        send(producer, topic, END_OF_REPLAY, b"comove", source.partition)
    flush(producer)
