"""The tiles whose candidates, alerts and open pairs share a partition number."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import islice

import msgspec
import numpy as np

from comove.clusters.components import connected_components
from comove.pairs.filters.proposal import Request
from comove.windows.keys import from_keys, joined
from comove_services.config.monitors import Correlation
from comove_services.config.pipeline import Config
from comove_services.protocol import messages
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import LONGEST_LIVED, CandidatesHeader, Checkpoint, Report, Tally, TallyHeader
from comove_services.protocol.messages import BrokenPair, OpenPair, PairAlert, encode
from comove_services.protocol.partitioning import shard_of, tiles
from comove_services.protocol.stage import Assignment, Output, Source, block_outputs
from comove_services.stages.inputs.barrier import Barrier
from comove_services.stages.inputs.windows import ShardWindows, monitor_named
from comove_services.stages.verifier.drifts import Drifts
from comove_services.stages.verifier.restored import Restored
from comove_services.stages.verifier.spreads import ALERTS_PER_YIELD, Spreads
from comove_services.stages.verifier.tile import Tile

_OfPair = PairAlert | messages.SpreadAlert | messages.DriftAlert | messages.WatchPoint
# In windows. A pair that one event made lasts for about one.
_LONG_LIVED = 3


class Partition:
    """It takes its own tiles out of `restored`."""

    def __init__(
        self, config: Config, assignment: Assignment, number: int, restored: dict[int, dict[str, Restored]]
    ) -> None:
        kafka, saved = config.kafka, assignment.checkpoint(number)
        self._config = config
        self._number = number
        self.tiles = dict(islice(enumerate(tiles(kafka.shards)), number, None, kafka.partitions))
        self.shards = {shard for tile in self.tiles.values() for shard in tile if config.correlation}
        self.barrier = Barrier(assignment, Source(messages.CANDIDATES, number), CandidatesHeader, kafka.partitions)
        self._drifts = Drifts(config, saved.state.get("drifts", []))
        self._spreads = Spreads(config, assignment, number)
        self._followed: dict[str, dict[int, Tile]] = {}
        self._figures = {monitor.name: saved.totals(monitor.name) for monitor in config.correlation}
        # Of the window in hand, of which part may have been committed.
        self._tally = msgspec.convert(saved.state.get("tally", {}), Tally)
        self._time: int = saved.state.get("time", 0)
        self._clusters: dict[str, list[list[str]]] = {}
        self._restored = {
            (name, index): pairs for index in self.tiles for name, pairs in restored.pop(index, {}).items()
        }
        self._retiring = [place for place in self._restored if place[0] not in self._figures]
        for (monitor, _), pairs in self._restored.items():
            if monitor in self._figures:
                self._figures[monitor]["open_pairs"] += len(pairs.keys)
        self._strays = 0 if assignment.open_pairs is None else assignment.open_pairs.strays[number]

    def retire(self) -> Iterator[list[Output]]:
        """Break the open pairs of monitors that the config no longer has."""
        while self._retiring:
            monitor, _ = place = self._retiring[-1]
            some, rest = self._restored.pop(place).split(ALERTS_PER_YIELD)
            if len(rest.keys):
                self._restored[place] = rest
            else:
                self._retiring.pop()
            outputs: list[Output] = []
            for a, b, since in some:
                event = "pair.broken", monitor, self._time, a, b
                alert = PairAlert(messages.alert_id(*event), *event, None, False, "retired", None, since)  # type: ignore[arg-type]
                outputs += self._outputs(alert, live=True)
            yield outputs

    def _tiles_of(self, monitor: Correlation, shards: dict[int, ShardWindows]) -> dict[int, Tile]:
        if monitor.name not in self._followed:
            watched = defaultdict(list)
            for pair in dict.fromkeys(monitor.watch):
                watched[tuple(sorted(shard_of(name, self._config.kafka.shards) for name in pair))].append(pair)
            followed = self._followed[monitor.name] = {}
            for index, (a, b) in self.tiles.items():
                followed[index] = Tile(monitor, shards[a], shards[b], watched[a, b])
                if restored := self._restored.pop((monitor.name, index), None):
                    strays = followed[index].restore(restored)
                    self._figures[monitor.name]["open_pairs"] -= strays
                    self._strays += strays
        return self._followed[monitor.name]

    def verify(self, shards: dict[int, ShardWindows], plan: Callable[[], Request]) -> Iterator[list[Output]]:
        """`plan` is for the tiles that no sketch has covered.

        A burst is yielded in parts before the window counts as done. That is safe: a stage that repeats the window
        finds those pairs already open or closed, and is silent.
        """
        (step, name), parts = self.barrier.evaluation, self.barrier.parts()
        monitor, figures = monitor_named(self._config, name), self._figures[name]
        time, live = shards[min(self.shards)].time, shards[min(self.shards)].live
        self._time = time
        # Grids of different shapes, as while a new threshold rolls out, would lose pairs between them.
        agreed = len({block.header.plan for block in parts}) == 1
        sketched = [agreed and method == "sketch" for method in parts[0].header.methods]
        followed = self._tiles_of(monitor, shards)
        for index, (left, right) in self.tiles.items():
            tile = followed[index]
            if sketched[left] and sketched[right]:
                proposed = [block.arrays["keys"][block.arrays["tiles"] == index] for block in parts if block.arrays]
                changes = tile.verify(Request("sketch"), joined(proposed), figures)
            else:
                changes = tile.verify(plan(), None, figures)
            alerts = tile.alerts(changes, time, initial=not figures["windows_total"])
            while some := list(islice(alerts, ALERTS_PER_YIELD)):
                self._count(some)
                yield [output for alert in some for output in self._outputs(alert, live)]
            if not monitor.spread:
                continue
            for spreads in self._spreads.update(name, index, shards[left], shards[right], tile.hysteresis.open):
                self._tally.counts = Counter(self._tally.counts) + Counter(alert.type for alert in spreads)
                yield [self._output(messages.PAIR_ALERTS, alert, encode(alert)) for alert in spreads if live]
        if self._tally.counts or name not in self._clusters:
            self._clusters[name] = self._connected(name, shards)
        points = [point for tile in followed.values() if monitor.watch for point in tile.watch(time)]
        if drifts := list(self._drifts.update(monitor, step, points)):
            self._tally.counts = Counter(self._tally.counts) + Counter(alert.type for alert in drifts)
            self._tally.drifted = [alert for alert in drifts if alert.type == "drift.diverged"]
        alerted = [self._output(messages.PAIR_ALERTS, alert, encode(alert)) for alert in drifts if live]
        header = TallyHeader(name, step, time, live, self._tally, figures["open_pairs"], self._clusters[name])
        figures.update(windows_total=1, alerts_total=live * sum(self._tally.counts.values()))
        self._tally = Tally()
        self.barrier.finish()
        yield (
            alerted
            + [self._output(messages.WATCH, point, encode(point)) for point in points]
            + block_outputs(messages.TALLIES, [messages.PAIR_TALLIES], Block(header, sender=self._number))
        )

    def _count(self, alerts: list[PairAlert]) -> None:
        tally = self._tally
        broken = [(alert.since, alert.a, alert.b) for alert in alerts if alert.since is not None]
        formed = len(alerts) - len(broken)
        self._figures[alerts[0].monitor]["open_pairs"] += formed - len(broken)
        tally.counts = Counter(tally.counts) + Counter({"pair.formed": formed, "pair.broken": len(broken)})
        self._count_streams(alerts)
        broken += map(msgspec.structs.astuple, tally.longest_lived)
        tally.longest_lived = [BrokenPair(*pair) for pair in heapq.nsmallest(LONGEST_LIVED, broken)]

    def _count_streams(self, alerts: list[PairAlert]) -> None:
        config, tally = self._config, self._tally
        old = alerts[0].ts - _LONG_LIVED * monitor_named(config, alerts[0].monitor).window * config.step_ns // 10**6
        formed = [alert for alert in alerts if alert.since is None and not alert.initial]
        broken = [alert for alert in alerts if alert.reason == "fell" and (alert.since or 0) <= old]
        for counts, pairs in ((tally.formed, formed), (tally.broken, broken)):
            for stream, count in Counter([pair.a for pair in pairs] + [pair.b for pair in pairs]).items():
                counts[stream] = counts.get(stream, 0) + count

    def _connected(self, monitor: str, shards: dict[int, ShardWindows]) -> list[list[str]]:
        """The clusters of its open pairs, which are all that a digest needs of them."""
        count, ends = self._config.kafka.shards, []
        for index, (left, right) in self.tiles.items():
            a, b = from_keys(self._followed[monitor][index].hysteresis.open)
            ends.append((a * count + left, b * count + right))
        roots = connected_components(joined([a for a, _ in ends]), joined([b for _, b in ends]))
        members = np.flatnonzero(np.bincount(roots)[roots] > 1)
        names = {shard: shards[shard].kept[monitor].selection.names for shard in self.shards}
        clusters = defaultdict(list)
        for member, root in zip(members.tolist(), roots[members].tolist(), strict=True):
            clusters[root].append(str(names[member % count][member // count]))
        return list(clusters.values())

    def audit(self) -> None:
        for monitor, followed in self._followed.items():
            for tile in followed.values():
                tile.audit(self._figures[monitor])

    def _output(self, topic: str, pair: _OfPair, value: bytes) -> Output:
        return Output(topic, self._number, encode((pair.monitor, pair.a, pair.b)), value)

    def _outputs(self, alert: PairAlert, live: bool) -> tuple[Output, ...]:
        key, state = encode((alert.monitor, alert.a, alert.b)), None
        if alert.reason is None and alert.correlation is not None:
            pair = alert.monitor, alert.ts, alert.a, alert.b, alert.correlation, alert.lag
            state = encode(OpenPair(messages.PAIR_VERSION, *pair))
        stored = Output(messages.PAIRS, self._number, key, state)
        return (Output(messages.PAIR_ALERTS, self._number, key, encode(alert)), stored) if live else (stored,)

    def checkpoint(self, offsets: list[tuple[str, int, int]]) -> Block[Checkpoint]:
        reports = [Report(name, _with_recall(figures)) for name, figures in self._figures.items()]
        reports.append(Report("", {"stray_messages_total": self._strays}))
        state = {"tally": msgspec.to_builtins(self._tally), "time": self._time, "drifts": self._drifts.snapshot()}
        header = Checkpoint([self.barrier.restart_point(), *offsets], *self.barrier.done, reports, state)
        return Block(header, self._spreads.arrays())


def _with_recall(figures: Counter[str]) -> dict[str, float]:
    audited = figures["audit_pairs_total"]
    return {**figures, "audit_recall": figures["audit_found_total"] / audited} if audited else dict(figures)
