"""A replica's place in its consumer group."""

from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from comove_services.protocol.stage import Service
from comove_services.runners.kafka.cluster import KafkaCluster

_DENIED = (
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.INVALID_SESSION_TIMEOUT,
)


class Membership:
    """Subscribes only to learn which partitions are this replica's. Another consumer does the reading.

    `metadata` proves that ownership: once the group has moved on, a transaction that presents it fails.
    """

    def __init__(self, cluster: KafkaCluster, service: Service) -> None:
        self.partitions: list[int] | None = None
        self.metadata: Any = None
        self.changes = 0
        self._active = service.active_partitions(cluster.config)
        self._consumer = cluster.consumer(service.name)
        topic = cluster.config.topic(service.divides)
        self._consumer.subscribe([topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked)

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.assign(partitions)
        consumer.pause(partitions)
        self.partitions = sorted(place.partition for place in partitions if place.partition in self._active)
        self.metadata = consumer.consumer_group_metadata()
        self.changes += 1

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.partitions = None
        self.changes += 1

    def poll(self, timeout: float = 0) -> None:
        message = self._consumer.poll(timeout)
        if message is not None and (error := message.error()) and (error.fatal() or error.code() in _DENIED):
            raise KafkaException(error)

    def close(self) -> None:
        self._consumer.close()
