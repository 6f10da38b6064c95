"""What is being watched, and how fresh it is."""

import time
from typing import Any, NamedTuple

import numpy as np

from comove.base.units import NANOSECONDS, SECOND
from comove.tables.hours import CLOSED
from comove_services.admin.explain import current_streams
from comove_services.admin.history import History
from comove_services.config.monitors import Correlation, Entropy, Monitor
from comove_services.config.pipeline import Config
from comove_services.gateway.pipeline import Pipeline
from comove_services.gateway.words import holds_all

# Seconds, or steps, with no tick, after which the page says so. An incident waits longer.
_QUIET_SECONDS, _QUIET_STEPS = 10, 3


class Feed(NamedTuple):
    names: list[str]
    figures: dict[str, Any]


def read_feed(pipeline: Pipeline) -> Feed:
    config, saved, history = pipeline.config, pipeline.normalizer(), History(pipeline.config, pipeline.steps)
    names = sorted(current_streams(saved))
    figures = saved.reports[0].figures if saved.reports else {}
    quiet = max(0, time.time() - last) if (last := figures.get("last_tick_seconds")) else None
    usual = max(_QUIET_SECONDS, _QUIET_STEPS * config.step_ns / SECOND, figures.get("lateness_seconds", 0))
    oldest, newest = (None, None) if history.is_empty else history.extent()
    return Feed(
        names,
        {
            "streams": len(names),
            "quiet_seconds": quiet and round(quiet),
            "stale": bool(quiet and quiet > usual and _is_open(config)),
            "oldest": oldest and int(oldest.times[0]),
            "newest": newest and int(newest.times[-1]),
        },
    )


def _is_open(config: Config) -> bool:
    return not (hours := config.trading_hours) or hours.sessions(np.array([time.time_ns()]))[0] != CLOSED


def streams_with(names: list[str], words: tuple[str, ...], offset: int, limit: int) -> dict[str, Any]:
    """Those that hold every word. One that is nothing else comes first."""
    found = list(filter(holds_all(words), names))
    found.sort(key=lambda name: tuple(name.casefold().split()) != words)
    return {"total": len(found), "streams": found[offset : offset + limit]}


def settings(config: Config) -> dict[str, Any]:
    """As much of the config as the page needs."""
    return {
        "prefix": config.kafka.prefix,
        "step": config.step_ns // NANOSECONDS["ms"],
        "zone": config.zone or "UTC",
        **{kind: list(map(_described, getattr(config, kind))) for kind in ("correlation", "discord", "entropy")},
    }


def _described(monitor: Monitor) -> dict[str, Any]:
    keys: dict[str, Any] = {"name": monitor.name, "streams": monitor.streams}
    if isinstance(monitor, Correlation | Entropy):
        keys |= {key: getattr(monitor, key) for key in ("window", "transform", "threshold", "remove", "sign")}
    if isinstance(monitor, Correlation):
        keys |= {"release": monitor.settings.release_level, "spread": monitor.spread}
    return keys
