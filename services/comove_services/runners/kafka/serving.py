"""A replica's life: get ready, join the group, and run a task for each assignment until it is told to stop."""

import gc
import threading
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing

import structlog
from confluent_kafka import KafkaException

from comove_services.protocol.stage import Service, Unreachable
from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.runners.kafka.health import Health
from comove_services.runners.kafka.membership import Membership
from comove_services.runners.kafka.task import Process, Task
from comove_services.runners.kafka.tick_topics import require_own_prefix, require_tick_topics, rival_topics
from comove_services.runners.kafka.topics import prepare

log = structlog.get_logger()


def serve(cluster: KafkaCluster, service: Service, health: Health, stop: threading.Event) -> None:
    """Run a replica, and its decoder if it has one, until `stop`. Only an unusable config or state ends it sooner."""
    process, parts = Process(cluster, service, health, stop), [service, *filter(None, [service.decoder])]
    for part in parts:
        health.beat(part.name, ready=False)
    with ThreadPoolExecutor() as pool:
        outcomes = [pool.submit(_keep_serving, process, part) for part in parts]
        # In short waits: a signal that reaches another thread is acted on only when this one wakes.
        while not wait(outcomes, 0.2, FIRST_COMPLETED).done:
            pass
        stop.set()
    for outcome in outcomes:
        outcome.result()
    log.info("stopped")


def _keep_serving(process: Process, part: Service) -> None:
    cluster, whole, health, stop = process.cluster, process.service, process.health, process.stop
    has_started = False
    while not stop.is_set():
        try:
            cluster.connect(stop)
            if whole.decoder and not has_started:
                require_tick_topics(cluster, cluster.config.tick_formats)
            prepare(cluster)
            has_started = True
            if whole.decoder and rival_topics(cluster, whole):
                health.beat(part.name, ready=True)  # A rolling restart stops the old replica once this one is ready.
                require_own_prefix(cluster, whole, stop)
            with closing(Membership(cluster, part)) as membership:
                _take_part(process, part, membership)
        except (KafkaException, Unreachable) as error:
            health.beat(part.name, ready=False)
            health.restarts.inc()
            log.warning("starting again from the last commit", cause=str(error))
            stop.wait(0.5)


def _take_part(process: Process, part: Service, membership: Membership) -> None:
    """Work or stand by. Returns early if the replica at work turns out to be another pipeline's."""
    joined, next_look = time.monotonic(), 2.0
    while not process.stop.is_set():
        membership.poll(0.1)
        process.health.beat(part.name, ready=membership.partitions == [])
        if membership.partitions:
            with closing(Task(process, part, membership)) as task:
                task.run()
            # Its windows go before the next stage builds its own.
            del task
            gc.collect()
            joined, next_look = time.monotonic(), 2.0
        elif part.decoder and time.monotonic() > joined + next_look:
            # Only two that start together can both get in, so it looks ever more seldom.
            next_look *= 2
            if rival_topics(process.cluster, part):
                return
