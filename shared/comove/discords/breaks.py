"""Where a feed begins again, after a session's close or a long gap. The jump across one is no discord."""

import numpy as np

from comove.base.arrays import Flags, Floats, Ints

_LONG_AGO = -(1 << 40)
# Sessions shorter than this many lengths would be left with too few whole subsequences.
SESSION_LENGTHS = 3


class Breaks:
    def __init__(self) -> None:
        self._latest = np.array([2 * _LONG_AGO, _LONG_AGO])
        self._steps = 0

    def follow(self, elapsed: Floats) -> tuple[Ints, Ints]:
        """For each of a block's steps: how many its session had before it, and how many the session before had."""
        steps = self._steps + np.arange(len(elapsed))
        starts = np.concatenate([self._latest, steps[np.isinf(elapsed)]])
        session = starts.searchsorted(steps, "right") - 1
        self._latest, self._steps = starts[-2:], self._steps + len(elapsed)
        return steps - starts[session], starts[session] - starts[session - 1]


def holes_at(ages: Ints, sessions: Ints, length: int) -> Flags:
    """The steps to leave out, so that no subsequence of this length spans a break."""
    return np.asarray((ages == 0) & (sessions >= SESSION_LENGTHS * length))
