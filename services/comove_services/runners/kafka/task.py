"""The one Kafka loop: own some partitions, restore their stage, and commit its work in transactions.

Nothing is repaired in place. After a rebalance or any Kafka error, the stage is thrown away and built again from
what was committed.
"""

import gc
import threading
import time
from contextlib import closing

import structlog
from confluent_kafka import KafkaException

from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import Checkpoint
from comove_services.protocol.stage import Assignment, Output, Service, Source, Unreachable
from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.runners.kafka.fetcher import Fetcher
from comove_services.runners.kafka.health import Health
from comove_services.runners.kafka.membership import Membership
from comove_services.runners.kafka.open_pairs import read_open_pairs
from comove_services.runners.kafka.stored import read_state, state_outputs
from comove_services.runners.kafka.stored_config import store_config
from comove_services.runners.kafka.tick_topics import TickTopics, require_own_prefix, require_tick_topics, rival_topics
from comove_services.runners.kafka.topics import prepare
from comove_services.runners.kafka.transactions import Transactions

_MOST_RECORDS = 20_000
_COMMIT_EVERY, _A_MOMENT = 1.0, 0.3
# So that `status` can tell a service with nothing to do from one that is stuck.
_COMMIT_WHEN_IDLE_EVERY = 15.0
_CONFIRM_TICKS_EVERY, _MEASURE_LAG_EVERY, _CHECK_TICK_TOPICS_EVERY = 0.1, 2.0, 1.0

log = structlog.get_logger()


def serve(cluster: KafkaCluster, service: Service, health: Health, stop: threading.Event) -> None:
    """Run until `stop`. Only a config or stored state that cannot be used ends it sooner."""
    has_started = False
    while not stop.is_set():
        try:
            cluster.connect(stop)
            if service.reads_ticks and not has_started:
                require_tick_topics(cluster, cluster.config.tick_formats)
            prepare(cluster)
            has_started = True
            if service.reads_ticks and rival_topics(cluster, service):
                health.beat(ready=True)  # A rolling restart stops the old replica only once this one is ready.
                require_own_prefix(cluster, service, stop)
            with closing(Membership(cluster, service)) as membership:
                _take_part(cluster, service, membership, health, stop)
        except (KafkaException, Unreachable) as error:
            health.beat(ready=False)
            health.restarts.inc()
            log.warning("starting again from the last commit", cause=str(error))
            stop.wait(0.5)
    log.info("stopped")


def _take_part(
    cluster: KafkaCluster, service: Service, membership: Membership, health: Health, stop: threading.Event
) -> None:
    """Work or stand by. Returns early if the replica at work turns out to be another pipeline's."""
    joined, next_look = time.monotonic(), 2.0
    while not stop.is_set():
        membership.poll(0.1)
        health.beat(ready=membership.partitions == [])
        if membership.partitions:
            with closing(Task(cluster, service, membership, health)) as task:
                task.run(stop)
            # Its windows go before the next stage builds its own.
            del task
            gc.collect()
            joined, next_look = time.monotonic(), 2.0
        elif service.reads_ticks and time.monotonic() > joined + next_look:
            # Only two that start together can both get in, so it looks ever more seldom.
            next_look *= 2
            if rival_topics(cluster, service):
                return


