"""The digest as a stage: waits until every monitor has passed a step, then sums it up and looks for incidents."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from comove_services.config.pipeline import Config
from comove_services.protocol import messages
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import (
    LONGEST_LIVED,
    AlertsHeader,
    AlertSummary,
    Checkpoint,
    Report,
    Tally,
    TallyHeader,
)
from comove_services.protocol.messages import Digest, Incident, Streams
from comove_services.protocol.partitioning import entropy_partitions, verifiers
from comove_services.protocol.stage import Assignment, Output, Source, Stage
from comove_services.stages.digest.clusters import NO_DIFFERENCE, Difference, difference, some_of, united
from comove_services.stages.digest.groups import STRETCH
from comove_services.stages.digest.tallies import AlertReader
from comove_services.stages.digest.watch import IncidentWatch
from comove_services.stages.inputs.barrier import Barrier
from comove_services.stages.inputs.steps import StepReader
from comove_services.stages.inputs.windows import Evaluation

_DISCORD_GROUPS = 3


def _incident_outputs(incidents: Iterable[Incident]) -> list[Output]:
    return [Output(messages.INCIDENTS, 0, each.incident.encode(), messages.encode(each)) for each in incidents]


class DigestStage(Stage):
    def __init__(self, config: Config, assignment: Assignment) -> None:
        state = assignment.checkpoint(0).state
        self._config = config
        self._clusters: dict[str, list[list[str]]] = {
            monitor.name: state.get("clusters", {}).get(monitor.name, []) for monitor in config.correlation
        }
        self._uncounted = msgspec.convert(state.get("uncounted", []), list[AlertSummary])
        # Discords that have been counted, and that a later one may still overlap.
        self._recent = msgspec.convert(state.get("recent", []), list[AlertSummary])
        source = Source(messages.TALLIES, messages.PAIR_TALLIES)
        self._barrier = Barrier(assignment, source, TallyHeader, len(verifiers(config)))
        # Not the checkpoint's own step, which moves on even while there is no correlation monitor.
        self._barrier.done = Evaluation(*state.get("done", self._barrier.done))
        shards = range(config.kafka.shards if config.discord else 0)
        self._alert_readers = [
            AlertReader(assignment, messages.DISCORD_TALLIES, shards),
            AlertReader(assignment, messages.ENTROPY_TALLIES, entropy_partitions(config)),
        ]
        self._step_readers = [
            StepReader(shard, assignment.offset(0, Source(messages.STEPS, shard)))
            for shard in range(config.kafka.shards)
        ]
        self._watch = IncidentWatch(config, assignment.checkpoints.get(0, Block(assignment.checkpoint(0))))
        # Incidents do not wait for a monitor that was added later, until it has filled its window.
        self._awaited = set(state.get("awaited", state.get("clusters", self._clusters))) & set(self._clusters)
        self.readers = [self._barrier, *self._alert_readers, *self._step_readers]

    def work(self) -> Iterator[list[Output]]:
        barrier, watch = self._barrier, self._watch
        for reader in self._alert_readers:
            while reader.silences:
                yield _incident_outputs(watch.follow_silence(reader.silences.pop(0).header))
        while True:
            self._hand_over(watch.done)  # A new monitor starts with steps that have been judged.
            if barrier.ready and barrier.evaluation.step <= min([watch.done, *self._received()]):
                parts = [block.header for block in barrier.parts()]
                outputs = _incident_outputs(watch.follow_pairs(parts)) + self._evaluation(parts)
                barrier.finish()
                yield outputs
            elif (incidents := self._follow_steps()) is None:
                return
            else:
                yield incidents + self._digests_without_pairs()

    def _received(self) -> list[int]:
        return [through for reader in self._alert_readers for through in reader.received.values()]

    def _hand_over(self, step: int) -> list[Block[AlertsHeader]]:
        blocks = [block for reader in self._alert_readers for block in reader.hand_over(step)]
        self._uncounted += [alert for block in blocks for alert in block.header.alerts]
        return blocks

    def _next_evaluations(self) -> Iterator[int]:
        done = self._barrier.done
        if self._barrier.ready:
            yield self._barrier.evaluation.step
            return
        for monitor in self._config.correlation:
            if monitor.name in self._awaited:
                yield monitor.settings.next_evaluation(done.step + (monitor.name <= done.monitor))

    def _follow_steps(self) -> list[Output] | None:
        """Judge the next steps that every monitor has passed, as far as one stretch or block goes."""
        readers, watch = self._step_readers, self._watch
        for reader in readers:
            # Shards may have been trimmed at different keyframes.
            reader.skip_to(max(other.first_step or 0 for other in readers))
        if (first := readers[0].next_step) is None or any(reader.next_step is None for reader in readers):
            return None
        if first <= watch.done:
            watch.pass_over([next(reader.read(watch.done)) for reader in readers])
            return []
        if first > watch.done + 1:
            watch.done = first - 1  # The steps between are no longer stored.
            return []
        last = min([first | STRETCH - 1, *self._received(), *self._next_evaluations()])
        if last < first:
            return None
        # The normalizer cuts every shard's blocks at the same steps.
        shards = [next(reader.read(last)) for reader in readers]
        return _incident_outputs(watch.follow(shards, self._hand_over(readers[0].read_through)))

    def _digests_without_pairs(self) -> list[Output]:
        if self._config.correlation:
            return []
        steps = sorted({(alert.step, alert.ts) for alert in self._uncounted if alert.step <= self._watch.done})
        return [self._digest(None, step, time, [], 0, NO_DIFFERENCE) for step, time in steps]

    def _evaluation(self, parts: list[TallyHeader]) -> list[Output]:
        first, changed = parts[0], NO_DIFFERENCE
        self._awaited.add(first.monitor)
        before = self._clusters.get(first.monitor, [])
        if not before or any(part.tally.counts for part in parts):
            self._clusters[first.monitor] = after = united([group for part in parts for group in part.clusters])
            changed = difference(before, after) if first.live else changed
        tallies, open_pairs = [part.tally for part in parts], sum(part.open_pairs for part in parts)
        return [self._digest(first.monitor, first.step, first.ts, tallies, open_pairs, changed)] if first.live else []

    def _digest(
        self, monitor: str | None, step: int, time: int, tallies: list[Tally], open_pairs: int, changed: Difference
    ) -> Output:
        due = [alert for alert in self._uncounted if alert.step <= step]
        self._uncounted[:] = [alert for alert in self._uncounted if alert.step > step]
        counts = sum((Counter(tally.counts) for tally in tallies), Counter(alert.type for alert in due))
        broken = (pair for tally in tallies for pair in tally.longest_lived)
        digest = Digest(
            messages.alert_id("digest", monitor or "", time),
            "digest",
            monitor,
            time,
            dict(sorted(counts.items())),
            open_pairs,
            len(self._clusters.get(monitor or "", ())),
            *changed[:4],
            heapq.nsmallest(LONGEST_LIVED, broken, key=msgspec.structs.astuple),
            changed.alone,
            self._together([alert for alert in due if alert.type == "discord"], step),
        )
        return Output(messages.DIGEST, 0, (monitor or "").encode(), messages.encode(digest))

    def _together(self, new: list[AlertSummary], step: int) -> list[Streams]:
        """The largest groups of overlapping discords that have a new one."""
        groups, recent = [], []
        for monitor in self._config.discord:
            found = [(each, False) for each in self._recent] + [(each, True) for each in new]
            found = sorted((pair for pair in found if pair[0].monitor == monitor.name), key=lambda pair: pair[0].step)
            runs: list[list[tuple[AlertSummary, bool]]] = []
            for alert, is_new in found:
                if not runs or alert.step - runs[-1][-1][0].step >= monitor.blank.longest:
                    runs.append([])
                runs[-1].append((alert, is_new))
            groups += [some_of(each.stream for each, _ in run) for run in runs if any(is_new for _, is_new in run)]
            recent += [alert for alert, _ in found if step - alert.step < monitor.blank.longest]
        self._recent = recent
        return heapq.nlargest(_DISCORD_GROUPS, (group for group in groups if group.count > 1), lambda each: each.count)

    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        watch, (incidents, arrays) = self._watch, self._watch.snapshot()
        state: dict[str, Any] = {
            "done": self._barrier.done,
            "awaited": sorted(self._awaited),
            "clusters": self._clusters,
            "uncounted": self._uncounted,
            "recent": self._recent,
            "through": {each.source.partition: list(each.handed_over.items()) for each in self._alert_readers},
            **incidents,
        }
        offsets = [self._barrier.restart_point(), *(reader.restart_point() for reader in self._alert_readers)]
        for reader in self._step_readers:
            reader.forget_before(watch.done)
            offsets.append(reader.restart_point(watch.done))
        step, monitor = self._barrier.done if self._config.correlation else (watch.done, self._barrier.done.monitor)
        figures = {"incidents_total": watch.incidents.opened, "incidents_open": len(watch.incidents.open)}
        report = Report("", {**figures, "groups": len(incidents["groups"])})
        return {0: Block(Checkpoint(offsets, step, monitor, [report], state), arrays)}
