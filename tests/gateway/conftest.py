import asyncio
import threading
from contextlib import AsyncExitStack

import numpy as np
import pytest

from comove.tables.steps import SECOND, Ticks
from comove_services.config.pipeline import parse_config
from comove_services.gateway.local import InProcessPipeline
from comove_services.gateway.server import serving
from comove_services.gateway.view import MaterializedView

HOSTILE = '<img src=x onerror="alert(1)"></script><b>*'
CONFIG = """
step = "1s"
[[correlation]]
name = "m"
window = 20
threshold = 0.9
transform = "diff"
watch = [["plain", "other"]]
"""


class Gateway:
    """The API over an in-process pipeline in which `HOSTILE` and `plain` are a pair."""

    def __init__(self):
        pipeline = InProcessPipeline(parse_config(CONFIG))
        self.view = MaterializedView(pipeline.config)
        self.loop, self._stack = asyncio.new_event_loop(), AsyncExitStack()
        self.values = np.random.default_rng(0).standard_normal((100, 2)).cumsum(axis=0)[:, [0, 0, 1]] * [1, -2, 1]
        steps, streams = np.indices(self.values.shape).reshape(2, -1)
        ticks = Ticks.of(streams, steps * SECOND, self.values.ravel())
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        for part in (steps < 98, steps == 98, steps == 99):
            self.take(pipeline.take(np.array([HOSTILE, "plain", "other"], object), ticks.select(part)))
        self.url = self._run(self._stack.enter_async_context(serving(self.view, pipeline, "0")))

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def take(self, outputs):
        async def on_its_loop():
            await self.view.take(list(outputs))
            await asyncio.sleep(0.001)

        self._run(on_its_loop())

    def close(self):
        self._run(self._stack.aclose())
        self.loop.call_soon_threadsafe(self.loop.stop)


@pytest.fixture
def gateway(request, monkeypatch):
    monkeypatch.setenv("COMOVE_GATEWAY_TOKEN", getattr(request, "param", ""))
    running = Gateway()
    yield running
    running.close()
