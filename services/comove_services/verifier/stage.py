"""The verifier as a stage: brings the windows to each turn, and has its partitions verify it."""

from collections.abc import Iterator

from comove_services.runtime.blocks import Block
from comove_services.runtime.config import Config
from comove_services.runtime.headers import Checkpoint
from comove_services.runtime.stage import Assignment, Output, Stage
from comove_services.runtime.windows import Shards
from comove_services.verifier.partition import Partition


class VerifierStage(Stage):
    def __init__(self, config: Config, assignment: Assignment) -> None:
        self._config = config
        self._partitions = {number: Partition(config, assignment, number) for number in assignment.partitions}
        needs = {number: partition.shards for number, partition in self._partitions.items()}
        self._windows = Shards(config, assignment, needs, spreads=True)
        self.readers = [*(partition.gather for partition in self._partitions.values()), *self._windows.feeds]

    def work(self) -> Iterator[list[Output]]:
        partitions, windows = self._partitions, self._windows
        for partition in partitions.values():
            yield from partition.retire()
        self._audit()
        if not self._config.correlation or None in map(windows.first_step, partitions):
            return
        # Steps are taken in while the candidates are still on their way.
        slowest = min(partition.gather.done for partition in partitions.values())
        windows.advance(slowest.following(self._config).step, partitions)
        while turns := {number: each.gather.turn for number, each in partitions.items() if each.gather.ready}:
            # Partitions share windows, so one that a previous owner left behind catches up first.
            turn = min(turns.values())
            if any(each.gather.done < turn for number, each in partitions.items() if number not in turns):
                return
            self._audit()
            due = [number for number in turns if turns[number] == turn]
            filled = [number for number in due if windows.can_fill(turn, number)]
            if not windows.advance(turn.step, filled):
                return
            windows.evaluate(turn.monitor, filled)
            for number in due:
                if number in filled:
                    yield from partitions[number].verify(windows.by_number, self._sums())
                else:
                    partitions[number].gather.finish()

    def _audit(self) -> None:
        """It comes after a window's alerts have gone out, and before the windows move on."""
        for partition in self._partitions.values():
            partition.audit()

    def _sums(self) -> float:
        """How many running sums this replica would keep, if every tile did."""
        rows = [len(kept.window) for shard in self._windows.by_number.values() for kept in shard.kept.values()]
        lags, shards = sum(2 * monitor.max_lag + 1 for monitor in self._config.correlation), self._config.kafka.shards
        tile_count = sum(len(partition.tiles) for partition in self._partitions.values()) * lags
        return tile_count * max(rows, default=0) ** 2 * shards / (shards + 1)

    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        offsets = self._windows.restart_points({number: each.gather.done for number, each in self._partitions.items()})
        return {number: partition.checkpoint(offsets[number]) for number, partition in self._partitions.items()}
