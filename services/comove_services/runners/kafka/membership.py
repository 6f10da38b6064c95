"""A replica's place in its consumer group."""

import threading
import time
from contextlib import suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from comove_services.protocol.stage import Service
from comove_services.runners.kafka.cluster import KafkaCluster

_DENIED = (
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.INVALID_SESSION_TIMEOUT,
)
# A rebalance waits this long at most. After a broker's restart, a group can be left waiting for a member that has gone.
_REBALANCE_MS = 30_000
_BUSY_AFTER = 5.0


class Membership:
    """Subscribes only to learn which partitions are this replica's. Another consumer does the reading.

    `metadata` proves that ownership: once the group has moved on, a transaction that presents it fails. The attributes
    change only in `poll`. A first window of many series can take minutes, and meanwhile a thread answers the group.
    """

    def __init__(self, cluster: KafkaCluster, service: Service) -> None:
        self.partitions: list[int] | None = None
        self.metadata: Any = None
        self.changes = 0
        self._latest: tuple[list[int] | None, Any, int] = None, None, 0
        self._refusal: KafkaError | None = None
        self._active = service.active_partitions(cluster.config)
        session = int(cluster.config.kafka.client_settings().get("session.timeout.ms", 0))
        self._consumer = cluster.consumer(service.name, settings={"max.poll.interval.ms": max(_REBALANCE_MS, session)})
        topic = cluster.config.topic(service.divides)
        self._consumer.subscribe([topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked)
        self._polled, self._turn, self._closed = time.monotonic(), threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._poll_while_busy, daemon=True)
        self._thread.start()

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign(partitions)
        consumer.pause(partitions)
        numbers = sorted(place.partition for place in partitions if place.partition in self._active)
        self._latest = numbers, consumer.consumer_group_metadata(), self._latest[2] + 1

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._latest = None, self._latest[1], self._latest[2] + 1

    def poll(self, timeout: float = 0) -> None:
        self._poll(timeout)
        self._polled, (self.partitions, self.metadata, self.changes) = time.monotonic(), self._latest
        if self._refusal:
            raise KafkaException(self._refusal)

    def _poll(self, timeout: float) -> None:
        with self._turn:
            message = self._consumer.poll(timeout)
        if message is not None and (error := message.error()) and (error.fatal() or error.code() in _DENIED):
            self._refusal = error

    def _poll_while_busy(self) -> None:
        while not self._closed.wait(0.5):
            if time.monotonic() > self._polled + _BUSY_AFTER:
                with suppress(KafkaException):  # What lasts, `poll` will meet too.
                    self._poll(0)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._consumer.close()
