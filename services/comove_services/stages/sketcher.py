"""steps -> cells. Keeps each shard's windows, chooses how they are searched, and sends their signatures."""

from collections.abc import Iterator

import numpy as np

from comove.base.arrays import Array
from comove.pairs.filters.sketch import WindowSketcher
from comove.pairs.planner import Planner
from comove.windows.attendance import SITTING_OUT
from comove_services.config.pipeline import Config
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import CellsHeader, Checkpoint, Report
from comove_services.protocol.messages import CELLS
from comove_services.protocol.stage import Assignment, Output, Stage, block_outputs
from comove_services.stages.inputs.windows import Evaluation, Shards, ShardWindows, monitor_named

_EXAMPLES = 3


class SketcherStage(Stage):
    def __init__(self, config: Config, assignment: Assignment) -> None:
        self._config = config
        self._windows = Shards(config, assignment, {shard: {shard} for shard in assignment.partitions}, spreads=False)
        self._shards = {
            number: _Shard(config, assignment.checkpoint(number), number, self._windows.by_number[number])
            for number in assignment.partitions
        }
        self.readers = self._windows.readers

    def work(self) -> Iterator[list[Output]]:
        windows = self._windows
        firsts = {number: windows.first_step(number) for number in self._shards}
        while None not in firsts.values():
            evaluations = {
                number: max(shard.done, Evaluation(firsts[number] or 0, "")).following(self._config)
                for number, shard in self._shards.items()
            }
            evaluation = min(evaluations.values())
            due = [number for number in evaluations if evaluations[number] == evaluation]
            if not windows.advance(evaluation.step, due):
                return
            windows.evaluate(
                evaluation.monitor, filled := [number for number in due if windows.can_fill(evaluation, number)]
            )
            for number in due:
                self._shards[number].done = evaluation
                yield self._shards[number].sketch() if number in filled else []

    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        offsets = self._windows.restart_points({number: shard.done for number, shard in self._shards.items()})
        return {
            number: Block(Checkpoint(offsets[number], *shard.done, list(shard.reports.values())))
            for number, shard in self._shards.items()
        }


class _Shard:
    def __init__(self, config: Config, saved: Checkpoint, number: int, windows: ShardWindows) -> None:
        self._config = config
        self._number = number
        self._planners: dict[str, Planner] = {}
        self._sketchers: dict[str, WindowSketcher] = {}
        self._kept = windows.kept
        self.done = Evaluation.of(saved)
        reports = {report.monitor: report for report in saved.reports}
        self.reports = {monitor.name: reports.get(monitor.name, Report(monitor.name)) for monitor in config.correlation}

    def sketch(self) -> list[Output]:
        step, name = self.done
        window = self._kept[name].window
        if name not in self._planners:
            settings = monitor_named(self._config, name).settings
            self._planners[name] = Planner(settings, window, self._config.kafka.shards, local=False)
        method = self._planners[name].choose().method
        arrays: dict[str, Array] = {}
        current = 0
        if self._planners[name].signs:
            if name not in self._sketchers:
                self._sketchers[name] = WindowSketcher(window)
            signatures, columns, current = self._sketchers[name].sign()
            arrays = {"slots": self._kept[name].selection.slots[columns].astype(np.int32), "signatures": signatures}
        else:
            self._sketchers.pop(name, None)
        self.reports[name] = self._report(name, method)
        # With dozens of grids, nearly every signature has a cell in every partition.
        block = Block(CellsHeader(name, step, method, current), arrays, self._number)
        return block_outputs(CELLS, range(self._config.kafka.partitions), block)

    def _report(self, name: str, method: str) -> Report:
        window, selection = self._kept[name].window, self._kept[name].selection
        named = selection.slots >= 0
        figures: dict[str, float] = {"series": int(named.sum())}
        notes = {"method": method}
        for status, (kind, _) in SITTING_OUT.items():
            label = f"series_{kind}"
            columns = np.flatnonzero(named & (window.status == status))
            figures[label] = len(columns)
            notes[label] = ", ".join(repr(selection.names[column]) for column in columns[:_EXAMPLES])
        figures["values_present"] = int(window.preparer.present.sum())
        figures["values_carried"] = int(window.preparer.carried.sum())
        figures["values_unusable"] = int(window.preparer.unusable.sum())
        return Report(name, figures, notes)
