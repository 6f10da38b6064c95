"""Following a pipeline's public topics."""

from collections.abc import Iterator
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException

from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.runners.kafka.stored import read_to_end
from comove_services.runners.kafka.topics import create_topics


def committed_messages(cluster: KafkaCluster, topics: list[str], only_new: bool, follow: bool) -> Iterator[list[bytes]]:
    """Committed messages, in batches. It joins no group and stores no offsets."""
    create_topics(cluster, topics)
    sources = [source for topic in topics for source in cluster.sources(topic)]
    if not follow:
        yield from ([value] for message in read_to_end(cluster, sources) if (value := message.value()))
        return
    with closing(cluster.consumer()) as consumer:
        consumer.assign([cluster.partition(source, OFFSET_END if only_new else OFFSET_BEGINNING) for source in sources])
        while True:
            batch = consumer.consume(10_000, 0.05)
            for error in filter(None, (message.error() for message in batch)):
                if error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
            yield [value for message in batch if not message.error() and (value := message.value())]
