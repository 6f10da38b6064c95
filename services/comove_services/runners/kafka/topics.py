"""Creating a pipeline's topics, and refusing topics or stored state that do not fit its config."""

import time
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewTopic

from comove.base.errors import InputError
from comove_services.config.pipeline import Config
from comove_services.protocol import messages
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster
from comove_services.runners.kafka.stored_config import CONFIG_PARTITION, check_stored_config

_LEAST_MESSAGE_BYTES = 1_000_000

_TRIMMED = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_COMPACTED, _EXPIRING = {"cleanup.policy": "compact"}, {"cleanup.policy": "delete"}
# Only closed segments are compacted or deleted, so short ones keep restores quick and disks small.
_SHORT_SEGMENTS = {"segment.bytes": str(64 << 20), "segment.ms": "600000", "max.message.bytes": str(2 << 20)}
_EAGER_CLEANING = _SHORT_SEGMENTS | {"min.cleanable.dirty.ratio": "0.1", "delete.retention.ms": "3600000"}


class Topic(NamedTuple):
    """An existing topic must have `needs`, and exactly `partitions` unless any number will do."""

    partitions: int
    needs: dict[str, str]
    prefers: dict[str, str]
    any_partitions: bool = False


def topics_for(config: Config) -> dict[str, Topic]:
    shards, partitions = config.kafka.shards, config.kafka.partitions
    return {
        **dict.fromkeys(config.tick_formats, Topic(partitions, {}, {}, any_partitions=True)),
        messages.STEPS: Topic(shards, _TRIMMED, _SHORT_SEGMENTS),
        messages.CELLS: Topic(partitions, _TRIMMED, _SHORT_SEGMENTS),
        messages.CANDIDATES: Topic(partitions, _TRIMMED, _SHORT_SEGMENTS),
        messages.BACKFILL: Topic(1, _TRIMMED, _SHORT_SEGMENTS),
        messages.TALLIES: Topic(messages.ENTROPY_TALLIES + 1, _TRIMMED, _SHORT_SEGMENTS),
        messages.PAIRS: Topic(partitions, _COMPACTED, _EAGER_CLEANING),
        messages.STATE: Topic(CONFIG_PARTITION + 1, _COMPACTED, _EAGER_CLEANING),
        messages.ELECTION: Topic(partitions, {}, {}),
        **dict.fromkeys((messages.DIGEST, messages.DEAD_LETTERS), Topic(1, _EXPIRING, {}, any_partitions=True)),
        messages.INCIDENTS: Topic(1, _EXPIRING, {}, any_partitions=True),
        **dict.fromkeys((*messages.ALERTS, messages.ENTROPY, messages.WATCH), Topic(partitions, _EXPIRING, {})),
    }


def create_topics(cluster: KafkaCluster, names: list[str]) -> None:
    config, existing = cluster.config, cluster.admin.list_topics(timeout=TIMEOUT).topics
    missing = [
        NewTopic(config.topic(name), topic.partitions, config.kafka.replication, config=topic.needs | topic.prefers)
        for name, topic in topics_for(config).items()
        if name in names and config.topic(name) not in existing
    ]
    for name, outcome in (cluster.admin.create_topics(missing, request_timeout=30) if missing else {}).items():
        if (error := outcome.exception()) and (cause := error.args[0]).code() != KafkaError.TOPIC_ALREADY_EXISTS:
            if cause.code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT, KafkaError.REQUEST_TIMED_OUT):
                raise error
            raise InputError(f"cannot create topic {name}: {cause.str()}")
    # A new topic is announced a moment before its partitions have leaders.
    deadline = time.monotonic() + 3 * TIMEOUT
    while True:
        try:
            found = [cluster.sources(name) for name in names]
            if all(found) and cluster.ends(source for sources in found for source in sources):
                return
        except KafkaException:
            if time.monotonic() > deadline:
                raise
        if time.monotonic() > deadline:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the new topics did not appear"))
        time.sleep(0.1)


def prepare(cluster: KafkaCluster) -> None:
    """Make the cluster ready for this config, or raise an error that says what to do."""
    create_topics(cluster, list(topics_for(cluster.config)))
    _check_topics(cluster)
    check_stored_config(cluster)


def _check_topics(cluster: KafkaCluster) -> None:
    config = cluster.config
    ours = {name: topic for name, topic in topics_for(config).items() if name not in config.tick_formats}
    resources = {name: ConfigResource(ConfigResource.Type.TOPIC, config.topic(name)) for name in ours}
    described = cluster.admin.describe_configs(list(resources.values()), request_timeout=TIMEOUT)
    for name, topic in ours.items():
        full_name, count = config.topic(name), len(cluster.sources(name))
        if count != topic.partitions and not topic.any_partitions:
            setting = "kafka.shards" if name == messages.STEPS else "kafka.partitions"
            fixed = name in (messages.STATE, messages.BACKFILL, messages.TALLIES)
            remedy = "" if fixed else f"set {setting} = {count} if the other topics agree, or "
            raise InputError(
                f"topic {full_name} has {count} partitions, not {topic.partitions}: {remedy}use another kafka.prefix"
            )
        actual = {key: entry.value for key, entry in described[resources[name]].result().items()}
        wrong = {key: value for key, value in topic.needs.items() if actual[key] != value}
        if int(actual["max.message.bytes"]) < _LEAST_MESSAGE_BYTES:
            wrong["max.message.bytes"] = _SHORT_SEGMENTS["max.message.bytes"]
        for key, value in wrong.items():
            raise InputError(
                f"topic {full_name} has {key}={actual[key]}, which would lose data. Change it with: kafka-configs.sh "
                f"--alter --entity-type topics --entity-name {full_name} --add-config {key}={value}"
            )
