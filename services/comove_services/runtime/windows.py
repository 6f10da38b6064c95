"""What the three correlation stages share: the order of windows, the tiles, and a shard's windows."""

import hashlib
from functools import cache
from itertools import combinations
from typing import NamedTuple

from comove.cointegration.levels import Levels
from comove.pairs.window import Window
from comove_services.runtime.config import Config, Correlation
from comove_services.runtime.feed import Feed, Selection
from comove_services.runtime.messages import Checkpoint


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
        return self.step - max(monitor.history for monitor in config.correlation)


def monitor_named(config: Config, name: str) -> Correlation:
    return next(monitor for monitor in config.correlation if monitor.name == name)


def shard_of(stream: str, shards: int) -> int:
    # Not a checksum: CRC is linear, and spreads numbered names unevenly.
    return int.from_bytes(hashlib.blake2b(stream.encode(), digest_size=4).digest()) % shards


@cache
def tiles(shards: int) -> list[tuple[int, int]]:
    """Every two shards. Tile `t` belongs to partition `t % partitions`; the half-size ones last, to even them out."""
    return [*combinations(range(shards), 2), *((shard, shard) for shard in range(shards))]


class ShardWindows:
    """Each correlation monitor's window over one shard."""

    def __init__(self, config: Config, shard: int, offset: int, spreads: bool = False) -> None:
        self._config = config
        self.feed = Feed(shard, offset)
        self.selections = {monitor.name: Selection(monitor.streams) for monitor in config.correlation}
        self.windows: dict[str, Window] = {}
        self.levels = {each.name: Levels(each.settings) for each in config.correlation if spreads and each.spread}
        self.time = 0

    def advance(self, step: int) -> bool:
        """Move towards `step`, and say whether it has been reached."""
        for steps in self.feed.read(step):
            for monitor in self._config.correlation:
                values = self.selections[monitor.name].pick(steps)
                if monitor.name not in self.windows:
                    self.windows[monitor.name] = Window(monitor.settings, 0, steps.first_step)
                window = self.windows[monitor.name]
                if values.shape[1] > len(window):
                    window.grow(values.shape[1])
                window.push(values)
                if monitor.name in self.levels:
                    self.levels[monitor.name].push(steps.first_step, values)
            self.time = int(steps.times[-1])
        return self.feed.read_through >= step
