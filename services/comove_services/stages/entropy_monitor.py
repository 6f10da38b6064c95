"""steps -> the entropy curve and its alerts. A monitor needs every shard, so replicas divide the monitors."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from comove import entropy
from comove.windows.settings import removed_names
from comove_services.config.monitors import Entropy
from comove_services.config.pipeline import Config
from comove_services.protocol import messages
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import AlertsHeader, AlertSummary, Checkpoint, Report
from comove_services.protocol.messages import Cluster, EntropyAlert, EntropyPoint, encode
from comove_services.protocol.partitioning import entropy_partitions
from comove_services.protocol.stage import Assignment, Output, Source, Stage, block_outputs
from comove_services.stages.inputs.steps import Selection, StepReader, Steps

_NAMED = 20
_STEPS_PER_YIELD = 32


class EntropyStage(Stage):
    def __init__(self, config: Config, assignment: Assignment) -> None:
        owned = assignment.partitions
        self._readers = [
            StepReader(shard, min(assignment.offset(partition, Source(messages.STEPS, shard)) for partition in owned))
            for shard in range(config.kafka.shards)
        ]
        self._done = {partition: assignment.checkpoint(partition).step for partition in owned}
        self._groups = {
            partition: [
                _Group(section, assignment.checkpoint(partition)) for section in entropy_partitions(config)[partition]
            ]
            for partition in owned
        }
        self._history = max(section.history for section in config.entropy)
        self.readers = self._readers

    def work(self) -> Iterator[list[Output]]:
        readers = self._readers
        for reader in readers:
            # Shards may have been trimmed at different keyframes.
            reader.skip_to(max(other.first_step or 0 for other in readers))
        while all(reader.next_step is not None for reader in readers):
            through = min(
                *(reader.received_through for reader in readers), (readers[0].next_step or 0) + _STEPS_PER_YIELD - 1
            )
            # The normalizer cuts every shard's blocks at the same steps.
            blocks = [_interleaved(parts) for parts in zip(*(reader.read(through) for reader in readers), strict=True)]
            yield [output for partition in self._groups for output in self._take(partition, blocks, through)]

    def _take(self, partition: int, blocks: list[Steps], through: int) -> Iterator[Output]:
        summaries = []
        for steps in blocks:
            for group in self._groups[partition]:
                for step, point, alert in group.take(steps, self._done[partition]):
                    yield Output(messages.ENTROPY, partition, group.name.encode(), encode(point))
                    if alert:
                        streams = [stream for cluster in alert.clusters for stream in cluster.streams][:_NAMED]
                        levels = [alert.entropy, alert.low, alert.high]
                        summaries.append(AlertSummary(step, alert.ts, alert.type, alert.monitor, "", streams, levels))
                        yield Output(messages.ENTROPY_ALERTS, partition, group.name.encode(), encode(alert))
        self._done[partition] = max(self._done[partition], through)
        tally = Block(AlertsHeader(self._done[partition], summaries), sender=partition)
        yield from block_outputs(messages.TALLIES, [messages.ENTROPY_TALLIES], tally)

    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        for reader in self._readers:
            reader.forget_before(min(self._done.values()) - self._history)
        return {
            partition: Block(
                Checkpoint(
                    [reader.restart_point(self._done[partition] - self._history) for reader in self._readers],
                    self._done[partition],
                    reports=[Report(group.name, dict(group.figures)) for group in groups],
                    state={group.name: group.snapshot() for group in groups},
                )
            )
            for partition, groups in self._groups.items()
        }


def _interleaved(shards: tuple[Steps, ...]) -> Steps:
    """All shards as one, in which a stream's slot is its id."""
    count, first = len(shards), shards[0]
    values = np.full((len(first.times), count * max(shard.values.shape[1] for shard in shards)), np.nan)
    renamed: dict[int, str | None] = {}
    for number, shard in enumerate(shards):
        values[:, number::count][:, : shard.values.shape[1]] = shard.values
        renamed |= {slot * count + number: name for slot, name in shard.renamed.items()}
    return first._replace(values=values, renamed=renamed)


class _Group:
    def __init__(self, section: Entropy, saved: Checkpoint) -> None:
        self.name = section.name
        self.figures: dict[str, float] = {"alerts_total": saved.totals(self.name)["alerts_total"]}
        self._section = section
        self._saved = saved.state.get(self.name)
        self._factors = removed_names(section.remove)
        self._selection = Selection(lambda stream: stream in self._factors or section.matches(stream))
        self._monitor: entropy.EntropyMonitor | None = None
        self._first_full = 0
        self._times: deque[int] = deque(maxlen=section.history + _STEPS_PER_YIELD)

    def snapshot(self) -> object:
        return self._monitor.snapshot() if self._monitor else self._saved

    def take(self, steps: Steps, done: int) -> Iterator[tuple[int, EntropyPoint, EntropyAlert | None]]:
        if self._monitor is None:
            self._monitor = entropy.EntropyMonitor(0, first_step=steps.first_step, **self._section.options())
            self._first_full = steps.first_step + self._monitor.settings.first_evaluation
            if self._saved:
                self._monitor.restore(self._saved)
        monitor, values = self._monitor, self._selection.pick(steps)
        if values.shape[1] > len(monitor.window):
            monitor.grow(values.shape[1])
        if self._factors:
            columns = self._selection.column_of
            monitor.set_factor([columns[name] for name in self._factors if name in columns])
        self._selection.update(monitor.window.preparer, self._section)
        self._times.extend(steps.times.tolist())
        end = steps.first_step + len(values)
        if known := max(0, max(done + 1, self._first_full) - steps.first_step):
            monitor.replay(values[:known], elapsed=steps.elapsed[:known])
        for point in monitor.update(values[known:], self._selection.names, elapsed=steps.elapsed[known:]):
            time, alert = self._times[point.step - end], None
            self.figures["series"] = point.series
            if point.alert and time >= steps.live_from:
                self.figures["alerts_total"] += 1
                alert = self._alert(point.alert, time, self._times[point.alert.since - end])
            bits = point.entropy if point.series else None
            yield point.step, EntropyPoint(self.name, time, bits, point.clusters, point.series), alert

    def _alert(self, found: entropy.EntropyAlert, time: int, since: int) -> EntropyAlert:
        clusters = [Cluster.of(change, self._selection.names, _NAMED) for change in found.changes]
        kind: messages.EntropyAlertType = "entropy.rise" if found.direction == "rise" else "entropy.fall"
        identity = messages.alert_id(kind, self.name, time)
        return EntropyAlert(identity, kind, self.name, time, found.entropy, found.low, found.high, since, clusters)
