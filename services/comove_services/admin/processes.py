"""Services as processes: one in this process, or all of them as children."""

import gc
import logging
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress

import structlog
from prometheus_client import CollectorRegistry

from comove.base.errors import InputError
from comove_services.admin.metrics import ChildMetrics
from comove_services.admin.trim import keep_trimming
from comove_services.config.pipeline import Config
from comove_services.protocol.stage import Assignment, Service
from comove_services.runners.http import listen_in_background, metrics_route
from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.runners.kafka.health import Health
from comove_services.runners.kafka.serving import serve
from comove_services.runners.kafka.tick_topics import require_own_prefix, require_tick_topics
from comove_services.runners.kafka.topics import prepare
from comove_services.stages.catalog import DECODER, GATEWAY, NORMALIZER, NOTIFIER, services_for

log = structlog.get_logger()


def log_as_json(service: str) -> None:
    """One object a line on standard error, librdkafka's messages included."""

    def name_service(_: object, __: str, event: structlog.typing.EventDict) -> structlog.typing.EventDict:
        return {**event, "service": service}

    stamps = [name_service, structlog.processors.add_log_level, structlog.processors.TimeStamper("iso")]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure([*stamps, formatter.wrap_for_formatter], logger_factory=structlog.stdlib.LoggerFactory())  # type: ignore[list-item]
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(processor=structlog.processors.JSONRenderer(), foreign_pre_chain=stamps))  # type: ignore[arg-type]
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From a thread, because the interrupted code may be holding the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def collect_garbage_seldom() -> None:
    """A batch of messages is many short-lived objects and no cycles: the default would scan them again and again."""
    gc.freeze()
    gc.set_threshold(100_000)


def run_service(config: Config, service: Service, listen: str | None) -> None:
    stop = stop_on_signals()
    log_as_json(service.name)
    health = Health()
    if listen:
        health.listen(listen)
    collect_garbage_seldom()
    if service is NORMALIZER:
        # A bad setting shows at once, even in a replica that is given no partition.
        DECODER.stage(config, Assignment([]))
        threading.Thread(target=keep_trimming, args=(KafkaCluster(config), health, stop), daemon=True).start()
    serve(KafkaCluster(config), service, health, stop)


def _address(given: str | None, preferred: int = 0) -> str:
    """`host:port`. If none is given, on the preferred port, unless another program has that. Port 0 is any free one."""
    host, _, port = (given or "0").rpartition(":")
    if port == "0":
        port = str((not given and _if_free(preferred)) or _if_free(0))
    return f"{host or '127.0.0.1'}:{port}"


def _if_free(port: int) -> int | None:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)) as probe:
        return int(probe.getsockname()[1])
    return None


def run_all(
    cluster: KafkaCluster,
    serve_command: list[str],
    replicas: Mapping[str, int],
    listen: str | None,
    metrics: str | None,
) -> None:
    """Start `serve_command` plus a service's name for each replica, and stop them all when one ends."""
    config = cluster.config
    log_as_json("up")
    require_tick_topics(cluster, config.tick_formats)
    prepare(cluster)
    stop = stop_on_signals()
    require_own_prefix(cluster, NORMALIZER, stop)
    names = [service.name for service in services_for(config) for _ in range(replicas.get(service.name, 1))]
    names += [NOTIFIER] * replicas.get(NOTIFIER, bool(config.receivers)) + [GATEWAY]
    places = [(name, _address(listen, 8080) if name == GATEWAY else _address(None)) for name in names]
    (registry := CollectorRegistry()).register(ChildMetrics(places))
    url = listen_in_background([metrics_route(registry)], _address(metrics, 9464))
    children = [subprocess.Popen([sys.executable, *serve_command, name, "--listen", at]) for name, at in places]
    log.info("started", services=names, ticks=list(map(config.topic, config.tick_formats)), metrics=f"{url}metrics")
    try:
        while not stop.wait(0.2):
            for name, child in zip(names, children, strict=True):
                if child.poll() is not None and not stop.wait(0.2):
                    raise InputError(f"{name} ended with status {child.returncode}, so the others were stopped")
    finally:
        for child in children:
            child.terminate()
        for child in children:
            child.wait()
