"""steps -> discord alerts. Its alerts depend only on recent steps, so reading those again restores it."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from comove.base.arrays import Ints
from comove.discords import DiscordWatch
from comove_services.config.pipeline import Config
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import AlertsHeader, AlertSummary, Checkpoint, Report
from comove_services.protocol.messages import (
    DISCORD_ALERTS,
    DISCORD_TALLIES,
    STEPS,
    TALLIES,
    DiscordAlert,
    alert_id,
    encode,
)
from comove_services.protocol.stage import Assignment, Output, Source, Stage, block_outputs
from comove_services.stages.inputs.steps import Selection, StepReader, Steps
from comove_services.stages.rises import RiseTracker

_STEPS_PER_YIELD = 256


class DiscordStage(Stage):
    def __init__(self, config: Config, assignment: Assignment) -> None:
        self._shards = {shard: _Shard(config, assignment, shard) for shard in assignment.partitions}
        self.readers = [shard.reader for shard in self._shards.values()]

    def work(self) -> Iterator[list[Output]]:
        for shard in self._shards.values():
            while (first := shard.reader.next_step) is not None:
                yield shard.read(first + _STEPS_PER_YIELD - 1)

    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        return {number: Block(shard.checkpoint()) for number, shard in self._shards.items()}


class _Shard:
    def __init__(self, config: Config, assignment: Assignment, number: int) -> None:
        saved = assignment.checkpoint(number)
        self.reader = StepReader(number, assignment.offset(number, Source(STEPS, number)))
        self._partition = number % config.kafka.partitions
        self._done = saved.step
        # Scoring old steps is most of a restore, and needs fewer of them where no break came lately.
        self._last_break: int = saved.state.get("last_break", saved.step)
        self._history = max(monitor.history for monitor in config.discord)
        self._times: deque[int] = deque(maxlen=self._history + _STEPS_PER_YIELD)
        self._watches = {m.name: (Selection(m.matches), DiscordWatch(0, **m.options())) for m in config.discord}
        self._monitors = {monitor.name: monitor for monitor in config.discord}
        self._totals = {name: saved.totals(name) for name in self._watches}
        self._rises = {monitor.name: RiseTracker(monitor.rise_steps) for monitor in config.discord}
        # For the tally that is being made: each monitor's rises, and the places of the streams that they name.
        self._risen: dict[str, list[Ints]] = {}
        self._places: dict[str, int] = {}

    def read(self, through: int) -> list[Output]:
        self._risen, self._places = {}, {}
        found = [alert for steps in self.reader.read(through) for alert in self._watch(steps)]
        summaries = [AlertSummary(step, alert.ts, alert.type, alert.monitor, alert.stream) for step, alert in found]
        arrays = {name: np.concatenate(parts) for name, parts in self._risen.items()}
        tally = Block(AlertsHeader(self._done, summaries, list(self._places)), arrays, self.reader.source.partition)
        return [
            Output(DISCORD_ALERTS, self._partition, encode((alert.monitor, alert.stream)), encode(alert))
            for _, alert in found
        ] + block_outputs(TALLIES, [DISCORD_TALLIES], tally)

    def _watch(self, steps: Steps) -> Iterator[tuple[int, DiscordAlert]]:
        self._times.extend(steps.times.tolist())
        if len(breaks := np.flatnonzero(np.isinf(steps.elapsed))):
            self._last_break = max(self._last_break, steps.first_step + int(breaks[-1]))
        for name, (selection, watch) in self._watches.items():
            values = selection.pick(steps)
            if len(selection) > watch.series:
                watch.grow(len(selection))
            selection.update(watch.transformer, self._monitors[name])
            watch.preparer.forget(selection.vacated)
            first_step = steps.first_step - watch.steps
            needed_from = self._done - self._rises[name].steps
            is_unbroken = self._last_break < needed_from - watch.scored_history
            needed_from -= watch.scored_without_breaks if is_unbroken else watch.scored_history
            replay = steps.first_step + len(values) <= needed_from
            for found in watch.update(values, elapsed=steps.elapsed, replay=replay):
                stream = str(selection.names[found.series])
                time, start, neighbor = (
                    self._times[at - watch.steps] for at in (found.step, found.start, found.neighbor)
                )
                if first_step + found.step <= self._done or time < steps.live_from:
                    continue
                alert = DiscordAlert(
                    alert_id("discord", name, time, stream),
                    "discord",
                    name,
                    time,
                    stream,
                    start,
                    neighbor,
                    found.distance,
                    found.baseline,
                    found.values.tolist(),
                    found.neighbor_values.tolist(),
                    found.score,
                    found.kind,
                )
                self._totals[name]["alerts_total"] += 1
                yield first_step + found.step, alert
            self._note_rises(name, steps.first_step)
        self._done = max(self._done, self.reader.read_through)

    def _note_rises(self, monitor: str, first_step: int) -> None:
        (selection, watch), places = self._watches[monitor], self._places
        rises = self._rises[monitor].follow(watch.scores, watch.kinds)
        rises[:, 0] += first_step
        if len(rises := rises[rises[:, 0] > self._done]):
            names = (str(selection.names[column]) for column in rises[:, 3].tolist())
            rises[:, 3] = [places.setdefault(name, len(places)) for name in names]
            self._risen.setdefault(monitor, []).append(rises)

    def checkpoint(self) -> Checkpoint:
        self.reader.forget_before(self._done - self._history)
        reports = [
            Report(name, {"series": int((selection.slots >= 0).sum()), **self._totals[name]})
            for name, (selection, _) in self._watches.items()
        ]
        offsets = [self.reader.restart_point(self._done - self._history)]
        return Checkpoint(offsets, self._done, reports=reports, state={"last_break": self._last_break})
