"""What the three correlation stages share: the order of windows, the tiles, and a shard's windows."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import combinations
from typing import NamedTuple

from comove.cointegration.levels import Levels
from comove.pairs.window import Window
from comove_services.runtime.config import Config, Correlation
from comove_services.runtime.feed import Feed, Selection
from comove_services.runtime.messages import STEPS, Checkpoint
from comove_services.runtime.stage import Assignment, Source


class Turn(NamedTuple):
    """One evaluation of one monitor. Every stage takes turns in their sorted order."""

    step: int
    monitor: str

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Turn":
        return cls(checkpoint.step, checkpoint.monitor)

    def following(self, config: Config) -> "Turn":
        return min(
            Turn(monitor.settings.next_evaluation(self.step + (monitor.name <= self.monitor)), monitor.name)
            for monitor in config.correlation
        )

    def oldest_step(self, config: Config) -> int:
        """The first step that any later turn needs."""
        return self.step - max((monitor.history for monitor in config.correlation), default=0)


def monitor_named(config: Config, name: str) -> Correlation:
    return next(monitor for monitor in config.correlation if monitor.name == name)


def shard_of(stream: str, shards: int) -> int:
    # Not a checksum: CRC is linear, and spreads numbered names unevenly.
    return int.from_bytes(hashlib.blake2b(stream.encode(), digest_size=4).digest()) % shards


@cache
def tiles(shards: int) -> list[tuple[int, int]]:
    """Every two shards. Tile `t` belongs to partition `t % partitions`; the half-size ones last, to even them out."""
    return [*combinations(range(shards), 2), *((shard, shard) for shard in range(shards))]


def verifiers(config: Config) -> range:
    """The partitions that have a tile."""
    return range(min(config.kafka.partitions, len(tiles(config.kafka.shards))))


class ShardWindows:
    """Each correlation monitor's window over one shard. `time` is its last step's, and `live` if that may alert."""

    def __init__(self, config: Config, shard: int, offset: int, spreads: bool) -> None:
        self._config = config
        self.feed = Feed(shard, offset)
        self.selections = {monitor.name: Selection(monitor.matches) for monitor in config.correlation}
        self.windows: dict[str, Window] = {}
        self.levels = {each.name: Levels(each.settings) for each in config.correlation if spreads and each.spread}
        self.time, self.live = 0, False

    def advance(self, step: int) -> bool:
        """Move towards `step`, and say whether it has been reached."""
        for steps in self.feed.read(step):
            for monitor in self._config.correlation:
                selection = self.selections[monitor.name]
                values = selection.pick(steps)
                if monitor.name not in self.windows:
                    self.windows[monitor.name] = Window(monitor.settings, 0, steps.first_step)
                window = self.windows[monitor.name]
                if values.shape[1] > len(window):
                    window.grow(values.shape[1])
                window.preparer.forget(selection.vacated)
                window.push(values, steps.opens)
                if monitor.name in self.levels:
                    self.levels[monitor.name].push(steps.first_step, values)
            self.time = int(steps.times[-1])
            self.live = self.time >= steps.live_from
        return self.feed.read_through >= step


class Shards:
    """The windows that one replica keeps. `needs` has the shards of each of its partitions."""

    def __init__(self, config: Config, assignment: Assignment, needs: dict[int, set[int]], spreads: bool) -> None:
        self._config = config
        self._needs = needs
        offsets = defaultdict(list)
        for partition, shards in needs.items():
            for shard in shards:
                offsets[shard].append(assignment.offset(partition, Source(STEPS, shard)))
        self.by_number = {shard: ShardWindows(config, shard, min(found), spreads) for shard, found in offsets.items()}
        self.feeds = [shard.feed for shard in self.by_number.values()]

    def _of(self, partitions: Iterable[int]) -> list[ShardWindows]:
        return [self.by_number[shard] for shard in sorted(set().union(*(self._needs[p] for p in partitions)))]

    def first_step(self, partition: int) -> int | None:
        """The first that all its shards have, once that is known."""
        firsts = [shard.feed.first_step for shard in self._of([partition])]
        return None if None in firsts else max(first or 0 for first in firsts)

    def can_fill(self, turn: Turn, partition: int) -> bool:
        """Not so for a monitor that this replica does not know, or one added with more history than was stored."""
        settings = [monitor.settings for monitor in self._config.correlation if monitor.name == turn.monitor]
        return bool(settings) and turn.step >= (self.first_step(partition) or 0) + settings[0].first_evaluation

    def advance(self, step: int, partitions: Iterable[int]) -> bool:
        reached = [shard.advance(step) for shard in self._of(partitions)]
        return all(reached)

    def evaluate(self, monitor: str, partitions: Iterable[int]) -> None:
        for shard in self._of(partitions):
            shard.windows[monitor].evaluate()

    def restart_points(self, done: dict[int, Turn]) -> dict[int, list[tuple[str, int, int]]]:
        """By partition, where to read again from in order to take the turns after `done`."""
        oldest = {partition: turn.oldest_step(self._config) for partition, turn in done.items()}
        for feed in self.feeds:
            feed.forget_before(min(oldest.values()))
        return {p: [shard.feed.restart_point(step) for shard in self._of([p])] for p, step in oldest.items()}
