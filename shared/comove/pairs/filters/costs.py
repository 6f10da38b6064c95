"""What each counted piece of work costs, in nanoseconds on one core of a Zen 5. Only the ratios matter.

Products cost by the instructions that kernels are compiled for. The sign grid's shape comes from costs that are the
same on every CPU, since replicas must agree on it.
"""

from typing import Any

import numpy as np

from comove.base.arrays import Floats
from comove.kernels.cpu import AVX2, AVX512, VNNI
from comove.kernels.pairs.sample import LEVELS
from comove.windows.settings import WindowSettings

_NARROWER = 1 if AVX512 else 2 if AVX2 else 4

CALL = 3000.0  # one trip from Python into a kernel
MULTIPLY = 0.011 * _NARROWER  # one float32 multiply-add in a matrix product
NARROW = (0.0024 if VNNI else 0.0056) * _NARROWER  # one in narrow integers
SCAN = 0.05 * _NARROWER  # looking at one entry of a product
RUNNING_SUM = 0.13  # reading one float32 sum from memory and writing it back
READ = 0.5  # standardising one value of a window
ROUND = 0.15  # and rounding it to an integer
PLACING = 14.0  # putting one series into its cell
CELL = 0.6  # one cell, full or empty
MEETING = 0.25  # comparing the first halves of two signatures
CLOSE_MEETING = 22.0  # comparing the rest, and finding the first grid that they share
MATCHING = 1.0 if AVX512 else 2.0  # how many times as much as that the sign grid costs on this CPU
CANDIDATE = 6.0  # listing and merging one candidate
REFINING = 10.0  # listing one pair of a coarse product, and taking a finer one of it
SORTING = 6.0  # sorting one candidate
DENSE_ENTRY = 0.9  # keeping one float64 sum, and looking at it
SETTLED = 3.0  # listing one pair whose r is known
BOX = 0.01  # one pair's share of comparing boxes
ORDERING = 400.0  # putting one series into its box, for each half of a pair

# How often a candidate is new, in the time that a window takes to slide past: if its r wanders like that of two
# random walks, or if only a sketch's luck proposes it.
RESTLESS, FLICKERING = 5.0, 12.0


def check(settings: WindowSettings) -> float:
    """One pair's r from its windows. Longer ones come from farther away."""
    return 6 + settings.window * (0.25 if settings.window > 128 else 0.12)


def follow(settings: WindowSettings) -> float:
    """One pair's r from the last one."""
    return 2.2 if settings.every == 1 else 3.5 + 0.2 * settings.every


def candidate(settings: WindowSettings, renewals: float) -> float:
    """One evaluation of a candidate at one lag: following it, or checking its whole window if it is new."""
    new = min(1.0, renewals * settings.every / settings.window) if settings.slides else 1.0
    return CANDIDATE + new * check(settings) + (1 - new) * follow(settings)


def share_at(shares: Floats, level: Any) -> Floats:
    """Looks up a level, or an array of them, in the last axis of `shares_reaching`."""
    return np.asarray(shares.take((np.maximum(level, 0) * LEVELS).astype(np.int64), axis=-1))
