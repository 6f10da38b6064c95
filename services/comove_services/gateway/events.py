"""Alerts as server-sent events. A reader that falls behind loses the oldest, and is told so."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

_MOST_LISTENERS, EVENTS_WAITING = 200, 1000
_HEARTBEAT, _STALLED_AFTER = 15.0, 60.0


async def send_events(request: web.Request, listeners: set[Callable[[bytes], None]]) -> web.StreamResponse:
    if len(listeners) >= _MOST_LISTENERS:
        raise web.HTTPServiceUnavailable(text=f"there are already {_MOST_LISTENERS} listeners")
    waiting: deque[bytes] = deque(maxlen=EVENTS_WAITING)
    arrived, skipped = asyncio.Event(), 0

    def listen(alert: bytes) -> None:
        nonlocal skipped
        skipped += len(waiting) == EVENTS_WAITING
        waiting.append(alert)
        arrived.set()

    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    listeners.add(listen)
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
        listeners.discard(listen)
