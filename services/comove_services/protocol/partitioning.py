"""Which partition a stream, a pair or a monitor belongs to."""

import hashlib
from collections import defaultdict
from functools import cache
from itertools import combinations

from comove_services.config.monitors import Entropy
from comove_services.config.pipeline import Config


def shard_of(stream: str, shards: int) -> int:
    # Not a checksum: CRC is linear, and spreads numbered names unevenly.
    return int.from_bytes(hashlib.blake2b(stream.encode(), digest_size=4).digest()) % shards


def share_of(topic: str, partition: int, config: Config) -> int:
    """The partition of `columns` that a tick partition is decoded into."""
    return (shard_of(topic, config.kafka.partitions) + partition) % config.kafka.partitions


@cache
def tiles(shards: int) -> list[tuple[int, int]]:
    """Every two shards. Tile `t` belongs to partition `t % partitions`; the half-size ones last, to even them out."""
    return [*combinations(range(shards), 2), *((shard, shard) for shard in range(shards))]


def verifiers(config: Config) -> range:
    """The partitions that have a tile."""
    return range(min(config.kafka.partitions, len(tiles(config.kafka.shards))))


def entropy_partitions(config: Config) -> dict[int, list[Entropy]]:
    """By a hash of the name, so that adding a monitor moves no other."""
    owned = defaultdict(list)
    for section in config.entropy:
        owned[shard_of(section.name, config.kafka.partitions)].append(section)
    return dict(owned)
