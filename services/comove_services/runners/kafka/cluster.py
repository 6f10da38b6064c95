"""Clients for one pipeline, with the settings that its guarantees rest on."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec

from comove.base.errors import InputError
from comove_services.config.pipeline import Config
from comove_services.protocol.messages import STATE
from comove_services.protocol.stage import Source, Unreachable

TIMEOUT = 10.0

_COMMON = {
    "allow.auto.create.topics": False,
    "reconnect.backoff.max.ms": 1000,
    "retry.backoff.ms": 20,
    "socket.nagle.disable": True,
}
_CONSUMER = {
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1000,
    # Only `Membership` joins a group, and it has a shorter one.
    "max.poll.interval.ms": 1_800_000,
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 32_768,
    "queued.min.messages": 200_000,
}
# A full fetch of small, compressed messages such as open pairs would take hundreds of megabytes once unpacked.
FRUGAL = {"max.partition.fetch.bytes": 128 << 10, "queued.min.messages": 30_000}
# Under a quota, a transaction may take a while. One that is abandoned is aborted by the next owner, long before this.
_PRODUCER = {"partitioner": "murmur2_random", "transaction.timeout.ms": 100_000}
_REQUIRED = {
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "allow.auto.create.topics": False,
    "group.protocol": "classic",
    "partition.assignment.strategy": "roundrobin",
}
_RESERVED = {*_REQUIRED, "group.id", "transactional.id", "enable.idempotence", "auto.offset.reset"}
_NO_LEADER_YET = (KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE)
_REFUSALS = (KafkaError._AUTHENTICATION, KafkaError._SSL)


class _OnlyNews(logging.Filter):
    """Drops warnings about settings meant for another kind of client, and all but a few failed connections."""

    _quiet_until = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        text = record.getMessage()
        if text.startswith("FAIL"):
            if record.created < self._quiet_until:
                return False
            self._quiet_until = record.created + TIMEOUT
        return not text.startswith("CONFWARN")


_LOGGER = logging.getLogger("librdkafka")
_LOGGER.addFilter(_OnlyNews())


class Description(NamedTuple):
    """A topic that is deleted and made again has another `id`."""

    id: str
    partitions: int


def explained(error: KafkaError, operation: str, topic: str) -> str:
    """The broker's refusals name neither the topic nor the operation."""
    if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        return f"the Kafka user is not allowed the operation {operation} on topic {topic}"
    return f"the operation {operation} on topic {topic} failed: {error.str()}"


def failure(error: KafkaError, operation: str, topic: str) -> KafkaException:
    return KafkaException(KafkaError(error.code(), explained(error, operation, topic)))


def is_end(message: Message) -> bool:
    """Whether it is the notice that a partition has been read to its end. Any other error is raised."""
    if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
        raise KafkaException(error)
    return error is not None


