"""The gateway as a service on Kafka."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import closing

import structlog
from confluent_kafka import KafkaException

from comove_services.admin.processes import collect_garbage_seldom, log_as_json, stop_on_signals
from comove_services.admin.status import status_lines
from comove_services.config.pipeline import Config
from comove_services.gateway.api import serving
from comove_services.gateway.consumer import ViewConsumer
from comove_services.gateway.pairs import network
from comove_services.gateway.series import latest_window
from comove_services.gateway.view import MaterializedView
from comove_services.protocol.messages import STEPS
from comove_services.protocol.stage import Batch, Source, Unreachable, oldest_offsets
from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.runners.kafka.stored import current_checkpoints, read_to_end
from comove_services.runners.kafka.topics import wait_until_prepared
from comove_services.stages.catalog import GATEWAY, SKETCHER

log = structlog.get_logger()


class KafkaPipeline:
    def __init__(self, cluster: KafkaCluster) -> None:
        self._cluster = cluster
        self.config = cluster.config
        self._has_caught_up = self._broker_answers = False

    @property
    def ready(self) -> bool:
        return self._has_caught_up and self._broker_answers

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
            self._broker_answers = await asyncio.to_thread(self._cluster.answers)
            await asyncio.sleep(1 if self._broker_answers else 0.2)

    def progress(self) -> list[str]:
        return list(status_lines(self._cluster))

    def read_shard(self, shard: int) -> Iterator[Batch]:
        source = Source(STEPS, shard)
        start = oldest_offsets(current_checkpoints(self._cluster, SKETCHER)).get(source, 0)
        for message in read_to_end(self._cluster, [source], settled=False, start=start):
            yield Batch(source, [message.value()], (message.offset() or 0).__add__)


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
                await asyncio.to_thread(wait_until_prepared, cluster, stop)
                if not stop.is_set():
                    await pipeline.follow(view, stop)
            except (KafkaException, Unreachable) as error:
                log.warning("starting again from the topics", cause=str(error))
                await asyncio.sleep(0.5)
    log.info("stopped")


async def _compile_kernels(config: Config, view: MaterializedView) -> None:
    """In a new container that takes seconds, which the first visitor should not have to wait."""
    for monitor in config.correlation[:1]:
        await view.ask_pairs(network, monitor.name)
        await asyncio.to_thread(latest_window, config, monitor, [""], lambda _: [])
