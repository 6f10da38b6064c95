"""What a service is: an object that takes messages and returns messages, with no I/O of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import msgspec

from comove.base.arrays import Array, Floats, Ints
from comove.base.errors import InputError
from comove.tables.steps import Ticks
from comove_services.config.monitors import Monitor
from comove_services.config.pipeline import Config
from comove_services.config.ticks import TICKS
from comove_services.protocol.blocks import Block, to_chunks
from comove_services.protocol.headers import Checkpoint
from comove_services.protocol.messages import (
    STEPS,
    DeadLetter,
)
from comove_services.protocol.open_pairs import OpenPairs


class Source(NamedTuple):
    """`topic` is the name without the prefix."""

    topic: str
    partition: int


Headers: TypeAlias = Sequence[tuple[str, bytes | None]] | None


class Batch(NamedTuple):
    """Consecutive messages of one source. The functions take a message's index, and few formats need the last three.

    `timestamp` is Kafka's own, in epoch milliseconds, or -1 for none.
    """

    source: Source
    values: Sequence[bytes | None]
    offset: Callable[[int], int]
    key: Callable[[int], bytes | None] = lambda index: None
    timestamp: Callable[[int], int] = lambda index: -1
    headers: Callable[[int], Headers] = lambda index: None


class Output(NamedTuple):
    topic: str
    partition: int
    key: bytes | None
    value: bytes | None


def block_outputs(topic: str, partitions: Sequence[int], block: Block[Any]) -> list[Output]:
    """A key is the partition's number, which is the shard, group of cells or group of tiles that it carries."""
    chunks = to_chunks(block)
    return [Output(topic, partition, b"%d" % partition, chunk) for partition in partitions for chunk in chunks]


def oldest_offsets(checkpoints: Iterable[Checkpoint]) -> dict[Source, int]:
    """For each source, the offset below which none of these checkpoints needs anything."""
    oldest: dict[Source, int] = {}
    for checkpoint in checkpoints:
        for topic, partition, offset in checkpoint.offsets:
            source = Source(topic, partition)
            oldest[source] = min(offset, oldest.get(source, offset))
    return oldest


@dataclass
class Assignment:
    """The partitions that one replica owns, and what their last owners committed."""

    partitions: list[int]
    checkpoints: dict[int, Block[Checkpoint]] = field(default_factory=dict)
    # If the service `keeps_pairs`, and there are any to restore.
    open_pairs: OpenPairs | None = None
    # For a decoder and the service that it feeds: every tick partition, and where to start if no checkpoint says.
    ticks: dict[Source, int] = field(default_factory=lambda: {Source(TICKS, 0): 0})

    def checkpoint(self, partition: int) -> Checkpoint:
        return self.checkpoints[partition].header if partition in self.checkpoints else Checkpoint([], -1)

    def offset(self, partition: int, source: Source, default: int = 0) -> int:
        """Where `partition`'s owner is to start reading `source`."""
        stored = self.checkpoint(partition).offsets
        return next((offset for *place, offset in stored if tuple(place) == source), default)


class Reader(ABC):
    """A stage's view of one source."""

    def __init__(self, source: Source, offset: int) -> None:
        self.source = source
        # Set when the runner is to read from somewhere else, and cleared by the runner when it has done so.
        self.seek_to: int | None = offset
        # While set, the runner reads no more from this source.
        self.full = False

    @abstractmethod
    def take(self, batch: Batch) -> None: ...

    def reach_end(self, offset: int) -> None:  # noqa: B027
        """Nothing more is there for now. Transaction markers take up offsets, so this may lie past the last message."""


