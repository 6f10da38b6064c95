"""A made-up market with planted events, for `comove demo`."""

import numpy as np

from comove.arrays import Array
from comove.steps import SECOND, Ticks

CONFIG = """
step = "1s"

[[correlation]]
name = "stocks"
streams = ["stock.*"]
window = 120
every = 10
threshold = 0.9
transform = "returns"

[[discord]]
name = "volume"
streams = ["volume.*"]
length = 40
window = 800

[[entropy]]
name = "sectors"
streams = ["stock.*"]
window = 60
every = 5
threshold = 0.7
transform = "returns"
"""

STORY = """\
500 stocks and 3 volume curves, a tick a second from 09:30 to 10:00. Planted:
  09:30 to 09:38  stock.007 and stock.008 move together
  09:34 to 09:42  stock.042 and stock.314 move together
  09:40 to 09:46  stock.100 and stock.200 move against each other
  09:49           volume.B takes a shape that it has never had
  09:55 on        the whole market moves as one
"""

_OPEN = np.datetime64("2025-03-03T09:30:00", "ns").astype(np.int64)
_STOCKS, _SECTORS, _STEPS = 500, 10, 1800
_PLANTED_PAIRS = [(7, 8, 0, 8, 1), (42, 314, 4, 12, 1), (100, 200, 10, 16, -1)]


def market() -> tuple[Array, Ticks]:
    random = np.random.default_rng(7)
    sectors = random.standard_normal((_STEPS, _SECTORS))[:, np.arange(_STOCKS) % _SECTORS]
    returns = 0.5 * sectors + random.standard_normal((_STEPS, _STOCKS))
    for leader, follower, first_minute, last_minute, sign in _PLANTED_PAIRS:
        span = slice(60 * first_minute, 60 * last_minute)
        returns[span, follower] = sign * returns[span, leader] + 0.15 * returns[span, follower]
    returns[25 * 60 :] += 1.6 * random.standard_normal((_STEPS - 25 * 60, 1))
    volumes = 100 + 20 * np.sin(np.arange(_STEPS)[:, None] / [6, 7, 8]) + random.standard_normal((_STEPS, 3))
    volumes[19 * 60 : 19 * 60 + 25, 1] = np.linspace(70, 130, 25)
    values = np.hstack([100 * np.exp(1e-4 * returns.cumsum(axis=0)), volumes])
    names = [f"stock.{number:03}" for number in range(_STOCKS)] + [f"volume.{letter}" for letter in "ABC"]
    steps, streams = np.indices(values.shape).reshape(2, -1)
    return np.array(names, object), Ticks.of(streams, _OPEN + steps * SECOND, values.ravel())
