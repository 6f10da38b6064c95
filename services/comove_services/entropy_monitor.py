"""steps -> the entropy curve and its alerts. A monitor needs every shard, so replicas divide the monitors."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from comove import entropy
from comove_services.runtime import messages
from comove_services.runtime.blocks import Block
from comove_services.runtime.config import Config, Entropy
from comove_services.runtime.feed import Feed, Selection, Steps
from comove_services.runtime.messages import Checkpoint, Cluster, EntropyAlert, EntropyPoint, Report, encode
from comove_services.runtime.stage import Assignment, Output, Source, Stage

_NAMED = 20
_STEPS_PER_YIELD = 32


class EntropyStage(Stage):
    def __init__(self, config: Config, assignment: Assignment) -> None:
        seats = assignment.partitions
        self._feeds = [
            Feed(shard, min(assignment.offset(seat, Source(messages.STEPS, shard)) for seat in seats))
            for shard in range(config.kafka.shards)
        ]
        self._done = {seat: assignment.checkpoint(seat).step for seat in seats}
        self._groups = {
            seat: [
                _Group(section, assignment.checkpoint(seat))
                for section in config.entropy[seat :: config.kafka.partitions]
            ]
            for seat in seats
        }
        self._history = max(section.history for section in config.entropy)
        self.readers = self._feeds

    def work(self) -> Iterator[list[Output]]:
        while (through := min(feed.received_through for feed in self._feeds)) > self._feeds[0].read_through:
            through = min(through, (self._feeds[0].next_step or 0) + _STEPS_PER_YIELD - 1)
            outputs: list[Output] = []
            # The normalizer cuts every shard's blocks at the same steps.
            for parts in zip(*(feed.read(through) for feed in self._feeds), strict=True):
                steps = _interleaved(parts)
                for seat, groups in self._groups.items():
                    for group in groups:
                        outputs += group.take(steps, self._done[seat], seat)
            self._done = {seat: max(done, through) for seat, done in self._done.items()}
            yield outputs

    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        for feed in self._feeds:
            feed.forget_before(min(self._done.values()) - self._history)
        return {
            seat: Block(
                Checkpoint(
                    [feed.restart_point(self._done[seat] - self._history) for feed in self._feeds],
                    self._done[seat],
                    reports=[Report(group.name, dict(group.figures)) for group in groups],
                    state={group.name: group.snapshot() for group in groups},
                )
            )
            for seat, groups in self._groups.items()
        }


def _interleaved(shards: tuple[Steps, ...]) -> Steps:
    """All shards as one, in which a stream's slot is its id."""
    count, first = len(shards), shards[0]
    values = np.full((len(first.times), count * max(shard.values.shape[1] for shard in shards)), np.nan)
    renamed: dict[int, str | None] = {}
    for number, shard in enumerate(shards):
        values[:, number::count][:, : shard.values.shape[1]] = shard.values
        renamed |= {slot * count + number: name for slot, name in shard.renamed.items()}
    return Steps(first.first_step, first.times, values, renamed)


class _Group:
    def __init__(self, section: Entropy, saved: Checkpoint) -> None:
        self.name = section.name
        self.figures: dict[str, float] = {"alerts_total": saved.totals(self.name)["alerts_total"]}
        self._section = section
        self._saved = saved.state.get(self.name)
        self._selection = Selection(section.streams)
        self._monitor: entropy.EntropyMonitor | None = None
        self._times: deque[int] = deque(maxlen=section.history + _STEPS_PER_YIELD)

    def snapshot(self) -> object:
        return self._monitor.snapshot() if self._monitor else self._saved

    def take(self, steps: Steps, done: int, partition: int) -> Iterator[Output]:
        if self._monitor is None:
            self._monitor = entropy.EntropyMonitor(0, first_step=steps.first_step, **self._section.options())
            if self._saved:
                self._monitor.restore(self._saved)
        values, known = self._selection.pick(steps), max(0, done + 1 - steps.first_step)
        if values.shape[1] > len(self._monitor.window):
            self._monitor.grow(values.shape[1])
        self._times.extend(steps.times.tolist())
        end, key = steps.first_step + len(values), self.name.encode()
        if known:
            self._monitor.replay(values[:known])
        for point in self._monitor.update(values[known:], self._selection.names):
            time = self._times[point.step - end]
            curve = EntropyPoint(self.name, time, point.entropy if point.series else None, point.clusters, point.series)
            self.figures["series"] = point.series
            yield Output(messages.ENTROPY, partition, key, encode(curve))
            if point.alert:
                self.figures["alerts_total"] += 1
                alert = self._alert(point.alert, time, self._times[point.alert.since - end])
                yield Output(messages.ENTROPY_ALERTS, partition, key, encode(alert))

    def _alert(self, found: entropy.EntropyAlert, time: int, since: int) -> EntropyAlert:
        clusters = [
            Cluster(
                len(change.members),
                [str(self._selection.names[column]) for column in change.members[:_NAMED]],
                [len(part) for part in change.parts[:_NAMED]],
            )
            for change in found.changes
        ]
        kind: messages.EntropyAlertType = "entropy.rise" if found.direction == "rise" else "entropy.fall"
        identity = messages.alert_id(kind, self.name, time)
        return EntropyAlert(identity, kind, self.name, time, found.entropy, found.low, found.high, since, clusters)
