"""Alerts at a given length: the newest subsequence is clearly farther from all others than the window's discord."""

import math

import numpy as np

from comove.base.arrays import Array, Flags, Floats
from comove.base.errors import require_memory
from comove.base.threads import run_ranges
from comove.discords.alert import KINDS, DiscordAlert
from comove.discords.breaks import SESSION_LENGTHS, Sessions
from comove.discords.settings import slots_for
from comove.kernels.discords import watch as kernels
from comove.kernels.discords.distance import SHAPE_ROWS, VALUE
from comove.kernels.discords.scores import MOST_SCORE, Scores

_BYTES_PER_SLOT = 8 * SHAPE_ROWS + 8 + 1


def default_margin(length: int) -> float:
    """Distances between short subsequences vary more by chance, so they must stand out further."""
    return max(0.2, 2 / math.sqrt(length))


class OneLength:
    def __init__(self, rule: kernels.Rule) -> None:
        self._rule = rule
        self._state = self._allocate(0)

    def grow(self, series: int) -> None:
        room = len(self._state[0])
        if series > room:
            state = self._allocate(max(series, room + room // 4))
            for new, old in zip(state, self._state, strict=True):
                new[:room] = old
            self._state = state

    def _allocate(self, series: int) -> tuple[Array, Array, Array, Array]:
        slots = slots_for(self._rule.window)
        require_memory(f"watching {series:,} series for discords", series * slots * _BYTES_PER_SLOT)
        return (
            np.zeros((series, SHAPE_ROWS, slots)),
            np.zeros((series, slots), np.int64),
            np.zeros((series, slots), np.uint8),
            np.zeros((series, kernels.COUNTERS), np.int64),
        )

    def feed(
        self, prepared: Floats, missing: Flags, sessions: Sessions, first_step: int, found: Scores
    ) -> list[DiscordAlert]:
        metric = self._rule.metric
        prepared[sessions.holes(metric.length)] = np.nan
        if (late := sessions.own_ages == 0).any():
            prepared[late & (sessions.ages > 0)[:, None]] = np.nan  # No change is known for a series' first value.
        parts = run_ranges(
            lambda start, stop: self._follow(prepared, first_step + len(prepared), start, stop),
            prepared.shape[1],
            work=10 * prepared.size * metric.length,
        )
        alerts = []
        for alert in sorted((each for part in parts for each in part), key=lambda each: (each.step, each.series)):
            row = alert.step - first_step
            if not self._comes_from_break(alert, sessions, row):
                found.scores[row, alert.series], found.views[row, alert.series] = alert.score, KINDS.index(alert.kind)
                alerts.append(alert)
        return alerts

    def _comes_from_break(self, alert: DiscordAlert, sessions: Sessions, row: int) -> bool:
        length, normalize = self._rule.metric.length, self._rule.metric.normalize
        age, session = int(sessions.own_ages[row, alert.series]), int(sessions.before[row])
        if session >= SESSION_LENGTHS * length or age < sessions.ages[row]:
            # Raw values at a new level have no near neighbour until two lengths have passed.
            apart = alert.values - alert.neighbor_values
            return not normalize and age <= 2 * length and bool(abs(apart.mean()) > apart.std())
        # Sessions are so short that subsequences span them. An alert is theirs if its largest change is at an open.
        back = int(np.abs(np.diff(alert.values))[::-1].argmax()) if length > 1 else 0
        return age < length and back >= age and (back - age) % session == 0

    def _follow(self, block: Floats, steps: int, series: int, stop: int) -> list[DiscordAlert]:
        shapes, _, _, counters = self._state
        length = self._rule.metric.length
        alerts: list[DiscordAlert] = []
        while True:
            series, lag, distance, baseline = kernels.watch(block, steps, self._rule, self._state, series, stop)
            if series == stop:
                return alerts
            fed, end = int(counters[series, kernels.STEPS]), counters[series, kernels.FILLED]
            values = shapes[series, VALUE]
            margin = default_margin(length) * baseline
            alerts.append(
                DiscordAlert(
                    series,
                    step=fed - 1,
                    start=fed - length,
                    neighbor=fed - length - lag,
                    distance=distance,
                    baseline=baseline,
                    values=values[end - length : end].copy(),
                    neighbor_values=values[end - length - lag : end - lag].copy(),
                    score=min((distance - baseline) / margin, MOST_SCORE) if margin else MOST_SCORE,
                    kind="shape" if self._rule.metric.normalize else "level" if length > 1 else "spike",
                )
            )
