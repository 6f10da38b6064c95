"""The compute services, in the order in which data flows through them."""

from comove_services.config.pipeline import Config
from comove_services.protocol.figures import DEAD_LETTER_TOTALS
from comove_services.protocol.messages import BACKFILL, CANDIDATES, CELLS, COLUMNS, ELECTION, STEPS, TALLIES
from comove_services.protocol.partitioning import entropy_partitions, verifiers
from comove_services.protocol.stage import ActivePartitions, Service
from comove_services.stages.decoder import DecoderStage
from comove_services.stages.digest.stage import DigestStage
from comove_services.stages.discord_monitor import DiscordStage
from comove_services.stages.entropy_monitor import EntropyStage
from comove_services.stages.grid_partitioner import GridPartitionerStage
from comove_services.stages.normalizer.stage import NormalizerStage
from comove_services.stages.sketcher import SketcherStage
from comove_services.stages.verifier.stage import VerifierStage


def _one(config: Config) -> ActivePartitions:
    return {0: ()}


def _shares(config: Config) -> ActivePartitions:
    return dict.fromkeys(range(config.kafka.partitions), ())


def _pair_shards(config: Config) -> ActivePartitions:
    return dict.fromkeys(range(config.kafka.shards if config.correlation else 0), config.correlation)


def _discord_shards(config: Config) -> ActivePartitions:
    return dict.fromkeys(range(config.kafka.shards if config.discord else 0), config.discord)


def _cells(config: Config) -> ActivePartitions:
    return dict.fromkeys(range(config.kafka.partitions if config.correlation else 0), ())


def _tiles(config: Config) -> ActivePartitions:
    # A retired monitor's open pairs have to be broken, even if it was the last.
    return dict.fromkeys(verifiers(config) if config.correlation or config.retired else (), config.correlation)


_DROPPED = (*DEAD_LETTER_TOTALS, "ticks_skipped_total", "ticks_outside_hours_total")
_TICKS = (*_DROPPED, "messages_total", "ticks_total", "rewinds_total")
_ALERTS = ("alerts_total",)
_PAIRS = (*_ALERTS, "open_pairs", "windows_total", "candidates_total", "audit_pairs_total", "audit_found_total")

DECODER = Service("decoder", DecoderStage, ELECTION, (), _shares, 8, reads_ticks=True)
NORMALIZER = Service(
    "normalizer", NormalizerStage, ELECTION, (BACKFILL, COLUMNS), _one, 0, decoder=DECODER, counters=_TICKS
)
DIGEST = Service("digest", DigestStage, ELECTION, (TALLIES, STEPS), _one, 6)
# Signatures are random bits, which do not compress.
SKETCHER = Service("sketcher", SketcherStage, STEPS, (STEPS,), _pair_shards, 1, compress=False, judge=DIGEST)
GRID_PARTITIONER = Service(
    "grid-partitioner", GridPartitionerStage, CELLS, (CELLS,), _cells, 2, counters=("meetings_total",)
)
VERIFIER = Service(
    "verifier", VerifierStage, CANDIDATES, (CANDIDATES, STEPS), _tiles, 3, keeps_pairs=True, counters=_PAIRS
)
DISCORD_MONITOR = Service(
    "discord-monitor", DiscordStage, STEPS, (STEPS,), _discord_shards, 4, counters=_ALERTS, judge=DIGEST
)
ENTROPY_MONITOR = Service("entropy-monitor", EntropyStage, ELECTION, (STEPS,), entropy_partitions, 5, judge=DIGEST)

# They only read, so they are no stages, and have no checkpoints.
GATEWAY, NOTIFIER = "gateway", "notifier"

SERVICES = {
    service.name: service
    for service in (NORMALIZER, SKETCHER, GRID_PARTITIONER, VERIFIER, DISCORD_MONITOR, ENTROPY_MONITOR, DIGEST)
}


def services_for(config: Config) -> list[Service]:
    return [service for service in SERVICES.values() if service.active_partitions(config)]
