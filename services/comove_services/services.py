"""The compute services, in the order in which data flows through them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from comove_services.digest.stage import DigestStage
from comove_services.discord_monitor import DiscordStage
from comove_services.entropy_monitor import EntropyStage, seats
from comove_services.grid_partitioner import GridPartitionerStage
from comove_services.normalizer.stage import NormalizerStage
from comove_services.runtime.blocks import Block
from comove_services.runtime.config import Config
from comove_services.runtime.headers import Checkpoint
from comove_services.runtime.messages import BACKFILL, CANDIDATES, CELLS, SEATS, STEPS, TALLIES
from comove_services.runtime.monitors import Monitor
from comove_services.runtime.stage import Stage
from comove_services.runtime.windows import verifiers
from comove_services.sketcher import SketcherStage
from comove_services.verifier.stage import VerifierStage

Duties = Mapping[int, Sequence[Monitor]]


class Service(NamedTuple):
    """Replicas divide the partitions of the topic `divides`.

    `duties` gives those that carry work, each with the monitors whose windows it keeps. `reads` are the internal
    topics that must keep what its checkpoints point to.
    """

    name: str
    stage: type[Stage]
    divides: str
    reads: tuple[str, ...]
    duties: Callable[[Config], Duties]
    state_partition: int

    def resumable(self, config: Config, stored: Mapping[int, Block[Checkpoint]]) -> dict[int, Block[Checkpoint]]:
        """The checkpoints of its duties. Where a monitor is new, `steps` is read from the oldest that is stored."""
        checkpoints = {}
        for partition, monitors in self.duties(config).items():
            if block := stored.get(partition):
                saved = block.header
                if {monitor.name for monitor in monitors} - {report.monitor for report in saved.reports}:
                    offsets = [(topic, number, offset * (topic != STEPS)) for topic, number, offset in saved.offsets]
                    block = replace(block, header=msgspec.structs.replace(saved, offsets=offsets))
                checkpoints[partition] = block
        return checkpoints


def _one(config: Config) -> Duties:
    return {0: ()}


def _each_shard(config: Config, monitors: Sequence[Monitor]) -> Duties:
    return dict.fromkeys(range(config.kafka.shards if monitors else 0), monitors)


def _cells(config: Config) -> Duties:
    return dict.fromkeys(range(config.kafka.partitions if config.correlation else 0), ())


def _tiles(config: Config) -> Duties:
    # A retired monitor's open pairs have to be broken, even if it was the last.
    return dict.fromkeys(verifiers(config) if config.correlation or config.retired else (), config.correlation)


NORMALIZER = Service("normalizer", NormalizerStage, SEATS, (BACKFILL,), _one, 0)
SKETCHER = Service("sketcher", SketcherStage, STEPS, (STEPS,), lambda each: _each_shard(each, each.correlation), 1)
GRID_PARTITIONER = Service("grid-partitioner", GridPartitionerStage, CELLS, (CELLS,), _cells, 2)
VERIFIER = Service("verifier", VerifierStage, CANDIDATES, (CANDIDATES, STEPS), _tiles, 3)
DISCORD_MONITOR = Service(
    "discord-monitor", DiscordStage, STEPS, (STEPS,), lambda each: _each_shard(each, each.discord), 4
)
ENTROPY_MONITOR = Service("entropy-monitor", EntropyStage, SEATS, (STEPS,), seats, 5)
DIGEST = Service("digest", DigestStage, SEATS, (TALLIES,), _one, 6)

# It only reads, so it is no stage, and has no checkpoints.
GATEWAY = "gateway"

SERVICES = {
    service.name: service
    for service in (NORMALIZER, SKETCHER, GRID_PARTITIONER, VERIFIER, DISCORD_MONITOR, ENTROPY_MONITOR, DIGEST)
}


def services_for(config: Config) -> list[Service]:
    return [service for service in SERVICES.values() if service.duties(config)]
