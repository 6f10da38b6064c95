"""Ticks, and putting them on a grid of event time. Times are nanoseconds since the epoch."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, TypeAlias, get_args
from zoneinfo import ZoneInfo

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.base.errors import InputError, require_choice, require_memory
from comove.base.units import DAY, NANOSECONDS, SECOND
from comove.kernels import ticks as kernels

Aggregate: TypeAlias = Literal["last", "mean", "sum"]
AGGREGATES: tuple[Aggregate, ...] = get_args(Aggregate)

_DURATIONS = NANOSECONDS | {"m": 60 * SECOND, "min": 60 * SECOND, "h": 3600 * SECOND, "d": DAY, "w": 7 * DAY}
_FIRST_MONDAY = 4 * DAY


def parse_duration(name: str, text: str, allow_zero: bool = False) -> int:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*", text)
    if not match or match[2] not in _DURATIONS:
        raise InputError(f"{name} must be a duration such as 250ms, 1s, 5m, 1h or 1d, not {text!r}")
    duration = round(min(float(match[1]), 1e20) * _DURATIONS[match[2]])
    if not (0 if allow_zero else 1) <= duration <= 3660 * _DURATIONS["d"]:
        raise InputError(f"{name} must be above 0 and at most ten years, not {text!r}")
    return duration


def format_duration(duration: int) -> str:
    unit = next(unit for unit in ("d", "h", "m", "s", "ms", "us", "ns") if duration % _DURATIONS[unit] == 0)
    return f"{duration // _DURATIONS[unit]}{unit}"


def on_the_clock(times: Ints, zone: str | None) -> Ints:
    """Times in UTC, as the clocks of `zone` show them."""
    if zone in (None, "UTC"):
        return times
    import polars as pl  # Here, so that a service with no zone does not load it.

    utc = pl.Series(times).cast(pl.Datetime("ns", "UTC"))
    return np.asarray(utc.dt.convert_time_zone(zone).dt.replace_time_zone(None).to_physical())


def start_of_days(midnights: Ints, zone: str | None) -> Ints:
    """When these days begin in `zone`, in UTC. A change of the clocks may skip midnight itself, or repeat it."""
    if zone is None or zone == "UTC":
        return midnights
    days, places = np.unique(midnights // DAY, return_inverse=True)
    epoch = datetime(1970, 1, 1, tzinfo=ZoneInfo(zone))
    return np.array([(epoch + timedelta(day)).timestamp() for day in days.tolist()], np.int64)[places] * SECOND


@dataclass(frozen=True)
class Grid:
    """Steps of `step` nanoseconds, numbered in order. `Grid(step)` counts them from the epoch, in UTC.

    Under `Grid.local`, a step of whole days starts at midnight in `zone`, and one of whole weeks on a Monday.

    >>> grid = Grid.local(parse_duration("step", "1w"), "America/New_York")
    >>> times = np.array(["2024-03-11T03:59", "2024-03-11T04:00"], "datetime64[ns]").view(np.int64)
    >>> grid.starts(grid.numbers(times)).astype("datetime64[ns]").astype("datetime64[h]").astype(str).tolist()
    ['2024-03-04T05', '2024-03-11T04']
    """

    step: int
    zone: str | None = None
    origin: int = 0

    @classmethod
    def local(cls, step: int, zone: str | None) -> "Grid":
        return cls(step) if step % DAY else cls(step, zone, 0 if step % (7 * DAY) else _FIRST_MONDAY)

    def numbers(self, times: Ints) -> Ints:
        """The step that each time lies in."""
        return (on_the_clock(times, self.zone) - self.origin) // self.step

    def starts(self, numbers: Ints) -> Ints:
        """When each step starts. It ends when the next one starts."""
        return start_of_days(numbers * self.step + self.origin, self.zone)

    def end_of(self, time: int) -> int:
        return int(self.starts(self.numbers(np.array([time])) + 1)[0])


class Ticks(NamedTuple):
    """Between ticks of equal time, the higher rank is the later, and then the later in the arrays.

    A tick that stands for several has their number as its weight.
    """

    streams: Array
    times: Ints
    values: Floats
    ranks: Array
    weights: Array

    @classmethod
    def of(cls, streams: Array, times: Ints, values: Floats, rank: int = 0) -> "Ticks":
        count = len(times)
        return cls(
            streams.astype(np.int32, copy=False),
            times,
            values,
            np.full(count, rank, np.int32),
            np.ones(count, np.int32),
        )

    @classmethod
    def joined(cls, parts: Sequence["Ticks"]) -> "Ticks":
        empty = cls.of(np.empty(0), np.empty(0, np.int64), np.empty(0))
        return cls(*(np.concatenate(column) for column in zip(empty, *parts, strict=True)))

    def select(self, which: Array | slice) -> "Ticks":
        columns: list[Array] = [column[which] for column in self]
        return Ticks(*columns)


def empty_steps(values: Floats) -> Ints:
    """A step in which no series has a value does not count. In a lone series, though, it is a gap."""
    if values.shape[1] < 2:
        return np.empty(0, np.int64)
    suspects = np.flatnonzero(np.isnan(values[:, 0]))
    return suspects[np.isnan(values[suspects]).all(axis=1)]


def number_steps(times: Ints, step: int) -> tuple[Ints, Ints]:
    """The starts of the steps that have a tick, and each tick's place among them."""
    numbers = times // step
    if len(numbers) and numbers.max() - (first := numbers.min()) <= 4 * len(numbers):
        used = np.bincount(numbers - first) > 0
        return (np.flatnonzero(used) + first) * step, (np.cumsum(used) - 1)[numbers - first]
    distinct, rows = np.unique(numbers, return_inverse=True)
    return distinct * step, rows