class KafkaCluster:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._settings = config.kafka.client_settings()
        if reserved := sorted(_RESERVED & set(self._settings)):
            raise InputError(f"exactly-once delivery depends on the client setting {reserved[0]!r}: leave it out")
        self._last_error: KafkaError | None = None
        self.admin: AdminClient = self._client(AdminClient, {}, {})

    def _client(self, kind: Any, defaults: dict[str, Any], required: dict[str, Any]) -> Any:
        hooks = {"error_cb": self._note_error, "logger": _LOGGER}
        try:
            return kind(_COMMON | defaults | self._settings | required | hooks)
        except KafkaException as error:
            raise InputError(f"a Kafka client setting is wrong: {error.args[0].str()}") from None

    def _note_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error

    def consumer(
        self, group: str = "reader", when_deleted: str = "earliest", settings: dict[str, Any] | None = None
    ) -> Consumer:
        """`when_deleted` is what to do about an offset that the log no longer has: `earliest` or `error`."""
        required = _REQUIRED | {"group.id": self.group(group), "auto.offset.reset": when_deleted}
        consumer: Consumer = self._client(Consumer, _CONSUMER | (settings or {}), required)
        return consumer

    def producer(
        self,
        transactional_id: str | None = None,
        on_failure: Callable[..., None] | None = None,
        compress: bool = True,
        settings: dict[str, Any] | None = None,
    ) -> Producer:
        required: dict[str, Any] = {"enable.idempotence": True} | (settings or {})
        if on_failure:
            required |= {"on_delivery": on_failure, "delivery.report.only.error": True}
        if transactional_id:
            required["transactional.id"] = self.group(transactional_id)
        producer: Producer = self._client(
            Producer, _PRODUCER | {"compression.type": "lz4" if compress else "none"}, required
        )
        return producer

    def group(self, name: str) -> str:
        return f"{self.config.kafka.prefix}.{name}"

    def partition(self, source: Source, offset: int = -1001) -> TopicPartition:
        return TopicPartition(self.config.topic(source.topic), source.partition, offset)

    def connect(self, stop: threading.Event | None = None) -> None:
        """Wait for the broker's first answer, or say why there is none."""
        for _ in range(int(TIMEOUT)):
            try:
                self.admin.list_topics(timeout=1)
                return
            except KafkaException:
                self.admin.poll(0)
            if (stop and stop.is_set()) or (self._last_error and self._last_error.code() in _REFUSALS):
                break
        cause = self._last_error.str() if self._last_error else "no answer"
        if self._last_error and self._last_error.code() in _REFUSALS and "onnection reset" not in cause:
            raise InputError(f"Kafka refused the connection: {cause}")
        raise Unreachable(f"cannot reach Kafka at {self._settings['bootstrap.servers']}: {cause}")

    def answers(self) -> bool:
        try:
            return bool(self.sources(STATE, timeout=3))
        except KafkaException:
            return False

    def sources(self, topic: str, timeout: float = TIMEOUT) -> list[Source]:
        """A topic's partitions: none if it does not exist."""
        name = self.config.topic(topic)
        found = self.admin.list_topics(name, timeout=timeout).topics[name]
        if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise failure(found.error, "Describe", name)
        return [Source(topic, partition) for partition in sorted(found.partitions)]

    def describe(self, topics: Iterable[str]) -> dict[str, Description]:
        """Those that exist."""
        names, found = {self.config.topic(topic): topic for topic in topics}, {}
        for name, outcome in self.admin.describe_topics(TopicCollection(list(names)), request_timeout=TIMEOUT).items():
            if not (error := outcome.exception()):
                found[names[name]] = Description(str(outcome.result().topic_id), len(outcome.result().partitions))
            elif error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise failure(error.args[0], "Describe", name)
        return found

    def replicas(self, service: str) -> int:
        """Not by `describe_consumer_groups`, in which librdkafka can abort the process if a broker dies."""
        return sum(len(group.members) for group in self.admin.list_groups(self.group(service), timeout=TIMEOUT))

    def tick_sources(self) -> list[Source]:
        return [source for name in sorted(self.config.tick_formats) for source in self.sources(name)]

    def ends(self, sources: Iterable[Source], timeout: float = TIMEOUT) -> dict[Source, int]:
        """Where each log ends, open transactions included."""
        return self._offsets(sources, OffsetSpec.latest(), timeout)

    def starts(self, sources: Iterable[Source]) -> dict[Source, int]:
        return self._offsets(sources, OffsetSpec.earliest(), TIMEOUT)

    def _offsets(self, sources: Iterable[Source], spec: OffsetSpec, timeout: float) -> dict[Source, int]:
        self.admin.poll(0)
        places = {source: self.partition(source) for source in sources}
        if not places:
            return {}
        deadline = time.monotonic() + timeout
        while True:
            answers = self.admin.list_offsets(
                dict.fromkeys(places.values(), spec),
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=timeout,
            )
            try:
                return {source: answers[place].result().offset for source, place in places.items()}
            except KafkaException as error:
                if error.args[0].code() not in _NO_LEADER_YET or time.monotonic() > deadline:
                    raise
            time.sleep(0.1)


def with_deadline(call: Callable[[], object], seconds: float) -> None:
    """For a client call that may overrun its own timeout. One that does is left behind on its thread."""
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        outcome.result(seconds)
    except TimeoutError:
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the Kafka client did not come back")) from None


def send(producer: Producer, topic: str, value: bytes | None, key: bytes | None, partition: int = -1) -> None:
    """Produce, waiting while the client's queue is full."""
    while True:
        try:
            return producer.produce(topic, value, key, partition)
        except BufferError:
            producer.poll(0.01)


def flush(producer: Producer) -> None:
    while producer.flush(0.5):  # In short waits, so that Ctrl-C is heard.
        pass
