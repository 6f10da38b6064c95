"""Deleting the blocks that no checkpoint needs. Time-based retention cannot do it: a window may span months."""

import threading

import structlog
from confluent_kafka import KafkaException

from comove_services.runtime.kafka.cluster import TIMEOUT, Cluster
from comove_services.runtime.kafka.stored import current_checkpoints
from comove_services.runtime.stage import oldest_offsets
from comove_services.services import NORMALIZER, services_for

_EVERY = 60.0

log = structlog.get_logger()


def trim(cluster: Cluster) -> None:
    checkpoints = []
    for service in services_for(cluster.config):
        if service is not NORMALIZER:
            found = current_checkpoints(cluster, service.state_partition)
            if len(found) < service.shares(cluster.config):
                return  # Some partition has yet to start, and needs everything.
            checkpoints += found
    if places := [cluster.partition(*place) for place in oldest_offsets(checkpoints).items() if place[1]]:
        for outcome in cluster.admin.delete_records(places, request_timeout=TIMEOUT).values():
            outcome.result()


def keep_trimming(cluster: Cluster, stop: threading.Event) -> None:
    while not stop.wait(_EVERY):
        try:
            trim(cluster)
        except KafkaException as error:
            log.warning("could not trim the internal topics", cause=str(error))
