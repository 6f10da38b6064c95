"""steps -> cells. Keeps each shard's windows, chooses how they are searched, and sends their signatures."""

from collections.abc import Iterator

import numpy as np

from comove.arrays import Array
from comove.kernels.moments import CONSTANT, HOLE
from comove.pairs.planner import Planner
from comove.pairs.sketch import WindowSketcher
from comove_services.runtime.blocks import Block
from comove_services.runtime.config import Config
from comove_services.runtime.messages import CELLS, STEPS, CellsHeader, Checkpoint, Report
from comove_services.runtime.stage import Assignment, Output, Source, Stage, block_outputs
from comove_services.runtime.windows import ShardWindows, Turn, monitor_named

_EXAMPLES = 3


class SketcherStage(Stage):
    def __init__(self, config: Config, assignment: Assignment) -> None:
        self._shards = {shard: _Shard(config, assignment, shard) for shard in assignment.partitions}
        self.readers = [shard.windows.feed for shard in self._shards.values()]

    def work(self) -> Iterator[list[Output]]:
        # Shards take turns, since a window is of no use downstream until all of them have sent it.
        while ready := [shard for shard in self._shards.values() if shard.windows.advance(shard.turn.step)]:
            for shard in ready:
                yield shard.sketch()

    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        return {number: Block(shard.checkpoint()) for number, shard in self._shards.items()}


class _Shard:
    def __init__(self, config: Config, assignment: Assignment, number: int) -> None:
        saved = assignment.checkpoint(number)
        self._config = config
        self._number = number
        self._done = Turn.of(saved)
        self._reports = {report.monitor: report for report in saved.reports}
        self._planners: dict[str, Planner] = {}
        self._sketchers: dict[str, WindowSketcher] = {}
        self.turn = self._done.following(config)
        self.windows = ShardWindows(config, number, assignment.offset(number, Source(STEPS, number)))

    def sketch(self) -> list[Output]:
        step, name = self.turn
        window = self.windows.windows[name]
        window.evaluate()
        if name not in self._planners:
            settings = monitor_named(self._config, name).settings
            self._planners[name] = Planner(settings, window, self._config.kafka.shards)
        method = self._planners[name].choose()
        arrays: dict[str, Array] = {}
        current = 0
        if self._planners[name].signs:
            if name not in self._sketchers:
                self._sketchers[name] = WindowSketcher(window)
            signatures, columns, current = self._sketchers[name].sign()
            arrays = {"slots": self.windows.selections[name].slots[columns].astype(np.int32), "signatures": signatures}
        else:
            self._sketchers.pop(name, None)
        self._reports[name] = self._report(name, method)
        self._done, self.turn = self.turn, self.turn.following(self._config)
        # With dozens of grids, nearly every signature has a cell in every partition.
        block = Block(CellsHeader(name, step, method, current), arrays, self._number)
        return block_outputs(CELLS, range(self._config.kafka.partitions), block)

    def _report(self, name: str, method: str) -> Report:
        window, selection = self.windows.windows[name], self.windows.selections[name]
        named = selection.slots >= 0
        figures: dict[str, float] = {"series": int(named.sum())}
        notes = {"method": method}
        for label, status in (("series_with_holes", HOLE), ("series_constant", CONSTANT)):
            columns = np.flatnonzero(named & (window.status == status))
            figures[label] = len(columns)
            notes[label] = ", ".join(repr(selection.names[column]) for column in columns[:_EXAMPLES])
        figures["values_present"] = int(window.preparer.present.sum())
        figures["values_carried"] = int(window.preparer.carried.sum())
        figures["values_unusable"] = int(window.preparer.unusable.sum())
        return Report(name, figures, notes)

    def checkpoint(self) -> Checkpoint:
        oldest = self._done.oldest_step(self._config)
        self.windows.feed.forget_before(oldest)
        return Checkpoint([self.windows.feed.restart_point(oldest)], *self._done, list(self._reports.values()))
