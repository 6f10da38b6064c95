"""Reading the open pairs back from `pairs`."""

from itertools import islice

import structlog

from comove_services.protocol.messages import PAIRS
from comove_services.protocol.open_pairs import OpenPairs
from comove_services.protocol.stage import Source
from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.runners.kafka.stored import read_to_end

_AT_ONCE = 10_000

log = structlog.get_logger()


def read_open_pairs(cluster: KafkaCluster, partitions: list[int]) -> OpenPairs:
    pairs, stored = OpenPairs(cluster.config), read_to_end(cluster, [Source(PAIRS, number) for number in partitions])
    while records := [(each.partition() or 0, each.key(), each.value()) for each in islice(stored, _AT_ONCE)]:
        pairs.take(records)
    if pairs.strays:
        log.warning("passed over stray messages", topic=cluster.config.topic(PAIRS), count=pairs.strays.total())
    return pairs
