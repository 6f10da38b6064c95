"""Lengths such as a window, which may be given as durations and are used as numbers of steps."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from comove.base.errors import InputError
from comove.base.units import DAY
from comove.tables.steps import format_duration, on_the_clock, parse_duration
from comove.tables.table import Table

Length: TypeAlias = int | str | timedelta | np.timedelta64

_LENGTHS = (
    "window",
    "every",
    "length",
    "max_gap",
    "max_lag",
    "min_lag",
    "max_shift",
    "min_overlap",
    "timeout",
    "baseline",
)
_STEPS_SAMPLED = 1 << 20
_NEARLY_ALL = 0.9


class StepSize(NamedTuple):
    """A `step` in nanoseconds. A window counts only steps that exist, so it needs to know how long a feed runs.

    That is `day` nanoseconds in each of `days` days of the week.
    """

    step: int
    day: int = DAY
    days: int = 7

    def steps_in(self, name: str, length: str | timedelta | np.timedelta64) -> int:
        """
        >>> market = StepSize(step=60 * 10**9, day=390 * 60 * 10**9, days=5)
        >>> [market.steps_in("window", length) for length in ("2h", "1d", "1w")]
        [120, 390, 1950]
        """
        if not isinstance(length, str):
            span = int(np.timedelta64(length).astype("m8[ns]").astype(np.int64))
            length = format_duration(span)
        span, unit = parse_duration(name, length, allow_zero=True), length.rstrip()[-1]
        if unit in "dw":
            span = span * self.day * (self.days if unit == "w" else 7) // (7 * DAY)
        if span % self.step:
            raise InputError(f"{name} must be a whole number of steps of {format_duration(self.step)}, not {length!r}")
        return span // self.step


def with_steps(settings: dict[str, Any], step_size: Callable[[], StepSize | None]) -> dict[str, Any]:
    """The same settings, with numbers of steps for the lengths that are durations."""
    counted = {}
    for name in _LENGTHS:
        if isinstance(length := settings.get(name), str | timedelta | np.timedelta64):
            if not (size := step_size()):
                raise InputError(
                    f"{name} must be a whole number of steps, not {length!r}: a duration needs dates that are evenly "
                    "spaced, or --step"
                )
            counted[name] = size.steps_in(name, length)
    return settings | counted


def in_steps(table: Table, /, **settings: Any) -> dict[str, Any]:
    return with_steps(settings, lambda: _step_size(table))


def steps_of(table: Table, /, **lengths: Length | None) -> list[Any]:
    """The values of `in_steps`, in order."""
    return list(in_steps(table, **lengths).values())


def _step_size(table: Table) -> StepSize | None:
    if table.step is None or table.times.dtype.kind != "M":
        return None
    times = on_the_clock(table.times[:_STEPS_SAMPLED].astype("M8[ns]").view(np.int64), table.zone)
    dates, steps = np.unique(times // DAY, return_counts=True)
    days = len(np.unique(dates % 7)) if table.step <= DAY and dates[-1] - dates[0] >= 6 else 7
    if table.opens is not None:
        return StepSize(table.step, int(steps.max()) * table.step, days)
    # With no hours given, the usual whole date shows how long the feed runs.
    usual = int(np.sort(steps[1:-1])[(len(steps) - 2) // 2]) * table.step if len(steps) > 2 else DAY
    return StepSize(table.step, usual if usual < _NEARLY_ALL * DAY else DAY, days)
