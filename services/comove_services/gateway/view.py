"""What the gateway knows: open pairs, recent digests and alerts, and curves. It is all rebuilt from the topics."""

import asyncio
import heapq
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar

import msgspec
import prometheus_client
import structlog

from comove_services.config.pipeline import Config
from comove_services.protocol import messages
from comove_services.protocol.messages import Digest, EntropyPoint, WatchPoint
from comove_services.protocol.open_pairs import OpenPairs

Answer = TypeVar("Answer")
# A message's topic, partition, key and value.
Published = tuple[str, int, bytes | None, bytes | None]

# Per partition, so that what is kept does not depend on the order in which partitions were read.
ALERTS_KEPT, POINTS_KEPT, _WATCHED_KEPT = 250, 2000, 500
_ANSWERS_KEPT, _STALE_WHILE_CATCHING_UP = 8, 10.0

_KINDS: dict[str, tuple[type[Any], ...]] = {
    messages.PAIR_ALERTS: (messages.PairAlert, messages.SpreadAlert, messages.DriftAlert),
    messages.DISCORD_ALERTS: (messages.DiscordAlert,),
    messages.ENTROPY_ALERTS: (messages.EntropyAlert,),
    messages.ENTROPY: (EntropyPoint,),
    messages.WATCH: (WatchPoint,),
    messages.DIGEST: (Digest,),
}
TOPICS = (messages.PAIRS, *_KINDS)
_DECODERS = {topic: [msgspec.json.Decoder(kind) for kind in kinds] for topic, kinds in _KINDS.items()}
_STRAYS = prometheus_client.Counter("comove_stray_messages", "Messages that comove did not write", ["topic"])
for _topic in TOPICS:
    _STRAYS.labels(_topic)  # So that it starts at 0.

log = structlog.get_logger()


def _decoded(topic: str, value: bytes | None) -> Any:
    """None unless it is one of the topic's own messages."""
    for decoder in _DECODERS[topic]:
        try:
            message = decoder.decode(value or b"")
        except (ValueError, RecursionError):
            continue
        return message if abs(message.ts) <= messages.LATEST_TIME else None
    return None


class MaterializedView:
    """It is used from one event loop. The pairs have a thread of their own, since work on millions takes a while."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.listeners: set[Callable[[bytes], None]] = set()
        self._pairs_thread = ThreadPoolExecutor(1)
        # Browsers ask the same again and again, and the pairs seldom change in between.
        self._answer = lru_cache(_ANSWERS_KEPT)(self._start_answering)
        self.clear()

    def clear(self) -> None:
        self._pairs = OpenPairs(self._config)
        self._answer.cache_clear()
        # When the pairs first changed under the remembered answers.
        self._stale_since: float | None = None
        self._alerts: dict[tuple[str, int], deque[Any]] = defaultdict(lambda: deque(maxlen=ALERTS_KEPT))
        self._points: dict[int, deque[EntropyPoint]] = defaultdict(lambda: deque(maxlen=POINTS_KEPT))
        self._watched: dict[tuple[str, str, str], deque[WatchPoint]] = defaultdict(lambda: deque(maxlen=_WATCHED_KEPT))
        # Only those of evaluations with an alert, newest first.
        self.digests: deque[Digest] = deque(maxlen=ALERTS_KEPT)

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
            if topic in _DECODERS:
                if message := _decoded(topic, value):
                    self._keep(topic, partition, message)
                else:
                    strays[topic] += 1
        for topic, count in (+strays).items():
            _STRAYS.labels(topic).inc(count)
            log.warning("passed over stray messages", topic=self._config.topic(topic), count=count)

    def _keep(self, topic: str, partition: int, message: Any) -> None:
        if topic == messages.ENTROPY:
            self._points[partition].append(message)
        elif topic == messages.WATCH:
            self._watched[message.monitor, message.a, message.b].append(message)
        elif topic == messages.DIGEST:
            if message.counts:
                self.digests.appendleft(message)
        else:
            self._alerts[topic, partition].append(message)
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

    def alerts(self, kind: str, limit: int) -> list[Any]:
        """Newest first. `kind` is the start of their type."""
        wanted = (alert for alert in chain.from_iterable(self._alerts.values()) if alert.type.startswith(kind))
        return heapq.nlargest(limit, wanted, key=lambda alert: (alert.ts, alert.id))

    def curves(self) -> dict[str, list[EntropyPoint]]:
        curves = defaultdict(list)
        for point in chain.from_iterable(self._points.values()):
            curves[point.monitor].append(point)
        return dict(sorted(curves.items()))

    def watched(self, monitor: str, a: str, b: str) -> list[WatchPoint]:
        return list(self._watched.get((monitor, a, b), ()))
