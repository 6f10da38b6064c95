"""candidates and steps -> alerts and pairs. Checks candidates against the raw windows, and follows open pairs."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import msgspec
import numpy as np

from comove.arrays import Ints
from comove.errors import InputError
from comove.pairs.keys import from_keys, joined, to_keys
from comove.pairs.product import ProductScan, sums_fit
from comove.pairs.settings import Method
from comove.pairs.tracker import Changes, Tracker
from comove_services.runtime import messages
from comove_services.runtime.blocks import Block
from comove_services.runtime.config import Config, Correlation
from comove_services.runtime.gather import Gather
from comove_services.runtime.messages import CandidatesHeader, Checkpoint, OpenPair, PairAlert, Report, encode
from comove_services.runtime.stage import Assignment, Output, Source, Stage
from comove_services.runtime.windows import ShardWindows, Turn, monitor_named, shard_of, tiles
from comove_services.spreads import Spreads

_ALERTS_PER_YIELD = 5000


class VerifierStage(Stage):
    def __init__(self, config: Config, assignment: Assignment) -> None:
        self._config = config
        self._partitions = [_Partition(config, assignment, number) for number in assignment.partitions]
        offsets = defaultdict(list)
        for partition in self._partitions:
            for shard in partition.shards:
                offsets[shard].append(assignment.offset(partition.number, Source(messages.STEPS, shard)))
        self._shards = {
            shard: ShardWindows(config, shard, min(found), spreads=True) for shard, found in offsets.items()
        }
        self.readers = [partition.gather for partition in self._partitions] + [s.feed for s in self._shards.values()]

    def work(self) -> Iterator[list[Output]]:
        while True:
            # Partitions share windows, so one that a previous owner left behind catches up first.
            turn = min(partition.gather.turn for partition in self._partitions)
            due = [partition for partition in self._partitions if partition.gather.turn == turn]
            shards = [self._shards[shard] for shard in set().union(*(partition.shards for partition in due))]
            reached = [shard.advance(turn.step) for shard in shards]
            if not all(reached) or not all(partition.gather.ready for partition in due):
                return
            for shard in shards:
                shard.windows[turn.monitor].evaluate()
            for partition in due:
                yield from partition.verify(self._shards, self._sums_fit())

    def _sums_fit(self) -> bool:
        rows = [len(window) for shard in self._shards.values() for window in shard.windows.values()]
        tile_count = sum(len(partition.tiles) for partition in self._partitions) * len(self._config.correlation)
        return sums_fit(
            tile_count * max(rows, default=0) ** 2 * self._config.kafka.shards / (self._config.kafka.shards + 1)
        )

    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        slowest = min(partition.gather.done for partition in self._partitions)
        for shard in self._shards.values():
            shard.feed.forget_before(slowest.oldest_step(self._config))
        return {
            partition.number: Block(partition.checkpoint(self._shards), partition.spreads.arrays())
            for partition in self._partitions
        }


class _Tile:
    """One monitor's pairs between two shards."""

    def __init__(
        self, monitor: Correlation, left: ShardWindows, right: ShardWindows, opened: list[tuple[str, str]]
    ) -> None:
        self._monitor = monitor
        self._windows = left.windows[monitor.name], right.windows[monitor.name]
        self._left, self._right = left.selections[monitor.name], right.selections[monitor.name]
        self._scan: ProductScan | None = None
        self.tracker = Tracker(monitor.settings, *self._windows)
        if opened:
            sides = [{name: column for column, name in enumerate(side.names)} for side in (self._left, self._right)]
            try:
                columns = np.array([(sides[0][a], sides[1][b]) for a, b in opened])
            except KeyError as error:
                raise InputError(f"the pairs topic has stream {error}, which steps has not; use a new prefix") from None
            self.tracker.open = np.sort(self._keys(*columns.T))

    def _keys(self, a: Ints, b: Ints) -> Ints:
        return to_keys(np.minimum(a, b), np.maximum(a, b)) if self._left is self._right else to_keys(a, b)

    def update(self, proposed: Ints | None, keep_sums: bool) -> tuple[int, Changes]:
        """`proposed` are keys of slots, or None for the whole tile. Also gives the number of candidates."""
        method: Method = "exact" if proposed is None else "sketch"
        if proposed is None:
            self._scan = self._scan or ProductScan(self._monitor.settings, *self._windows)
            candidates = self._scan.propose(keep_sums).keys
        else:
            self._scan = None
            a, b = from_keys(proposed)
            candidates = self._keys(self._left.columns[a], self._right.columns[b])
        return len(candidates), self.tracker.update(candidates, method)

    def alerts(self, changes: Changes, time: int, initial: bool) -> Iterator[PairAlert]:
        name = self._monitor.name
        for kind, reason, keys, correlations in (
            ("pair.broken", "sat-out", changes.sat_out, [None] * len(changes.sat_out)),
            ("pair.broken", "fell", changes.fell, changes.fell_r.round(9).tolist()),
            ("pair.formed", None, changes.formed, changes.formed_r.round(9).tolist()),
        ):
            for left, right, r in zip(*(side.tolist() for side in from_keys(keys)), correlations, strict=True):
                a, b = sorted((str(self._left.names[left]), str(self._right.names[right])))
                yield PairAlert(messages.alert_id(kind, name, time, a, b), kind, name, time, a, b, r, initial, reason)  # type: ignore[arg-type]


