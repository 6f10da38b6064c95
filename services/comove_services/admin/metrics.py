"""The metrics of all the processes that `comove up` has started, as one page."""

import urllib.request
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

_TIMEOUT = 3.0
_DIRECTLY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _page(address: str) -> str:
    try:
        with _DIRECTLY.open(f"http://{address}/metrics", timeout=_TIMEOUT) as response:
            return str(response.read().decode())
    except OSError:
        return ""


class ChildMetrics(Collector):
    """`children` are services' names and addresses. Each sample gains the labels `service` and `replica`."""

    def __init__(self, children: list[tuple[str, str]]) -> None:
        self._children = children

    def describe(self) -> list[Metric]:
        return []

    def collect(self) -> Iterator[Metric]:
        with ThreadPoolExecutor(len(self._children)) as pool:
            pages = list(pool.map(_page, [address for _, address in self._children]))
        up = GaugeMetricFamily("comove_up", "1 if this process of `comove up` answered", labels=["service", "replica"])
        families: dict[str, Metric] = {}
        replicas: Counter[str] = Counter()
        for (service, _), page in zip(self._children, pages, strict=True):
            labels = {"service": service, "replica": str(replicas[service])}
            replicas[service] += 1
            up.add_metric(list(labels.values()), bool(page))
            for found in text_string_to_metric_families(page):
                family = families.setdefault(found.name, Metric(found.name, found.documentation, found.type))
                family.samples += [sample._replace(labels=sample.labels | labels) for sample in found.samples]
        yield from (up, *families.values())
