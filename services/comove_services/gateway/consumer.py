"""The Faust app that follows the public topics into a `MaterializedView`."""

import asyncio
import tempfile
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from typing import Any

import aiokafka
import faust
import msgspec
import structlog
from confluent_kafka import KafkaException
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from comove_services.gateway.credentials import aiokafka_settings
from comove_services.gateway.view import POINTS_KEPT, MaterializedView
from comove_services.protocol import messages
from comove_services.protocol.stage import Source
from comove_services.runners.kafka.cluster import KafkaCluster

_TOPICS = (messages.PAIRS, messages.ENTROPY, messages.WATCH, messages.DIGEST, *messages.ALERTS)
# In offsets, of which transaction markers and aborted records take their share.
_LOOK_BACK = 3 * POINTS_KEPT

log = structlog.get_logger()


class _CommittedThread(driver.AIOKafkaConsumerThread):  # type: ignore[misc]
    """Faust's own consumer reads aborted records, unless the app also produces in transactions."""

    def _create_worker_consumer(self, transport: Any) -> Any:
        return aiokafka.AIOKafkaConsumer(
            group_id=self.app.conf.id,
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=200,
            **self.app.connection,
        )

    def verify_event_path(self, now: float, partition: Any) -> None:
        """It would complain that quiet topics are quiet, and that nothing is committed."""


class _CommittedConsumer(driver.Consumer):  # type: ignore[misc]
    def _new_consumer_thread(self) -> Any:
        return _CommittedThread(self, loop=self.loop, beacon=self.beacon)


class _Reader(faust.App):  # type: ignore[misc]
    class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc]
        enable_web = enable_kafka_producer = False

    def _new_consumer(self) -> Any:
        self.transport.Consumer = _CommittedConsumer
        return super()._new_consumer()


class ViewConsumer:
    """Each gateway is a group of its own, so each has the whole state and starts from nothing."""

    def __init__(self, cluster: KafkaCluster, view: MaterializedView) -> None:
        self._cluster, self._view = cluster, view
        self._group = f"gateway.{uuid.uuid4().hex}"
        self._names = {cluster.config.topic(name): name for name in _TOPICS}
        self._behind: dict[Source, int] = {}
        self._queue: Any = None
        self._app: Any = None

    def choose_starts(self) -> None:
        """All of `pairs`, but only the end of the others: a restart does not take longer as they grow."""
        cluster = self._cluster
        ends = cluster.ends(source for name in _TOPICS for source in cluster.sources(name))
        self._behind = {source: end for source, end in ends.items() if end}
        starts = [
            cluster.partition(s, end - _LOOK_BACK)
            for s, end in ends.items()
            if s.topic != messages.PAIRS and end > _LOOK_BACK
        ]
        if starts:
            with closing(cluster.consumer(self._group)) as consumer:
                consumer.commit(offsets=starts, asynchronous=False)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with tempfile.TemporaryDirectory() as folder:
            self._app = app = _Reader(
                self._cluster.group(self._group),
                loop=asyncio.get_running_loop(),
                datadir=folder,
                web_enabled=False,
                topic_disable_leader=True,
                topic_allow_declare=False,
                stream_wait_empty=False,
            )
            app.connection = aiokafka_settings(self._cluster.config.kafka.client_settings())
            app.agent(app.topic(*self._names, key_type=bytes, value_type=bytes, acks=False, allow_empty=True))(
                self._follow()
            )
            app.finalize()
            await app.start()
            try:
                yield
            finally:
                with suppress(TimeoutError):
                    await asyncio.wait_for(app.stop(), 5)
                with suppress(KafkaException):
                    [deleted] = self._cluster.admin.delete_consumer_groups([app.conf.id], request_timeout=2).values()
                    deleted.result()

    def _follow(self) -> Any:
        async def follow(stream: Any) -> None:
            self._queue = stream.channel.queue
            async for event in stream.events():
                message = event.message
                source = Source(self._names[message.topic], message.partition)
                try:
                    self._view.take(*source, message.key, message.value)
                except msgspec.DecodeError as error:
                    log.warning(
                        "passed over a foreign message", topic=message.topic, offset=message.offset, cause=str(error)
                    )

        return follow

    async def has_caught_up(self) -> bool:
        """Whether all that the topics held at the start is on the view. Raises what has crashed the app."""
        if self._app.crash_reason:
            raise self._app.crash_reason
        consumer, fetched = self._app.consumer, not self._behind
        for source, end in list(self._behind.items()):
            partition = TP(self._cluster.config.topic(source.topic), source.partition)
            if partition in consumer.assignment() and (await consumer.position(partition) or 0) >= end:
                del self._behind[source]
        # What has been fetched may still be on its way to the agent.
        return fetched and bool(consumer.assignment()) and self._queue is not None and self._queue.empty()
