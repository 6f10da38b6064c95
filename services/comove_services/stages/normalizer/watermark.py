"""Event time: which steps may close, and which ticks are too far ahead to be true.

The feed's time is that of its median stream, so no minority can move it, and no later than any busy partition, so
none is overtaken by the order of reading. A tick that is ahead waits for its step. docs/event-time.md has examples.
"""

import numpy as np
from msgspec import Struct, field

from comove.base.arrays import Array, Flags, Ints
from comove.base.units import SECOND
from comove.kernels.ticks import NEVER, disorder
from comove.tables.steps import Ticks
from comove_services.config.pipeline import Config
from comove_services.stages.normalizer.clocks import PartitionTime, StreamTimes
from comove_services.stages.normalizer.lateness import CEILING, Lateness, first_guess, wait_for

_FOREVER = 2**63 - 1
_MINUTE = 60 * SECOND
# A longer wait between two confirmations is not known to have been spent connected.
_LONGEST_CREDIT = SECOND


class Learnt(Struct):
    """What a checkpoint keeps. `jump` has the two ends of the last long stretch without ticks that was believed."""

    time: int = NEVER
    median: int = NEVER
    jump: tuple[int, int] = (NEVER, NEVER)
    lateness: Lateness = field(default_factory=Lateness)


class Watermark:
    def __init__(
        self, config: Config, partitions: list[PartitionTime], learnt: Learnt, latest: Ints, origins: Array
    ) -> None:
        self._config, self._step = config, config.step_ns
        self._max_jump = max(config.max_jump_ns, 2 * self._step)
        self.partitions, self.learnt = partitions, learnt
        self.streams = StreamTimes(self._max_jump, latest, origins, learnt.median)
        # The steps that have ticks, from the last that the feed's time has reached. Jumps show between them.
        self._starts: Ints = np.array([learnt.time] if learnt.time > NEVER else [], np.int64)
        # By the wall clock, how long after their own times ticks have ended a partition's silence.
        self._delay = first_guess()
        self._now = 0
        # By the wall clock: since the median rose, the same up to the latest tick, and since a jump was first in doubt.
        self._stalled = self._stalled_while_heard = self._doubted = 0

    @property
    def lateness(self) -> int:
        given = self._config.lateness_ns
        return wait_for(self.learnt.lateness.behind_feed) if given is None else given

    @property
    def all_read(self) -> bool:
        return not any(partition.behind for partition in self.partitions)

    @property
    def finished(self) -> bool:
        return self.all_read and all(partition.replay_ended for partition in self.partitions)

    @property
    def _patience(self) -> int:
        """How long most streams may be silent before the others go on without them."""
        return max(_MINUTE, self.lateness, 3 * self._step)

    def _is_idle(self, partition: PartitionTime) -> bool:
        return not partition.behind and partition.quiet >= self._idle_after(partition)

    def _idle_after(self, partition: PartitionTime) -> int:
        """A producer that flushes every 30 s is not idle after 10."""
        learns = self._config.idle is None and self._config.lateness_ns is None and partition.newest > NEVER
        return max(self._config.idle_ns, wait_for(self._delay) if learns else 0)

    def _is_future(self, time: int | Ints) -> Flags:
        return np.asarray(time > self._now + self._max_jump if self._now else np.zeros_like(time), np.bool_)

    def _is_now(self, time: int) -> bool:
        return abs(time - self._now) <= self._max_jump

    def note_streams(self, partition: int, ticks: Ticks) -> None:
        """All of a batch, late ticks included: they tell how long to wait, and whether the clocks were put back."""
        learnt, times = self.learnt, ticks.times
        if learnt.time > NEVER:
            earliest = int(times.min(initial=_FOREVER, where=times >= learnt.time - CEILING))
            learnt.lateness.behind_feed.note(max(0, learnt.time - earliest))
            learnt.lateness.behind_median.note(max(-CEILING, learnt.median - earliest))
        self.streams.note(ticks, partition)

    def note_partition(self, number: int, times: Ints) -> None:
        """The times of a batch that are not late. Late ticks, like heartbeats, must not hold the others back."""
        partition = self.partitions[number]
        # After a silence, the others' first ticks may be only moments behind.
        all_quiet = all(each.quiet >= self._idle_after(each) for each in self.partitions)
        if partition.quiet and (delay := partition.newest + partition.quiet - int(times[0])) <= CEILING:
            self._delay.note(max(0, delay))
        for each in self.partitions if all_quiet else [partition]:
            each.quiet = 0
        # A fast clock is no sign that the others need more time, unless the whole feed runs ahead of the wall clock.
        now = self._now if self._now >= self.streams.median > NEVER else _FOREVER
        partition.newest, worst = disorder(np.require(times, requirements=["C", "W"]), partition.newest, now, CEILING)
        partition.quartiles = *partition.quartiles[-1:], int(np.partition(times, len(times) // 4)[len(times) // 4])
        partition.heard, self._stalled_while_heard = True, self._stalled
        self.learnt.lateness.behind_feed.note(worst)
        self.note_steps(times)

    def note_steps(self, times: Ints) -> None:
        numbers = times // self._step
        changes = np.append(numbers[1:][numbers[1:] != numbers[:-1]], numbers[:1])
        self._starts = np.union1d(self._starts, changes * self._step)

    def confirm(self, at_end: set[int] | None, now: int) -> None:
        """Take word of which partitions are fully read, or None if the broker did not answer."""
        credit, self._now = max(0, min(now - self._now, _LONGEST_CREDIT)) if self._now else 0, now
        self._delay.pass_time(now)
        for number, partition in enumerate(self.partitions):
            partition.behind = at_end is None or number not in at_end
            partition.quiet += credit * (not partition.behind and not partition.heard)
            partition.quiet *= at_end is not None
            partition.heard = False
        self._stalled += credit * self.all_read
        self._doubted += credit * self.all_read

    def put_back_to(self, last_step: int) -> int | None:
        """Where to go on from, if steps were closed by clocks that had jumped ahead and have now been put right."""
        self._follow_median(crowded=False)
        median, (before, after) = self.streams.median, self.learnt.jump
        if self._is_future(last_step) and self._is_now(median):
            before, after = median - self._max_jump, last_step
        if not before <= median < min(after, last_step) - self._max_jump // 2:
            return None
        self.learnt.time, self.learnt.jump = before, (NEVER, NEVER)
        self._starts = np.union1d(self._starts, [before])
        return before

    def _follow_median(self, crowded: bool) -> None:
        streams = self.streams
        if streams.update():
            self._stalled = self._stalled_while_heard = 0
        # With a backlog the wall clock says nothing, and it is the open steps that must not grow for ever.
        elif self._stalled_while_heard >= self._patience or (
            crowded and np.count_nonzero(self._starts > streams.median) * self._step > self._patience
        ):
            streams.drop_silent()
            streams.update()
            self._stalled = self._stalled_while_heard = 0
        self.learnt.median = streams.median

    @property
    def _newest(self) -> int:
        return max(partition.newest for partition in self.partitions)

    def _silence(self) -> int:
        if self.finished:
            return _FOREVER
        return min(each.quiet for each in self.partitions) if all(map(self._is_idle, self.partitions)) else 0

    def _first_doubt(self) -> int:
        """The place among the starts of the first that follows a jump which is not believed, or their number."""
        starts, median, silence = self._starts, self.streams.median, self._silence()
        for after in (np.flatnonzero(np.diff(starts) > self._max_jump) + 1).tolist():
            start = int(starts[after])
            # One message may hold every stream, so the feed has to stay there: for a minute, or until it stops.
            stayed = median >= start + _MINUTE or (median >= start and self._is_now(median))
            stopped = silence > 0 if median >= start else silence >= self._patience and after + 1 < len(starts)
            if not (stayed or (stopped and self._newest >= start)):
                return int(after)
        return len(starts)

    def absurd_from(self, crowded: bool) -> int | None:
        """Follow the streams. Gives the time from which open ticks are to be set aside, if there are any."""
        self._follow_median(crowded)
        starts, doubt = self._starts, self._first_doubt()
        self._doubted *= doubt < len(starts)
        into_future = (np.diff(starts) > self._max_jump) & self._is_future(starts[1:]) & ~self._is_future(starts[:-1])
        first = int(into_future.argmax()) + 1 if into_future.any() else len(starts)
        if doubt < first and (self.finished or not self._is_now(int(starts[doubt]))):
            came_back = self._newest < starts[doubt] and (doubt > 1 or self.learnt.time > NEVER)
            is_alone = doubt + 1 == first and (self.finished or self._doubted >= self._config.idle_ns)
            first = doubt if came_back or is_alone else first
        if first == len(starts):
            return None
        self._starts, beyond = starts[:first], int(starts[first])
        self.streams.drop_from(beyond)
        for partition in self.partitions:
            if partition.newest >= beyond:
                partition.newest = int(starts[first - 1])
        self._follow_median(crowded=False)
        return beyond

    def closed_until(self) -> int:
        """The steps that end by this time may close. Call `absurd_from` first."""
        learnt, starts, median, silence = self.learnt, self._starts, self.streams.median, self._silence()
        if median == NEVER or not len(starts):
            return NEVER
        believed = self._first_doubt()
        last = int(starts[believed - 1])
        time = median + (learnt.lateness.lead if self._config.lateness_ns is None else 0)
        if silence:
            time = last if silence >= self._patience else time
            time = min(time, self._newest)
        else:
            time = min(time, *(each.position for each in self.partitions if not self._is_idle(each)))
        if time == NEVER:
            return NEVER
        self._reach(min(time, last + self._step - 1), believed)
        # In a silence, time runs on with the wall clock.
        limit = int(starts[believed]) if believed < len(starts) else _FOREVER
        return min(max(learnt.time, time if silence else NEVER) + silence - self.lateness, limit)

    def _reach(self, time: int, believed: int) -> None:
        learnt, starts = self.learnt, self._starts
        learnt.time = max(learnt.time, time)
        learnt.lateness.pass_time(learnt.time, self._step)
        reached = max(0, min(believed, int(np.searchsorted(starts, learnt.time, "right"))) - 1)
        if len(jumps := np.flatnonzero(np.diff(starts[: reached + 1]) > self._max_jump)):
            learnt.jump = int(starts[jumps[-1]]) + self._step, int(starts[jumps[-1] + 1])
        self._starts = starts[reached:]

    def count_ahead(self, open_ticks: list[Ticks]) -> int:
        """How many wait beyond a jump that is in doubt."""
        far = self._starts[self._first_doubt() :]
        return sum(int(np.count_nonzero(ticks.times >= far[0])) for ticks in open_ticks) if len(far) else 0

    def leaders(self) -> list[bool | None]:
        """Whether each partition could be paused without holding back the next step, or None if it is idle."""
        slowest = min((each.position for each in self.partitions if not self._is_idle(each)), default=_FOREVER)
        needed = max(slowest, self.learnt.time) + self._step
        return [None if self._is_idle(each) else each.position > needed for each in self.partitions]
