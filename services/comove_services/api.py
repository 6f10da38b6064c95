"""A whole pipeline from Python, on a frame, with no file or broker."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from comove.base.errors import require_choice
from comove.tables.frames import frame_ticks
from comove.tables.steps import Grid
from comove_services.admin.run import Run
from comove_services.config.pipeline import as_config
from comove_services.protocol.messages import ALERTS, INCIDENTS, PUBLIC

Message = dict[str, Any]


@dataclass(frozen=True)
class Results:
    """Messages are dicts, as on Kafka, in time order. `topics` has those of the other topics that were asked for."""

    summary: str
    incidents: list[Message] = field(repr=False)
    alerts: list[Message] = field(repr=False)
    topics: dict[str, list[Message]] = field(repr=False)


def run(
    data: Any,
    config: str | os.PathLike[str] | Mapping[str, Any],
    *,
    backfill: Any = None,
    topics: Collection[str] = (),
    **options: Any,
) -> Results:
    """What `comove run` gives for the same data in a file.

    `config` is a dict, TOML text or a path. `data` and `backfill` are pandas, Polars or Arrow frames, or arrays of
    steps x series. `options` are those of `comove.as_table`, such as `time`, `stream` and `value`.

    >>> import numpy as np
    >>> walk = np.random.default_rng(0).standard_normal((100, 3)).cumsum(axis=0)
    >>> walk[:, 2] = 2 * walk[:, 0]
    >>> monitor = {"name": "m", "window": 50, "threshold": 0.9, "transform": "diff"}
    >>> results = run(walk, {"step": "1s", "correlation": [monitor]})
    >>> [(alert["type"], alert["a"], alert["b"]) for alert in results.alerts]
    [('pair.formed', '0', '2')]
    """
    settings, others = as_config(config), [topics] if isinstance(topics, str) else list(topics)
    for topic in others:
        require_choice("a topic", topic, PUBLIC)
    options, grid = {"zone": settings.zone} | options, Grid.local(settings.step_ns, settings.zone)
    history = () if backfill is None else frame_ticks(backfill, options, grid)
    whole, results = Run(settings, {INCIDENTS, *ALERTS, *others}), Results("", [], [], {topic: [] for topic in others})
    for outputs in whole.outputs(frame_ticks(data, options, grid), history):
        for output in outputs:
            message = msgspec.json.decode(output.value or b"")
            if output.topic in (INCIDENTS, *ALERTS):
                (results.incidents if output.topic == INCIDENTS else results.alerts).append(message)
            if output.topic in results.topics:
                results.topics[output.topic].append(message)
    return replace(results, summary=whole.summary())
