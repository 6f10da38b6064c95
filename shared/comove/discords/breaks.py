"""Where a feed begins again, after a session's close or a long gap. The jump across one is no discord."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Flags, Floats, Ints, extended

_LONG_AGO, _NOT_YET = -(1 << 40), 1 << 50
# Sessions shorter than this many lengths would be left with too few whole subsequences.
SESSION_LENGTHS = 3


class Sessions(NamedTuple):
    """For each step: how many its session had before it, and how many the session `before` had.

    `own_ages` is steps x series, and counts from each series' first value in the session. Until then it is negative.
    """

    ages: Ints
    before: Ints
    own_ages: Ints

    def holes(self, length: int) -> Flags:
        """The steps to leave out, so that no subsequence of this length spans a break."""
        return np.asarray((self.ages == 0) & (self.before >= SESSION_LENGTHS * length))


class Breaks:
    def __init__(self) -> None:
        self._latest = np.array([2 * _LONG_AGO, _LONG_AGO])
        self._resumed: Ints = np.empty(0, np.int64)
        self._steps = 0

    def follow(self, elapsed: Floats, missing: Flags) -> Sessions:
        steps, breaks = self._steps + np.arange(len(elapsed)), np.flatnonzero(np.isinf(elapsed))
        starts = np.concatenate([self._latest, steps[breaks]])
        session = starts.searchsorted(steps, "right") - 1
        self._latest, self._steps = starts[-2:], self._steps + len(elapsed)
        own_ages = np.empty(missing.shape, np.int64)
        resumed = self._resumed = extended(self._resumed, missing.shape[1], _LONG_AGO)
        for index, (top, bottom) in enumerate(pairwise([0, *breaks.tolist(), len(steps)])):
            if index:
                resumed[:] = _NOT_YET
            if bottom > top and len(waiting := np.flatnonzero(resumed == _NOT_YET)):
                absent = missing[top:bottom, waiting]
                resumed[waiting] = np.where(absent.all(axis=0), _NOT_YET, steps[top] + absent.argmin(axis=0))
            np.subtract(steps[top:bottom, None], resumed, out=own_ages[top:bottom])
        return Sessions(steps - starts[session], starts[session] - starts[session - 1], own_ages)
