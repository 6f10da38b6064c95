"""The in-process runner: the same stages and the same messages, with lists in place of topics."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
import numpy as np

from comove.base.arrays import Array
from comove.base.errors import InputError
from comove.tables.steps import Ticks, in_parts
from comove_services.config.pipeline import Config
from comove_services.config.ticks import TICKS, TickFormat
from comove_services.protocol import messages
from comove_services.protocol.headers import Checkpoint
from comove_services.protocol.stage import (
    Assignment,
    Batch,
    Output,
    Parsed,
    Service,
    Source,
    Stage,
    TickStage,
    oldest_offsets,
)


@dataclass
class Log:
    """One partition. `first` is the offset of the oldest value that is still kept."""

    first: int = 0
    values: list[bytes | None] = field(default_factory=list)

    def trim(self, offset: int) -> None:
        del self.values[: max(0, offset - self.first)]
        self.first = max(self.first, offset)


class Replica:
    """A stage, and how far it has read."""

    def __init__(self, stage: Stage, logs: dict[Source, Log]) -> None:
        self.stage = stage
        self.positions: dict[Source, int] = {}
        self._logs = logs

    def read(self, most: int) -> bool:
        """Give each reader up to `most` messages, and say whether there were any."""
        delivered = False
        for reader in self.stage.readers:
            if reader.seek_to is not None:
                self.positions[reader.source], reader.seek_to = reader.seek_to, None
            log = self._logs[reader.source]
            position = self.positions[reader.source] = self.positions[reader.source] or log.first
            if not reader.full and (values := log.values[position - log.first :][:most]):
                reader.take(Batch(reader.source, values, position.__add__))
                self.positions[reader.source] += len(values)
                delivered = True
            if self.positions[reader.source] == log.first + len(log.values):
                reader.reach_end(self.positions[reader.source])
        return delivered


class LocalPipeline:
    """One replica of each service. One shard does, since the stages share a process.

    If it `keeps_steps`, trimming `steps` is left to the caller.
    """

    def __init__(self, config: Config, services: Sequence[Service], keeps_steps: bool = False) -> None:
        self._keeps_steps = keeps_steps
        self.config = config = msgspec.structs.replace(
            config,
            kafka=msgspec.structs.replace(config.kafka, shards=1, partitions=1),
            ticks=TickFormat(),
            lateness="0s",
            retired=[],
        )
        self._logs: dict[Source, Log] = defaultdict(Log)
        self._replicas = {
            service.name: Replica(service.stage(config, Assignment([0])), self._logs)
            for service in services
            if service.active_partitions(config)
        }
        [self._entry] = [each.stage for each in self._replicas.values() if isinstance(each.stage, TickStage)]

    @cached_property
    def _read_topics(self) -> set[str]:
        return {reader.source.topic for replica in self._replicas.values() for reader in replica.stage.readers}

    def backfill(self, names: Array, ticks: Ticks) -> Iterator[list[Output]]:
        """Take history, which raises no alert. It comes before any `run`."""
        for ids, some in self._in_parts(names, ticks):
            self._entry.take_history(some._replace(streams=ids))
            yield from self._work()

    def run(self, names: Array, ticks: Ticks) -> Iterator[list[Output]]:
        """Take ticks in time order. Yields the public messages."""
        for ids, some in self._in_parts(names, ticks):
            yield from self._take(Parsed(ids, some.times, some.values, []))

    def finish(self) -> Iterator[list[Output]]:
        """Close the last steps."""
        return self._take(Parsed(*Ticks.joined([])[:3], [], True))

    def _take(self, parsed: Parsed) -> Iterator[list[Output]]:
        """Nothing is unread after these ticks, but the wait for them was no silence: no result depends on the clock."""
        self._entry.confirm_ends(None, now := time.time())
        self._entry.take_parsed(0, parsed)
        self._entry.confirm_ends({Source(TICKS, 0), Source(messages.BACKFILL, 0)}, now)
        return self._work()

    def _in_parts(self, names: Array, ticks: Ticks) -> Iterator[tuple[Array, Ticks]]:
        for present, some in in_parts(names, ticks):
            ids = np.array(self._entry.ids_of(present), np.int32)
            if ids.min() < 0:
                raise InputError(f"stream {present[ids.argmin()][:80]!r} is past limits.streams or limits.name_bytes")
            yield ids[some.streams], some

    def _work(self) -> Iterator[list[Output]]:
        for outputs in self._entry.work():
            yield self._route(outputs) + self._drain()

    @property
    def steps(self) -> Log:
        return self._logs[Source(messages.STEPS, 0)]

    def _route(self, outputs: list[Output]) -> list[Output]:
        """Append the internal messages to their logs, and give back the others."""
        for output in outputs:
            if output.topic in self._read_topics:
                self._logs[Source(output.topic, output.partition)].values.append(output.value)
        return [output for output in outputs if output.topic not in messages.TRIMMED]

    def _drain(self) -> list[Output]:
        public = []
        for replica in self._replicas.values():
            while replica.read(most=1000):
                for outputs in replica.stage.work():
                    public += self._route(outputs)
        stages = [replica.stage for replica in self._replicas.values() if replica.stage is not self._entry]
        downstream = [block.header for stage in stages for block in stage.checkpoints().values()]
        for source, offset in oldest_offsets(downstream).items():
            if not (self._keeps_steps and source.topic == messages.STEPS):
                self._logs[source].trim(offset)
        return public

    def checkpoints(self) -> dict[str, list[Checkpoint]]:
        replicas = self._replicas.items()
        return {name: [block.header for block in replica.stage.checkpoints().values()] for name, replica in replicas}
