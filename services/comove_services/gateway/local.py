"""The gateway over the in-process runner, with no broker."""

import asyncio
import threading
from collections.abc import Callable, Iterable

from comove.base.arrays import Array
from comove.tables.steps import Ticks
from comove_services.admin.explain import explain
from comove_services.config.pipeline import Config
from comove_services.gateway.api import serving
from comove_services.gateway.view import MaterializedView
from comove_services.protocol.stage import Batch, Output
from comove_services.runners.local import LocalPipeline
from comove_services.stages.catalog import services_for


class InProcessPipeline:
    """One thread feeds it while others read it."""

    ready = True

    def __init__(self, config: Config) -> None:
        self._pipeline = LocalPipeline(config, services_for(config))
        self._lock = threading.Lock()
        self.config = self._pipeline.config

    def take(self, names: Array, ticks: Ticks) -> list[Output]:
        with self._lock:
            return [output for outputs in self._pipeline.run(names, ticks) for output in outputs]

    def progress(self) -> list[str]:
        with self._lock:
            return list(explain(self.config, self._pipeline.checkpoints()))

    def read_shard(self, shard: int) -> list[Batch]:
        with self._lock:
            return [self._pipeline.kept_steps()]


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
