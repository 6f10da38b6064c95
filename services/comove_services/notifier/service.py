"""The notifier as a service on Kafka."""

import asyncio
import logging
import time
from contextlib import closing, suppress
from tempfile import TemporaryDirectory

import faust
import structlog
from confluent_kafka import KafkaException

from comove_services.admin.processes import log_as_json, stop_on_signals
from comove_services.config.pipeline import Config
from comove_services.notifier.app import Deliveries, Notifier
from comove_services.notifier.receivers import Metrics, receivers_for
from comove_services.protocol.messages import INCIDENTS, Incident
from comove_services.protocol.stage import Source, Unreachable
from comove_services.runners.kafka import cluster as kafka
from comove_services.runners.kafka.health import Health
from comove_services.runners.kafka.stored import current_checkpoints
from comove_services.runners.kafka.topics import wait_until_prepared
from comove_services.stages.catalog import DIGEST, NOTIFIER
from comove_services.stages.digest.incidents import open_incidents

# In seconds. A notifier that has never run does not page for what was over before that.
_FIRST_LOOK_BACK = 3600

log = structlog.get_logger()


def run_notifier(config: Config, listen: str | None) -> None:
    stop, health, cluster = stop_on_signals(), Health(), kafka.KafkaCluster(config)
    log_as_json(NOTIFIER)
    for chatty in ("faust", "mode"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # It has twenty errors a second while a broker is away.
    metrics = Metrics(health.registry)
    has_receivers = bool(receivers_for(config, metrics))  # Which starts their counters at 0.
    if listen:
        health.listen(listen)
    if not has_receivers:
        log.info("there is no receiver: add a [[notify]] section")
        while not stop.wait(0.2):
            health.beat(NOTIFIER, ready=True)
    while not stop.is_set():
        try:
            cluster.connect(stop)
            wait_until_prepared(cluster, stop)
            if not stop.is_set():
                _skip_the_past(cluster)
                _work(cluster, health, metrics)
                break
        except (KafkaException, Unreachable) as error:
            stop = stop if stop.is_set() else stop_on_signals()  # Faust has had them.
            health.beat(NOTIFIER, ready=False)
            health.restarts.inc()
            log.warning("starting again from the last commit", cause=str(error))
            stop.wait(0.5)
    log.info("stopped")


def _skip_the_past(cluster: kafka.KafkaCluster) -> None:
    source = Source(INCIDENTS, 0)
    with closing(cluster.consumer(NOTIFIER)) as consumer:
        if consumer.committed([cluster.partition(source)], kafka.TIMEOUT)[0].offset < 0:
            end, since = cluster.ends([source])[source], int(1000 * (time.time() - _FIRST_LOOK_BACK))
            [place] = consumer.offsets_for_times([cluster.partition(source, since)], kafka.TIMEOUT)
            with suppress(KafkaException):  # Another replica was first.
                start = cluster.partition(source, end if place.offset < 0 else place.offset)
                consumer.commit(offsets=[start], asynchronous=False)


def _open_now(cluster: kafka.KafkaCluster) -> list[Incident]:
    """From the digest's checkpoint, since an incident may outlast its topic's retention."""
    return [each.latest for saved in current_checkpoints(cluster, DIGEST) for each in open_incidents(saved.state)]


def _work(cluster: kafka.KafkaCluster, health: Health, metrics: Metrics) -> None:
    """Until a signal, or an error that stops Faust."""

    async def begin() -> Deliveries:
        incidents = await asyncio.to_thread(_open_now, cluster)
        log.info("delivering", open_incidents=len(incidents))
        return Deliveries(receivers_for(cluster.config, metrics), incidents)

    async def report() -> None:
        health.beat(NOTIFIER, ready=notifier.has_joined and await asyncio.to_thread(cluster.answers))
        metrics.pending.set(notifier.deliveries.pending if notifier.deliveries else 0)

    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    with TemporaryDirectory() as folder:
        notifier = Notifier(cluster.config, folder, begin)
        notifier.app.timer(1.0)(report)
        notifier.app.finalize()
        worker = faust.Worker(notifier.app, loop=loop, quiet=True, redirect_stdouts=False, override_logging=False)
        try:
            worker.execute_from_commandline()
        except SystemExit as end:
            if end.code or worker.crash_reason:
                raise Unreachable(f"Faust stopped: {worker.crash_reason or end.__context__!r}") from None
