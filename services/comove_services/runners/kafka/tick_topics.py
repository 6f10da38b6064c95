"""Tick topics belong to others, so they may be mistyped, grow, expire, be recreated, or be another pipeline's."""

import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from difflib import get_close_matches
from functools import cache
from typing import NamedTuple

import structlog
from confluent_kafka import KafkaError, KafkaException

from comove.base.errors import InputError
from comove.base.units import NANOSECONDS
from comove.base.wording import counted
from comove.kernels.ticks import NEVER
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import Checkpoint, Progress
from comove_services.protocol.messages import BACKFILL, COLUMNS, STATE
from comove_services.protocol.partitioning import share_of
from comove_services.protocol.stage import Assignment, Service, Source, Unreachable, oldest_offsets
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster
from comove_services.runners.kafka.stored import current_checkpoints, read_state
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
    return {topic for topic, _, _ in saved.offsets} - {BACKFILL, COLUMNS}


def rival_topics(cluster: KafkaCluster, service: Service) -> set[str]:
    """The tick topics of the replica that is at work under this prefix, if none of them is in this config."""
    theirs = {topic for saved in current_checkpoints(cluster, service) for topic in topics_read(saved)}
    is_other = theirs and theirs.isdisjoint(cluster.config.tick_formats)
    return theirs if is_other and cluster.replicas(service.name) else set()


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
    """Where reading goes on, how many messages have `expired` unread, and which partitions have been `recreated`."""

    offsets: dict[Source, int]
    expired: dict[Source, int]
    recreated: set[Source]


def resumption(cluster: KafkaCluster, checkpoints: Iterable[Checkpoint], topic_ids: Mapping[str, str]) -> Resumption:
    """For the tick partitions that these decoders' checkpoints know. `topic_ids` are today's, with that of `state`."""
    sources, read, recreated = cluster.tick_sources(), dict[Source, int](), set[Source]()
    starts, ends = cluster.starts(sources), cluster.ends(sources)
    for saved in checkpoints:
        offsets = {source: at for source, at in oldest_offsets([saved]).items() if source in starts}
        topics = {source.topic for source, at in offsets.items() if at > ends[source]}
        # If `state` is new too, the whole pipeline has been copied to another cluster.
        if (known := saved.runner.topic_ids).get(STATE) == topic_ids[STATE]:
            topics |= {topic for topic, now in topic_ids.items() if known.get(topic, now) != now}
        recreated |= {source for source in offsets if source.topic in topics}
        read |= {source: 0 if source.topic in topics else at for source, at in offsets.items()}
    return Resumption(
        {source: max(at, starts[source]) for source, at in read.items()},
        {source: starts[source] - at for source, at in read.items() if at < starts[source]},
        recreated,
    )


def new_topic_starts(cluster: KafkaCluster, sources: list[Source], progress: Progress) -> dict[Source, int]:
    """Where to start in the partitions of a topic that the pipeline has not read before."""
    config, ends = cluster.config, cluster.ends(sources)
    if config.start == "latest":
        return ends
    if not sources or (since := max(progress.start, progress.open_from)) == NEVER:
        return dict.fromkeys(sources, 0)
    # Kafka's timestamp is seldom earlier than the tick's own. The normalizer passes over what is too old.
    stamp = max(0, (since - config.max_jump_ns) // NANOSECONDS["ms"])
    with closing(cluster.consumer()) as consumer:
        places = consumer.offsets_for_times([cluster.partition(source, stamp) for source in sources], TIMEOUT)
    return {source: ends[source] if at.offset < 0 else at.offset for source, at in zip(sources, places, strict=True)}


class TickTopics:
    """As one task found them."""

    def __init__(self, cluster: KafkaCluster) -> None:
        self._cluster, self._names = cluster, [*cluster.config.tick_formats, STATE]
        self._described = described = cluster.describe(self._names)
        for name in set(self._names) - set(described):
            raise Unreachable(f"topic {cluster.config.topic(name)} has been deleted: waiting for it to come back")
        topics = sorted(cluster.config.tick_formats)
        self.sources = [Source(topic, number) for topic in topics for number in range(described[topic].partitions)]

    def resume(self, assignment: Assignment, owner: Service) -> None:
        """Complete a decoder's assignment, and note in its checkpoints what was lost since they were made."""
        cluster, config = self._cluster, self._cluster.config
        owners = cache(lambda: _settled_checkpoint(cluster, owner))
        shares = {source: share_of(*source, config) for source in self.sources}
        topic_ids, new = {name: topic.id for name, topic in self._described.items()}, []
        for share in assignment.partitions:
            known = set(assignment.checkpoint(share).runner.topic_ids)
            if share not in assignment.checkpoints:
                first = [(topic, number, at) for topic, number, at in owners().state.get("first_offsets", ())]
                own = [place for place in first if share_of(*place[:2], config) == share]
                assignment.checkpoints[share], known = Block(Checkpoint(own, -1)), {place[0] for place in first}
            # A new partition of a known topic has only new ticks.
            new += [source for source in self.sources if shares[source] == share and source.topic not in known]
        saved = {share: assignment.checkpoint(share) for share in assignment.partitions}
        resumed, starts = resumption(cluster, saved.values(), topic_ids), cluster.starts(self.sources)
        wanted = new_topic_starts(cluster, new, Progress.of(owners(), config)) if new else {}
        assignment.ticks = {source: max(at, wanted.get(source, 0)) for source, at in starts.items()}
        for each in saved.values():
            each.offsets = [(*source, resumed.offsets.get(source, at)) for source, at in oldest_offsets([each]).items()]
            each.runner.topic_ids = each.runner.topic_ids | topic_ids
        for source in sorted(resumed.recreated):
            topic = config.topic(source.topic)
            log.warning("the tick topic was recreated: reading from its start", topic=topic, partition=source.partition)
            saved[shares[source]].runner.recreated[topic] = time.time()
        for source, count in resumed.expired.items():
            topic, runner = config.topic(source.topic), saved[shares[source]].runner
            log.warning(f"{counted(count, 'message')} expired unread", topic=topic, partition=source.partition)
            runner.expired[topic], runner.expired_at = runner.expired.get(topic, 0) + count, time.time()

    def require_unchanged(self) -> None:
        if self._cluster.describe(self._names) != self._described:
            raise KafkaException(KafkaError(KafkaError._OUTDATED, "a tick topic has gained partitions, or was deleted"))


def _settled_checkpoint(cluster: KafkaCluster, service: Service) -> Checkpoint:
    return Assignment([0], read_state(cluster, service.state_partition, Checkpoint)).checkpoint(0)
