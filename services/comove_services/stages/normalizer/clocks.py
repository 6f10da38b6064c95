"""How far the streams have come, and each tick partition."""

from dataclasses import dataclass

import numpy as np

from comove.base.arrays import Array, Flags, Ints, extended
from comove.kernels.ticks import NEVER, follow_streams
from comove.tables.steps import Ticks

# A sample of so many streams has nearly the median of them all.
_SAMPLE, _TOO_SMALL_A_SAMPLE = 4096, 256


class StreamTimes:
    """By id, each stream's `latest` time. `median` is the time that most of the live ones have reached."""

    def __init__(self, max_jump: int, latest: Ints, origins: Array, median: int) -> None:
        self._max_jump = max_jump
        self.latest, self.origins, self.median = latest, origins, median
        # Since the median last rose.
        self._heard: Flags = np.zeros(len(latest), np.bool_)

    def note(self, ticks: Ticks, partition: int) -> None:
        if (needed := int(ticks.streams.max()) + 1) > len(self.latest):
            size = max(needed, len(self.latest) * 9 // 8)
            self.latest, self.origins = extended(self.latest, size, NEVER), extended(self.origins, size, 0)
            self._heard = extended(self._heard, size, False)
        times = np.require(ticks.times, requirements=["C", "W"])
        follow_streams(ticks.streams, times, partition, self.latest, self.origins, self._heard)

    def update(self) -> bool:
        """Find the median again, and say whether it rose."""
        stride = len(self.latest) // _SAMPLE | 1
        if len(times := self._live(stride)) < _TOO_SMALL_A_SAMPLE:
            times = self._live(1)
        before, middle = self.median, (len(times) - 1) // 2
        self.median = int(np.partition(times, middle)[middle]) if len(times) else before
        if self.median > before:
            self._heard[:] = False
        return self.median > before

    def _live(self, stride: int) -> Ints:
        latest = self.latest[::stride]
        return latest[(latest > NEVER) & (self._heard[::stride] | (latest >= max(NEVER, self.median - self._max_jump)))]

    def drop_silent(self) -> None:
        self.latest[~self._heard & (self.latest <= self.median)] = NEVER
        self._heard[:] = False

    def drop_from(self, time: int) -> None:
        self.latest[self.latest >= time] = NEVER


@dataclass
class PartitionTime:
    """`quiet` is how long a partition has been fully read with no tick. While `behind`, it has unread messages."""

    newest: int = NEVER
    replay_ended: bool = False
    quiet: int = 0
    heard: bool = False
    behind: bool = True
    # The lower quartile of each of its last two batches.
    quartiles: tuple[int, ...] = ()

    @property
    def position(self) -> int:
        """A backlog's newest tick may be a wrong one, with the right ones still to be read."""
        return min((self.newest, *self.quartiles)) if self.behind else self.newest
