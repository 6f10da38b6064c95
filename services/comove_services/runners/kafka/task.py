"""The one Kafka loop: own some partitions, restore their stage, and commit its work in transactions.

Nothing is repaired in place. After a rebalance or any Kafka error, the stage is thrown away and built again from
what was committed.
"""

import gc
import threading
import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial

import structlog
from confluent_kafka import KafkaException

from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import Checkpoint
from comove_services.protocol.messages import COLUMNS
from comove_services.protocol.stage import Assignment, Output, Service, Source, TickStage, Unreachable
from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.runners.kafka.fetcher import Fetcher
from comove_services.runners.kafka.health import Health
from comove_services.runners.kafka.membership import Membership
from comove_services.runners.kafka.open_pairs import read_open_pairs
from comove_services.runners.kafka.stored import read_state, sole_checkpoint, state_outputs
from comove_services.runners.kafka.stored_config import store_config
from comove_services.runners.kafka.tick_topics import TickTopics, require_own_prefix, require_tick_topics, rival_topics
from comove_services.runners.kafka.topics import prepare
from comove_services.runners.kafka.transactions import Transactions

_MOST_RECORDS = 20_000
_COMMIT_EVERY, _A_MOMENT = 1.0, 1.0
# So that `status` can tell a service with nothing to do from one that is stuck.
_COMMIT_WHEN_IDLE_EVERY = 15.0
_CONFIRM_TICKS_EVERY, _MEASURE_LAG_EVERY, _CHECK_TICK_TOPICS_EVERY = 0.1, 2.0, 1.0

log = structlog.get_logger()


def serve(cluster: KafkaCluster, service: Service, health: Health, stop: threading.Event) -> None:
    """Run a replica, and its decoder if it has one, until `stop`. Only an unusable config or state ends it sooner."""
    parts = [service, *filter(None, [service.decoder])]
    for part in parts:
        health.beat(part.name, ready=False)
    with ThreadPoolExecutor() as pool:
        outcomes = [pool.submit(_keep_serving, cluster, part, service, health, stop) for part in parts]
        # In short waits: a signal that reaches another thread is acted on only when this one wakes.
        while not wait(outcomes, 0.2, FIRST_COMPLETED).done:
            pass
        stop.set()
    for outcome in outcomes:
        outcome.result()
    log.info("stopped")


def _keep_serving(cluster: KafkaCluster, part: Service, whole: Service, health: Health, stop: threading.Event) -> None:
    has_started = False
    while not stop.is_set():
        try:
            cluster.connect(stop)
            if whole.decoder and not has_started:
                require_tick_topics(cluster, cluster.config.tick_formats)
            prepare(cluster)
            has_started = True
            if whole.decoder and rival_topics(cluster, whole):
                health.beat(part.name, ready=True)  # A rolling restart stops the old replica once this one is ready.
                require_own_prefix(cluster, whole, stop)
            with closing(Membership(cluster, part)) as membership:
                _take_part(cluster, part, whole, membership, health, stop)
        except (KafkaException, Unreachable) as error:
            health.beat(part.name, ready=False)
            health.restarts.inc()
            log.warning("starting again from the last commit", cause=str(error))
            stop.wait(0.5)


def _take_part(
    cluster: KafkaCluster, part: Service, whole: Service, membership: Membership, health: Health, stop: threading.Event
) -> None:
    """Work or stand by. Returns early if the replica at work turns out to be another pipeline's."""
    joined, next_look = time.monotonic(), 2.0
    while not stop.is_set():
        membership.poll(0.1)
        health.beat(part.name, ready=membership.partitions == [])
        if membership.partitions:
            with closing(Task(cluster, part, whole, membership, health)) as task:
                task.run(stop)
            # Its windows go before the next stage builds its own.
            del task
            gc.collect()
            joined, next_look = time.monotonic(), 2.0
        elif part.decoder and time.monotonic() > joined + next_look:
            # Only two that start together can both get in, so it looks ever more seldom.
            next_look *= 2
            if rival_topics(cluster, part):
                return


