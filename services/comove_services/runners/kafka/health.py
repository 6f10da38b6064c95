"""Liveness, readiness and Prometheus metrics over HTTP."""

import time
from collections.abc import Iterator
from itertools import chain

from prometheus_client import CollectorRegistry, Counter, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from comove_services.protocol.blocks import Block
from comove_services.protocol.figures import FIGURES
from comove_services.protocol.headers import Checkpoint, Report
from comove_services.protocol.stage import Service, Source
from comove_services.runners.http import listen_in_background, probes

# A first window of many series can take minutes.
_STUCK_AFTER = 1800.0


def _runner_report(saved: Checkpoint) -> Report:
    runner = saved.runner
    if runner.topic_ids:
        return Report("", {"messages_expired_total": sum(runner.expired.values())})
    return Report("", {"step": saved.step, "progress_seconds": runner.progress_at})


def _from_zero(reports: list[Report], counters: tuple[str, ...]) -> Iterator[Report]:
    """Prometheus would miss the first rise of a counter that appeared only then."""
    by_monitor = any(report.monitor for report in reports)
    for report in reports:
        zeros = dict.fromkeys(counters if bool(report.monitor) == by_monitor else (), 0.0)
        yield Report(report.monitor, zeros | report.figures)


class Health(Collector):
    """A stage's figures are those of its last commit, so counters survive restarts and never count work twice.

    `trim_refusal` is the trimmer's latest news: why the broker refused, "" if it did not, or None before any try.
    """

    def __init__(self) -> None:
        self.trim_refusal: str | None = None
        # Each by service, since a normalizer's process runs two.
        self._beats: dict[str, tuple[bool, float]] = {}
        self._reports: dict[str, list[tuple[int, Report]]] = {}
        self._lag: dict[str, dict[Source, int]] = {}
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(self)
        self.restarts = Counter("comove_restarts", "Restores after a Kafka error", registry=registry)
        self._commits = Counter("comove_commits", "Transactions committed", registry=registry)
        self._records = Counter("comove_output_records", "Records committed", registry=registry)
        self._bytes = Counter("comove_output_bytes", "Bytes committed, before compression", registry=registry)

    @property
    def ready(self) -> bool:
        return min((ready for ready, _ in list(self._beats.values())), default=False)

    def beat(self, service: str, ready: bool) -> None:
        self._beats[service] = ready, time.monotonic()

    def committed(self, service: str, records: int, size: int) -> None:
        self.beat(service, ready=True)
        self._commits.inc()
        self._records.inc(records)
        self._bytes.inc(size)

    def publish(self, service: Service, checkpoints: dict[int, Block[Checkpoint]]) -> None:
        self._reports[service.name] = [
            (partition, report)
            for partition, block in checkpoints.items()
            for report in (*_from_zero(block.header.reports, service.counters), _runner_report(block.header))
        ]

    def lagging(self, service: str, lag: dict[Source, int]) -> None:
        self._lag[service] = lag

    def collect(self) -> Iterator[Metric]:
        lag = GaugeMetricFamily(
            "comove_lag_messages", "Offsets of an input that have not been read", labels=["topic", "partition"]
        )
        for source, behind in chain.from_iterable(map(dict.items, list(self._lag.values()))):
            lag.add_metric([source.topic, str(source.partition)], behind)
        yield lag
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        trimming = [] if self.trim_refusal is None else [(0, Report("", {"trim_refused": bool(self.trim_refusal)}))]
        for partition, report in chain(trimming, *list(self._reports.values())):
            for name, value in report.figures.items():
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                family = kind(f"comove_{name}", FIGURES.get(name, ""), labels=["monitor", "partition"])
                families.setdefault(name, family).add_metric([report.monitor, str(partition)], value)
        yield from families.values()

    def listen(self, address: str) -> None:
        """Serve `/metrics`, `/healthz` and `/readyz` from a thread, for as long as the process lives."""
        listen_in_background(probes(self.registry, self._is_live, lambda: self.ready), address)

    def _is_live(self) -> bool:
        return all(time.monotonic() - at < _STUCK_AFTER for _, at in list(self._beats.values()))
