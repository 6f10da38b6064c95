"""What the three correlation stages share: the order of windows, the tiles, and a shard's windows."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Flags
from comove.cointegration.levels import Levels
from comove.windows.settings import MEAN, as_tuple, removed_names
from comove.windows.window import Window, evaluate_together
from comove_services.config.monitors import Correlation
from comove_services.config.pipeline import Config
from comove_services.protocol.headers import Checkpoint
from comove_services.protocol.messages import STEPS
from comove_services.protocol.partitioning import shard_of
from comove_services.protocol.stage import Assignment, Source
from comove_services.stages.inputs.steps import Selection, StepReader, Steps


class Evaluation(NamedTuple):
    """One evaluation of one monitor. Every stage takes them in their sorted order."""

    step: int
    monitor: str

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Evaluation":
        return cls(checkpoint.step, checkpoint.monitor)

    def following(self, config: Config) -> "Evaluation":
        return min(
            Evaluation(monitor.settings.next_evaluation(self.step + (monitor.name <= self.monitor)), monitor.name)
            for monitor in config.correlation
        )

    def oldest_step(self, config: Config) -> int:
        """The first step that any later evaluation needs."""
        return self.step - max((monitor.history for monitor in config.correlation), default=0)


def monitor_named(config: Config, name: str) -> Correlation:
    return next(monitor for monitor in config.correlation if monitor.name == name)


class MonitorWindow:
    """A window over the streams that match, which begins with the first steps that it is given."""

    def __init__(self, monitor: Correlation, matches: Callable[[str], object], spreads: bool) -> None:
        self._monitor, self._settings = monitor, monitor.settings
        self.selection = Selection(matches)
        self.window = Window(monitor.settings, 0)
        self._is_against = monitor.is_against if monitor.against else None
        self.against: Flags = np.empty(0, np.bool_)
        self.levels = Levels(monitor.settings) if spreads and monitor.spread else None

    def push(self, steps: Steps) -> None:
        values = self.selection.pick(steps)
        if self.window.next_step != steps.first_step:
            self.window = Window(self._settings, 0, steps.first_step)
        if values.shape[1] > len(self.window):
            self.window.grow(values.shape[1])
        if self._is_against and steps.renamed:
            self.against = np.array([bool(name and self._is_against(name)) for name in self.selection.names], np.bool_)
        self.selection.update(self.window.preparer, self._monitor)
        self.window.push(values, steps.elapsed)
        if self.levels:
            self.levels.push(steps.first_step, values, steps.elapsed, self.selection.own_transforms(self._monitor))


class ShardWindows:
    """By monitor, what is `kept` of one shard, and the `factors` to be removed that are streams of that shard.

    `time` is its last step's, and `live` says whether that step may alert.
    """

    def __init__(self, config: Config, shard: int, offset: int, spreads: bool) -> None:
        self.reader, shards = StepReader(shard, offset), config.kafka.shards
        self.kept = {monitor.name: MonitorWindow(monitor, _members(monitor), spreads) for monitor in config.correlation}
        self.factors = {
            monitor.name: MonitorWindow(monitor, streams.__contains__, spreads=False)
            for monitor in config.correlation
            if (streams := {name for name in removed_names(monitor.remove) if shard_of(name, shards) == shard})
        }
        self.time, self.live = 0, False

    def advance(self, step: int) -> bool:
        """Move towards `step`, and say whether it has been reached."""
        for steps in self.reader.read(step):
            for kept in (*self.kept.values(), *self.factors.values()):
                kept.push(steps)
            self.time = int(steps.times[-1])
            self.live = self.time >= steps.live_from
        return self.reader.read_through >= step


def _members(monitor: Correlation) -> Callable[[str], object]:
    """A stream that is removed beside the mean is no part of the mean."""
    factors = set(removed_names(monitor.remove))
    if not factors or MEAN not in as_tuple(monitor.remove):
        return monitor.matches
    return lambda stream: stream not in factors and monitor.matches(stream)


def _factor_shards(config: Config) -> set[int]:
    """Those that hold a stream, or a part of a mean, that some monitor removes."""
    removed, count = [each for monitor in config.correlation for each in as_tuple(monitor.remove)], config.kafka.shards
    if MEAN in removed:
        return set(range(count))
    return {shard_of(stream, count) for stream in removed_names(removed)}


class Shards:
    """The windows that one replica keeps. `needs` has the shards of each of its partitions."""

    def __init__(self, config: Config, assignment: Assignment, needs: dict[int, set[int]], spreads: bool) -> None:
        self._config = config
        self._needs = needs = {partition: shards | _factor_shards(config) for partition, shards in needs.items()}
        offsets = defaultdict(list)
        for partition, shards in needs.items():
            for shard in shards:
                offsets[shard].append(assignment.offset(partition, Source(STEPS, shard)))
        self.by_number = {shard: ShardWindows(config, shard, min(found), spreads) for shard, found in offsets.items()}
        self._needed: dict[tuple[int, ...], list[ShardWindows]] = {}
        self.readers = [shard.reader for shard in self.by_number.values()]

    def _of(self, partitions: Iterable[int]) -> list[ShardWindows]:
        if (key := tuple(partitions)) not in self._needed:
            self._needed[key] = [
                self.by_number[shard] for shard in sorted(set().union(*map(self._needs.__getitem__, key)))
            ]
        return self._needed[key]

    def first_step(self, partition: int) -> int | None:
        """The first that all its shards have, once that is known."""
        firsts = [shard.reader.first_step for shard in self._of([partition])]
        return None if None in firsts else max(first or 0 for first in firsts)

    def can_fill(self, evaluation: Evaluation, partition: int) -> bool:
        """Not so for a monitor that this replica does not know, or one added with more history than was stored."""
        settings = [monitor.settings for monitor in self._config.correlation if monitor.name == evaluation.monitor]
        return bool(settings) and evaluation.step >= (self.first_step(partition) or 0) + settings[0].first_evaluation

    def advance(self, step: int, partitions: Iterable[int]) -> bool:
        reached = [shard.advance(step) for shard in self._of(partitions)]
        return all(reached)

    def evaluate(self, monitor: str, partitions: Iterable[int]) -> None:
        if shards := self._of(partitions):
            factors = [shard.factors[monitor] for shard in shards if monitor in shard.factors]
            # In the order of their names, which no restart changes.
            named = sorted(
                (*entry, at) for at, kept in enumerate(factors) for entry in kept.selection.column_of.items()
            )
            windows = [kept.window for kept in (*factors, *(shard.kept[monitor] for shard in shards))]
            evaluate_together(windows, [(at, column) for _, column, at in named])

    def restart_points(self, done: dict[int, Evaluation]) -> dict[int, list[tuple[str, int, int]]]:
        """By partition, where to read again from in order to make the evaluations after `done`."""
        oldest = {partition: evaluation.oldest_step(self._config) for partition, evaluation in done.items()}
        for reader in self.readers:
            reader.forget_before(min(oldest.values()))
        return {p: [shard.reader.restart_point(step) for shard in self._of([p])] for p, step in oldest.items()}
