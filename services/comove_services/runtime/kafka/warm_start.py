"""Where a pipeline begins: in each tick partition, and with history from a file."""

import time
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from confluent_kafka import KafkaException

from comove.arrays import Array
from comove.errors import InputError
from comove.kernels.ticks import NEVER
from comove.steps import NANOSECONDS, SECOND, Ticks
from comove_services.normalizer.clock import Progress
from comove_services.runtime.blocks import Block
from comove_services.runtime.headers import BackfillHeader, Checkpoint
from comove_services.runtime.kafka.cluster import TIMEOUT, Cluster, flush, send
from comove_services.runtime.kafka.setup import prepare
from comove_services.runtime.kafka.stored import current_checkpoints
from comove_services.runtime.local import in_parts
from comove_services.runtime.messages import BACKFILL
from comove_services.runtime.stage import Source, block_outputs
from comove_services.services import NORMALIZER

# The most that a broker allows by default.
_LONGEST_TRANSACTION_MS = 900_000


def tick_starts(cluster: Cluster, saved: Checkpoint) -> dict[Source, int]:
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


class Backfilled(NamedTuple):
    """`ticks` were sent, up to the time `last`. Those `skipped` were for steps that had closed."""

    ticks: int
    skipped: int
    last: str


def backfill(cluster: Cluster, pieces: Iterable[tuple[Array, Ticks]]) -> Backfilled:
    """Hand history to the normalizer, in one transaction: all of it, or none."""
    prepare(cluster)
    config = cluster.config
    saved = current_checkpoints(cluster, NORMALIZER)
    closed = Progress.of(saved[0], config).last_step + config.step_ns if saved else NEVER
    producer = cluster.producer(BACKFILL, settings={"transaction.timeout.ms": _LONGEST_TRANSACTION_MS})
    producer.init_transactions(3 * TIMEOUT)
    producer.begin_transaction()
    sent = skipped = last = 0
    try:
        for names, ticks in pieces:
            late = int(np.searchsorted(ticks.times, closed))
            for present, some in in_parts(names, ticks.select(slice(late, None))):
                sent, last = sent + len(some.times), int(some.times[-1])
                _require_usable(cluster, present, last)
                arrays = {"streams": some.streams, "times": some.times, "values": some.values}
                for output in block_outputs(BACKFILL, [0], Block(BackfillHeader(present), arrays)):
                    send(producer, config.topic(BACKFILL), output.value, output.key, output.partition)
            skipped += late
        if not sent:
            raise InputError(
                f"the pipeline has closed its steps up to {_shown(closed)}, and the file ends before that. History "
                "must come before the first step closes: backfill under a new kafka.prefix, then start the services"
            )
        flush(producer)
        producer.commit_transaction(3 * TIMEOUT)
    except BaseException:
        with suppress(KafkaException):
            producer.abort_transaction(TIMEOUT)
        raise
    return Backfilled(sent, skipped, _shown(last))


def _require_usable(cluster: Cluster, names: list[str], last: int) -> None:
    limits = cluster.config.limits
    if last > time.time() * SECOND + cluster.config.max_jump_ns:
        raise InputError(f"the file goes on to {_shown(last)}, which is in the future: live ticks would be passed over")
    if len(names) > limits.streams or max(len(name.encode()) for name in names) > limits.name_bytes:
        raise InputError("the file's streams are past limits.streams or limits.name_bytes")


def _shown(nanoseconds: int) -> str:
    return f"{datetime.fromtimestamp(nanoseconds // SECOND, UTC):%Y-%m-%d %H:%M:%S} UTC"
