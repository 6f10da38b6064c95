"""Services as processes: one in this process, or all of them as children."""

import asyncio
import gc
import logging
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping

import structlog

from comove.errors import InputError
from comove_services.normalizer.roster import Roster
from comove_services.normalizer.stage import parsers_for
from comove_services.runtime.config import Config
from comove_services.runtime.kafka.cluster import Cluster
from comove_services.runtime.kafka.health import Health
from comove_services.runtime.kafka.loop import serve
from comove_services.runtime.kafka.setup import prepare
from comove_services.runtime.kafka.trim import keep_trimming
from comove_services.services import GATEWAY, NORMALIZER, Service, services_for

log = structlog.get_logger()


def _log_as_json(service: str) -> None:
    """One object a line on standard error, librdkafka's messages included."""

    def name_service(_: object, __: str, event: structlog.typing.EventDict) -> structlog.typing.EventDict:
        return {**event, "service": service}

    stamps = [name_service, structlog.processors.add_log_level, structlog.processors.TimeStamper("iso")]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure([*stamps, formatter.wrap_for_formatter], logger_factory=structlog.stdlib.LoggerFactory())  # type: ignore[list-item]
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(processor=structlog.processors.JSONRenderer(), foreign_pre_chain=stamps))  # type: ignore[arg-type]
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From a thread, because the interrupted code may be holding the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def run_service(config: Config, service: Service, listen: str | None) -> None:
    stop = _stop_on_signals()
    _log_as_json(service.name)
    health = Health()
    if listen:
        health.listen(listen)
    # A batch of messages is many short-lived objects and no cycles: the default would scan them again and again.
    gc.freeze()
    gc.set_threshold(100_000)
    if service is NORMALIZER:
        parsers_for(config, Roster(config))  # Or a replica that stands by would meet a bad setting only on taking over.
        threading.Thread(target=keep_trimming, args=(Cluster(config), stop), daemon=True).start()
    serve(Cluster(config), service, health, stop)


def run_gateway(config: Config, listen: str | None) -> None:
    # Here, so that the other services do not pay for loading Faust.
    from comove_services.gateway.service import serve_gateway

    stop = _stop_on_signals()
    _log_as_json(GATEWAY)
    asyncio.run(serve_gateway(Cluster(config), listen, stop))


def _free_port(preferred: int) -> str:
    """0, which is any port, if another program has the preferred one."""
    try:
        socket.create_server(("127.0.0.1", preferred)).close()
    except OSError:
        return "0"
    return str(preferred)


def run_all(cluster: Cluster, serve_command: list[str], replicas: Mapping[str, int], listen: str | None) -> None:
    """Start `serve_command` plus a service's name for each replica, and stop them all when one ends."""
    config = cluster.config
    prepare(cluster)
    stop = _stop_on_signals()
    _log_as_json("up")
    names = [service.name for service in services_for(config) for _ in range(replicas.get(service.name, 1))]
    options = {GATEWAY: ["--listen", listen or _free_port(8080)]}
    names.append(GATEWAY)
    children = [subprocess.Popen([sys.executable, *serve_command, name, *options.get(name, [])]) for name in names]
    log.info("started", services=names, ticks=list(map(config.topic, config.tick_formats)))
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
