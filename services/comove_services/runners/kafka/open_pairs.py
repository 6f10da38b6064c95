"""Reading the open pairs back from `pairs`."""

import msgspec

from comove_services.protocol.blocks import require_version
from comove_services.protocol.messages import PAIRS
from comove_services.protocol.stage import Source
from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.runners.kafka.stored import read_to_end


class _Opened(msgspec.Struct):
    version: int
    ts: int = 0


def read_open_pairs(cluster: KafkaCluster, partitions: list[int]) -> dict[int, dict[bytes, int]]:
    keys: dict[int, dict[bytes, int]] = {partition: {} for partition in partitions}
    decode = msgspec.json.Decoder(_Opened).decode
    for message in read_to_end(cluster, [Source(PAIRS, partition) for partition in partitions]):
        opened, key = keys[message.partition() or 0], message.key() or b""
        if (value := message.value()) is None:
            opened.pop(key, None)
        else:
            require_version((pair := decode(value)).version)
            opened[key] = pair.ts
    return keys
