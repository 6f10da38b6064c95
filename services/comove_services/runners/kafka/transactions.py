"""Committing a stage's work: outputs, checkpoints and offsets, all or none."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from comove_services.protocol.stage import Output, Service, Source
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster, send, with_deadline

_OFFSETS_DEADLINE = 2 * TIMEOUT
# A broker that enforces a quota goes quiet for seconds after each large request.
_STALLED_AFTER = 3 * TIMEOUT
_LEAST_BYTES, _FIRST_BYTES, _MOST_BYTES = 1 << 18, 8 << 20, 32 << 20
_AIM_SECONDS = 15.0


class Transactions:
    """`most_bytes` is how much output the next one should hold, so that it ends in time under a quota too."""

    def __init__(self, cluster: KafkaCluster, service: Service, partitions: list[int], group_metadata: Any) -> None:
        self._cluster, self._group_metadata = cluster, group_metadata
        self.most_bytes = _FIRST_BYTES

        def take_over(partition: int) -> Producer:
            producer = cluster.producer(f"{service.name}.{partition}", compress=service.compress)
            producer.init_transactions(3 * TIMEOUT)
            return producer

        # An id is a partition's and not a replica's, so this aborts whatever their last owners left open.
        with ThreadPoolExecutor(32) as pool:
            self._producer, *_ = pool.map(take_over, partitions)

    def commit(self, outputs: list[Output], offsets: list[tuple[Source, int]]) -> None:
        started, producer, topic = time.monotonic(), self._producer, self._cluster.config.topic
        try:
            # 1. The work is already done, so the transaction is short however long that took.
            producer.begin_transaction()
            for output in outputs:
                send(producer, topic(output.topic), output.value, output.key, output.partition)
            # 2. Once the records are in their logs, a new owner will wait to see how this transaction ends.
            self._flush()
            # 3. This fails if there already is a new owner. The offsets themselves only serve lag monitors.
            # If a broker dies during this call, librdkafka can wait for ever.
            places = [self._cluster.partition(*place) for place in offsets]
            with_deadline(
                lambda: producer.send_offsets_to_transaction(places, self._group_metadata, TIMEOUT), _OFFSETS_DEADLINE
            )
            # 4. Outputs, checkpoints and offsets become visible together.
            producer.commit_transaction(TIMEOUT)
        except KafkaException:
            with suppress(KafkaException):
                producer.abort_transaction(1)
            raise
        fitting = self.most_bytes * min(2, _AIM_SECONDS / (time.monotonic() - started))
        self.most_bytes = min(_MOST_BYTES, max(_LEAST_BYTES, int(fitting)))

    def _flush(self) -> None:
        """Wait for as long as the broker keeps taking records."""
        waiting, moved = 0, time.monotonic()
        while left := self._producer.flush(1):
            if left != waiting:
                waiting, moved = left, time.monotonic()
            elif time.monotonic() > moved + _STALLED_AFTER:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the broker did not take the records"))

    def close(self) -> None:
        self._producer.purge()
