"""The digest as a stage: waits until every monitor has passed a step, and then sums it up."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from comove_services.config.pipeline import Config
from comove_services.protocol import messages
from comove_services.protocol.blocks import Assembler, Block
from comove_services.protocol.headers import LONGEST_LIVED, AlertsHeader, AlertSummary, Checkpoint, Tally, TallyHeader
from comove_services.protocol.messages import Digest, Streams
from comove_services.protocol.partitioning import entropy_partitions, verifiers
from comove_services.protocol.stage import Assignment, Batch, Output, Reader, Source, Stage
from comove_services.stages.digest.clusters import NO_DIFFERENCE, Difference, difference, some_of, united
from comove_services.stages.inputs.barrier import Barrier
from comove_services.stages.inputs.windows import Evaluation

_DISCORD_GROUPS = 3


class _AlertReader(Reader):
    """The alerts of the discord shards or of the entropy partitions, and how far each of those `senders` has come."""

    def __init__(
        self, assignment: Assignment, partition: int, senders: Iterable[int], found: list[AlertSummary]
    ) -> None:
        source = Source(messages.TALLIES, partition)
        self._next_offset = assignment.offset(0, source)
        super().__init__(source, self._next_offset)
        saved = dict(assignment.checkpoint(0).state.get("through", {}).get(str(partition), []))
        self.through: dict[int, int] = {sender: saved.get(sender, -1) for sender in senders}
        self._assembler = Assembler(AlertsHeader)
        self._found = found

    def take(self, batch: Batch) -> None:
        for index, chunk in enumerate(batch.values):
            block = self._assembler.add(chunk, batch.offset(index))
            # After a restart, a block may be read again.
            if block and block.header.through > self.through.get(block.sender, block.header.through):
                self.through[block.sender] = block.header.through
                self._found += block.header.alerts
        self._next_offset = batch.offset(len(batch.values) - 1) + 1

    def restart_point(self) -> tuple[str, int, int]:
        return *self.source, min([self._next_offset, *self._assembler.unfinished()])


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
            _AlertReader(assignment, messages.DISCORD_TALLIES, shards, self._uncounted),
            _AlertReader(assignment, messages.ENTROPY_TALLIES, entropy_partitions(config), self._uncounted),
        ]
        self.readers = [self._barrier, *self._alert_readers]

    def _have_passed(self, step: int) -> bool:
        return all(through >= step for reader in self._alert_readers for through in reader.through.values())

    def work(self) -> Iterator[list[Output]]:
        while self._barrier.ready and self._have_passed(self._barrier.evaluation.step):
            outputs = self._evaluation([block.header for block in self._barrier.parts()])
            self._barrier.finish()
            yield outputs
        while not self._config.correlation and self._uncounted:
            step, time = min((alert.step, alert.ts) for alert in self._uncounted)
            if not self._have_passed(step):
                return
            yield [self._digest(None, step, time, [], 0, NO_DIFFERENCE)]

    def _evaluation(self, parts: list[TallyHeader]) -> list[Output]:
        first, changed = parts[0], NO_DIFFERENCE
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
        state: dict[str, Any] = {
            "done": self._barrier.done,
            "clusters": self._clusters,
            "uncounted": self._uncounted,
            "recent": self._recent,
            "through": {reader.source.partition: list(reader.through.items()) for reader in self._alert_readers},
        }
        offsets = [self._barrier.restart_point(), *(reader.restart_point() for reader in self._alert_readers)]
        step, monitor = self._barrier.done
        if not self._config.correlation:
            step = min(through for reader in self._alert_readers for through in reader.through.values())
        return {0: Block(Checkpoint(offsets, step, monitor, [], state))}