def _reduce(ticks: Ticks, cells: Ints, count: int, aggregate: Aggregate) -> tuple[Floats, Ints, Array]:
    require_choice("aggregate", aggregate, AGGREGATES)
    out = np.full(count, np.nan), np.zeros(count, np.int64), np.zeros(count, np.int32)
    times, values = np.require(ticks.times, requirements=["C", "W"]), np.require(ticks.values, requirements=["C", "W"])
    kernels.reduce(cells, times, ticks.ranks, values, ticks.weights, AGGREGATES.index(aggregate), *out)
    return out


def on_grid(ticks: Ticks, rows: Ints, shape: tuple[int, int], aggregate: Aggregate) -> Floats:
    """Steps x streams, with NaN where a stream had no tick. `rows` gives each tick's step."""
    require_memory(f"{shape[0]:,} steps of {shape[1]:,} series (a longer step makes fewer)", 20 * shape[0] * shape[1])
    return _reduce(ticks, rows * shape[1] + ticks.streams, shape[0] * shape[1], aggregate)[0].reshape(shape)


def condensed(ticks: Ticks, grid: Grid, aggregate: Aggregate) -> Ticks:
    """One tick per stream and step, which counts for as much as those it replaces."""
    rows = number_steps(grid.numbers(ticks.times), 1)[1]
    distinct, cells = number_steps(rows * (int(ticks.streams.max(initial=0)) + 1) + ticks.streams, 1)
    values, latest, weights = _reduce(ticks, cells, len(distinct), aggregate)
    return ticks.select(latest)._replace(values=values, weights=weights)


_TICKS_AT_ONCE = 200_000


def in_parts(names: Array, ticks: Ticks) -> Iterator[tuple[list[str], Ticks]]:
    """Some ticks at a time, with only their own streams' names."""
    for start in range(0, len(ticks.times), _TICKS_AT_ONCE):
        some = ticks.select(slice(start, start + _TICKS_AT_ONCE))
        present = np.bincount(some.streams, minlength=len(names)) > 0
        yield names[present].tolist(), some._replace(streams=(np.cumsum(present, dtype=np.int32) - 1)[some.streams])
