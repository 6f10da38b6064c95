"""Reading `steps` at any offset, from any thread."""

import time
from collections.abc import Generator
from contextlib import suppress
from queue import Empty, SimpleQueue

from confluent_kafka import Consumer, KafkaError, KafkaException

from comove_services.protocol.messages import STEPS
from comove_services.protocol.stage import Source
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster, is_end

# A fetch at the end of the log holds up the next look-up. Large fetches save round trips on a long period.
_NIMBLE = {
    "fetch.wait.max.ms": 2,
    "fetch.queue.backoff.ms": 1,
    "max.partition.fetch.bytes": 4 << 20,
    "queued.max.messages.kbytes": 16_384,
}


class KafkaStepLog:
    """It keeps its consumers, since connecting takes longer than most reads."""

    def __init__(self, cluster: KafkaCluster) -> None:
        self._cluster = cluster
        self._idle: SimpleQueue[Consumer] = SimpleQueue()

    def offsets(self, shard: int) -> range:
        sources = [Source(STEPS, shard)]
        return range(self._cluster.starts(sources)[sources[0]], self._cluster.ends(sources)[sources[0]])

    def read(self, shard: int, offsets: range) -> Generator[tuple[int, bytes | None], None, None]:
        if not offsets:
            return
        try:
            consumer = self._idle.get_nowait()
        except Empty:
            consumer = self._cluster.consumer(settings=_NIMBLE)
        try:
            consumer.assign([self._cluster.partition(Source(STEPS, shard), offsets.start)])
            offset, heard = -1, time.monotonic()
            while offset + 1 < offsets.stop:
                if (message := consumer.poll(0.1)) is None:
                    if time.monotonic() > heard + TIMEOUT:
                        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the broker sends no steps"))
                    continue
                if is_end(message):
                    return
                yield (offset := message.offset() or 0), message.value()
                heard = time.monotonic()
        finally:
            consumer.unassign()
            self._idle.put(consumer)

    def close(self) -> None:
        with suppress(Empty):
            while True:
                self._idle.get_nowait().close()
