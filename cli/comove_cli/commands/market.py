"""A made-up market with planted events, for `comove demo`."""

import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from comove.base.arrays import Array, Floats
from comove.base.units import SECOND
from comove.tables.steps import Ticks

CONFIG = Path(__file__).parents[1] / "demo.toml"
STORY = """\
500 stocks and 3 volume curves, a tick a second from 09:30 to 10:00. Planted:
  09:30 to 09:38  stock.007 and stock.008 move together
  09:34 to 09:42  stock.042 and stock.314 move together
  09:40 to 09:46  stock.100 and stock.200 move against each other
  09:49           volume.B takes a shape that it has never had
  09:55 on        the whole market moves as one
"""
LIVE_STORY = """\
  throughout      small groups from stock.400 on gather and disperse
It runs at ten times real time, and starts over every three minutes.
"""

_OPEN = int(np.datetime64("2025-03-03T09:30:00", "ns").astype(np.int64))
_STOCKS, _SECTORS, _STEPS = 500, 10, 1800
_STEPS_A_SECOND = 10

NAMES = np.array([f"stock.{n:03}" for n in range(_STOCKS)] + [f"volume.{letter}" for letter in "ABC"], object)

# Each is a leader, a follower, the minutes from and to, and a sign.
Planted = list[tuple[int, int, int, int, int]]


def _half_hours(planted: Planted) -> Iterator[Floats]:
    """Steps x streams, one half hour after another, each with the same events."""
    random, prices = np.random.default_rng(7), np.full(_STOCKS, 100.0)
    for first in count(0, _STEPS):
        sectors = random.standard_normal((_STEPS, _SECTORS))[:, np.arange(_STOCKS) % _SECTORS]
        returns = 0.5 * sectors + random.standard_normal((_STEPS, _STOCKS))
        for leader, follower, first_minute, last_minute, sign in planted:
            span = slice(60 * first_minute, 60 * last_minute)
            returns[span, follower] = sign * returns[span, leader] + 0.15 * returns[span, follower]
        returns[25 * 60 :] += 1.6 * random.standard_normal((_STEPS - 25 * 60, 1))
        cycles = np.sin(np.arange(first, first + _STEPS)[:, None] / [6, 7, 8])
        volumes = 100 + 20 * cycles + random.standard_normal((_STEPS, 3))
        volumes[19 * 60 : 19 * 60 + 25, 1] = np.linspace(70, 130, 25)
        stocks = prices * np.exp(1e-4 * returns.cumsum(axis=0))
        prices = stocks[-1]
        yield np.hstack([stocks, volumes])


def _as_ticks(values: Floats, start: int) -> Ticks:
    steps, streams = np.indices(values.shape).reshape(2, -1)
    return Ticks.of(streams, start + steps * SECOND, values.ravel())


_PAIRS: Planted = [(7, 8, 0, 8, 1), (42, 314, 4, 12, 1), (100, 200, 10, 16, -1)]
# Groups that gather and disperse, so that the dashboard always has some clusters to draw.
_GROUPS: Planted = [
    (
        400 + 12 * group,
        400 + 12 * group + member,
        4 * group - 4 + member // 2 if group else 0,
        4 * group + 10,
        -1 if member == 3 else 1,
    )
    for group in range(7)
    for member in range(1, 3 + (5 * group + 4) % 8)
]


def morning() -> Ticks:
    """The half hour of `STORY`."""
    return _as_ticks(next(_half_hours(_PAIRS)), _OPEN)


def live(after: int | None = None) -> Iterator[tuple[Array, Ticks]]:
    """The market without end, at ten times real time, but for a quick first two minutes. Times follow `after`."""
    start, started, sent = _OPEN if after is None else after + SECOND, time.monotonic(), 0
    for values in _half_hours(_PAIRS + _GROUPS):
        for some in np.split(values, _STEPS // 5):
            time.sleep(max(0, started + (sent - 130) / _STEPS_A_SECOND - time.monotonic()))
            yield NAMES, _as_ticks(some, start + sent * SECOND)
            sent += len(some)
