"""The Faust app. It commits a message's offset only when every receiver has accepted that one and all before it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import faust
import structlog

from comove_services.config.pipeline import Config
from comove_services.notifier.credentials import faust_connection
from comove_services.notifier.receivers import Receiver
from comove_services.protocol.messages import INCIDENTS, Incident
from comove_services.protocol.schemas import decoded
from comove_services.stages.catalog import NOTIFIER

# A receiver that is away holds up the others only once so many messages wait for it.
_MOST_PENDING = 10_000

log = structlog.get_logger()


class Deliveries:
    """The work of one assignment. It ends with the assignment, so a former owner sends nothing stale."""

    def __init__(self, receivers: list[Receiver], incidents: list[Incident]) -> None:
        self._receivers = receivers
        self._queue: asyncio.Queue[tuple[Any, list[asyncio.Task[None]]]] = asyncio.Queue()
        self._tasks: set[asyncio.Task[None]] = set()
        self.pending = 0
        for receiver in receivers:
            receiver.resume(incidents)
            self._start(receiver.keep_up())
        self._start(self._acknowledge_in_order())

    def _start(self, work: Any) -> "asyncio.Task[None]":
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def add(self, event: Any) -> None:
        if incident := decoded(INCIDENTS, event.message.value):
            tasks = [self._start(receiver.deliver(incident)) for receiver in self._receivers]
        else:
            log.warning("passed over a message that comove did not write", offset=event.message.offset)
            tasks = []
        self._queue.put_nowait((event, tasks))
        self.pending += 1

    async def _acknowledge_in_order(self) -> None:
        while True:
            event, tasks = await self._queue.get()
            await asyncio.gather(*tasks)
            event.ack()
            self.pending -= 1

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()


class Notifier:
    """One replica works, and the others stand by. `begin` makes the deliveries of a new owner."""

    def __init__(self, config: Config, folder: str, begin: Callable[[], Awaitable[Deliveries]]) -> None:
        self.deliveries: Deliveries | None = None
        self.has_joined = False
        client = config.kafka.client_settings()
        session = float(client.get("session.timeout.ms", 10_000)) / 1000
        self.app = app = faust.App(
            f"{config.kafka.prefix}.{NOTIFIER}",
            **faust_connection(client),
            # Only so does Faust read committed records alone.
            processing_guarantee="exactly_once",
            broker_session_timeout=session,
            broker_heartbeat_interval=session / 10,
            broker_commit_interval=0.5,
            stream_wait_empty=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            datadir=folder,
        )

        @app.on_partitions_revoked.connect  # type: ignore[untyped-decorator]
        async def stand_by(*_: Any, **__: Any) -> None:
            self.stop()

        @app.on_partitions_assigned.connect  # type: ignore[untyped-decorator]
        async def take_over(_: Any, assigned: set[Any], **__: Any) -> None:
            self.stop()
            if any(each.partition == 0 for each in assigned):
                self.deliveries = await begin()
            self.has_joined = True

        @app.agent(app.topic(config.topic(INCIDENTS), key_serializer="raw", value_serializer="raw"))  # type: ignore[untyped-decorator]
        async def notify(stream: Any) -> None:
            async for event in stream.noack().events():
                while event.message.generation_id == app.consumer_generation_id:
                    if self.deliveries and self.deliveries.pending < _MOST_PENDING:
                        self.deliveries.add(event)
                        break
                    await asyncio.sleep(0.1)

    def stop(self) -> None:
        if self.deliveries:
            self.deliveries.close()
        self.deliveries = None
