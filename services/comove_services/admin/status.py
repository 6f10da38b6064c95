"""Looking at a pipeline from outside: its alerts, and its status."""

from collections.abc import Iterator

from comove_services.admin.explain import explain
from comove_services.protocol.headers import Checkpoint
from comove_services.protocol.messages import BACKFILL, STATE
from comove_services.protocol.stage import Service, oldest_offsets
from comove_services.runners.kafka.cluster import TIMEOUT, KafkaCluster
from comove_services.runners.kafka.stored import current_checkpoints
from comove_services.stages.catalog import NORMALIZER, services_for


def status_lines(cluster: KafkaCluster) -> Iterator[str]:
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


def _progress(cluster: KafkaCluster, service: Service, checkpoints: list[Checkpoint], closed: int) -> str:
    if service is NORMALIZER:
        ends, read = cluster.ends([*cluster.tick_sources(), *cluster.sources(BACKFILL)]), oldest_offsets(checkpoints)
        if not any(ends.values()):
            return f"topic {', '.join(map(cluster.config.topic, cluster.config.tick_formats))} is empty"
        return f"{sum(max(0, end - read.get(source, 0)) for source, end in ends.items()):,} messages to read"
    done = (
        min(saved.step for saved in checkpoints)
        if len(checkpoints) == len(service.active_partitions(cluster.config))
        else -1
    )
    return "nothing evaluated yet" if done < 0 else f"{max(0, closed - done):,} steps closed since its latest result"
