"""A few streams' latest window, picked out of `steps`."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from comove.windows.transforms import Preparer
from comove_services.config.monitors import Correlation
from comove_services.config.pipeline import Config
from comove_services.protocol.partitioning import shard_of
from comove_services.protocol.stage import Batch
from comove_services.stages.inputs.steps import Selection, StepReader

# Gives a shard's steps from a keyframe that lies at least a window back.
ShardReader = Callable[[int], Iterable[Batch]]


def latest_window(config: Config, monitor: Correlation, streams: list[str], read: ShardReader) -> dict[str, Any]:
    """Each stream's raw values, and the values that the monitor correlates. NaN is no value."""
    return {stream: _series(monitor, stream, shard_of(stream, config.kafka.shards), read) for stream in streams}


def _series(monitor: Correlation, stream: str, shard: int, read: ShardReader) -> dict[str, Any]:
    reader, selection = StepReader(shard, 0), Selection(stream.__eq__)
    times, values, elapsed = np.empty(0, np.int64), np.empty(0), np.empty(0)
    for batch in read(shard):
        reader.take(batch)
        for steps in reader.read(reader.received_through):
            picked = selection.pick(steps)
            column = picked[:, 0] if len(selection) else np.full(len(picked), np.nan)
            times, values, elapsed = (
                np.append(old, new)[-monitor.history :]
                for old, new in ((times, steps.times), (values, column), (elapsed, steps.elapsed))
            )
    prepared = Preparer(1, monitor.transform, monitor.gap).apply(values[:, None], elapsed)[:, 0]
    shown = slice(-monitor.window, None)
    return {"ts": times[shown].tolist(), "values": values[shown].tolist(), "transformed": prepared[shown].tolist()}
