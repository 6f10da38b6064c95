"""`lateness = "auto"`: waiting as long as this feed's ticks have lately needed."""

from msgspec import Struct, field

from comove.base.units import SECOND
from comove.kernels.ticks import NEVER

CEILING = 120 * SECOND
_AT_FIRST, _MARGIN = 60 * SECOND, SECOND
# What was seen counts for one or two periods. The first guess goes sooner.
_PERIOD, _FIRST_PERIOD = 300 * SECOND, 120 * SECOND


class Peak(Struct):
    """The greatest value of this period and of the one before."""

    before: int
    current: int = NEVER
    ends: int = NEVER

    def __int__(self) -> int:
        return max(self.before, self.current)

    def note(self, value: int) -> None:
        self.current = max(self.current, value)

    def pass_time(self, time: int, step: int = 0) -> None:
        period = max(_PERIOD, 10 * step)
        if self.ends == NEVER:
            self.ends = time + max(_FIRST_PERIOD, 2 * step)
        elif time < self.ends - period:  # The clocks were put back.
            self.ends = time + period
        elif time >= self.ends and self.current > NEVER:
            self.before, self.current, self.ends = self.current, NEVER, time + period


def first_guess() -> Peak:
    return Peak((_AT_FIRST - _MARGIN) // 2)


def wait_for(need: Peak) -> int:
    """Twice the need, since two producers that flush in turn may swap their order."""
    return min(CEILING, 2 * max(0, int(need)) + _MARGIN)


class Lateness(Struct):
    """How far ticks have lain behind the feed's time, and behind its median stream.

    Where streams take turns, the median is half a turn old and every tick is ahead of it: that is the `lead`.
    """

    behind_feed: Peak = field(default_factory=first_guess)
    behind_median: Peak = field(default_factory=lambda: Peak(0))

    @property
    def lead(self) -> int:
        return min(CEILING, max(0, -int(self.behind_median)))

    def drop_first_guess(self) -> None:
        """For a feed so large that a minute of it is costly to keep, and its needs show at once."""
        if self.behind_feed.before == first_guess().before:
            self.behind_feed.before = 0

    def pass_time(self, time: int, step: int) -> None:
        self.behind_feed.pass_time(time, step)
        self.behind_median.pass_time(time, step)
