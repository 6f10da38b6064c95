"""Following the public topics. It joins no group and stores no offsets, so every gateway has the whole state."""

from confluent_kafka import OFFSET_BEGINNING

from comove_services.gateway.alerts import BYTES_KEPT
from comove_services.gateway.view import DIGESTS_KEPT, POINTS_KEPT, TOPICS, Published
from comove_services.protocol import messages
from comove_services.runners.kafka.cluster import FRUGAL, KafkaCluster, is_end

# In offsets, of which transaction markers and aborted records take their share. A pair alert has over 150 bytes.
_LOOK_BACK = {messages.ENTROPY: 2 * POINTS_KEPT, messages.WATCH: 6000, messages.DIGEST: 10 * DIGESTS_KEPT}
_ALERTS_LOOKED_BACK = BYTES_KEPT // 100
_MOST_MESSAGES, _WAIT = 10_000, 0.1


class ViewConsumer:
    """It reads all of `pairs` and `incidents`, but only the end of the others, which may grow without limit."""

    def __init__(self, cluster: KafkaCluster) -> None:
        self._names = {cluster.config.topic(name): name for name in TOPICS}
        ends = cluster.ends(source for name in TOPICS for source in cluster.sources(name))
        self._behind = {(source.topic, source.partition): end for source, end in ends.items() if end}
        self._consumer = cluster.consumer(settings=FRUGAL)
        look_back = _LOOK_BACK | dict.fromkeys(messages.ALERTS, _ALERTS_LOOKED_BACK // cluster.config.kafka.partitions)
        starts = {source: end - look_back.get(source.topic, end) for source, end in ends.items()}
        self._consumer.assign([cluster.partition(s, at if at > 0 else OFFSET_BEGINNING) for s, at in starts.items()])

    @property
    def has_caught_up(self) -> bool:
        """Whether all that the topics held at the start has been read."""
        return not self._behind

    def read(self) -> list[Published]:
        """The committed messages that come within a moment."""
        names, batch, latest = self._names, [], {}
        for message in self._consumer.consume(_MOST_MESSAGES, _WAIT):
            topic, partition = place = names[message.topic() or ""], message.partition() or 0
            latest[place] = message
            if not is_end(message):
                batch.append((topic, partition, message.key(), message.value()))
        for place, message in latest.items():
            # Transaction markers take up offsets, so the notice of the end may lie beyond the last message.
            if (message.offset() or 0) + (not message.error()) >= self._behind.get(place, 0):
                self._behind.pop(place, None)
        return batch

    def close(self) -> None:
        self._consumer.close()
