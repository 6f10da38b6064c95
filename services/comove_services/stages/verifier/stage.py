"""The verifier as a stage: brings the windows to each evaluation, and has its partitions verify it."""

from collections.abc import Iterator
from functools import cache, partial

from comove.pairs.filters.exact import sums_fit
from comove.pairs.filters.proposal import Request
from comove.pairs.planner import Planner
from comove_services.config.pipeline import Config
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import Checkpoint
from comove_services.protocol.stage import Assignment, Output, Stage
from comove_services.stages.inputs.windows import Shards, monitor_named
from comove_services.stages.verifier.partition import Partition
from comove_services.stages.verifier.restored import by_tile


class VerifierStage(Stage):
    def __init__(self, config: Config, assignment: Assignment) -> None:
        self._config = config
        restored = {} if assignment.open_pairs is None else by_tile(assignment.open_pairs)
        self._partitions = {number: Partition(config, assignment, number, restored) for number in assignment.partitions}
        needs = {number: partition.shards for number, partition in self._partitions.items()}
        self._windows = Shards(config, assignment, needs, spreads=True)
        self._planners: dict[tuple[str, int], Planner] = {}
        self._is_audited = True
        self.readers = [*(partition.barrier for partition in self._partitions.values()), *self._windows.readers]

    def work(self) -> Iterator[list[Output]]:
        partitions, windows = self._partitions, self._windows
        for partition in partitions.values():
            yield from partition.retire()
        self._audit()
        if not self._config.correlation or None in map(windows.first_step, partitions):
            return
        # Steps are taken in while the candidates are still on their way.
        slowest = min(partition.barrier.done for partition in partitions.values())
        windows.advance(upcoming := slowest.following(self._config).step, partitions)
        if any(reader.received_through < upcoming for reader in windows.readers):
            return
        while evaluations := {
            number: each.barrier.evaluation for number, each in partitions.items() if each.barrier.ready
        }:
            # Partitions share windows, so one that a previous owner left behind catches up first.
            evaluation = min(evaluations.values())
            if any(each.barrier.done < evaluation for number, each in partitions.items() if number not in evaluations):
                return
            self._audit()
            due = [number for number in evaluations if evaluations[number] == evaluation]
            filled = [number for number in due if windows.can_fill(evaluation, number)]
            if not windows.advance(evaluation.step, filled):
                return
            windows.evaluate(evaluation.monitor, filled)
            plan = cache(partial(self._plan, evaluation.monitor, filled))
            for number in due:
                if number in filled:
                    yield from partitions[number].verify(windows.by_number, plan)
                else:
                    partitions[number].barrier.finish()
            self._is_audited = False

    def _plan(self, monitor: str, partitions: list[int]) -> Request:
        """One for all the tiles, so that they share each shard's cores. Any shard is a fair sample."""
        shard = min(self._partitions[partitions[0]].shards)
        if (monitor, shard) not in self._planners:
            window, shards = self._windows.by_number[shard].kept[monitor].window, self._config.kafka.shards
            settings = monitor_named(self._config, monitor).settings
            self._planners[monitor, shard] = Planner(settings, window, shards, role="verifier")
        request = self._planners[monitor, shard].choose()
        if request.cycle:
            return request
        return request._replace(sums=request.sums is not False and sums_fit(self._sums(), request.method))

    def _audit(self) -> None:
        """It comes after a window's alerts have gone out, and before the windows move on."""
        for partition in () if self._is_audited else self._partitions.values():
            partition.audit()
        self._is_audited = True

    def _sums(self) -> float:
        """How many running sums this replica would keep, if every tile did."""
        rows = [len(kept.window) for shard in self._windows.by_number.values() for kept in shard.kept.values()]
        lags, shards = sum(2 * monitor.max_lag + 1 for monitor in self._config.correlation), self._config.kafka.shards
        tile_count = sum(len(partition.tiles) for partition in self._partitions.values()) * lags
        return tile_count * max(rows, default=0) ** 2 * shards / (shards + 1)

    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        offsets = self._windows.restart_points({number: each.barrier.done for number, each in self._partitions.items()})
        return {number: partition.checkpoint(offsets[number]) for number, partition in self._partitions.items()}
