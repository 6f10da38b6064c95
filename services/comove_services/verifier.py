"""candidates and steps -> alerts and pairs. Checks candidates against the raw windows, and follows open pairs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec
import numpy as np

from comove.arrays import Ints
from comove.errors import InputError
from comove.pairs.audit import Audit, audit_due
from comove.pairs.keys import Proposal, from_keys, joined, lower_first, to_keys
from comove.pairs.product import sums_fit
from comove.pairs.settings import Method
from comove.pairs.sweep import Sweep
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
                yield from partition.verify(self._shards, self._sums())

    def _sums(self) -> float:
        """How many running sums this replica would keep, if every tile did."""
        rows = [len(window) for shard in self._shards.values() for window in shard.windows.values()]
        lags, shards = sum(2 * monitor.max_lag + 1 for monitor in self._config.correlation), self._config.kafka.shards
        tile_count = sum(len(partition.tiles) for partition in self._partitions) * lags
        return tile_count * max(rows, default=0) ** 2 * shards / (shards + 1)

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
        self._sweep: Sweep | None = None
        self.tracker = Tracker(monitor.settings, *self._windows)
        if opened:
            sides = [{name: column for column, name in enumerate(side.names)} for side in (self._left, self._right)]
            try:
                columns = np.array([(sides[0][a], sides[1][b]) for a, b in opened])
            except KeyError as error:
                raise InputError(f"the pairs topic has stream {error}, which steps has not; use a new prefix") from None
            self.tracker.open = np.sort(self._keys(*columns.T))

    def _keys(self, a: Ints, b: Ints) -> Ints:
        return lower_first(to_keys(a, b)) if self._left is self._right else to_keys(a, b)

    def update(self, method: Method, proposed: Ints, room: bool, figures: Counter[str]) -> Changes:
        """`proposed` are the keys of slots that a sketch found. Any other method searches the whole tile."""
        settings = self._monitor.settings
        if method == "sketch":
            self._sweep = None
            a, b = from_keys(proposed)
            proposal = Proposal(self._keys(self._left.columns[a], self._right.columns[b]))
        else:
            if self._sweep is None or self._sweep.method != method:
                self._sweep = Sweep(settings, method, *self._windows, tracking=True)
            proposal = self._sweep.propose(room)
        changes = self.tracker.update(proposal.keys, method, proposal.settled)
        figures["candidates_total"] += len(proposal.keys)
        if method == "sketch" and audit_due(settings, self._windows[0].next_step - 1):
            audit = Audit()
            audit.check(settings, *self._windows, self.tracker.open)
            figures.update(audit_pairs_total=audit.pairs, audit_found_total=audit.found)
        return changes

    def alerts(self, changes: Changes, time: int, initial: bool) -> Iterator[PairAlert]:
        name = self._monitor.name
        groups: list[tuple[messages.PairAlertType, messages.BreakReason | None, Ints, Sequence[float | None]]] = [
            ("pair.broken", "sat-out", changes.sat_out, [None] * len(changes.sat_out)),
            ("pair.broken", "fell", changes.fell, changes.fell_r.round(9).tolist()),
            ("pair.formed", None, changes.formed, changes.formed_r.round(9).tolist()),
        ]
        for kind, reason, keys, correlations in groups:
            has_lag = self._monitor.max_lag and reason != "sat-out"
            lags = self.tracker.lags(keys).tolist() if has_lag else [None] * len(keys)
            sides = (side.tolist() for side in from_keys(keys))
            for left, right, r, lag in zip(*sides, correlations, lags, strict=True):
                a, b = str(self._left.names[left]), str(self._right.names[right])
                if b < a:
                    a, b, lag = b, a, lag and -lag
                yield PairAlert(
                    messages.alert_id(kind, name, time, a, b), kind, name, time, a, b, r, initial, reason, lag
                )


def _method_for(left: Method, right: Method, grids_agree: bool) -> Method:
    """For a tile, given its shards'. A bound is tight, and so cheap, if either side is smooth."""
    if left == right == "sketch" and grids_agree:
        return "sketch"
    preferred: tuple[Method, ...] = ("dft", "dwt", "dense")
    return next((method for method in preferred if method in (left, right)), "exact")


def _with_recall(figures: Counter[str]) -> dict[str, float]:
    audited = figures["audit_pairs_total"]
    return {**figures, "audit_recall": figures["audit_found_total"] / audited} if audited else dict(figures)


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

    def verify(self, shards: dict[int, ShardWindows], sums: float) -> Iterator[list[Output]]:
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
            method = _method_for(parts[0].header.methods[left], parts[0].header.methods[right], agreed)
            proposed = [block.arrays["keys"][block.arrays["tiles"] == index] for block in parts if block.arrays]
            changes = tile.update(method, joined(proposed), sums_fit(sums, method), figures)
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
                OpenPair(
                    messages.FORMAT_VERSION, alert.monitor, alert.ts, alert.a, alert.b, alert.correlation, alert.lag
                )
            )
        told = Output(messages.PAIR_ALERTS, self.number, key, encode(alert))
        return told, Output(messages.PAIRS, self.number, key, state)

    def checkpoint(self, shards: dict[int, ShardWindows]) -> Checkpoint:
        done: Turn = self.gather.done
        offsets = [shards[shard].feed.restart_point(done.oldest_step(self._config)) for shard in sorted(self.shards)]
        reports = [Report(name, _with_recall(figures)) for name, figures in self._figures.items()]
        return Checkpoint([self.gather.restart_point(), *offsets], *done, reports)
