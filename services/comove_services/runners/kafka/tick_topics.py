"""Tick topics belong to others, so they may be mistyped, grow, expire, be recreated, or be another pipeline's."""

import threading
import time
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import NamedTuple

import structlog
from confluent_kafka import KafkaError, KafkaException

from comove.base.errors import InputError
from comove.base.wording import counted
from comove_services.protocol.headers import Checkpoint, RunnerState
from comove_services.protocol.messages import BACKFILL, STATE
from comove_services.protocol.stage import Assignment, Service, Source, Unreachable, oldest_offsets
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster
from comove_services.runners.kafka.stored import current_checkpoints, tick_starts
from comove_services.runners.kafka.topics import is_ours

# Long enough for a rolling restart to stop the old replicas, and for the group to notice one that was killed.
_HANDOVER_SECONDS = 20.0

log = structlog.get_logger()


def require_tick_topics(cluster: KafkaCluster, names: Iterable[str]) -> None:
    config = cluster.config
    for name in names:
        if not is_ours(config, name) and not cluster.sources(name):
            similar = get_close_matches(config.topic(name), cluster.admin.list_topics(timeout=TIMEOUT).topics, 1, 0.8)
            remedy = f"did you mean {similar[0]}?" if similar else "correct ticks.topic, or create it"
            raise InputError(f"the tick topic {config.topic(name)} does not exist: {remedy}")


def topics_read(saved: Checkpoint) -> set[str]:
    return {topic for topic, _, _ in saved.offsets} - {BACKFILL}


def rival_topics(cluster: KafkaCluster, service: Service) -> set[str]:
    """The tick topics of the replica that is at work under this prefix, if none of them is in this config."""
    if not cluster.replicas(service.name):
        return set()
    theirs = {topic for saved in current_checkpoints(cluster, service) for topic in topics_read(saved)}
    return set() if theirs & set(cluster.config.tick_formats) else theirs


def require_own_prefix(cluster: KafkaCluster, service: Service, stop: threading.Event) -> None:
    """A replica with other tick topics is either about to be replaced by this one, or another pipeline's."""
    config, deadline = cluster.config, None
    while theirs := rival_topics(cluster, service):
        conflict = (
            f"a {service.name} with the prefix {config.kafka.prefix!r} is reading "
            f"{', '.join(sorted(map(config.topic, theirs)))}, not {', '.join(map(config.topic, config.tick_formats))}"
        )
        if deadline is None:
            deadline = time.monotonic() + _HANDOVER_SECONDS
            log.warning(f"{conflict}: waiting for it to stop")
        if time.monotonic() > deadline:
            raise InputError(f"{conflict}: give this pipeline its own kafka.prefix, or stop that one to change topics")
        if stop.wait(1):
            return


class Resumption(NamedTuple):
    """Where reading goes on, how many messages have `expired` unread, and which topics have been `recreated`."""

    offsets: dict[Source, int]
    expired: dict[Source, int]
    recreated: set[str]


def resumption(cluster: KafkaCluster, saved: Checkpoint, topic_ids: Mapping[str, str]) -> Resumption:
    """For the tick partitions that `saved` knows. `topic_ids` are today's, with that of `state`."""
    sources, known = cluster.tick_sources(), saved.runner.topic_ids
    starts, ends = cluster.starts(sources), cluster.ends(sources)
    offsets = {source: at for source, at in oldest_offsets([saved]).items() if source in starts}
    recreated = {source.topic for source, at in offsets.items() if at > ends[source]}
    # If `state` is new too, the whole pipeline has been copied to another cluster.
    if known.get(STATE) == topic_ids[STATE]:
        recreated |= {topic for topic, now in topic_ids.items() if known.get(topic, now) != now}
    offsets = {source: 0 if source.topic in recreated else at for source, at in offsets.items()}
    read = {Source(topic, partition): at for topic, partition, at in saved.runner.positions if topic not in recreated}
    unread = {source: starts[source] - max(at, read.get(source, 0)) for source, at in offsets.items()}
    return Resumption(
        {source: max(at, starts[source]) for source, at in offsets.items()},
        {source: count for source, count in unread.items() if count > 0},
        recreated,
    )


class TickTopics:
    """As one task found them. It completes `assignment`, and notes in `runner` what was lost since its checkpoint."""

    def __init__(self, cluster: KafkaCluster, assignment: Assignment, runner: RunnerState) -> None:
        self._cluster, self._names = cluster, [*cluster.config.tick_formats, STATE]
        self._described = cluster.describe(self._names)
        for name in set(self._names) - set(self._described):
            raise Unreachable(f"topic {cluster.config.topic(name)} has been deleted: waiting for it to come back")
        saved, topic_ids = assignment.checkpoint(0), {name: topic.id for name, topic in self._described.items()}
        resumed, wanted = resumption(cluster, saved, topic_ids), tick_starts(cluster, saved)
        starts = cluster.starts(wanted)
        assignment.ticks = {source: max(at, starts[source]) for source, at in wanted.items()}
        saved.offsets = [(*source, resumed.offsets.get(source, at)) for source, at in oldest_offsets([saved]).items()]
        runner.topic_ids = topic_ids
        for topic in map(cluster.config.topic, sorted(resumed.recreated)):
            log.warning("the tick topic was recreated: reading it from its start", topic=topic)
            runner.recreated[topic] = time.time()
        for source, count in resumed.expired.items():
            topic = cluster.config.topic(source.topic)
            log.warning(f"{counted(count, 'message')} expired unread", topic=topic, partition=source.partition)
            runner.expired[topic], runner.expired_at = runner.expired.get(topic, 0) + count, time.time()

    def require_unchanged(self) -> None:
        if self._cluster.describe(self._names) != self._described:
            raise KafkaException(KafkaError(KafkaError._OUTDATED, "a tick topic has gained partitions, or was deleted"))
