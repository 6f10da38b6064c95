"""What a service is: an object that takes messages and returns messages, with no I/O of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from comove_services.runtime.blocks import Block, to_chunks
from comove_services.runtime.config import Config
from comove_services.runtime.headers import Checkpoint
from comove_services.runtime.messages import TICKS


class Source(NamedTuple):
    """`topic` is the name without the prefix."""

    topic: str
    partition: int


class Batch(NamedTuple):
    """Consecutive messages of one source. The functions take a message's index, and few formats need the last two.

    `timestamp` is Kafka's own, in epoch milliseconds, or -1 for none.
    """

    source: Source
    values: Sequence[bytes | None]
    offset: Callable[[int], int]
    key: Callable[[int], bytes | None] = lambda index: None
    timestamp: Callable[[int], int] = lambda index: -1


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
    # For the verifier: each open pair's key, and when it formed.
    open_pairs: dict[int, dict[bytes, int]] = field(default_factory=dict)
    # For the normalizer: every tick partition, and where to start if no checkpoint says.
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
