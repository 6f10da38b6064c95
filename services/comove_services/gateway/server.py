"""The gateway's HTTP server: who may ask, how errors are answered, and the dashboard's files."""

import hmac
import ipaddress
import os
import warnings
from contextlib import AbstractAsyncContextManager, suppress

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from confluent_kafka import KafkaException
from prometheus_client import REGISTRY

from comove.base.errors import InputError, LeftOutWarning
from comove_services.admin.history import NotStored
from comove_services.gateway.api import Api
from comove_services.gateway.files import PLOTLY, STATIC
from comove_services.gateway.pipeline import Pipeline
from comove_services.gateway.view import MaterializedView
from comove_services.runners.http import listening, probes

TOKEN_VARIABLE = "COMOVE_GATEWAY_TOKEN"

_FILES = {"/": STATIC / "index.html", "/plotly.js": PLOTLY} | {
    f"/{path.relative_to(STATIC).as_posix()}": path for path in STATIC.rglob("*.*")
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def _is_public_name(host: str) -> bool:
    with suppress(ValueError):
        ipaddress.ip_address(host)
        return False
    return "." in host and not host.endswith((".localhost", ".svc", ".cluster.local"))


def _guard(token: str | None) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path.startswith("/api/"):
            # Or any web page could read a private gateway, by pointing a name of its own at that address.
            if not token and _is_public_name(request.url.host or ""):
                raise web.HTTPForbidden(text=f"to use the gateway under a domain name, set {TOKEN_VARIABLE}")
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if token and not hmac.compare_digest(given, f"Bearer {token}".encode()):
                raise web.HTTPUnauthorized(text="a token is needed", headers={"WWW-Authenticate": "Bearer"})
        return await handler(request)

    return guard


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except KafkaException as error:
        raise web.HTTPServiceUnavailable(text=f"cannot read from Kafka: {error.args[0].str()}") from None
    except NotStored as error:
        raise web.HTTPNotFound(text=str(error)) from None
    except InputError as error:
        raise web.HTTPBadRequest(text=str(error)) from None


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


async def _file(request: web.Request) -> web.StreamResponse:
    return web.FileResponse(_FILES[request.path])


def serving(view: MaterializedView, pipeline: Pipeline, address: str | None) -> AbstractAsyncContextManager[str]:
    warnings.simplefilter("ignore", LeftOutWarning)  # Among many streams, some always sit out.
    app = web.Application(middlewares=[_guard(os.environ.get(TOKEN_VARIABLE)), _errors])
    app.on_response_prepare.append(_add_headers)
    app.add_routes(Api(view, pipeline).routes())
    app.add_routes(probes(REGISTRY, lambda: True, lambda: pipeline.state == "live"))
    app.add_routes(web.get(path, _file) for path in _FILES)
    return listening(app, address or "8080")
