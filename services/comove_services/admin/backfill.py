"""Giving a pipeline history from a file."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from confluent_kafka import KafkaException

from comove.base.arrays import Array
from comove.base.errors import InputError
from comove.base.units import DAY, SECOND
from comove.base.wording import utc_text
from comove.kernels.ticks import NEVER
from comove.tables.steps import Grid, Ticks, in_parts
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import BackfillHeader, Checkpoint, Progress
from comove_services.protocol.messages import BACKFILL, STATE
from comove_services.protocol.stage import block_outputs
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster, flush, send
from comove_services.runners.kafka.stored import sole_checkpoint
from comove_services.runners.kafka.topics import prepare
from comove_services.stages.catalog import NORMALIZER

# The most that a broker allows by default.
_LONGEST_TRANSACTION_MS = 900_000


class Backfilled(NamedTuple):
    """`ticks` were sent, up to the time `last`. Those `skipped` were for steps that had closed."""

    ticks: int
    skipped: int
    last: str


def stored_progress(cluster: KafkaCluster) -> Progress:
    """The normalizer's, or that with which a new pipeline starts."""
    saved = sole_checkpoint(cluster, NORMALIZER) if cluster.sources(STATE) else Checkpoint([], -1)
    return Progress.of(saved, cluster.config)


def grid_of(cluster: KafkaCluster) -> Grid:
    """A pipeline keeps the days that it started with, whatever its config now says."""
    config = cluster.config
    return Grid(config.step_ns) if config.step_ns % DAY else stored_progress(cluster).grid(config)


def send_history(cluster: KafkaCluster, pieces: Iterable[tuple[Array, Ticks]]) -> Backfilled:
    """Hand history to the normalizer, in one transaction: all of it, or none."""
    prepare(cluster)
    config = cluster.config
    progress = stored_progress(cluster)
    closed = NEVER if progress.last_step == NEVER else progress.grid(config).end_of(progress.last_step)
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


def _require_usable(cluster: KafkaCluster, names: list[str], last: int) -> None:
    limits = cluster.config.limits
    if last > time.time() * SECOND + cluster.config.max_jump_ns:
        raise InputError(f"the file goes on to {_shown(last)}, which is in the future: live ticks would be passed over")
    if len(names) > limits.streams or max(len(name.encode()) for name in names) > limits.name_bytes:
        raise InputError("the file's streams are past limits.streams or limits.name_bytes")


def _shown(nanoseconds: int) -> str:
    return utc_text(nanoseconds // SECOND)
