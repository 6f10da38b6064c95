"""Deleting what neither a checkpoint nor `history` needs. Retention cannot do it: a window may span months."""

import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial

import structlog
from confluent_kafka import KafkaError, KafkaException

from comove.base.errors import InputError
from comove.base.units import NANOSECONDS
from comove_services.admin.history import BlockPlace, History, StepLog
from comove_services.config.pipeline import Config
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import KEYFRAME_EVERY, Checkpoint, StepsHeader
from comove_services.protocol.messages import STEPS, TRIMMED, encode
from comove_services.protocol.stage import Service, Source, oldest_offsets
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster, explained
from comove_services.runners.kafka.health import Health
from comove_services.runners.kafka.step_log import KafkaStepLog
from comove_services.runners.kafka.stored import current_checkpoints
from comove_services.runners.kafka.stored_config import check_stored_config
from comove_services.stages.catalog import services_for

_EVERY = 60.0
_BLOCK_OVERHEAD = 300
# Other errors pass by themselves.
_REFUSALS = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.POLICY_VIOLATION,
    KafkaError.UNSUPPORTED_VERSION,
    KafkaError._UNSUPPORTED_FEATURE,
)

log = structlog.get_logger()


def needed_from(config: Config, checkpoints_of: Callable[[Service], list[Checkpoint]]) -> dict[Source, int]:
    """For each internal partition that may be trimmed, the offset below which no service needs anything."""
    checkpoints, held = [], set()
    for service in services_for(config):
        checkpoints += (found := checkpoints_of(service))
        if len(found) < len(service.active_partitions(config)):
            held |= set(service.reads)  # Some partition has yet to start, and needs everything.
    return {source: at for source, at in oldest_offsets(checkpoints).items() if source.topic in set(TRIMMED) - held}


def with_history(config: Config, needed: dict[Source, int], log: StepLog) -> dict[Source, int]:
    """`needed`, but with `steps` kept from an earlier keyframe: as far back as `history` and its cap on bytes go."""
    history, kept = History(config, log), dict(needed)
    shards = {source: history.shards[source.partition] for source in needed if source.topic == STEPS}
    starts = [start for source, shard in shards.items() if (start := shard.block_from(needed[source]))]
    if not (starts and config.history_ns and config.limits.history_bytes):
        return kept
    oldest = min(map(BlockPlace.of, starts), key=lambda place: place.step)
    by_bytes = oldest.step - int(config.limits.history_bytes / sum(map(_bytes_a_step, starts)))
    by_time = history.step_at(int(oldest.times[0]) - config.history_ns // NANOSECONDS["ms"])
    for source, shard in shards.items():
        with closing(shard.from_keyframe(max(by_bytes, by_time))) as blocks:
            kept[source] = min(needed[source], next((block.offset for block in blocks), 0))
    return kept


def _bytes_a_step(keyframe: Block[StepsHeader]) -> float:
    """At most, since a shard never loses a slot, and before compression."""
    return _BLOCK_OVERHEAD + 8 * BlockPlace.of(keyframe).slots + len(encode(keyframe.header)) / KEYFRAME_EVERY


def trim(cluster: KafkaCluster) -> str:
    """Returns why the broker refused, or "" if it did not."""
    # A newer config may have a monitor that needs steps, and that this one knows nothing of.
    check_stored_config(cluster)
    needed = needed_from(cluster.config, partial(current_checkpoints, cluster))
    with closing(KafkaStepLog(cluster)) as steps:
        oldest = with_history(cluster.config, needed, steps)
    return _delete_before(cluster, oldest)


def _delete_before(cluster: KafkaCluster, offsets: dict[Source, int]) -> str:
    # Offset 0 deletes nothing, but shows whether deleting is allowed.
    offsets = {Source(topic, 0): 0 for topic in TRIMMED} | offsets
    outcomes = cluster.admin.delete_records([cluster.partition(*at) for at in offsets.items()], request_timeout=TIMEOUT)
    for place, outcome in outcomes.items():
        if error := outcome.exception():
            if error.args[0].code() not in _REFUSALS:
                raise error
            why = explained(error.args[0], "Delete", place.topic)
            log.error("the internal topics cannot be trimmed", cause=why)
            return why
    return ""


def keep_trimming(cluster: KafkaCluster, health: Health, stop: threading.Event) -> None:
    while not health.ready:
        if stop.wait(0.5):
            return
    attempt = partial(_delete_before, cluster, {})
    while not stop.is_set():
        try:
            health.trim_refusal = attempt()
        except (KafkaException, InputError) as error:
            log.warning("could not trim the internal topics", cause=str(error))
        attempt = partial(trim, cluster)
        stop.wait(_EVERY)
