"""The recent alerts, and pages of them."""

import heapq
import sys
from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

from comove_services.gateway.words import holds_all
from comove_services.protocol.messages import LATEST_TIME

# Of JSON, for each topic: about 190,000 pair alerts.
BYTES_KEPT = 32 << 20
_NAMES = ("monitor", "a", "b", "stream")


class Wanted(NamedTuple):
    """`kind` is the start of a type. An alert must have all of `streams`, and `before` is a time and an id."""

    kind: str = ""
    monitor: str = ""
    streams: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    first: int = -LATEST_TIME
    before: tuple[int, str] = (LATEST_TIME + 1, "")


class _Partition:
    def __init__(self) -> None:
        self.alerts: deque[Any] = deque()
        self.sizes: deque[int] = deque()
        self.size = 0


class RecentAlerts:
    """Each partition has its share, so that what is kept does not depend on the order in which they were read."""

    def __init__(self, partitions: int) -> None:
        self._share = BYTES_KEPT // partitions
        self._partitions: dict[tuple[str, int], _Partition] = defaultdict(_Partition)

    def add(self, topic: str, partition: int, alert: Any, size: int) -> None:
        for name in _NAMES:
            if text := getattr(alert, name, None):
                setattr(alert, name, sys.intern(text))
        kept = self._partitions[topic, partition]
        kept.alerts.append(alert)
        kept.sizes.append(size)
        kept.size += size
        while kept.size > self._share and len(kept.alerts) > 1:
            kept.alerts.popleft()
            kept.size -= kept.sizes.popleft()

    def copy(self) -> list[Any]:
        """For another thread to search. The newest tend to come first."""
        return list(chain.from_iterable(reversed(kept.alerts) for kept in self._partitions.values()))


def _streams_of(alert: Any) -> tuple[str, ...]:
    if alert.type == "discord":
        return (alert.stream,)
    if alert.type.startswith("entropy"):
        return tuple(stream for cluster in alert.clusters for stream in cluster.streams)
    return alert.a, alert.b


def newest(alerts: Iterable[Any], wanted: Wanted, limit: int) -> list[Any]:
    kind, monitor, streams, words, first, before = wanted
    found = (alert for alert in alerts if first <= alert.ts and (alert.ts, alert.id) < before)
    if kind or monitor:
        found = (alert for alert in found if alert.type.startswith(kind) and monitor in ("", alert.monitor))
    if streams:
        found = (alert for alert in found if set(streams).issubset(_streams_of(alert)))
    if words:
        holds = holds_all(words)
        found = (alert for alert in found if holds(" ".join((alert.monitor, *_streams_of(alert)))))
    return heapq.nlargest(limit, found, key=lambda alert: (alert.ts, alert.id))


def with_id(alerts: Iterable[Any], identity: str) -> Any:
    return next((alert for alert in alerts if alert.id == identity), None)


def counted_in(
    alerts: list[Any], counts: tuple[tuple[str, int], ...], monitor: str, time: int, limit: int
) -> list[Any]:
    """Up to `limit` of each type that a digest counts, rarest first. Other monitors' may be of an earlier step."""
    found, until = [], Wanted(before=(time + 1, ""))
    for kind, count in sorted(counts, key=lambda each: each[1]):
        wanted = until if kind.startswith(("discord", "entropy")) else until._replace(monitor=monitor, first=time)
        found += newest(alerts, wanted._replace(kind=kind), min(count, limit))
    return found
