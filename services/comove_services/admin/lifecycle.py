"""Before a pipeline's start and after its end: trying a config against what is stored, and deleting it all."""

from collections.abc import Iterator
from typing import NamedTuple

from confluent_kafka import KafkaError

from comove.base.errors import InputError
from comove_services.config.ticks import TICKS
from comove_services.protocol.headers import StoredConfig
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster, explained
from comove_services.runners.kafka.stored_config import has_state_topic, stored_and_wanted
from comove_services.runners.kafka.tick_topics import require_tick_topics
from comove_services.runners.kafka.topics import check_topics, topics_for
from comove_services.stages.catalog import DECODER, NOTIFIER, SERVICES

_GROUPS = (DECODER.name, *SERVICES, NOTIFIER)


def check_lines(cluster: KafkaCluster) -> Iterator[str]:
    """What starting the services would change. An error says why they would refuse. Nothing is written."""
    config = cluster.config
    require_tick_topics(cluster, config.tick_formats)
    stored, wanted = stored_and_wanted(cluster) if has_state_topic(cluster) else (None, StoredConfig({}, {}))
    existing = cluster.describe(topics := topics_for(config))
    if existing.keys() - config.tick_formats.keys():
        yield from (f"Note: {doubt}." for doubt in check_topics(cluster))
    for name, topic in topics.items():
        if name not in existing:
            settings = "".join(f" --config {key}={value}" for key, value in (topic.needs | topic.prefers).items())
            yield f"Would create --topic {config.topic(name)} --partitions {topic.partitions}{settings}"
    if stored is None:
        yield f"The config is valid, and starts a new pipeline with the prefix {config.kafka.prefix!r}."
        return
    for label, now in wanted.monitors.items():
        if bool(now) != bool(stored.monitors.get(label)):
            yield f"Would {'add' if now else 'retire'} {label}."
    yield "The config is valid, and fits the stored state."


class Resources(NamedTuple):
    """By their full names."""

    topics: list[str]
    groups: list[str]


def resources_of(cluster: KafkaCluster, keep_ticks: bool) -> Resources:
    """Only by exact name, since one prefix may start another. A tick topic that the config names is someone else's."""
    config = cluster.config
    if running := [name for name in _GROUPS if name != DECODER.name and cluster.replicas(name)]:
        raise InputError(f"stop the services first. Still running: {', '.join(running)}")
    names = topics_for(config).keys() - config.tick_formats.keys() | (set() if keep_ticks else {TICKS})
    groups = {group.group_id for group in cluster.admin.list_consumer_groups(request_timeout=TIMEOUT).result().valid}
    return Resources(
        sorted(map(config.topic, cluster.describe(names))), sorted(groups & set(map(cluster.group, _GROUPS)))
    )


def delete(cluster: KafkaCluster, what: Resources) -> None:
    admin = cluster.admin
    for name, outcome in (admin.delete_topics(what.topics, request_timeout=30) if what.topics else {}).items():
        if error := outcome.exception():
            raise InputError(explained(error.args[0], "Delete", name))
    for name, outcome in (admin.delete_consumer_groups(what.groups) if what.groups else {}).items():
        # A group goes by itself with the last topic that it has offsets for.
        if (error := outcome.exception()) and error.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
            raise InputError(f"cannot delete the group {name}: {error.args[0].str()}")
