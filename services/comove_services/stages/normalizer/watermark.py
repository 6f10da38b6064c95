"""Event time: how far each tick partition has come, and so which steps may close."""

from dataclasses import dataclass, field

import numpy as np

from comove.kernels.ticks import ACCEPTED, NEVER, REFUSED, judge_jumps
from comove.tables.steps import SECOND, Ticks
from comove_services.config.pipeline import Config

# A longer wait between two confirmations is not known to have been spent connected.
_LONGEST_CREDIT = SECOND


@dataclass
class PartitionWatermark:
    """One tick partition. `held` starts with a tick that is far ahead, and has the ticks that came after it."""

    time: int = NEVER
    held: Ticks = field(default_factory=lambda: Ticks.joined([]))
    replay_ended: bool = False
    # How long it has been fully read and silent, and how long `held` has waited for votes.
    quiet: int = 0
    waited: int = 0
    heard: bool = False
    # It has messages that are not read yet. They end its quiet only if they evaluation out to hold a tick.
    behind: bool = False


class Watermark:
    """Ticks go in through `admit`, and come out in `accepted` or `refused` once their time is believed."""

    def __init__(self, config: Config, lanes: list[PartitionWatermark], open_from: int = NEVER) -> None:
        self._config = config
        self.lanes = lanes
        self.open_from = open_from
        self.accepted: list[Ticks] = []
        self.refused: list[Ticks] = []
        self._now = 0

    @property
    def newest(self) -> int:
        return max(lane.time for lane in self.lanes)

    def _is_idle(self, lane: PartitionWatermark) -> bool:
        return lane.quiet >= self._config.idle_ns and not lane.behind

    def admit(self, partition: int, ticks: Ticks, ends_replay: bool) -> None:
        lane = self.lanes[partition]
        lane.replay_ended = ends_replay
        if not len(ticks.times):
            return  # Heartbeats alone must not hold every other partition back.
        self._wake(lane)
        lane.heard = True
        self._judge(lane, Ticks.joined([lane.held, ticks]) if len(lane.held.times) else ticks, final=False)

    def _judge(self, lane: PartitionWatermark, ticks: Ticks, final: bool) -> None:
        verdicts, lane.time = judge_jumps(ticks.times, lane.time, self._config.max_jump_ns, self._now, final)
        judged, lane.held = ticks.select(slice(len(verdicts))), ticks.select(np.arange(len(verdicts), len(ticks.times)))
        if (verdicts == REFUSED).any():
            self.refused.append(judged.select(verdicts == REFUSED))
            judged = judged.select(verdicts == ACCEPTED)
        self.accepted.append(judged)

    def _wake(self, lane: PartitionWatermark) -> None:
        if all(other.quiet >= self._config.idle_ns for other in self.lanes):
            # After a silence, the other partitions' first ticks may be only moments behind.
            self._forget_quiet()
        lane.quiet = 0

    def _forget_quiet(self) -> None:
        for lane in self.lanes:
            lane.quiet = 0

    def confirm(self, at_end: set[int] | None, now: int) -> int:
        """Take word of which partitions are fully read. Gives a time up to which steps may close regardless."""
        credit, self._now = max(0, min(now - self._now, _LONGEST_CREDIT)) if self._now else 0, now
        if at_end is None:
            self._forget_quiet()
            return NEVER
        for partition, lane in enumerate(self.lanes):
            lane.behind = partition not in at_end
            lane.quiet += credit * (partition in at_end and not lane.heard)
            lane.waited = lane.waited + credit if len(lane.held.times) else 0
            lane.heard = False
        all_read = len(at_end) == len(self.lanes)
        finished = all_read and all(lane.replay_ended for lane in self.lanes)
        idle = [lane for lane in self.lanes if finished or self._is_idle(lane)]
        for lane in (self.lanes[partition] for partition in at_end):
            if len(lane.held.times) and (finished or lane.waited >= self._config.idle_ns):
                self._judge(lane, lane.held, final=True)
        for lane in idle:
            if len(lane.held.times) == 1:
                self._judge_alone(lane, all_read)
        busy = [lane.time for lane in self.lanes if not (finished or self._is_idle(lane))]
        reached = min(busy, default=self.newest)
        for lane in idle:
            lane.time = max(lane.time, min([reached, *lane.held.times[:1].tolist()]))
        if busy or reached == NEVER:
            return NEVER
        # Steps that have not begun stay open.
        last_end = (reached // self._config.step_ns + 1) * self._config.step_ns
        if finished:
            return last_end
        return min(last_end, reached + min(lane.quiet for lane in self.lanes) - self._config.lateness_ns)

    def _judge_alone(self, lane: PartitionWatermark, all_read: bool) -> None:
        """A tick that nothing has followed in its own partition is judged by where the others are."""
        time, max_jump = int(lane.held.times[0]), self._config.max_jump_ns
        others = [max([other.time, *other.held.times[:1].tolist()]) for other in self.lanes if other is not lane]
        reached = max([lane.time, *others])
        if reached >= time - max_jump or (all_read and reached == NEVER):
            self.accepted.append(lane.held)
            lane.time = max(lane.time, time)
        elif all_read or time > self._now + max_jump:
            self.refused.append(lane.held)
        else:
            return
        lane.held = Ticks.joined([])

    def close(self, regardless: int = NEVER) -> None:
        """Move `open_from` as far as every partition allows. Call it only when `accepted` has been taken."""
        passed = max(min(lane.time for lane in self.lanes) - self._config.lateness_ns, regardless)
        self.open_from = max(self.open_from, passed // self._config.step_ns * self._config.step_ns)

    def leaders(self) -> list[bool]:
        """Which partitions could be paused without holding back the next step."""
        slowest = min((lane.time for lane in self.lanes if not self._is_idle(lane)), default=self.newest)
        return [lane.time > slowest + self._config.step_ns and not self._is_idle(lane) for lane in self.lanes]
