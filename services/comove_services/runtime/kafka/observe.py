"""Looking at a pipeline from outside: its alerts, and its status."""

from collections.abc import Iterator
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException

from comove_services.runtime.explain import explain
from comove_services.runtime.headers import Checkpoint
from comove_services.runtime.kafka.cluster import TIMEOUT, Cluster
from comove_services.runtime.kafka.setup import create_topics
from comove_services.runtime.kafka.stored import current_checkpoints, read_to_end
from comove_services.runtime.messages import BACKFILL, STATE
from comove_services.runtime.stage import oldest_offsets
from comove_services.services import NORMALIZER, Service, services_for


def tail(cluster: Cluster, topics: list[str], only_new: bool, follow: bool) -> Iterator[list[bytes]]:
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


def status(cluster: Cluster) -> Iterator[str]:
    config = cluster.config
    if not cluster.sources(STATE):
        yield f"No service has run with the prefix {config.kafka.prefix!r}. Start them with `comove up`."
        return
    services = services_for(config)
    checkpoints = {service.name: current_checkpoints(cluster, service) for service in services}
    groups = cluster.admin.describe_consumer_groups([cluster.group(s.name) for s in services], request_timeout=TIMEOUT)
    closed = max((saved.step for saved in checkpoints[NORMALIZER.name]), default=-1)
    for service in services:
        outcome = groups[cluster.group(service.name)]
        replicas = 0 if outcome.exception() else len(outcome.result().members)
        running = f"{replicas} running" if replicas else f"NOT RUNNING (comove serve {service.name})"
        yield f"{service.name}: {running}; {_progress(cluster, service, checkpoints[service.name], closed)}."
    yield from explain(config, checkpoints)


def _progress(cluster: Cluster, service: Service, checkpoints: list[Checkpoint], closed: int) -> str:
    if service is NORMALIZER:
        ends, read = cluster.ends([*cluster.tick_sources(), *cluster.sources(BACKFILL)]), oldest_offsets(checkpoints)
        if not any(ends.values()):
            return f"topic {', '.join(map(cluster.config.topic, cluster.config.tick_formats))} is empty"
        return f"{sum(max(0, end - read.get(source, 0)) for source, end in ends.items()):,} messages to read"
    done = min(saved.step for saved in checkpoints) if len(checkpoints) == len(service.duties(cluster.config)) else -1
    return "nothing evaluated yet" if done < 0 else f"{max(0, closed - done):,} steps closed since its latest result"
