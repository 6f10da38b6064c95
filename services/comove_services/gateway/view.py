"""What the gateway knows: open pairs, recent digests and alerts, and curves. It is all rebuilt from the topics."""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import msgspec

from comove_services.protocol import messages
from comove_services.protocol.blocks import require_version
from comove_services.protocol.messages import Digest, EntropyPoint, OpenPair, WatchPoint

Alert = dict[str, Any]

# Per partition, so that what is kept does not depend on the order in which partitions were read.
ALERTS_KEPT, POINTS_KEPT, _WATCHED_KEPT = 250, 2000, 500
_CLUSTERS_DRAWN, _MEMBERS_DRAWN, _STREAMS_DRAWN = 40, 40, 480

_decode_pair = msgspec.json.Decoder(OpenPair).decode
_decode_point = msgspec.json.Decoder(EntropyPoint).decode
_decode_watched = msgspec.json.Decoder(WatchPoint).decode
_decode_digest = msgspec.json.Decoder(Digest).decode


class MaterializedView:
    def __init__(self) -> None:
        self.listeners: set[Callable[[bytes], None]] = set()
        self.pairs: dict[bytes, OpenPair] = {}
        self._alerts: dict[tuple[str, int], deque[Alert]] = defaultdict(lambda: deque(maxlen=ALERTS_KEPT))
        self._points: dict[int, deque[EntropyPoint]] = defaultdict(lambda: deque(maxlen=POINTS_KEPT))
        self._watched: dict[bytes, deque[WatchPoint]] = defaultdict(lambda: deque(maxlen=_WATCHED_KEPT))
        # Only those of evaluations with an alert, newest first.
        self.digests: deque[Digest] = deque(maxlen=ALERTS_KEPT)
        self._pair_changes = 0
        self._strongest_first = lru_cache(maxsize=1)(self._sort_pairs)
        self._network = lru_cache(maxsize=4)(self._draw_network)

    def clear(self) -> None:
        self._pair_changes += 1
        for kept in (self.pairs, self._alerts, self._points, self._watched, self.digests):
            kept.clear()

    def take(self, topic: str, partition: int, key: bytes | None, value: bytes | None) -> None:
        if topic == messages.PAIRS:
            self._pair_changes += 1
            if value is None:
                self.pairs.pop(key or b"", None)
            else:
                self.pairs[key or b""] = pair = _decode_pair(value)
                require_version(pair.version)
        elif value and topic == messages.ENTROPY:
            self._points[partition].append(_decode_point(value))
        elif value and topic == messages.WATCH:
            self._watched[key or b""].append(_decode_watched(value))
        elif value and topic == messages.DIGEST:
            if (digest := _decode_digest(value)).counts:
                self.digests.appendleft(digest)
        elif value and topic in messages.ALERTS:
            self._alerts[topic, partition].append(msgspec.json.decode(value))
            for listener in self.listeners:
                listener(value)

    def alerts(self, kind: str, limit: int) -> list[Alert]:
        """Newest first. `kind` is the start of their type."""
        wanted = (alert for alert in chain.from_iterable(self._alerts.values()) if alert["type"].startswith(kind))
        return heapq.nlargest(limit, wanted, key=lambda alert: (alert["ts"], alert["id"]))

    def curves(self) -> dict[str, list[EntropyPoint]]:
        curves = defaultdict(list)
        for point in chain.from_iterable(self._points.values()):
            curves[point.monitor].append(point)
        return dict(sorted(curves.items()))

    def watched(self, monitor: str, a: str, b: str) -> list[WatchPoint]:
        return list(self._watched.get(messages.encode((monitor, a, b)), ()))

    def search(self, text: str) -> list[OpenPair]:
        """Strongest first: the pairs whose monitor and names hold every word of `text`."""
        pairs, labels = self._strongest_first(self._pair_changes)
        found = range(len(pairs))
        for word in text.casefold().split()[:8]:
            found = [index for index in found if word in labels[index]]  # type: ignore[assignment]
        return [pairs[index] for index in found] if text.strip() else pairs

    def _sort_pairs(self, _: int) -> tuple[list[OpenPair], list[str]]:
        pairs = [self.pairs[key] for key in sorted(self.pairs)]
        pairs.sort(key=lambda pair: -abs(pair.correlation))
        return pairs, [f"{pair.monitor} {pair.a} {pair.b}".casefold() for pair in pairs]

    def network(self, monitor: str) -> dict[str, Any]:
        """The largest clusters of open pairs, each cut down to as many members as can be drawn."""
        return self._network(self._pair_changes, monitor)

    def _draw_network(self, changes: int, monitor: str) -> dict[str, Any]:
        links: dict[str, dict[str, float]] = defaultdict(dict)
        for pair in self._strongest_first(changes)[0]:
            if pair.monitor == monitor:
                links[pair.a][pair.b] = links[pair.b][pair.a] = pair.correlation
        clusters, seen = [], set()
        for start in links:
            if start not in seen:
                seen.add(start)
                members = [start]
                for member in members:
                    members += (new := [other for other in links[member] if other not in seen])
                    seen.update(new)
                clusters.append(members)
        drawn = []
        for members in islice(sorted(clusters, key=len, reverse=True), _CLUSTERS_DRAWN):
            shown = members[: min(_MEMBERS_DRAWN, _STREAMS_DRAWN // min(len(clusters), _CLUSTERS_DRAWN))]
            edges = [(i, j, links[a][b]) for i, a in enumerate(shown) for j, b in enumerate(shown[:i]) if b in links[a]]
            drawn.append({"size": len(members), "streams": shown, "edges": edges})
        return {"total": len(clusters), "clusters": drawn}
