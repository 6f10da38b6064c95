"""Reading back what has been committed: any topic to its end, and checkpoints."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, TypeVar

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message

from comove.kernels.ticks import NEVER
from comove.tables.steps import NANOSECONDS
from comove_services.protocol.blocks import Assembler, Block, to_chunks
from comove_services.protocol.headers import Checkpoint, Progress
from comove_services.protocol.messages import STATE
from comove_services.protocol.stage import Output, Service, Source
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster

Header = TypeVar("Header")

# Longer than an abandoned transaction takes to time out.
_PATIENCE = 120.0


def read_to_end(
    cluster: KafkaCluster, sources: Sequence[Source], settled: bool = True, start: int = OFFSET_BEGINNING
) -> Iterator[Message]:
    """Every committed message. With `settled`, it waits for the transactions that are open now to end.

    That is what lets a new owner trust what it reads: its predecessor's last commit may still be under way.
    """
    ends = {(cluster.config.topic(s.topic), s.partition): end for s, end in cluster.ends(sources).items() if end}
    if not ends:
        return
    with closing(cluster.consumer(frugal=True)) as consumer:
        consumer.assign([cluster.partition(source, start) for source in sources])
        heard = time.monotonic()
        while ends:
            batch = consumer.consume(10_000, 0.02)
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
    assembler, latest = Assembler(header), {}
    # From 0, since librdkafka takes half a second to look up the beginning.
    for message in read_to_end(cluster, [Source(STATE, partition)], settled, start=0):
        if block := assembler.add(message.value(), message.offset() or 0):
            latest[block.sender] = block
    return latest


def current_checkpoints(cluster: KafkaCluster, service: Service) -> list[Checkpoint]:
    """For onlookers, who need not wait for open transactions."""
    stored = read_state(cluster, service.state_partition, Checkpoint, settled=False)
    return [block.header for block in service.resumable(cluster.config, stored).values()]


def tick_starts(cluster: KafkaCluster, saved: Checkpoint) -> dict[Source, int]:
    """An offset for each tick partition, which counts where the checkpoint has none."""
    config, sources = cluster.config, cluster.tick_sources()
    progress, known = Progress.of(saved, config), {topic for topic, _, _ in saved.offsets}
    # A new partition of a known topic has only new ticks.
    starts, new = dict.fromkeys(sources, 0), [source for source in sources if source.topic not in known]
    if new and config.start == "latest":
        return starts | cluster.ends(new)
    if new and (since := max(progress.start, progress.open_from)) > NEVER:
        # Kafka's timestamp is seldom earlier than the tick's own. The normalizer passes over what is too old.
        stamp, ends = max(0, (since - config.max_jump_ns) // NANOSECONDS["ms"]), cluster.ends(new)
        with closing(cluster.consumer()) as consumer:
            places = consumer.offsets_for_times([cluster.partition(source, stamp) for source in new], TIMEOUT)
        starts |= {source: ends[source] if at.offset < 0 else at.offset for source, at in zip(new, places, strict=True)}
    return starts
