"""Deleting the blocks that no checkpoint needs. Time-based retention cannot do it: a window may span months."""

import threading
from collections.abc import Callable
from functools import partial

import structlog
from confluent_kafka import KafkaException

from comove.base.errors import InputError
from comove_services.config.pipeline import Config
from comove_services.protocol.headers import Checkpoint
from comove_services.protocol.messages import TRIMMED
from comove_services.protocol.stage import Service, Source, oldest_offsets
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster
from comove_services.runners.kafka.stored import current_checkpoints
from comove_services.runners.kafka.stored_config import check_stored_config
from comove_services.stages.catalog import services_for

_EVERY = 60.0

log = structlog.get_logger()


def needed_from(config: Config, checkpoints_of: Callable[[Service], list[Checkpoint]]) -> dict[Source, int]:
    """For each internal partition that may be trimmed, the offset below which no service needs anything."""
    checkpoints, held = [], set()
    for service in services_for(config):
        checkpoints += (found := checkpoints_of(service))
        if len(found) < len(service.active_partitions(config)):
            held |= set(service.reads)  # Some partition has yet to start, and needs everything.
    return {source: at for source, at in oldest_offsets(checkpoints).items() if source.topic in set(TRIMMED) - held}


def trim(cluster: KafkaCluster) -> None:
    # A newer config may have a monitor that needs steps, and that this one knows nothing of.
    check_stored_config(cluster)
    oldest = needed_from(cluster.config, partial(current_checkpoints, cluster))
    if places := [cluster.partition(*place) for place in oldest.items() if place[1]]:
        for outcome in cluster.admin.delete_records(places, request_timeout=TIMEOUT).values():
            outcome.result()


def keep_trimming(cluster: KafkaCluster, stop: threading.Event) -> None:
    while not stop.wait(_EVERY):
        try:
            trim(cluster)
        except (KafkaException, InputError) as error:
            log.warning("could not trim the internal topics", cause=str(error))
