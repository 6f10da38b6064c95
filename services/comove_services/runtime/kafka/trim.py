"""Deleting the blocks that no checkpoint needs. Time-based retention cannot do it: a window may span months."""

import threading

import structlog
from confluent_kafka import KafkaException

from comove.errors import InputError
from comove_services.runtime.kafka.cluster import TIMEOUT, Cluster
from comove_services.runtime.kafka.stored import current_checkpoints
from comove_services.runtime.kafka.stored_config import check_stored_config
from comove_services.runtime.messages import TRIMMED
from comove_services.runtime.stage import oldest_offsets
from comove_services.services import services_for

_EVERY = 60.0

log = structlog.get_logger()


def trim(cluster: Cluster) -> None:
    # A newer config may have a monitor that needs steps, and that this one knows nothing of.
    check_stored_config(cluster)
    checkpoints, held = [], set()
    for service in services_for(cluster.config):
        checkpoints += (found := current_checkpoints(cluster, service))
        if len(found) < len(service.duties(cluster.config)):
            held |= set(service.reads)  # Some partition has yet to start, and needs everything.
    oldest = {source: at for source, at in oldest_offsets(checkpoints).items() if source.topic in set(TRIMMED) - held}
    if places := [cluster.partition(*place) for place in oldest.items() if place[1]]:
        for outcome in cluster.admin.delete_records(places, request_timeout=TIMEOUT).values():
            outcome.result()


def keep_trimming(cluster: Cluster, stop: threading.Event) -> None:
    while not stop.wait(_EVERY):
        try:
            trim(cluster)
        except (KafkaException, InputError) as error:
            log.warning("could not trim the internal topics", cause=str(error))
