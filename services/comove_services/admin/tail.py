"""Following a pipeline's public topics."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Message

from comove.base.wording import counted
from comove_services.protocol.messages import INCIDENTS
from comove_services.protocol.schemas import decoded
from comove_services.runners.kafka.cluster import KafkaCluster, is_end
from comove_services.runners.kafka.stored import read_to_end


def committed_messages(
    cluster: KafkaCluster, topics: list[str], only_new: bool, follow: bool, note: Callable[[str], None]
) -> Iterator[list[bytes]]:
    """The pipeline's own committed messages, in batches. It creates no topic, joins no group and stores no offset."""
    names = {cluster.config.topic(topic): topic for topic in topics}
    if not all(map(cluster.sources, topics)):
        note(f"No service has created {', '.join(names)} yet.")
        while follow and not all(map(cluster.sources, topics)):
            time.sleep(0.5)
        only_new = False  # All that they hold has come since.
    strays = 0
    for batch in _batches(cluster, topics, only_new, follow):
        valued = [(message, value) for message in batch if (value := message.value())]
        ours = [value for message, value in valued if decoded(names[message.topic() or ""], value)]
        yield ours
        strays += len(valued) - len(ours)
        if strays and follow and len(ours) < len(valued):
            note(_passed_over(strays))
    if strays:
        note(_passed_over(strays))


def _passed_over(count: int) -> str:
    return f"Passed over {counted(count, 'message')} that comove did not write."


def _batches(cluster: KafkaCluster, topics: list[str], only_new: bool, follow: bool) -> Iterator[list[Message]]:
    """The incidents that are there already come first."""
    first = cluster.sources(INCIDENTS) if INCIDENTS in topics else []
    others = [source for topic in topics if topic != INCIDENTS for source in cluster.sources(topic)]
    if not follow:
        yield from ([message] for sources in (first, others) for message in read_to_end(cluster, sources))
        return
    start = OFFSET_END if only_new else OFFSET_BEGINNING
    turns = [sources for sources in ([first + others] if only_new else [first, others]) if sources]
    with closing(cluster.consumer()) as consumer:
        has_ended = True
        while True:
            if has_ended and turns:
                consumer.incremental_assign([cluster.partition(source, start) for source in turns.pop(0)])
            batch = consumer.consume(10_000, 0.05)
            found = [message for message in batch if not is_end(message)]
            has_ended = len(found) < len(batch)
            yield found
