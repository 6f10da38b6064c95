"""The one Kafka loop: own some partitions, restore their stage, and commit its work in transactions.

Nothing is repaired in place. After a rebalance or any Kafka error, the stage is thrown away and built again from
what was committed.
"""

import gc
import threading
import time
from contextlib import closing, suppress

import structlog
from confluent_kafka import KafkaError, KafkaException

from comove_services.protocol.headers import Checkpoint
from comove_services.protocol.stage import Assignment, Output, Service, Source, Unreachable
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster, send, with_deadline
from comove_services.runners.kafka.fetcher import Fetcher
from comove_services.runners.kafka.health import Health
from comove_services.runners.kafka.membership import Membership
from comove_services.runners.kafka.open_pairs import read_open_pairs
from comove_services.runners.kafka.stored import read_state, state_outputs, tick_starts
from comove_services.runners.kafka.stored_config import check_stored_config
from comove_services.runners.kafka.topics import prepare

_MOST_RECORDS, _MOST_BYTES = 20_000, 32 << 20
_OFFSETS_DEADLINE = 2 * TIMEOUT
_COMMIT_EVERY, _A_MOMENT = 1.0, 0.3
_CONFIRM_TICKS_EVERY, _MEASURE_LAG_EVERY, _COUNT_PARTITIONS_EVERY = 0.1, 2.0, 5.0

log = structlog.get_logger()


def serve(cluster: KafkaCluster, service: Service, health: Health, stop: threading.Event) -> None:
    """Run until `stop`. Only a config or stored state that cannot be used ends it sooner."""
    while not stop.is_set():
        try:
            cluster.connect(stop)
            prepare(cluster)
            with closing(Membership(cluster, service)) as membership:
                while not stop.is_set():
                    membership.poll(0.1)
                    health.beat(ready=membership.partitions == [])
                    if membership.partitions:
                        with closing(Task(cluster, service, membership, health)) as task:
                            task.run(stop)
                        # Its windows go before the next stage builds its own.
                        del task
                        gc.collect()
        except (KafkaException, Unreachable) as error:
            health.beat(ready=False)
            health.restarts.inc()
            log.warning("starting again from the last commit", cause=str(error))
            stop.wait(0.5)
    log.info("stopped")


class Task:
    """One assignment's work."""

    def __init__(self, cluster: KafkaCluster, service: Service, membership: Membership, health: Health) -> None:
        self._cluster, self._service, self._membership, self._health = cluster, service, membership, health
        self._changes, self._metadata = membership.changes, membership.metadata
        self._partitions = list(membership.partitions or ())
        # The id is the partition's and not the replica's, so this aborts what a dead owner left open.
        self._producer = cluster.producer(f"{service.name}.{self._partitions[0]}", compress=service.compress)
        self._producer.init_transactions(3 * TIMEOUT)
        self._assignment = self._restore()
        self._stage = service.stage(cluster.config, self._assignment)
        self._stage.confirm_ends(None, time.time())
        self._assignment.checkpoints.clear()
        self._fetcher = Fetcher(cluster, self._stage.readers)
        self._outputs: list[Output] = []
        self._output_bytes = 0
        # The first checkpoint fixes where "latest" was, and tells the trimmer about new monitors.
        self._changed = True
        self._last_ends: tuple[float, dict[Source, int]] = (0.0, {})
        self._commit_due = self._confirm_due = self._count_due = 0.0

    def _restore(self) -> Assignment:
        stored = read_state(self._cluster, self._service.state_partition, Checkpoint)
        # Again, since the last owner may have had a newer config.
        check_stored_config(self._cluster)
        stored = self._service.resumable(self._cluster.config, stored)
        assignment = Assignment(self._partitions, {p: stored[p] for p in self._partitions if p in stored})
        if self._service.keeps_pairs:
            assignment.open_pairs = read_open_pairs(self._cluster, self._partitions)
        if self._service.reads_ticks:
            assignment.ticks = tick_starts(self._cluster, assignment.checkpoint(0))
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
                if self._overdue() or len(self._outputs) >= _MOST_RECORDS or self._output_bytes >= _MOST_BYTES:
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

    def _commit(self) -> None:
        started, producer, topic = time.monotonic(), self._producer, self._cluster.config.topic
        checkpoints = self._stage.checkpoints()
        try:
            # 1. The work is already done, so the transaction is short however long that took.
            producer.begin_transaction()
            for output in self._outputs + state_outputs(self._service.state_partition, checkpoints):
                send(producer, topic(output.topic), output.value, output.key, output.partition)
            # 2. Once the records are in their logs, a new owner will wait to see how this transaction ends.
            if producer.flush(TIMEOUT):
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the broker did not take the records"))
            # 3. This fails if there already is a new owner. The offsets themselves only serve lag monitors.
            # If a broker dies during this call, librdkafka can wait for ever.
            offsets = [self._cluster.partition(*place) for place in self._offsets()]
            with_deadline(
                lambda: producer.send_offsets_to_transaction(offsets, self._metadata, TIMEOUT), _OFFSETS_DEADLINE
            )
            # 4. Outputs, checkpoints and offsets become visible together.
            producer.commit_transaction(TIMEOUT)
        except KafkaException:
            with suppress(KafkaException):
                producer.abort_transaction(1)
            raise
        self._health.publish(checkpoints)
        self._health.committed(len(self._outputs), self._output_bytes)
        self._outputs, self._output_bytes, self._changed = [], 0, False
        # A large checkpoint is written less often, so that it cannot take over a service that is catching up.
        self._commit_due = time.monotonic() + min(5.0, max(_COMMIT_EVERY, 10 * (time.monotonic() - started)))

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
        if ends is not None:
            self._health.lagging({source: max(0, end - positions[source]) for source, end in ends.items()})
            if reads_ticks:
                self._check_tick_partitions()
        self._stage.confirm_ends(None if ends is None else self._ended(ends), time.time())
        pause = _CONFIRM_TICKS_EVERY * (5 if self._fetcher.backlog else 1) if reads_ticks else _MEASURE_LAG_EVERY
        self._confirm_due = time.monotonic() + pause

    def _ended(self, ends: dict[Source, int]) -> set[Source]:
        """A tick partition that is busy with other messages is never quite at its end, so a moment ago will do."""
        (asked, earlier), self._last_ends = self._last_ends, (time.monotonic(), ends)
        if time.monotonic() < asked + _A_MOMENT:
            ends = ends | {source: end for source, end in earlier.items() if source in self._assignment.ticks}
        return {source for source, end in ends.items() if self._fetcher.positions[source] >= end}

    def _check_tick_partitions(self) -> None:
        if time.monotonic() >= self._count_due:
            self._count_due = time.monotonic() + _COUNT_PARTITIONS_EVERY
            if len(self._cluster.tick_sources()) > len(self._assignment.ticks):
                raise KafkaException(KafkaError(KafkaError._OUTDATED, "the tick topic has gained partitions"))

    def close(self) -> None:
        self._health.publish({})
        self._health.lagging({})
        self._fetcher.close()
        self._producer.purge()
