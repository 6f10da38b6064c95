"""The read-only JSON API, the event stream and the dashboard's files."""

import asyncio
import hmac
import ipaddress
import os
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, Protocol

from aiohttp import web
from aiohttp.typedefs import Handler
from confluent_kafka import KafkaException
from prometheus_client import REGISTRY

from comove.base.errors import InputError
from comove_services.config.pipeline import Config
from comove_services.gateway.files import PLOTLY, STATIC
from comove_services.gateway.pairs import network, search
from comove_services.gateway.series import latest_window
from comove_services.gateway.view import MaterializedView
from comove_services.protocol.messages import encode
from comove_services.protocol.stage import Batch
from comove_services.runners.http import listening, probes

TOKEN_VARIABLE = "COMOVE_GATEWAY_TOKEN"

_FILES = {"/": STATIC / "index.html", "/plotly.js": PLOTLY} | {f"/{path.name}": path for path in STATIC.iterdir()}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_MOST_ROWS = 10_000
_MOST_LISTENERS, EVENTS_WAITING = 200, 1000
_HEARTBEAT, _STALLED_AFTER, _PROGRESS_KEPT = 15.0, 60.0, 3.0


class Pipeline(Protocol):
    """What is read on demand. `progress` and `read_shard` may block."""

    config: Config

    @property
    def ready(self) -> bool: ...

    def progress(self) -> list[str]: ...

    def read_shard(self, shard: int) -> Iterable[Batch]: ...


def _json(body: Any) -> web.Response:
    return web.Response(body=encode(body), content_type="application/json")


def _number(request: web.Request, name: str, default: int, most: int = _MOST_ROWS) -> int:
    text = request.query.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 12 and int(text) <= most):
        raise web.HTTPBadRequest(text=f"{name} must be a whole number from 0 to {most}")
    return int(text)


def _is_public_name(host: str) -> bool:
    with suppress(ValueError):
        ipaddress.ip_address(host)
        return False
    return "." in host and not host.endswith((".localhost", ".svc", ".cluster.local"))


class Api:
    def __init__(self, view: MaterializedView, pipeline: Pipeline) -> None:
        self._view, self._pipeline = view, pipeline
        self._token = os.environ.get(TOKEN_VARIABLE)
        # Few, so that browsers cannot put much load on the broker.
        self._readers = ThreadPoolExecutor(2)
        self._progress_read: tuple[float, asyncio.Future[Any]] | None = None
        self.app = web.Application(middlewares=[self._guard])
        self.app.on_response_prepare.append(self._add_headers)
        endpoints = (
            self.summary,
            self.digests,
            self.alerts,
            self.watch,
            self.pairs,
            self.network,
            self.entropy,
            self.series,
            self.progress,
            self.events,
        )
        self.app.add_routes(web.get(f"/api/{endpoint.__name__}", endpoint) for endpoint in endpoints)
        self.app.add_routes(probes(REGISTRY, lambda: True, lambda: pipeline.ready))
        self.app.add_routes(web.get(path, self._file) for path in _FILES)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Or any web page could read a private gateway, by pointing a name of its own at that address.
        if not self._token and request.path.startswith("/api/") and _is_public_name(request.url.host or ""):
            raise web.HTTPForbidden(text=f"to use the gateway under a domain name, set {TOKEN_VARIABLE}")
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if (
            self._token
            and request.path.startswith("/api/")
            and not hmac.compare_digest(given, f"Bearer {self._token}".encode())
        ):
            raise web.HTTPUnauthorized(text="a token is needed", headers={"WWW-Authenticate": "Bearer"})
        try:
            return await handler(request)
        except (KafkaException, InputError) as error:
            raise web.HTTPServiceUnavailable(text=f"cannot read from Kafka: {error}") from None

    async def _add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    async def _file(self, request: web.Request) -> web.StreamResponse:
        return web.FileResponse(_FILES[request.path])

    async def summary(self, _: web.Request) -> web.Response:
        config = self._pipeline.config
        monitors = [{"name": m.name, "window": m.window, "transform": m.transform} for m in config.correlation]
        return _json(
            {
                "prefix": config.kafka.prefix,
                "ready": self._pipeline.ready,
                "pairs": await self._view.ask_pairs(len),
                "correlation": monitors,
            }
        )

    async def digests(self, request: web.Request) -> web.Response:
        return _json(list(self._view.digests)[: _number(request, "limit", 100)])

    async def watch(self, request: web.Request) -> web.Response:
        listed = [(monitor.name, *pair) for monitor in self._pipeline.config.correlation for pair in monitor.watch]
        return _json(
            [points for pair in listed[: _number(request, "limit", 100)] if (points := self._view.watched(*pair))]
        )

    async def alerts(self, request: web.Request) -> web.Response:
        return _json(self._view.alerts(request.query.get("type", ""), _number(request, "limit", 100)))

    async def pairs(self, request: web.Request) -> web.Response:
        page = _number(request, "offset", 0, most=10**10), _number(request, "limit", 100)
        return _json(await self._view.ask_pairs(search, request.query.get("q", ""), *page))

    async def network(self, request: web.Request) -> web.Response:
        return _json(await self._view.ask_pairs(network, request.query.get("monitor", "")))

    async def entropy(self, _: web.Request) -> web.Response:
        return _json(self._view.curves())

    async def series(self, request: web.Request) -> web.Response:
        config, streams = self._pipeline.config, request.query.getall("stream", [])
        monitor = next((m for m in config.correlation if m.name == request.query.get("monitor")), None)
        if monitor is None or not 1 <= len(streams) <= 2:
            raise web.HTTPBadRequest(text="give the name of a correlation monitor, and one or two streams")
        reading = self._readers.submit(latest_window, config, monitor, streams, self._pipeline.read_shard)
        return _json(await asyncio.wrap_future(reading))

    async def progress(self, _: web.Request) -> web.Response:
        last = self._progress_read
        if last is None or (last[1].done() and time.monotonic() > last[0] + _PROGRESS_KEPT):
            self._progress_read = last = (
                time.monotonic(),
                asyncio.wrap_future(self._readers.submit(self._pipeline.progress)),
            )
        return _json(await asyncio.shield(last[1]))

    async def events(self, request: web.Request) -> web.StreamResponse:
        """Alerts as server-sent events. A reader that falls behind loses the oldest, and is told so."""
        if len(self._view.listeners) >= _MOST_LISTENERS:
            raise web.HTTPServiceUnavailable(text=f"there are already {_MOST_LISTENERS} listeners")
        waiting: deque[bytes] = deque(maxlen=EVENTS_WAITING)
        arrived, skipped = asyncio.Event(), 0

        def listen(alert: bytes) -> None:
            nonlocal skipped
            skipped += len(waiting) == EVENTS_WAITING
            waiting.append(alert)
            arrived.set()

        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        self._view.listeners.add(listen)
        try:
            await response.prepare(request)
            while True:
                text = b"event: skipped\ndata: %d\n\n" % skipped if skipped else b":\n\n"
                text += b"".join(b"data: %s\n\n" % alert for alert in waiting)
                skipped = 0
                waiting.clear()
                arrived.clear()
                await asyncio.wait_for(response.write(text), _STALLED_AFTER)
                with suppress(TimeoutError):
                    await asyncio.wait_for(arrived.wait(), _HEARTBEAT)
        except (ConnectionError, TimeoutError):
            if request.transport:
                request.transport.abort()
            return response
        finally:
            self._view.listeners.discard(listen)


def serving(view: MaterializedView, pipeline: Pipeline, address: str | None) -> AbstractAsyncContextManager[str]:
    return listening(Api(view, pipeline).app, address or "8080")
