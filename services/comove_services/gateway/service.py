"""The gateway as a service on Kafka."""

import asyncio
import threading
import time
from collections.abc import Iterable
from contextlib import closing
from itertools import takewhile
from typing import Any

import structlog
from confluent_kafka import KafkaException

from comove_services.admin.processes import collect_garbage_seldom, log_as_json, stop_on_signals
from comove_services.admin.status import status_lines
from comove_services.config.pipeline import Config
from comove_services.gateway import lookback
from comove_services.gateway.consumer import ViewConsumer
from comove_services.gateway.pairs import network
from comove_services.gateway.pipeline import State
from comove_services.gateway.server import serving
from comove_services.gateway.view import MaterializedView
from comove_services.protocol.headers import Checkpoint
from comove_services.protocol.schemas import decoded
from comove_services.protocol.stage import Unreachable
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster
from comove_services.runners.kafka.step_log import KafkaStepLog
from comove_services.runners.kafka.stored import read_to_end, sole_checkpoint
from comove_services.runners.kafka.topics import wait_until_prepared
from comove_services.stages.catalog import GATEWAY, NORMALIZER

log = structlog.get_logger()


class KafkaPipeline:
    def __init__(self, cluster: KafkaCluster) -> None:
        self._cluster = cluster
        self.config, self.steps = cluster.config, KafkaStepLog(cluster)
        self._has_caught_up = self.broker_answers = False

    @property
    def state(self) -> State:
        return "no-broker" if not self.broker_answers else "live" if self._has_caught_up else "catching-up"

    async def follow(self, view: MaterializedView, stop: threading.Event) -> None:
        """Fill the view afresh, and keep it current."""
        checking = asyncio.create_task(self._keep_checking_broker())
        try:
            with closing(await asyncio.to_thread(ViewConsumer, self._cluster)) as consumer:
                view.clear()
                while not stop.is_set():
                    batch = await asyncio.to_thread(consumer.read)
                    await view.take(batch, catching_up=not consumer.has_caught_up)
                    if consumer.has_caught_up and not self._has_caught_up:
                        await _compile_kernels(self.config, view)
                        self._has_caught_up = True
        finally:
            self._has_caught_up = False
            checking.cancel()

    async def _keep_checking_broker(self) -> None:
        """A consumer waits for a lost broker in silence."""
        while True:
            self.broker_answers = await asyncio.to_thread(self._cluster.answers)
            await asyncio.sleep(1 if self.broker_answers else 0.2)

    def progress(self) -> list[str]:
        return list(status_lines(self._cluster))

    def normalizer(self) -> Checkpoint:
        return sole_checkpoint(self._cluster, NORMALIZER)

    def messages_with(self, topics: Iterable[str], text: str) -> list[Any]:
        deadline, wanted = time.monotonic() + TIMEOUT, text.encode(errors="replace")
        found: list[Any] = []
        # The small topics first, in case time runs out.
        for topic in sorted(topics, reverse=True):
            read = read_to_end(self._cluster, self._cluster.sources(topic), settled=False)
            values = (message.value() or b"" for message in takewhile(lambda _: time.monotonic() < deadline, read))
            found += filter(None, (decoded(topic, value) for value in values if b'"%s"' % wanted in value))
        return found


def run_gateway(config: Config, listen: str | None) -> None:
    stop = stop_on_signals()
    log_as_json(GATEWAY)
    collect_garbage_seldom()
    asyncio.run(serve_gateway(KafkaCluster(config), listen, stop))


async def serve_gateway(cluster: KafkaCluster, address: str | None, stop: threading.Event) -> None:
    view, pipeline = MaterializedView(cluster.config), KafkaPipeline(cluster)
    async with serving(view, pipeline, address) as url:
        log.info("the dashboard is up", url=url)
        while not stop.is_set():
            try:
                await asyncio.to_thread(cluster.connect, stop)
                pipeline.broker_answers = True
                await asyncio.to_thread(wait_until_prepared, cluster, stop)
                if not stop.is_set():
                    await pipeline.follow(view, stop)
            except (KafkaException, Unreachable) as error:
                pipeline.broker_answers = False
                log.warning("starting again from the topics", cause=str(error))
                await asyncio.sleep(0.5)
    pipeline.steps.close()
    log.info("stopped")


async def _compile_kernels(config: Config, view: MaterializedView) -> None:
    """In a new container that takes seconds, which the first visitor should not have to wait."""
    for monitor in config.correlation[:1]:
        await view.ask_pairs(network, monitor.name)
    threading.Thread(target=lookback.compile_kernels, daemon=True).start()
