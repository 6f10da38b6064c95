"""Fetching for a stage's readers: from where they ask, and no more than they can hold."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import groupby
from threading import Lock
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message

from comove.base.errors import InputError
from comove_services.protocol.stage import Batch, Reader, Source
from comove_services.runners.kafka.cluster import KafkaCluster, failure

_BATCH_BYTES = 2 << 20
# More would not stay in the cache until they are decoded. Live ticks often come in bursts of several such batches.
_MOST_MESSAGES, _BATCHES_IN_A_BURST = 2000, 10
_WAIT = 0.02


def batch_of(source: Source, run: list[Any]) -> Batch:
    return Batch(
        source,
        list(map(Message.value, run)),
        lambda index: run[index].offset(),
        lambda index: run[index].key(),
        lambda index: run[index].timestamp()[1],
        lambda index: run[index].headers(),
    )


class Fetcher:
    """`positions` has each source's next offset. Readers take their messages under the lock `turn`."""

    def __init__(self, cluster: KafkaCluster, readers: Sequence[Reader], turn: Lock) -> None:
        self._cluster, self._turn = cluster, turn
        self._readers = {(cluster.config.topic(r.source.topic), r.source.partition): r for r in readers}
        self._topics = list({topic for topic, _ in self._readers})
        self._consumer = cluster.consumer(when_deleted="error")
        self._paused: set[Source] = set()
        self._size = 16
        self.positions: dict[Source, int] = {}
        self._full_batches = 0
        self.backlog = False

    def deliver(self) -> bool:
        """Hand the readers what has arrived, and say whether anything had."""
        self._steer()
        messages = self._consumer.consume(self._size, 0 if self._full_batches else _WAIT)
        self._full_batches = self._full_batches + 1 if len(messages) == self._size else 0
        self.backlog = self._full_batches > _BATCHES_IN_A_BURST * (self._size == _MOST_MESSAGES)
        notices = [message for message in messages if message.error()] if any(map(Message.error, messages)) else []
        if notices:
            messages = [message for message in messages if not message.error()]
        by_topic = groupby(messages, Message.topic) if len(self._topics) > 1 else [(self._topics[0], messages)]
        with self._turn if messages else nullcontext():
            for topic, same_topic in by_topic:
                for partition, run in groupby(same_topic, Message.partition):
                    self._hand_over(self._readers[topic, partition], list(run))  # type: ignore[index]
        for notice in notices:
            self._heed(notice)
        if messages:
            sample = messages[:: 1 + len(messages) // 16]
            self._size = min(
                _MOST_MESSAGES, 4 * self._size, 1 + _BATCH_BYTES * len(sample) // (1 + sum(map(len, sample)))
            )
        return bool(messages)

    def _hand_over(self, reader: Reader, run: list[Any]) -> None:
        reader.take(batch_of(reader.source, run))
        self.positions[reader.source] = run[-1].offset() + 1

    def _heed(self, notice: Any) -> None:
        error = notice.error()
        if error.code() == KafkaError._PARTITION_EOF:
            reader = self._readers[notice.topic(), notice.partition()]
            if notice.offset() >= self.positions[reader.source]:
                self.positions[reader.source] = notice.offset()
                reader.reach_end(notice.offset())
        elif error.code() != KafkaError._AUTO_OFFSET_RESET:
            raise failure(error, "Read", notice.topic()) if notice.topic() else KafkaException(error)
        elif self._readers[notice.topic(), notice.partition()].source.topic in self._cluster.config.tick_formats:
            # The next task counts them and goes on. A deleted block, though, would corrupt every later result.
            raise KafkaException(KafkaError(error.code(), f"unread messages have gone from {notice.topic()}"))
        else:
            raise InputError(
                f"records that a checkpoint needs were deleted from {notice.topic()}: use a new kafka.prefix"
            )

    def _steer(self) -> None:
        for reader in self._readers.values():
            source = reader.source
            if reader.seek_to is not None:
                place = self._cluster.partition(source, reader.seek_to or OFFSET_BEGINNING)
                if source in self.positions:
                    self._consumer.resume([place])
                    self._paused.discard(source)
                    self._consumer.incremental_unassign([place])
                self._consumer.incremental_assign([place])
                self.positions[source], reader.seek_to = reader.seek_to, None
            if reader.full != (source in self._paused):
                (self._consumer.pause if reader.full else self._consumer.resume)([self._cluster.partition(source)])
                self._paused ^= {source}

    def close(self) -> None:
        self._consumer.close()
