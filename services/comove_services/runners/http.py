"""The HTTP server of every service, with the probes and metrics that they all have."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from comove.base.errors import InputError


def probes(
    registry: CollectorRegistry, is_live: Callable[[], bool], is_ready: Callable[[], bool]
) -> list[web.RouteDef]:
    def probe(is_well: Callable[[], bool]) -> Handler:
        async def answer(_: web.Request) -> web.Response:
            return web.Response(text="OK") if is_well() else web.Response(text="Unavailable", status=503)

        return answer

    metrics = make_aiohttp_handler(registry)
    return [web.get("/healthz", probe(is_live)), web.get("/readyz", probe(is_ready)), web.get("/metrics", metrics)]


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
