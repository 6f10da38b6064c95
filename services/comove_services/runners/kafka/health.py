"""Liveness, readiness and Prometheus metrics over HTTP."""

import asyncio
import threading
import time
from collections.abc import Iterator

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import Checkpoint, Report
from comove_services.protocol.stage import Source
from comove_services.runners.http import listening, probes

# As long as the group waits for a member that is computing.
_STUCK_AFTER = 1800.0


def _runner_report(saved: Checkpoint) -> Report:
    runner = saved.runner
    figures = {"step": saved.step, "progress_seconds": runner.progress_at}
    if runner.topic_ids:
        figures |= {"messages_expired_total": sum(runner.expired.values()), "trim_refused": bool(runner.trim_refusal)}
    return Report("", figures)


class Health(Collector):
    """A stage's figures are those of its last commit, so counters survive restarts and never count work twice.

    `trim_refusal` is the trimmer's latest news: why the broker refused, "" if it did not, or None before any try.
    """

    def __init__(self) -> None:
        self.ready = False
        self.trim_refusal: str | None = None
        self._last_beat = time.monotonic()
        self._reports: dict[int, list[Report]] = {}
        self._lag: dict[Source, int] = {}
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)
        self.restarts = Counter("comove_restarts", "Restores after a Kafka error", registry=registry)
        self._commits = Counter("comove_commits", "Transactions committed", registry=registry)
        self._records = Counter("comove_output_records", "Records committed", registry=registry)
        self._bytes = Counter("comove_output_bytes", "Bytes committed, before compression", registry=registry)

    def beat(self, ready: bool) -> None:
        self.ready, self._last_beat = ready, time.monotonic()

    def committed(self, records: int, size: int) -> None:
        self.beat(ready=True)
        self._commits.inc()
        self._records.inc(records)
        self._bytes.inc(size)

    def publish(self, checkpoints: dict[int, Block[Checkpoint]]) -> None:
        self._reports = {
            partition: [*block.header.reports, _runner_report(block.header)] for partition, block in checkpoints.items()
        }

    def lagging(self, lag: dict[Source, int]) -> None:
        self._lag = lag

    def collect(self) -> Iterator[Metric]:
        lag = GaugeMetricFamily("comove_lag_messages", "Offsets not yet read", labels=["topic", "partition"])
        for source, behind in self._lag.items():
            lag.add_metric([source.topic, str(source.partition)], behind)
        yield lag
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        for partition, reports in self._reports.items():
            for report in reports:
                for name, value in report.figures.items():
                    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                    family = kind(f"comove_{name}", name.replace("_", " "), labels=["monitor", "partition"])
                    families.setdefault(name, family).add_metric([report.monitor, str(partition)], value)
        yield from families.values()

    def listen(self, address: str) -> None:
        """Serve `/metrics`, `/healthz` and `/readyz` from a thread, for as long as the process lives."""
        app, loop = web.Application(), asyncio.new_event_loop()
        app.add_routes(probes(self._registry, self._is_live, lambda: self.ready))
        self._server = listening(app, address)
        loop.run_until_complete(self._server.__aenter__())
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def _is_live(self) -> bool:
        return time.monotonic() - self._last_beat < _STUCK_AFTER
