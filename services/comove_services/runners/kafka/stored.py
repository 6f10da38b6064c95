"""Reading back what has been committed: any topic to its end, and checkpoints."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any, TypeVar

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message

from comove_services.protocol.blocks import Assembler, Block, to_chunks
from comove_services.protocol.headers import Checkpoint
from comove_services.protocol.messages import STATE
from comove_services.protocol.stage import Output, Service, Source
from comove_services.runners.kafka.cluster import FRUGAL, KafkaCluster

Header = TypeVar("Header")

# Longer than an abandoned transaction takes to time out.
_PATIENCE = 120.0
# A message may be a megabyte, and the allocator keeps what a large batch took. Tiny messages are no slower for it.
_AT_ONCE = 8


def read_to_end(
    cluster: KafkaCluster, sources: Sequence[Source], settled: bool = True, start: int = OFFSET_BEGINNING
) -> Iterator[Message]:
    """Every committed message. With `settled`, it waits for the transactions that are open now to end.

    That is what lets a new owner trust what it reads: its predecessor's last commit may still be under way.
    """
    ends = {(cluster.config.topic(s.topic), s.partition): end for s, end in cluster.ends(sources).items() if end}
    if not ends:
        return
    with closing(cluster.consumer(settings=FRUGAL)) as consumer:
        consumer.assign([cluster.partition(source, start) for source in sources])
        heard = time.monotonic()
        while ends:
            batch = consumer.consume(_AT_ONCE, 0.02)
            heard = time.monotonic() if batch else heard
            if time.monotonic() > heard + _PATIENCE:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "a transaction in the stored state stays open"))
            for message in batch:
                place, error, offset = (
                    (message.topic() or "", message.partition() or 0),
                    message.error(),
                    message.offset() or 0,
                )
                if error is None:
                    yield message
                elif error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if offset + (error is None) >= ends.get(place, 0) or (error and not settled):
                    ends.pop(place, None)


def state_outputs(partition: int, blocks: dict[int, Block[Any]]) -> list[Output]:
    """A key per chunk, so that compaction keeps the whole of each owner's latest block."""
    return [
        Output(STATE, partition, b"%d/%d" % (owner, index), chunk)
        for owner, block in blocks.items()
        for index, chunk in enumerate(to_chunks(Block(block.header, block.arrays, owner)))
    ]


def read_state(
    cluster: KafkaCluster, partition: int, header: type[Header], settled: bool = True
) -> dict[int, Block[Header]]:
    # An owner may be writing, so that the reading ends within its latest block. Then the one before counts.
    last_two: dict[bytes, list[list[Message]]] = {}
    # From 0, since librdkafka takes half a second to look up the beginning.
    for message in read_to_end(cluster, [Source(STATE, partition)], settled, start=0):
        owner, _, index = (message.key() or b"").partition(b"/")
        if index == b"0":
            last_two[owner] = [[], *last_two.get(owner, [])[:1]]
        if owner in last_two:  # Or else compaction has left it behind, from a longer block.
            last_two[owner][0].append(message)
    assembler, blocks = Assembler(header), {}
    for newest_first in last_two.values():
        whole = (assembler.add(message.value(), message.offset() or 0) for message in chain(*newest_first))
        if block := next(filter(None, whole), None):
            blocks[block.sender] = block
    return blocks


def sole_checkpoint(cluster: KafkaCluster, service: Service) -> Checkpoint:
    """For onlookers, of a service with one partition. It is blank if that has not run."""
    return next(iter(current_checkpoints(cluster, service)), Checkpoint([], -1))


def current_checkpoints(cluster: KafkaCluster, service: Service) -> list[Checkpoint]:
    """For onlookers, who need not wait for open transactions."""
    stored = read_state(cluster, service.state_partition, Checkpoint, settled=False)
    return [block.header for block in service.resumable(cluster.config, stored).values()]
