import asyncio
import json
import threading
import urllib.parse
import urllib.request
from contextlib import AsyncExitStack

import numpy as np
import pytest

from comove.base.units import SECOND
from comove.tables.steps import Ticks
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
    """The API over an in-process pipeline. In the one that is the default, `HOSTILE` and `plain` are a pair."""

    def __init__(self, config=CONFIG, names=(HOSTILE, "plain", "other"), values=None, port=0):
        if values is None:
            values = np.random.default_rng(0).standard_normal((100, 2)).cumsum(axis=0)[:, [0, 0, 1]] * [1, -2, 1]
        pipeline = InProcessPipeline(parse_config(config))
        self.values, self.view = values, MaterializedView(pipeline.config)
        self.loop, self._stack = asyncio.new_event_loop(), AsyncExitStack()
        steps, streams = np.indices(values.shape).reshape(2, -1)
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self.take(pipeline.take(np.array(names, object), Ticks.of(streams, steps * SECOND, values.ravel())))
        self.url = self._run(self._stack.enter_async_context(serving(self.view, pipeline, str(port))))

    def get(self, path, **query):
        with urllib.request.urlopen(f"{self.url}api/{path}?{urllib.parse.urlencode(query, doseq=True)}") as response:
            return json.load(response)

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


MARKET = """
step = "1s"
[[correlation]]
name = "stocks"
streams = ["s*"]
window = 40
every = 4
threshold = 0.9
transform = "diff"
spread = {}
[[correlation]]
name = "lagged"
streams = ["le*", "fo*"]
window = 40
every = 4
max_lag = 4
threshold = 0.9
transform = "diff"
[[discord]]
name = "volume"
streams = ["volume*"]
length = 20
window = 200
[[entropy]]
name = "market"
streams = ["s*"]
window = 40
every = 2
threshold = 0.8
transform = "diff"
"""
LONG = [
    f"volume{{namespace=payments_and_refunds_in_production_europe_west_and_north,pod=api-{letter}}}" for letter in "ab"
]
STOCKS = [f"s{number:02}" for number in range(30)]


def market_values():
    """s01 ~ s02 until step 150, and all stocks from 500. `follower` is 3 steps late. A volume is odd from 401."""
    random = np.random.default_rng(3)
    moves = random.standard_normal((600, 32))
    moves[:150, 2], moves[:, 31] = moves[:150, 1] + 0.1 * moves[:150, 2], np.roll(moves[:, 30], 3)
    moves[500:, :30] += 3 * random.standard_normal((100, 1))
    volumes = 100 + 20 * np.sin(np.arange(600)[:, None] / [3, 4]) + random.standard_normal((600, 2)) / 3
    volumes[401:416, 1] = np.linspace(40, 160, 15)
    return np.hstack([1000 + moves.cumsum(axis=0), volumes])


@pytest.fixture(scope="session")
def market():
    running = Gateway(MARKET, [*STOCKS, "leader", "follower", *LONG], market_values())
    yield running
    running.close()
