"""The verifier's optional drift alerts: each watched pair's r, held against that pair's own past."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from comove.pairs.drift import Drift, Event
from comove_services.config.monitors import Correlation
from comove_services.config.pipeline import Config
from comove_services.protocol.messages import DriftAlert, DriftAlertType, WatchPoint, alert_id

_TYPES: dict[Event, DriftAlertType] = {
    "diverged": "drift.diverged",
    "returned": "drift.returned",
    "expired": "drift.expired",
}


class Drifts:
    """Those of one partition. They go by names, so the watch list may change between runs."""

    def __init__(self, config: Config, saved: Any) -> None:
        wanted = {(each.name, *sorted(pair)) for each in config.correlation if each.drift for pair in each.watch}
        stored = msgspec.convert(saved, list[tuple[tuple[str, str, str], Drift]])
        self._drifts = {key: drift for key, drift in stored if key in wanted}

    def snapshot(self) -> Any:
        return msgspec.to_builtins(list(self._drifts.items()))

    def update(self, monitor: Correlation, step: int, points: Iterable[WatchPoint]) -> Iterator[DriftAlert]:
        if not (settings := monitor.drift_settings):
            return
        for (a, b), point in {(min(each.a, each.b), max(each.a, each.b)): each for each in points}.items():
            drift, r = self._drifts.setdefault((monitor.name, a, b), Drift()), point.correlation
            if event := drift.update(settings, step, r):
                kind, usual, size = _TYPES[event], round(math.tanh(drift.usual or 0), 9), drift.weakening(r)
                identity = alert_id(kind, monitor.name, point.ts, a, b)
                yield DriftAlert(identity, kind, monitor.name, point.ts, a, b, r, usual, size and round(size, 6))
