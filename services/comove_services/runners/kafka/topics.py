"""Creating a pipeline's topics, and refusing topics or stored state that do not fit its config."""

import threading
import time
from typing import NamedTuple

import structlog
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewTopic

from comove.base.errors import InputError
from comove_services.config.pipeline import Config
from comove_services.protocol import messages
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster, explained
from comove_services.runners.kafka.stored_config import (
    CONFIG_PARTITION,
    STATEFUL,
    check_stored_config,
    has_state_topic,
    store_config,
)

_LEAST_MESSAGE_BYTES = 1_000_000
_NO_ANSWER = (KafkaError._TIMED_OUT, KafkaError._TRANSPORT, KafkaError.REQUEST_TIMED_OUT)

_TRIMMED = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_COMPACTED, _EXPIRING = {"cleanup.policy": "compact"}, {"cleanup.policy": "delete"}
# Only closed segments are compacted or deleted, so short ones keep restores quick and disks small.
_SHORT_SEGMENTS = {"segment.bytes": str(64 << 20), "segment.ms": "600000", "max.message.bytes": str(2 << 20)}
_EAGER_CLEANING = _SHORT_SEGMENTS | {"min.cleanable.dirty.ratio": "0.1", "delete.retention.ms": "3600000"}

log = structlog.get_logger()


class Topic(NamedTuple):
    """An existing topic must have `needs`, and exactly `partitions` unless any number will do."""

    partitions: int
    needs: dict[str, str]
    prefers: dict[str, str]
    any_partitions: bool = False


def is_ours(config: Config, name: str) -> bool:
    return config.topic(name).startswith(f"{config.kafka.prefix}.")


def topics_for(config: Config) -> dict[str, Topic]:
    """Those that comove may create."""
    shards, partitions = config.kafka.shards, config.kafka.partitions
    ticks = [name for name in config.tick_formats if is_ours(config, name)]
    return {
        **dict.fromkeys(ticks, Topic(partitions, {}, {}, any_partitions=True)),
        messages.COLUMNS: Topic(partitions, _TRIMMED, _SHORT_SEGMENTS),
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
    missing = {
        config.topic(name): topic
        for name, topic in topics_for(config).items()
        if name in names and config.topic(name) not in existing
    }
    while missing:
        missing = _create(cluster, missing)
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


def _create(cluster: KafkaCluster, topics: dict[str, Topic]) -> dict[str, Topic]:
    """Returns those to try again, without the optional settings that the broker may have refused them for."""
    replication, again = cluster.config.kafka.replication, {}
    new = [
        NewTopic(name, each.partitions, replication, config=each.needs | each.prefers) for name, each in topics.items()
    ]
    for name, outcome in cluster.admin.create_topics(new, request_timeout=30).items():
        if not (error := outcome.exception()) or (cause := error.args[0]).code() == KafkaError.TOPIC_ALREADY_EXISTS:
            continue
        if cause.code() in _NO_ANSWER:
            raise error
        if not (prefers := topics[name].prefers) or cause.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise InputError(explained(cause, "Create", name))
        refused = [key for key in prefers if key in cause.str()] or list(prefers)
        log.warning("leaving out optional topic settings", topic=name, settings=refused, cause=cause.str())
        again[name] = topics[name]._replace(prefers={key: prefers[key] for key in prefers.keys() - refused})
    return again


def prepare(cluster: KafkaCluster) -> None:
    """Make the cluster ready for this config, or raise an error that says what to do."""
    if has_state_topic(cluster) and len(cluster.describe(STATEFUL)) < len(STATEFUL):
        check_stored_config(cluster)  # An empty topic must not take the place of one that held state.
    create_topics(cluster, list(topics_for(cluster.config)))
    for doubt in check_topics(cluster):
        log.warning(doubt)
    store_config(cluster)


def wait_until_prepared(cluster: KafkaCluster, stop: threading.Event) -> None:
    """For onlookers: the checks of `prepare`, once a service has run it. Nothing is written."""

    def is_prepared() -> bool:
        public = [name for name in topics_for(cluster.config) if name not in cluster.config.tick_formats]
        return has_state_topic(cluster) and check_stored_config(cluster) and all(map(cluster.sources, public))

    if not is_prepared():
        log.info("waiting for a service to create the topics", prefix=cluster.config.kafka.prefix)
        while not is_prepared():
            if stop.wait(0.5):
                return
    check_topics(cluster)


def check_topics(cluster: KafkaCluster) -> list[str]:
    """Raise an error if an existing topic does not fit. Returns what could not be checked, in words."""
    config, unchecked = cluster.config, []
    wanted = {name: topic for name, topic in topics_for(config).items() if name not in config.tick_formats}
    existing = cluster.describe(wanted)
    resources = {name: ConfigResource(ConfigResource.Type.TOPIC, config.topic(name)) for name in existing}
    described = cluster.admin.describe_configs(list(resources.values()), request_timeout=TIMEOUT)
    for name, topic in ((name, topic) for name, topic in wanted.items() if name in existing):
        full_name, count = config.topic(name), existing[name].partitions
        if count != topic.partitions and not topic.any_partitions:
            setting = "kafka.shards" if name == messages.STEPS else "kafka.partitions"
            fixed = name in (messages.STATE, messages.BACKFILL, messages.TALLIES)
            remedy = "" if fixed else f"set {setting} = {count} if the other topics agree, or "
            raise InputError(
                f"topic {full_name} has {count} partitions, not {topic.partitions}: {remedy}use another kafka.prefix"
            )
        if error := described[resources[name]].exception():
            if error.args[0].code() in _NO_ANSWER:
                raise error
            unchecked.append(explained(error.args[0], "DescribeConfigs", full_name))
            continue
        # Not every broker has every setting.
        actual = {key: entry.value for key, entry in described[resources[name]].result().items()}
        wrong = {key: value for key, value in topic.needs.items() if actual.get(key, value) != value}
        if int(actual.get("max.message.bytes") or _LEAST_MESSAGE_BYTES) < _LEAST_MESSAGE_BYTES:
            wrong["max.message.bytes"] = _SHORT_SEGMENTS["max.message.bytes"]
        for key, value in wrong.items():
            raise InputError(
                f"topic {full_name} has {key}={actual[key]}, which would lose data. Change it with: kafka-configs.sh "
                f"--alter --entity-type topics --entity-name {full_name} --add-config {key}={value}"
            )
    others = f" and {len(unchecked) - 1} more" if len(unchecked) > 1 else ""
    return [f"{first}{others}, so settings that would lose data go unnoticed" for first in unchecked[:1]]
