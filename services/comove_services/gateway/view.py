"""What the gateway knows: open pairs, incidents, recent alerts and curves. It is all rebuilt from the topics."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar

import msgspec
import prometheus_client
import structlog

from comove_services.config.pipeline import Config
from comove_services.gateway.alerts import RecentAlerts
from comove_services.protocol import messages
from comove_services.protocol.messages import Digest, EntropyPoint, Incident, WatchPoint
from comove_services.protocol.open_pairs import OpenPairs
from comove_services.protocol.schemas import decoded

Answer = TypeVar("Answer")
# A message's topic, partition, key and value.
Published = tuple[str, int, bytes | None, bytes | None]

# Per partition, so that what is kept does not depend on the order in which partitions were read.
POINTS_KEPT, DIGESTS_KEPT, _INCIDENTS_KEPT, _WATCHED_KEPT = 20_000, 2000, 10_000, 500
_POINTS_GIVEN = 2000
_ANSWERS_KEPT, _STALE_WHILE_CATCHING_UP = 8, 10.0

TOPICS = (messages.PAIRS, *messages.ALERTS, messages.ENTROPY, messages.WATCH, messages.DIGEST, messages.INCIDENTS)
_STRAYS = prometheus_client.Counter("comove_stray_messages", "Messages that comove did not write", ["topic"])
for _topic in TOPICS:
    _STRAYS.labels(_topic)  # So that it starts at 0.

log = structlog.get_logger()


def _with_cause(updates: list[Incident]) -> Incident:
    summaries = (update.summary for update in reversed(updates) if update.type != "incident.resolved")
    return msgspec.structs.replace(updates[-1], summary=next(summaries, updates[-1].summary))


class MaterializedView:
    """It is used from one event loop. The pairs have a thread of their own, since work on millions takes a while."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.listeners: set[Callable[[bytes], None]] = set()
        self._pairs_thread = ThreadPoolExecutor(1)
        # Browsers ask the same again and again, and the pairs seldom change in between.
        self._answer = lru_cache(_ANSWERS_KEPT)(self._start_answering)
        self._alerts_thread = ThreadPoolExecutor(1)
        self._alert_answer = lru_cache(8 * _ANSWERS_KEPT)(self._start_searching)
        self.clear()

    def clear(self) -> None:
        self._pairs = OpenPairs(self._config)
        self._answer.cache_clear()
        # When the pairs first changed under the remembered answers.
        self._stale_since: float | None = None
        self._alerts = RecentAlerts(self._config.kafka.partitions)
        self._alert_answer.cache_clear()
        # Each one's messages. The one that changed last comes last.
        self._incidents: dict[str, list[Incident]] = {}
        self._points: dict[int, deque[EntropyPoint]] = defaultdict(lambda: deque(maxlen=POINTS_KEPT))
        self._watched: dict[tuple[str, str, str], deque[WatchPoint]] = defaultdict(lambda: deque(maxlen=_WATCHED_KEPT))
        # Only those of evaluations with an alert, newest first.
        self.digests: deque[Digest] = deque(maxlen=DIGESTS_KEPT)

    async def take(self, batch: Sequence[Published], catching_up: bool = False) -> None:
        strays: Counter[str] = Counter()
        # Before the alerts, so that a listener who is woken by one finds its pair.
        if records := [message[1:] for message in batch if message[0] == messages.PAIRS]:
            before = self._pairs.strays.total()
            await asyncio.wrap_future(self._pairs_thread.submit(self._pairs.take, records))
            self._stale_since = self._stale_since or time.monotonic()
            strays[messages.PAIRS] = self._pairs.strays.total() - before
        # Answering afresh after every batch would let one open dashboard double the time to catch up.
        if self._stale_since and time.monotonic() >= self._stale_since + catching_up * _STALE_WHILE_CATCHING_UP:
            self._answer.cache_clear()
            self._stale_since = None
        for topic, partition, _, value in batch:
            if topic in TOPICS and topic != messages.PAIRS:
                if message := decoded(topic, value):
                    self._keep(topic, partition, message, len(value or b""))
                else:
                    strays[topic] += 1
        for topic, count in (+strays).items():
            _STRAYS.labels(topic).inc(count)
            log.warning("passed over stray messages", topic=self._config.topic(topic), count=count)

    def _keep(self, topic: str, partition: int, message: Any, size: int) -> None:
        if topic == messages.ENTROPY:
            self._points[partition].append(message)
        elif topic == messages.WATCH:
            self._watched[message.monitor, message.a, message.b].append(message)
        elif topic == messages.DIGEST:
            if message.counts:
                self.digests.appendleft(message)
        elif topic == messages.INCIDENTS:
            self._incidents[message.incident] = [*self._incidents.pop(message.incident, ()), message]
            if len(self._incidents) > _INCIDENTS_KEPT:
                resolved = (key for key, each in self._incidents.items() if each[-1].type == "incident.resolved")
                self._incidents.pop(next(resolved, ""), None)
        else:
            self._alerts.add(topic, partition, message, size)
            self._alert_answer.cache_clear()
            if self.listeners:
                text = messages.encode(message)
                for listener in self.listeners:
                    listener(text)

    async def ask_pairs(self, question: Callable[..., Answer], *arguments: str | int) -> Answer:
        """What `question` gives for the open pairs and the `arguments`."""
        answer: Answer = await asyncio.shield(self._answer(question, *arguments))
        return answer

    def _start_answering(self, question: Callable[..., Any], *arguments: str | int) -> asyncio.Future[Any]:
        return asyncio.wrap_future(self._pairs_thread.submit(question, self._pairs, *arguments))

    async def ask_alerts(self, question: Callable[..., Answer], *arguments: Hashable) -> Answer:
        """What `question` gives for the list of recent alerts and the `arguments`."""
        answer: Answer = await asyncio.shield(self._alert_answer(question, *arguments))
        return answer

    def _start_searching(self, question: Callable[..., Any], *arguments: Hashable) -> asyncio.Future[Any]:
        return asyncio.wrap_future(self._alerts_thread.submit(question, self._alerts.copy(), *arguments))

    def incident(self, identity: str) -> list[Incident]:
        return self._incidents.get(identity, [])

    def incidents(self, streams: tuple[str, ...], offset: int, limit: int) -> dict[str, Any]:
        """Each one's latest message, and what it last said was wrong. The open ones come first, and then the newest."""
        found = [each for each in self._incidents.values() if set(streams).issubset(each[-1].streams)]
        found.sort(key=lambda each: (each[-1].type == "incident.resolved", -each[-1].started, each[-1].incident))
        return {
            "total": len(found),
            "open": sum(each[-1].type != "incident.resolved" for each in found),
            "incidents": [_with_cause(each) for each in found[offset : offset + limit]],
        }

    def curves(self, first: int | None, last: int | None) -> dict[str, list[EntropyPoint]]:
        """The first points from a time on, or else the latest."""
        curves = defaultdict(list)
        for point in chain.from_iterable(self._points.values()):
            if (first is None or point.ts >= first) and (last is None or point.ts <= last):
                curves[point.monitor].append(point)
        given = slice(-_POINTS_GIVEN, None) if first is None else slice(_POINTS_GIVEN)
        return {monitor: points[given] for monitor, points in sorted(curves.items())}

    def watched(self, monitor: str, a: str, b: str) -> list[WatchPoint]:
        return list(self._watched.get((monitor, a, b), ()))
