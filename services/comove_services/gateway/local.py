"""The gateway over the in-process runner, with no broker."""

import asyncio
import threading
from collections.abc import Callable, Generator, Iterable
from typing import Any

from comove.base.arrays import Array
from comove.tables.steps import Ticks
from comove_services.admin.explain import explain
from comove_services.admin.trim import needed_from, with_history
from comove_services.config.pipeline import Config
from comove_services.gateway.pipeline import State
from comove_services.gateway.server import serving
from comove_services.gateway.view import MaterializedView
from comove_services.protocol.headers import Checkpoint
from comove_services.protocol.messages import STEPS
from comove_services.protocol.stage import Output, Source
from comove_services.runners.local import LocalPipeline, Log
from comove_services.stages.catalog import NORMALIZER, services_for

_TRIM_EVERY = 64


class _StoredSteps:
    """A copy of the log's list, which no other thread changes."""

    def __init__(self, log: Log) -> None:
        self._first, self._values = log.first, list(log.values)

    def offsets(self, shard: int) -> range:
        return range(self._first, self._first + len(self._values))

    def read(self, shard: int, offsets: range) -> Generator[tuple[int, bytes | None], None, None]:
        return ((offset, self._values[offset - self._first]) for offset in offsets)


class InProcessPipeline:
    """One thread feeds it while others read it."""

    state: State = "live"

    def __init__(self, config: Config) -> None:
        self._pipeline = LocalPipeline(config, services_for(config), keeps_steps=True)
        self._lock, self._trimmed_at = threading.Lock(), 0
        self.config, self.steps = self._pipeline.config, _StoredSteps(self._pipeline.steps)

    def take(self, names: Array, ticks: Ticks) -> list[Output]:
        with self._lock:
            outputs = [output for outputs in self._pipeline.run(names, ticks) for output in outputs]
            self.steps = _StoredSteps(self._pipeline.steps)
            if (end := self.steps.offsets(0).stop) >= self._trimmed_at + _TRIM_EVERY:
                self._trimmed_at = end
                self._trim()
            return outputs

    def _trim(self) -> None:
        checkpoints = self._pipeline.checkpoints()
        needed = needed_from(self.config, lambda service: checkpoints.get(service.name, []))
        self._pipeline.steps.trim(with_history(self.config, needed, self.steps).get(Source(STEPS, 0), 0))

    def progress(self) -> list[str]:
        with self._lock:
            return list(explain(self.config, self._pipeline.checkpoints()))

    def normalizer(self) -> Checkpoint:
        with self._lock:
            return self._pipeline.checkpoints()[NORMALIZER.name][0]

    def messages_with(self, topics: Iterable[str], text: str) -> list[Any]:
        return []


async def serve_locally(
    config: Config, feed: Iterable[tuple[Array, Ticks]], address: str | None, announce: Callable[[str], None]
) -> None:
    """`feed` gives stream names and ticks, and may block until they are due."""
    pipeline, batches = InProcessPipeline(config), iter(feed)
    view = MaterializedView(pipeline.config)
    async with serving(view, pipeline, address) as url:
        announce(url)
        while batch := await asyncio.to_thread(next, batches, None):
            await view.take(await asyncio.to_thread(pipeline.take, *batch))
        await asyncio.Event().wait()