class Task:
    """One assignment's work, for `service`, which is `whole` or its decoder."""

    def __init__(
        self, cluster: KafkaCluster, service: Service, whole: Service, membership: Membership, health: Health
    ) -> None:
        self._cluster, self._service, self._membership, self._health = cluster, service, membership, health
        self._changes = membership.changes
        self._partitions = list(membership.partitions or ())
        self._transactions = Transactions(cluster, service, self._partitions, membership.metadata)
        assignment = self._restore()
        self._tick_topics = TickTopics(cluster) if whole.decoder else None
        if self._tick_topics and service.reads_ticks:
            self._tick_topics.resume(assignment, whole)
        elif self._tick_topics:
            assignment.ticks = dict.fromkeys(self._tick_topics.sources, 0)
        self._runners = {partition: assignment.checkpoint(partition).runner for partition in self._partitions}
        self._progress_at = min(runner.progress_at for runner in self._runners.values()) or time.time()
        self._place = _place(assignment.checkpoints)
        self._stage = service.stage(cluster.config, assignment)
        self._stage.confirm_ends(None, time.time())
        assignment.checkpoints.clear()
        self._fetcher = Fetcher(cluster, self._stage.readers)
        self._decoded = self._stage.decoded if isinstance(self._stage, TickStage) else {}
        self._outputs: list[Output] = []
        self._output_bytes = 0
        # The first checkpoint fixes where "latest" was, and tells the trimmer about new monitors.
        self._changed = True
        self._decoders_lag = False
        # When the ends were asked for, what they were, and how far the decoders had come.
        self._earlier: deque[tuple[float, dict[Source, int], dict[Source, int]]] = deque()
        self._commit_due = self._confirm_due = self._check_due = 0.0

    def _restore(self) -> Assignment:
        stored = read_state(self._cluster, self._service.state_partition, Checkpoint)
        # Again, since the last owner may have had a newer config.
        store_config(self._cluster)
        stored = self._service.resumable(self._cluster.config, stored)
        assignment = Assignment(self._partitions, {p: stored[p] for p in self._partitions if p in stored})
        assignment = self._service.starting_now(
            self._cluster.config, assignment, partial(sole_checkpoint, self._cluster)
        )
        if self._service.keeps_pairs:
            assignment.open_pairs = read_open_pairs(self._cluster, self._partitions)
        self._health.publish(self._service, assignment.checkpoints)
        log.info(
            "restored", partitions=self._partitions, steps=[assignment.checkpoint(p).step for p in self._partitions]
        )
        return assignment

    def run(self, stop: threading.Event) -> None:
        while self._still_owner() and not stop.is_set():
            self._changed |= (has_news := self._fetcher.deliver())
            if time.monotonic() >= self._confirm_due:
                self._confirm_ends()
                has_news = True
            for outputs in self._stage.work() if has_news else ():
                self._outputs += outputs
                self._output_bytes += sum(len(output.value or b"") for output in outputs)
                self._changed = True
                if not self._still_owner() or stop.is_set():
                    break
                if self._overdue() or self._is_full():
                    self._commit()
            else:
                # Results go out at once, unless more input is waiting that could share their transaction.
                if self._overdue() or (self._outputs and not (self._fetcher.backlog or self._decoders_lag)):
                    self._commit()
        if self._changed and self._membership.changes == self._changes:
            self._commit()

    def _still_owner(self) -> bool:
        self._membership.poll()
        return self._membership.changes == self._changes

    def _overdue(self) -> bool:
        return self._changed and time.monotonic() >= self._commit_due

    def _is_full(self) -> bool:
        return len(self._outputs) >= _MOST_RECORDS or self._output_bytes >= self._transactions.most_bytes

    def _commit(self) -> None:
        started, checkpoints = time.monotonic(), self._checkpoints()
        if self._tick_topics:
            # After the work: a step must not close without the ticks that went to a new partition.
            self._tick_topics.require_unchanged()
        state = state_outputs(self._service.state_partition, checkpoints)
        self._transactions.commit(self._outputs + state, self._offsets())
        self._health.publish(self._service, checkpoints)
        self._health.committed(self._service.name, len(self._outputs), self._output_bytes)
        self._outputs, self._output_bytes, self._changed = [], 0, False
        # A large checkpoint is written less often, so that it cannot take over a service that is catching up.
        self._commit_due = time.monotonic() + min(5.0, max(_COMMIT_EVERY, 30 * (time.monotonic() - started)))

    def _checkpoints(self) -> dict[int, Block[Checkpoint]]:
        checkpoints = self._stage.checkpoints()
        if (place := _place(checkpoints)) != self._place:
            self._place, self._progress_at = place, time.time()
        for partition, block in checkpoints.items():
            block.header.runner = self._runners[partition]
            block.header.runner.progress_at = self._progress_at
        return checkpoints

    def _offsets(self) -> list[tuple[Source, int]]:
        owned = dict.fromkeys((Source(self._service.divides, partition) for partition in self._partitions), 0)
        read = {source: at for source, at in self._fetcher.positions.items() if source in owned or self._tick_topics}
        return list((owned | read | self._decoded).items())

    def _confirm_ends(self) -> None:
        name, positions = self._service.name, self._fetcher.positions
        try:
            ends = self._cluster.ends([*positions, *self._decoded], timeout=1)
        except KafkaException:
            ends = None
        self._health.beat(name, ready=ends is not None)
        ended = None
        if ends is not None:
            ended = {source for source, at in positions.items() if at >= ends[source]} | self._decoded_to_end(ends)
            self._health.lagging(name, {source: max(0, ends[source] - at) for source, at in positions.items()})
            self._decoders_lag = not self._decoded.keys() <= ended
            self._check_tick_topics()
            # A source that a later stage has paused is waiting for another service, whose fault any delay would be.
            paused = {each.source for each in self._stage.readers if each.full and not self._tick_topics}
            if ends.keys() <= ended | paused:
                self._progress_at = time.time()
                self._changed |= time.monotonic() > self._commit_due + _COMMIT_WHEN_IDLE_EVERY
        self._stage.confirm_ends(ended, time.time())
        pause = _CONFIRM_TICKS_EVERY * (5 if self._fetcher.backlog else 1) if self._tick_topics else _MEASURE_LAG_EVERY
        self._confirm_due = time.monotonic() + pause

    def _decoded_to_end(self, ends: dict[Source, int]) -> set[Source]:
        """A busy tick partition is never quite at its end, so a moment ago will do if it has moved on since."""
        now, earlier = time.monotonic(), self._earlier
        earlier.append((now, ends, dict(self._decoded)))
        while earlier[0][0] < now - _A_MOMENT:
            earlier.popleft()
        _, ends_then, then = earlier[0]
        # One that is past its end has been recreated.
        return {
            source
            for source, at in self._decoded.items()
            if at == ends[source] or (then[source] < at and ends_then[source] <= at < ends[source])
        }

    def _check_tick_topics(self) -> None:
        if self._tick_topics and time.monotonic() >= self._check_due:
            self._check_due = time.monotonic() + _CHECK_TICK_TOPICS_EVERY
            self._tick_topics.require_unchanged()
            if self._decoded and (refusal := self._health.trim_refusal) is not None:
                self._changed |= refusal != self._runners[0].trim_refusal
                self._runners[0].trim_refusal = refusal

    def close(self) -> None:
        self._health.publish(self._service, {})
        self._health.lagging(self._service.name, {})
        self._fetcher.close()
        self._transactions.close()


def _place(checkpoints: dict[int, Block[Checkpoint]]) -> dict[int, object]:
    """Not `columns`, to which a decoder writes even if it fails again and again."""
    return {
        partition: (block.header.step, sorted(place for place in block.header.offsets if place[0] != COLUMNS))
        for partition, block in checkpoints.items()
    }
