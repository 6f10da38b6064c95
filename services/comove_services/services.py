"""The six compute services, in the order in which data flows through them."""

from collections.abc import Callable
from typing import NamedTuple

from comove_services.discord_monitor import DiscordStage
from comove_services.entropy_monitor import EntropyStage
from comove_services.grid_partitioner import GridPartitionerStage
from comove_services.normalizer.stage import NormalizerStage
from comove_services.runtime.config import Config
from comove_services.runtime.messages import CANDIDATES, CELLS, SEATS, STEPS
from comove_services.runtime.stage import Stage
from comove_services.sketcher import SketcherStage
from comove_services.verifier import VerifierStage


class Service(NamedTuple):
    """Replicas divide the partitions of the topic `divides`, of which the first `shares(config)` carry work."""

    name: str
    stage: type[Stage]
    divides: str
    shares: Callable[[Config], int]
    state_partition: int


NORMALIZER = Service("normalizer", NormalizerStage, SEATS, lambda config: 1, 0)
SKETCHER = Service("sketcher", SketcherStage, STEPS, lambda config: config.kafka.shards * bool(config.correlation), 1)
GRID_PARTITIONER = Service(
    "grid-partitioner",
    GridPartitionerStage,
    CELLS,
    lambda config: config.kafka.partitions * bool(config.correlation),
    2,
)
VERIFIER = Service("verifier", VerifierStage, CANDIDATES, GRID_PARTITIONER.shares, 3)
DISCORD_MONITOR = Service(
    "discord-monitor", DiscordStage, STEPS, lambda config: config.kafka.shards * bool(config.discord), 4
)
ENTROPY_MONITOR = Service(
    "entropy-monitor", EntropyStage, SEATS, lambda config: min(config.kafka.partitions, len(config.entropy)), 5
)

# It only reads, so it is no stage, and has no checkpoints.
GATEWAY = "gateway"

SERVICES = {
    service.name: service
    for service in (NORMALIZER, SKETCHER, GRID_PARTITIONER, VERIFIER, DISCORD_MONITOR, ENTROPY_MONITOR)
}


def services_for(config: Config) -> list[Service]:
    return [service for service in SERVICES.values() if service.shares(config)]
