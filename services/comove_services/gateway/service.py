"""The gateway as a service on Kafka."""

import asyncio
import logging
import threading
from collections.abc import Iterator

import structlog
from aiokafka.errors import KafkaConnectionError
from confluent_kafka import KafkaException

from comove_services.admin.processes import log_as_json, stop_on_signals
from comove_services.admin.status import status_lines
from comove_services.config.pipeline import Config
from comove_services.gateway.api import serving
from comove_services.gateway.consumer import ViewConsumer
from comove_services.gateway.view import MaterializedView
from comove_services.protocol.messages import STEPS
from comove_services.protocol.stage import Batch, Source, Unreachable, oldest_offsets
from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.runners.kafka.stored import current_checkpoints, read_to_end
from comove_services.runners.kafka.topics import prepare
from comove_services.stages.catalog import GATEWAY, SKETCHER

log = structlog.get_logger()


class KafkaPipeline:
    def __init__(self, cluster: KafkaCluster) -> None:
        self._cluster = cluster
        self.config = cluster.config
        self.ready = False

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
    asyncio.run(serve_gateway(KafkaCluster(config), listen, stop))


async def serve_gateway(cluster: KafkaCluster, address: str | None, stop: threading.Event) -> None:
    for chatty in ("faust", "mode", "aiokafka", ViewConsumer.__module__):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    view, pipeline = MaterializedView(), KafkaPipeline(cluster)
    async with serving(view, pipeline, address) as url:
        log.info("the dashboard is up", url=url)
        while not stop.is_set():
            consumer, pipeline.ready = ViewConsumer(cluster, view), False
            view.clear()
            try:
                await asyncio.to_thread(cluster.connect, stop)
                await asyncio.to_thread(prepare, cluster)
                await asyncio.to_thread(consumer.choose_starts)
                async with consumer.running():
                    caught_up = False
                    while not stop.is_set():
                        caught_up |= await consumer.has_caught_up()
                        pipeline.ready = caught_up and await asyncio.to_thread(cluster.answers)
                        await asyncio.sleep(1 if caught_up else 0.25)
            except (KafkaException, KafkaConnectionError, Unreachable) as error:
                log.warning("starting again from the topics", cause=str(error))
                await asyncio.sleep(0.5)
    log.info("stopped")