class _Partition:
    """The tiles whose candidates, alerts and open pairs share a partition number."""

    def __init__(self, config: Config, assignment: Assignment, number: int) -> None:
        kafka, saved = config.kafka, assignment.checkpoint(number)
        self._config = config
        self.number = number
        self.tiles = dict(islice(enumerate(tiles(kafka.shards)), number, None, kafka.partitions))
        self.shards = {shard for tile in self.tiles.values() for shard in tile}
        self.gather = Gather(
            config, assignment, Source(messages.CANDIDATES, number), CandidatesHeader, kafka.partitions
        )
        self.spreads = Spreads(config, assignment, number)
        self._followed: dict[tuple[str, int], _Tile] = {}
        self._figures = {monitor.name: saved.totals(monitor.name) for monitor in config.correlation}
        self._restored: dict[tuple[str, int, int], list[tuple[str, str]]] = defaultdict(list)
        for key in assignment.open_pairs.pop(number, ()):
            monitor, *names = msgspec.json.decode(key)
            (left, a), (right, b) = sorted((shard_of(name, kafka.shards), name) for name in names)
            self._restored[monitor, left, right].append((a, b))
            self._figures[monitor]["open_pairs"] += 1

    def verify(self, shards: dict[int, ShardWindows], keep_sums: bool) -> Iterator[list[Output]]:
        """A burst is yielded in parts before the window counts as done.

        That is safe: a stage that repeats the window finds those pairs already open or closed, and is silent.
        """
        turn, parts = self.gather.turn, self.gather.parts()
        monitor, figures = monitor_named(self._config, turn.monitor), self._figures[turn.monitor]
        initial = turn.step == monitor.settings.first_evaluation
        # Grids of different shapes, as while a new threshold rolls out, would lose pairs between them.
        agreed = len({block.header.plan for block in parts}) == 1
        for index, (left, right) in self.tiles.items():
            if (turn.monitor, index) not in self._followed:
                opened = self._restored.pop((turn.monitor, left, right), [])
                self._followed[turn.monitor, index] = _Tile(monitor, shards[left], shards[right], opened)
            tile = self._followed[turn.monitor, index]
            sketched = agreed and not {left, right} & set(parts[0].header.unsketched)
            proposed = [block.arrays["keys"][block.arrays["tiles"] == index] for block in parts if block.arrays]
            candidates, changes = tile.update(joined(proposed) if sketched else None, keep_sums)
            figures["candidates_total"] += candidates
            alerts = tile.alerts(changes, shards[left].time, initial)
            while some := list(islice(alerts, _ALERTS_PER_YIELD)):
                figures["alerts_total"] += len(some)
                figures["open_pairs"] += sum(1 if alert.reason is None else -1 for alert in some)
                yield [output for alert in some for output in self._outputs(alert)]
            for outputs in self.spreads.update(turn.monitor, index, shards[left], shards[right], tile.tracker.open):
                figures["alerts_total"] += len(outputs)
                yield outputs
        self.gather.finish()
        yield []

    def _outputs(self, alert: PairAlert) -> tuple[Output, Output]:
        key, state = encode((alert.monitor, alert.a, alert.b)), None
        if alert.reason is None and alert.correlation is not None:
            state = encode(
                OpenPair(messages.FORMAT_VERSION, alert.monitor, alert.ts, alert.a, alert.b, alert.correlation)
            )
        return Output(messages.PAIR_ALERTS, self.number, key, encode(alert)), Output(
            messages.PAIRS, self.number, key, state
        )

    def checkpoint(self, shards: dict[int, ShardWindows]) -> Checkpoint:
        done: Turn = self.gather.done
        offsets = [shards[shard].feed.restart_point(done.oldest_step(self._config)) for shard in sorted(self.shards)]
        reports = [Report(name, dict(figures)) for name, figures in self._figures.items()]
        return Checkpoint([self.gather.restart_point(), *offsets], *done, reports)
