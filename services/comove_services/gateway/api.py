"""The read-only JSON API. Whatever may take long runs on a thread, so that no request waits for another's."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Generic, TypeVar

from aiohttp import web

from comove.search.question import ORDERS
from comove.windows.transforms import TRANSFORMS
from comove_services.admin.history import History, Matches
from comove_services.gateway import alerts, lookback, pairs
from comove_services.gateway.events import send_events
from comove_services.gateway.feed import read_feed, settings, streams_with
from comove_services.gateway.pipeline import Pipeline
from comove_services.gateway.query import Query
from comove_services.gateway.view import MaterializedView
from comove_services.gateway.words import holds_all
from comove_services.protocol.messages import ALERTS, DIGEST, INCIDENTS, LATEST_TIME, encode

Answer = TypeVar("Answer")

_MOST_STEPS, _MOST_STREAMS = 10**6, 12
# An answer that all browsers share is kept for so many seconds, or for so many times as long as it took.
_SHARED_FOR, _SHARED_FOR_TIMES = 1.0, 5


class _Shared(Generic[Answer]):
    def __init__(self, read: Callable[[], Answer]) -> None:
        self._read, self._until = read, 0.0
        self._reading: asyncio.Task[Answer] | None = None

    async def get(self) -> Answer:
        if self._reading is None or (self._reading.done() and time.monotonic() > self._until):
            self._reading = asyncio.create_task(asyncio.to_thread(self._timed))
        return await asyncio.shield(self._reading)

    def _timed(self) -> Answer:
        started = time.monotonic()
        answer = self._read()
        self._until = time.monotonic() + max(_SHARED_FOR, _SHARED_FOR_TIMES * (time.monotonic() - started))
        return answer


class Api:
    def __init__(self, view: MaterializedView, pipeline: Pipeline) -> None:
        self._view, self._pipeline, self._config = view, pipeline, pipeline.config
        # Few, so that browsers cannot put much load on the broker. A chart never waits for a scan of all streams.
        self._charts, self._scans, self._finder = ThreadPoolExecutor(3), ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._feed, self._progress = _Shared(partial(read_feed, pipeline)), _Shared(pipeline.progress)

    def routes(self) -> list[web.RouteDef]:
        endpoints = (
            *(self.summary, self.feed, self.progress, self.streams),
            *(self.incidents, self.incident, self.alerts, self.alert, self.digests, self.digest),
            *(self.pairs, self.network, self.cluster, self.watch, self.entropy),
            *(self.series, self.values, self.clusters, self.changes, self.similar),
        )
        routes = [web.get(f"/api/{endpoint.__name__}", partial(self._answer, endpoint)) for endpoint in endpoints]
        return [*routes, web.get("/api/events", partial(send_events, listeners=self._view.listeners))]

    async def _answer(self, endpoint: Callable[[Query], Awaitable[Any]], request: web.Request) -> web.Response:
        return web.Response(body=encode(await endpoint(Query(request, self._config))), content_type="application/json")

    def _require_broker(self) -> None:
        if self._pipeline.state == "no-broker":
            raise web.HTTPServiceUnavailable(text="the gateway cannot reach Kafka")

    async def _look_back(self, pool: ThreadPoolExecutor, question: Callable[..., Any], *arguments: Any) -> Any:
        self._require_broker()
        return await asyncio.wrap_future(pool.submit(question, History(self._config, self._pipeline.steps), *arguments))

    async def _from_topics(self, what: str, topics: tuple[str, ...], identity: str, key: str = "id") -> list[Any]:
        self._require_broker()
        found = await asyncio.wrap_future(self._finder.submit(self._pipeline.messages_with, topics, identity))
        if own := [message for message in found if getattr(message, key) == identity]:
            return own
        raise web.HTTPNotFound(text=f"this pipeline has no such {what}, or no longer keeps it")

    async def summary(self, _: Query) -> Any:
        state, count = self._pipeline.state, await self._view.ask_pairs(len)
        return settings(self._config) | {"ready": state == "live", "state": state, "pairs": count}

    async def feed(self, _: Query) -> Any:
        self._require_broker()
        return (await self._feed.get()).figures

    async def progress(self, _: Query) -> Any:
        self._require_broker()
        return await self._progress.get()

    async def streams(self, query: Query) -> Any:
        self._require_broker()
        names = (await self._feed.get()).names
        return await asyncio.to_thread(streams_with, names, query.words, query.offset, query.limit)

    async def incidents(self, query: Query) -> Any:
        return self._view.incidents(query.streams(0, 1), query.offset, query.limit)

    async def incident(self, query: Query) -> Any:
        identity = query.text("id")
        return self._view.incident(identity) or await self._from_topics("incident", (INCIDENTS,), identity, "incident")

    async def alerts(self, query: Query) -> Any:
        first = query.time("from")
        names = query.text("type"), query.text("monitor"), query.streams(0, 2), query.words
        wanted = alerts.Wanted(*names, -LATEST_TIME if first is None else first, query.before)
        return await self._view.ask_alerts(alerts.newest, wanted, query.limit)

    async def alert(self, query: Query) -> Any:
        kept = await self._view.ask_alerts(alerts.with_id, query.text("id"))
        return kept or (await self._from_topics("alert", ALERTS, query.text("id")))[0]

    async def digests(self, query: Query) -> Any:
        return alerts.newest(self._view.digests, alerts.Wanted(before=query.before), query.limit)

    async def digest(self, query: Query) -> Any:
        kept = alerts.with_id(self._view.digests, query.text("id"))
        digest = kept or (await self._from_topics("digest", (DIGEST,), query.text("id")))[0]
        counts, place = tuple(digest.counts.items()), (digest.monitor or "", digest.ts)
        return {"digest": digest, "alerts": await self._view.ask_alerts(alerts.counted_in, counts, *place, query.limit)}

    async def pairs(self, query: Query) -> Any:
        return await self._view.ask_pairs(
            pairs.search, query.text("q"), query.offset, query.limit, *query.streams(0, 2)
        )

    async def network(self, query: Query) -> Any:
        return await self._view.ask_pairs(pairs.network, query.text("monitor"))

    async def cluster(self, query: Query) -> Any:
        return await self._view.ask_pairs(pairs.clusters_of, *query.streams(1, 1))

    async def watch(self, query: Query) -> Any:
        watched = [(monitor.name, *pair) for monitor in self._config.correlation for pair in monitor.watch]
        return [points for pair in watched[: query.limit] if (points := self._view.watched(*pair))]

    async def entropy(self, query: Query) -> Any:
        return self._view.curves(query.time("from"), query.time("to"))

    async def series(self, query: Query) -> Any:
        monitor = query.monitor(self._config.correlation)
        return await self._look_back(self._charts, lookback.latest_window, monitor, query.streams(1, 2))

    async def values(self, query: Query) -> Any:
        around = (query.number(name, 0, most=_MOST_STEPS) for name in ("before", "after"))
        span = lookback.Span(query.time("from"), query.time("to"), *around)
        monitor = query.monitor(self._config.correlation) if query.text("monitor") else None
        reach = monitor.max_lag if monitor else 0
        streams, lag = query.streams(1, _MOST_STREAMS), query.number("lag", 0, -reach, reach)
        return await self._look_back(self._charts, lookback.values, streams, span, monitor, lag)

    async def clusters(self, query: Query) -> Any:
        monitor = query.monitor(self._config.entropy)
        return await self._look_back(self._scans, lookback.clusters, monitor, query.time("at"))

    async def changes(self, query: Query) -> Any:
        return await self._look_back(self._scans, lookback.changes, *_scope(query))

    async def similar(self, query: Query) -> Any:
        [stream], transform = query.streams(1, 1), query.choice("transform", TRANSFORMS)
        order = query.choice("order", ORDERS) or "strongest"
        return await self._look_back(self._scans, lookback.similar, stream, *_scope(query), transform, order)


def _scope(query: Query) -> tuple[int, int | None, Matches, int]:
    return query.required_time("from"), query.time("to"), holds_all(query.words), query.number("limit", 100, least=1)
