"""The gateway as a service on Kafka."""

import asyncio
import logging
import threading
from collections.abc import Iterator

import structlog
from aiokafka.errors import KafkaConnectionError
from confluent_kafka import KafkaException

from comove_services.gateway.api import serving
from comove_services.gateway.board import Board
from comove_services.gateway.follower import Follower
from comove_services.runtime.kafka.cluster import Cluster, Unreachable
from comove_services.runtime.kafka.observe import status
from comove_services.runtime.kafka.setup import prepare
from comove_services.runtime.kafka.stored import current_checkpoints, read_to_end
from comove_services.runtime.messages import STEPS
from comove_services.runtime.stage import Batch, Source, oldest_offsets
from comove_services.services import SKETCHER

log = structlog.get_logger()


class KafkaPipeline:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.config = cluster.config
        self.ready = False

    def progress(self) -> list[str]:
        return list(status(self._cluster))

    def read_shard(self, shard: int) -> Iterator[Batch]:
        source = Source(STEPS, shard)
        start = oldest_offsets(current_checkpoints(self._cluster, SKETCHER)).get(source, 0)
        for message in read_to_end(self._cluster, [source], settled=False, start=start):
            yield Batch(source, [message.value()], (message.offset() or 0).__add__)


async def serve_gateway(cluster: Cluster, address: str | None, stop: threading.Event) -> None:
    for chatty in ("faust", "mode", "aiokafka", Follower.__module__):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    board, pipeline = Board(), KafkaPipeline(cluster)
    async with serving(board, pipeline, address) as url:
        log.info("the dashboard is up", url=url)
        while not stop.is_set():
            follower, pipeline.ready = Follower(cluster, board), False
            board.clear()
            try:
                await asyncio.to_thread(cluster.connect, stop)
                await asyncio.to_thread(prepare, cluster)
                await asyncio.to_thread(follower.choose_starts)
                async with follower.running():
                    caught_up = False
                    while not stop.is_set():
                        caught_up |= await follower.has_caught_up()
                        pipeline.ready = caught_up and await asyncio.to_thread(cluster.answers)
                        await asyncio.sleep(1 if caught_up else 0.25)
            except (KafkaException, KafkaConnectionError, Unreachable) as error:
                log.warning("starting again from the topics", cause=str(error))
                await asyncio.sleep(0.5)
    log.info("stopped")