class Stage(ABC):
    """Lives for one assignment. After a fault or a rebalance, the runner builds a new one from the checkpoints."""

    readers: Sequence[Reader]

    @abstractmethod
    def __init__(self, config: Config, assignment: Assignment) -> None: ...

    @abstractmethod
    def work(self) -> Iterator[list[Output]]:
        """Do all that the input so far allows. The runner may commit after any yield."""

    @abstractmethod
    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        """By partition: what a new stage needs in order to yield just what this one has not yielded yet."""

    def confirm_ends(self, ended: set[Source] | None, now: float) -> None:  # noqa: B027
        """The sources that have just been confirmed as fully read, or None if the broker did not answer."""


ActivePartitions = Mapping[int, Sequence[Monitor]]


class Service(NamedTuple):
    """Replicas divide the partitions of the topic `divides`.

    `active_partitions` gives those that carry work, each with the monitors whose windows it keeps. `reads` are the
    internal topics that must keep what its checkpoints point to. One that `keeps_pairs` is given the open pairs when it
    restores. One that has a `decoder` is a `TickStage`, and each of its replicas runs one of that service too, which
    `reads_ticks`.
    """

    name: str
    stage: type[Stage]
    divides: str
    reads: tuple[str, ...]
    active_partitions: Callable[[Config], ActivePartitions]
    state_partition: int
    reads_ticks: bool = False
    keeps_pairs: bool = False
    compress: bool = True
    decoder: "Service | None" = None
    # The figures that its reports leave out until they first rise.
    counters: tuple[str, ...] = ()
    # The service that waits for this one's monitors, and so knows at which step a new one was added.
    judge: "Service | None" = None

    def resumable(self, config: Config, stored: Mapping[int, Block[Checkpoint]]) -> dict[int, Block[Checkpoint]]:
        """The active partitions' checkpoints. Where a monitor is new, `steps` is read from its oldest block."""
        checkpoints = {}
        for partition, monitors in self.active_partitions(config).items():
            if block := stored.get(partition):
                saved = block.header
                if {monitor.name for monitor in monitors} - {report.monitor for report in saved.reports}:
                    offsets = [(topic, number, offset * (topic != STEPS)) for topic, number, offset in saved.offsets]
                    block = replace(block, header=msgspec.structs.replace(saved, offsets=offsets))
                checkpoints[partition] = block
        return checkpoints

    def starting_now(
        self, config: Config, assignment: Assignment, checkpoint_of: Callable[["Service"], Checkpoint]
    ) -> Assignment:
        """A partition whose monitors are all new fills their windows from the stored steps, but raises nothing there.

        In a new pipeline no step is passed over, since the `judge` has been waiting from the first.
        """
        active, stored = self.active_partitions(config), dict(assignment.checkpoints)
        new = [
            partition
            for partition in assignment.partitions
            if {each.name for each in active[partition]}.isdisjoint(
                report.monitor for report in assignment.checkpoint(partition).reports
            )
        ]
        if self.judge and new:
            judge = checkpoint_of(self.judge)
            judged = judge.state.get("judged", judge.step)
            stored |= {each: Block(Checkpoint([], judged)) for each in new if assignment.checkpoint(each).step < judged}
        return replace(assignment, checkpoints=stored)


class Parsed(NamedTuple):
    """`times` are in nanoseconds. `ends_replay` says that the batch's last message was the end marker."""

    streams: Array
    times: Ints
    values: Floats
    refused: list[DeadLetter]
    ends_replay: bool = False


class Unreachable(InputError):
    """The broker or a schema registry did not answer. It may yet."""


class TickStage(Stage):
    """A stage that takes ticks from its decoders, or else straight from a file.

    `decoded` has, for each tick partition, the offset up to which its ticks have been taken.
    """

    decoded: dict[Source, int]

    @abstractmethod
    def ids_of(self, names: Sequence[str]) -> Sequence[int]:
        """The streams' ids, with a negative one for a stream that is refused."""

    @abstractmethod
    def take_history(self, ticks: Ticks) -> None:
        """Ticks in time order, whose times are believed, and which raise no alert."""

    @abstractmethod
    def take_parsed(self, partition: int, parsed: Parsed) -> None: ...
