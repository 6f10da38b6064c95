"""The one Kafka loop: own some partitions, restore their stage, and commit its work in transactions.

Nothing is repaired in place. After a rebalance or any Kafka error, the stage is thrown away and built again from
what was committed.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import structlog
from confluent_kafka import KafkaException

from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import Checkpoint
from comove_services.protocol.messages import COLUMNS
from comove_services.protocol.stage import Assignment, Output, Service, Source, TickStage
from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.runners.kafka.fetcher import Fetcher
from comove_services.runners.kafka.health import Health
from comove_services.runners.kafka.membership import Membership
from comove_services.runners.kafka.open_pairs import read_open_pairs
from comove_services.runners.kafka.stored import read_state, sole_checkpoint, state_outputs
from comove_services.runners.kafka.stored_config import store_config
from comove_services.runners.kafka.tick_topics import TickTopics
from comove_services.runners.kafka.transactions import Transactions

_MOST_RECORDS = 20_000
_COMMIT_EVERY, _A_MOMENT = 1.0, 1.0
# So that `status` can tell a service with nothing to do from one that is stuck.
_COMMIT_WHEN_IDLE_EVERY = 15.0
_CONFIRM_TICKS_EVERY, _MEASURE_LAG_EVERY, _CHECK_TICK_TOPICS_EVERY = 0.1, 2.0, 1.0

log = structlog.get_logger()


@dataclass(frozen=True)
class Process:
    """What the tasks of one replica share. `service` is the replica's, which may have a decoder beside it.

    The two compute by `turn`s. Otherwise each NumPy call of one would hand the interpreter to the other, and wait.
    """

    cluster: KafkaCluster
    service: Service
    health: Health
    stop: threading.Event
    turn: threading.Lock = field(default_factory=threading.Lock)


class Task:
    """One assignment's work, for `service`, which is the process's own or its decoder."""

    def __init__(self, process: Process, service: Service, membership: Membership) -> None:
        cluster, whole, self._turn, self._stop = process.cluster, process.service, process.turn, process.stop
        self._cluster, self._service, self._membership, self._health = cluster, service, membership, process.health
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
        self._fetcher = Fetcher(cluster, self._stage.readers, self._turn)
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

    def run(self) -> None:
        while self._may_go_on():
            self._changed |= (has_news := self._fetcher.deliver())
            if time.monotonic() >= self._confirm_due:
                self._confirm_ends()
                has_news = True
            for outputs in self._work() if has_news else ():
                self._outputs += outputs
                self._output_bytes += sum(len(output.value or b"") for output in outputs)
                self._changed = True
                if not self._may_go_on():
                    break
                if self._overdue() or self._is_full():
                    self._commit()
            else:
                # Results go out at once, unless more input is waiting that could share their transaction.
                if self._overdue() or (self._outputs and not (self._fetcher.backlog or self._decoders_lag)):
                    self._commit()
        if self._changed and self._membership.changes == self._changes:
            self._commit()

    def _work(self) -> Iterator[list[Output]]:
        work = self._stage.work()
        while True:
            with self._turn:
                outputs = next(work, None)
            if outputs is None:
                return
            yield outputs

    def _may_go_on(self) -> bool:
        self._membership.poll()
        return self._membership.changes == self._changes and not self._stop.is_set()

    def _overdue(self) -> bool:
        return self._changed and time.monotonic() >= self._commit_due

    def _is_full(self) -> bool:
        return len(self._outputs) >= _MOST_RECORDS or self._output_bytes >= self._transactions.most_bytes

    def _commit(self) -> None:
        with self._turn:
            started, checkpoints = time.monotonic(), self._checkpoints()
            state = state_outputs(self._service.state_partition, checkpoints)
        if self._tick_topics:
            # After the work: a step must not close without the ticks that went to a new partition.
            self._tick_topics.require_unchanged()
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
