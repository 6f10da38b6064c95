"""steps -> cells. Keeps each shard's windows, chooses how they are searched, and sends their signatures.

While a shard sends none, its messages say only that the verifier is to filter by itself. Those go out some windows
ahead, many in one message, so that a window need not wait for this service and the next.
"""

from collections.abc import Iterator

import numpy as np

from comove.base.arrays import Array
from comove.kernels.windows.moments import FRESH
from comove.pairs.filters.settings import Method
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
# A change of plan, or a monitor that is added, takes effect up to so much later.
_MOST_STEPS_AHEAD, _MOST_NANOSECONDS_AHEAD = 32, 32 * 10**9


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
            number: Block(Checkpoint(offsets[number], *shard.done, list(shard.reports.values()), {"sent": shard.sent}))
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
        self.sent = Evaluation(*saved.state.get("sent", self.done))
        reports = {report.monitor: report for report in saved.reports}
        self.reports = {monitor.name: reports.get(monitor.name, Report(monitor.name)) for monitor in config.correlation}

    def sketch(self) -> list[Output]:
        kept = self._kept[name := self.done.monitor]
        if name not in self._planners:
            settings = monitor_named(self._config, name).settings
            self._planners[name] = Planner(settings, kept.window, self._config.kafka.shards, role="sketcher")
        planner, outputs = self._planners[name], []
        method = planner.choose().method
        self.reports[name] = self._report(name, method)
        if not planner.signs:
            self._sketchers.pop(name, None)
        elif name not in self._sketchers:
            self._sketchers[name] = WindowSketcher(kept.window)
        if name in self._sketchers and self.sent < self.done:
            signatures, columns, current = self._sketchers[name].sign()
            arrays: dict[str, Array] = {
                "slots": kept.selection.slots[columns].astype(np.int32),
                "signatures": signatures,
            }
            outputs = self._send([self.done], method, current, arrays)
        if self.sent <= self.done and (unsigned := list(self._unsigned())):
            outputs += self._send(unsigned, "exact", 0, {})
        return outputs

    def _unsigned(self) -> Iterator[Evaluation]:
        """The next evaluations to send, for as long as their monitors are planned to need no signatures."""
        last = self.done.step + min(_MOST_STEPS_AHEAD, _MOST_NANOSECONDS_AHEAD // self._config.step_ns)
        upcoming = self.done if self.sent < self.done else self.done.following(self._config)
        while upcoming.step <= last and upcoming.monitor in self._planners.keys() - self._sketchers:
            yield upcoming
            upcoming = upcoming.following(self._config)

    def _send(self, windows: list[Evaluation], method: Method, current: int, arrays: dict[str, Array]) -> list[Output]:
        """With dozens of grids, nearly every signature has a cell in every partition."""
        self.sent = windows[-1]
        header = CellsHeader(windows[0].monitor, windows[0].step, method, current, [*windows[1:]])
        return block_outputs(CELLS, range(self._config.kafka.partitions), Block(header, arrays, self._number))

    def _report(self, name: str, method: str) -> Report:
        window, selection = self._kept[name].window, self._kept[name].selection
        absent = np.flatnonzero((selection.slots >= 0) & (window.status > FRESH))
        figures: dict[str, float] = {"series": len(selection.column_of)}
        notes = {"method": method}
        for status, (kind, _) in SITTING_OUT.items():
            label, columns = f"series_{kind}", absent[window.status[absent] == status] if len(absent) else absent
            figures[label] = len(columns)
            notes[label] = ", ".join([repr(selection.names[column]) for column in columns[:_EXAMPLES].tolist()])
        figures["values_present"], figures["values_carried"], figures["values_unusable"] = window.preparer.totals()
        return Report(name, figures, notes)