class Task:
    """One assignment's work."""

    def __init__(self, cluster: KafkaCluster, service: Service, membership: Membership, health: Health) -> None:
        self._cluster, self._service, self._membership, self._health = cluster, service, membership, health
        self._changes = membership.changes
        self._partitions = list(membership.partitions or ())
        self._transactions = Transactions(cluster, service, self._partitions, membership.metadata)
        self._assignment = self._restore()
        self._runner = self._assignment.checkpoint(self._partitions[0]).runner
        self._runner.progress_at = self._runner.progress_at or time.time()
        self._tick_topics = TickTopics(cluster, self._assignment, self._runner) if service.reads_ticks else None
        self._place = _place(self._assignment.checkpoints)
        self._stage = service.stage(cluster.config, self._assignment)
        self._stage.confirm_ends(None, time.time())
        self._assignment.checkpoints.clear()
        self._fetcher = Fetcher(cluster, self._stage.readers)
        self._outputs: list[Output] = []
        self._output_bytes = 0
        # The first checkpoint fixes where "latest" was, and tells the trimmer about new monitors.
        self._changed = True
        self._last_ends: tuple[float, dict[Source, int]] = (0.0, {})
        self._commit_due = self._confirm_due = self._check_due = 0.0

    def _restore(self) -> Assignment:
        stored = read_state(self._cluster, self._service.state_partition, Checkpoint)
        # Again, since the last owner may have had a newer config.
        store_config(self._cluster)
        stored = self._service.resumable(self._cluster.config, stored)
        assignment = Assignment(self._partitions, {p: stored[p] for p in self._partitions if p in stored})
        if self._service.keeps_pairs:
            assignment.open_pairs = read_open_pairs(self._cluster, self._partitions)
        self._health.publish(assignment.checkpoints)
        log.info(
            "restored", partitions=self._partitions, steps=[assignment.checkpoint(p).step for p in self._partitions]
        )
        return assignment

    def run(self, stop: threading.Event) -> None:
        while self._still_owner() and not stop.is_set():
            self._changed |= self._fetcher.deliver()
            self._confirm_ends()
            for outputs in self._stage.work():
                self._outputs += outputs
                self._output_bytes += sum(len(output.value or b"") for output in outputs)
                self._changed = True
                if not self._still_owner() or stop.is_set():
                    break
                if self._overdue() or self._is_full():
                    self._commit()
            else:
                # Results go out at once, unless more input is waiting that could share their transaction.
                if self._overdue() or (self._outputs and not self._fetcher.backlog):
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
        self._health.publish(checkpoints)
        self._health.committed(len(self._outputs), self._output_bytes)
        self._outputs, self._output_bytes, self._changed = [], 0, False
        # A large checkpoint is written less often, so that it cannot take over a service that is catching up.
        self._commit_due = time.monotonic() + min(5.0, max(_COMMIT_EVERY, 10 * (time.monotonic() - started)))

    def _checkpoints(self) -> dict[int, Block[Checkpoint]]:
        checkpoints, runner = self._stage.checkpoints(), self._runner
        if (place := _place(checkpoints)) != self._place:
            self._place, runner.progress_at = place, time.time()
        if self._tick_topics:
            runner.positions = self._positions()
        for block in checkpoints.values():
            block.header.runner = runner
        return checkpoints

    def _positions(self) -> list[tuple[str, int, int]]:
        """Unlike a stage's offsets, these are past any transaction markers, which are no loss if they expire."""
        return [(*source, at) for source, at in self._fetcher.positions.items()]

    def _offsets(self) -> list[tuple[Source, int]]:
        owned = dict.fromkeys((Source(self._service.divides, partition) for partition in self._partitions), 0)
        read = {
            source: at for source, at in self._fetcher.positions.items() if source in owned or self._service.reads_ticks
        }
        return list((owned | read).items())

    def _confirm_ends(self) -> None:
        if time.monotonic() < self._confirm_due:
            return
        positions, reads_ticks = self._fetcher.positions, self._service.reads_ticks
        try:
            ends = self._cluster.ends(positions, timeout=1)
        except KafkaException:
            ends = None
        self._health.beat(ready=ends is not None)
        ended = None if ends is None else self._ended(ends)
        if ends is not None:
            self._health.lagging({source: max(0, end - positions[source]) for source, end in ends.items()})
            self._check_tick_topics()
        # A source that a later stage has paused is waiting for another service, whose fault any delay would be.
        if ended and all(each.source in ended or (each.full and not reads_ticks) for each in self._stage.readers):
            self._runner.progress_at = time.time()
            self._changed |= time.monotonic() > self._commit_due + _COMMIT_WHEN_IDLE_EVERY
        self._stage.confirm_ends(ended, time.time())
        pause = _CONFIRM_TICKS_EVERY * (5 if self._fetcher.backlog else 1) if reads_ticks else _MEASURE_LAG_EVERY
        self._confirm_due = time.monotonic() + pause

    def _ended(self, ends: dict[Source, int]) -> set[Source]:
        """A tick partition that is busy with other messages is never quite at its end, so a moment ago will do."""
        (asked, earlier), self._last_ends = self._last_ends, (time.monotonic(), ends)
        if time.monotonic() < asked + _A_MOMENT:
            ends = ends | {source: end for source, end in earlier.items() if source in self._assignment.ticks}
        return {source for source, end in ends.items() if self._fetcher.positions[source] >= end}

    def _check_tick_topics(self) -> None:
        if self._tick_topics and time.monotonic() >= self._check_due:
            self._check_due = time.monotonic() + _CHECK_TICK_TOPICS_EVERY
            self._tick_topics.require_unchanged()
            self._changed |= self._positions() != self._runner.positions
            if (refusal := self._health.trim_refusal) is not None and refusal != self._runner.trim_refusal:
                self._runner.trim_refusal, self._changed = refusal, True

    def close(self) -> None:
        self._health.publish({})
        self._health.lagging({})
        self._fetcher.close()
        self._transactions.close()


def _place(checkpoints: dict[int, Block[Checkpoint]]) -> dict[int, object]:
    return {partition: (block.header.step, sorted(block.header.offsets)) for partition, block in checkpoints.items()}
