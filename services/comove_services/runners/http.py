"""The HTTP server of every service, with the probes and metrics that they all have."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, Gauge
from prometheus_client.aiohttp import make_aiohttp_handler

from comove.base.errors import InputError


def metrics_route(registry: CollectorRegistry) -> web.RouteDef:
    return web.get("/metrics", make_aiohttp_handler(registry))


def probes(
    registry: CollectorRegistry, is_live: Callable[[], bool], is_ready: Callable[[], bool]
) -> list[web.RouteDef]:
    def probe(is_well: Callable[[], bool]) -> Handler:
        async def answer(_: web.Request) -> web.Response:
            return web.Response(text="OK") if is_well() else web.Response(text="Unavailable", status=503)

        return answer

    (whole := CollectorRegistry()).register(registry)
    Gauge("comove_ready", "1 if this replica is ready, as /readyz says", registry=whole).set_function(is_ready)
    return [web.get("/healthz", probe(is_live)), web.get("/readyz", probe(is_ready)), metrics_route(whole)]


@asynccontextmanager
async def listening(app: web.Application, address: str) -> AsyncIterator[str]:
    """Serve at `[host:]port`, on loopback unless a host is given. Gives the URL."""
    host, _, port = address.rpartition(":")
    host = host.strip("[]") or "127.0.0.1"
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, int(port)).start()
        except (OSError, ValueError, OverflowError) as error:
            raise InputError(f"cannot listen on {host}:{port}: {error}; choose another address with --listen") from None
        yield f"http://{host}:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


def listen_in_background(routes: list[web.RouteDef], address: str) -> str:
    """Serve from a thread, for as long as the process lives. Gives the URL."""
    app, loop = web.Application(), asyncio.new_event_loop()
    app.add_routes(routes)
    server = listening(app, address)
    url = loop.run_until_complete(server.__aenter__())
    # The thread keeps the server from being collected, which would close it.
    threading.Thread(target=lambda _: loop.run_forever(), args=(server,), daemon=True).start()
    return url
