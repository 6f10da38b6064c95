"""The normalizer as a stage: keeps the ticks of open steps, and writes each closed step to every shard."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from comove.base.arrays import Array, Flags
from comove.kernels.ticks import NEVER
from comove.tables.hours import CLOSED
from comove.tables.steps import SECOND, Ticks
from comove_services.config.pipeline import Config
from comove_services.decoding.parser import Parser
from comove_services.decoding.scalars import EARLY_1970
from comove_services.protocol.blocks import Assembler, Block
from comove_services.protocol.headers import BackfillHeader, Checkpoint, Progress, Report
from comove_services.protocol.messages import BACKFILL, DEAD_LETTERS, DeadLetter, Refusal, encode
from comove_services.protocol.stage import Assignment, Batch, Output, Parsed, Reader, Source, TickStage
from comove_services.stages.normalizer.streams import StreamRegistry
from comove_services.stages.normalizer.watermark import PartitionWatermark, Watermark
from comove_services.stages.normalizer.writer import Writer

# The rank of backfilled ticks, which have no lane.
_HISTORY = -1
# With more ticks than this in open steps, the partitions that are ahead wait.
_FULL_TICKS = 1_000_000


def parsers_for(config: Config, registry: StreamRegistry) -> dict[str, Parser]:
    return {name: Parser.of(config, name, registry.ids_of) for name in config.tick_formats}


class _TickReader(Reader):
    def __init__(self, stage: "NormalizerStage", lane: int, source: Source, offset: int, parser: Parser) -> None:
        super().__init__(source, offset)
        self.parser = parser
        self._lane = lane
        self.next_offset = offset
        self._stage = stage

    def take(self, batch: Batch) -> None:
        self._stage.totals["messages_total"] += len(batch.values)
        self._stage.take_parsed(self._lane, self.parser.parse(batch))
        self.next_offset = batch.offset(len(batch.values) - 1) + 1


class _BackfillReader(Reader):
    def __init__(self, stage: "NormalizerStage", offset: int) -> None:
        super().__init__(Source(BACKFILL, 0), offset)
        self.next_offset = offset
        self._stage = stage
        self._assembler = Assembler(BackfillHeader)

    def take(self, batch: Batch) -> None:
        for index, chunk in enumerate(batch.values):
            if block := self._assembler.add(chunk, batch.offset(index)):
                ids = np.array(self._stage.registry.ids_of(block.header.names))[block.arrays["streams"]]
                self._stage.take_history(Ticks.of(ids, block.arrays["times"], block.arrays["values"], _HISTORY))
                self.next_offset = batch.offset(index) + 1


class NormalizerStage(TickStage):
    readers: list[_TickReader | _BackfillReader]

    def __init__(self, config: Config, assignment: Assignment) -> None:
        saved = assignment.checkpoint(0)
        arrays = assignment.checkpoints[0].arrays if assignment.checkpoints else {}
        self._config = config
        self._progress = Progress.of(saved, config)
        self.registry = StreamRegistry(config, saved.state.get("names"), arrays.get("seen"))
        parsers = parsers_for(config, self.registry)
        self._tick_readers = [
            _TickReader(self, lane, source, assignment.offset(0, source, start), parsers[source.topic])
            for lane, (source, start) in enumerate(assignment.ticks.items())
        ]
        self._backfill = _BackfillReader(self, assignment.offset(0, Source(BACKFILL, 0)))
        self.readers = [*self._tick_readers, self._backfill]
        # Until it is known that no history is waiting, since that has to come first.
        self._backfilling = True
        # Topics and partitions may have come or gone, and a tick's rank is its lane.
        lanes = {source: PartitionWatermark() for source in assignment.ticks}
        held, unwritten = _unpack(arrays, "held"), _unpack(arrays, "open")
        ranks = unwritten.ranks.copy()
        for rank, (topic, partition, time, ended) in enumerate(saved.state.get("lanes", [])):
            source, own = Source(topic, partition), held.select(held.ranks == rank)
            own.ranks[:] = unwritten.ranks[ranks == rank] = list(lanes).index(source) if source in lanes else 0
            if source in lanes:
                lanes[source] = PartitionWatermark(time, own, ended)
        self._watermark = Watermark(config, list(lanes.values()), self._progress.open_from)
        self._writer = Writer(config, self.registry, self._progress, saved.step + 1, unwritten)
        self._written_until = NEVER
        self._letters: list[DeadLetter] = []
        self.totals: Counter[str] = saved.totals()
        self._notes = {key: note for report in saved.reports for key, note in report.notes.items()}
        self._steer()

    def ids_of(self, names: Sequence[str]) -> Sequence[int]:
        return self.registry.ids_of(names)

    def take_history(self, ticks: Ticks) -> None:
        progress, step = self._progress, self._config.step_ns
        self.totals["ticks_total"] += len(ticks.times)
        self._backfilling, self._written_until = True, NEVER
        usable = (ticks.times >= max(progress.history_step, progress.last_step + step)) & (ticks.streams >= 0)
        if len((ticks := self._only(ticks, usable, "skipped")).times):
            progress.history_step = int(ticks.times[-1]) // step * step
            progress.live_from = max(progress.live_from, progress.history_step + step)
            self._watermark.open_from = max(self._watermark.open_from, progress.live_from)
            self._writer.add(self._within_hours(ticks))

    def take_parsed(self, partition: int, parsed: Parsed) -> None:
        ticks = Ticks.of(parsed.streams, parsed.times, parsed.values, partition)
        self._letters += parsed.refused
        self.totals["ticks_total"] += len(ticks.times) + len(parsed.refused)
        if len(ticks.times) and (earliest := ticks.times.min()) < EARLY_1970.stop:
            ticks = self._without_wrong_unit(ticks, earliest)
        self._watermark.admit(partition, ticks, parsed.ends_replay)
        self._collect()

    def _without_wrong_unit(self, ticks: Ticks, earliest: int) -> Ticks:
        unit = self._config.tick_formats[self._tick_readers[ticks.ranks[0]].source.topic].time_unit
        # Data may also really come through 1970.
        if unit == "s" or earliest < EARLY_1970.start or NEVER < self._watermark.newest < EARLY_1970.stop:
            return ticks
        suspect = ticks.times < EARLY_1970.stop
        detail = f'read in {unit}, the time is in early 1970; set ticks.time_unit to its unit, such as "s"'
        self._set_aside(ticks.select(suspect), "time-unit", detail)
        return ticks.select(~suspect)

    def confirm_ends(self, ended: set[Source] | None, now: float) -> None:
        partitions = (
            None if ended is None else {n for n, reader in enumerate(self._tick_readers) if reader.source in ended}
        )
        if ended and self._backfill.source in ended:
            # A backfill is one transaction, so it has been read whole.
            self._backfilling, self._progress.history_step = False, NEVER
        self._collect(self._watermark.confirm(partitions, int(now * SECOND)))

    def _collect(self, regardless: int = NEVER) -> None:
        """Move what the watermark has judged into open steps or dead letters. Only then may more steps close."""
        watermark = self._watermark
        for ticks in watermark.refused:
            self._set_aside(ticks, "ahead", "it is more than max_jump ahead, and the ticks after it do not agree")
        for ticks in watermark.accepted:
            ticks = self._only(ticks, ticks.times >= max(self._progress.start, self._progress.live_from), "skipped")
            ticks = self._within_hours(ticks)
            if (late := ticks.times < watermark.open_from).any():
                self._set_aside(ticks.select(late), "late", f"its step had closed; lateness is {self._config.lateness}")
                ticks = ticks.select(~late)
            self._writer.add(ticks)
        watermark.accepted, watermark.refused = [], []
        watermark.close(regardless)

    def _only(self, ticks: Ticks, wanted: Flags, others: str) -> Ticks:
        """The others are counted. They are no fault of the sender's, so they are not dead letters."""
        if wanted.all():
            return ticks
        self.totals[f"ticks_{others}_total"] += len(wanted) - int(wanted.sum())
        return ticks.select(wanted)

    def _within_hours(self, ticks: Ticks) -> Ticks:
        hours = self._config.trading_hours
        return self._only(ticks, hours.sessions(ticks.times) != CLOSED, "outside_hours") if hours else ticks

    def _set_aside(self, ticks: Ticks, reason: Refusal, detail: str) -> None:
        for stream, time, value, partition in zip(*(column.tolist() for column in ticks[:4]), strict=True):
            reader = self._tick_readers[partition]
            payload = reader.parser.shown(self.registry.name_of(stream), time, value)
            place = self._config.topic(reader.source.topic), reader.source.partition
            self._letters.append(DeadLetter(reason, detail, *place, None, payload))

    def work(self) -> Iterator[list[Output]]:
        if self._letters:
            letters, self._letters = self._letters, []
            self.totals.update(f"ticks_{letter.reason.replace('-', '_')}_total" for letter in letters)
            self._notes |= {letter.reason: letter.detail for letter in letters}
            yield [Output(DEAD_LETTERS, 0, None, encode(letter)) for letter in letters]
        closed = self._progress.history_step if self._backfilling else self._watermark.open_from
        if closed > self._written_until:
            self._written_until = closed
            yield from self._writer.write(closed, [lane.held.streams for lane in self._watermark.lanes])
        self._writer.condense(slack=_FULL_TICKS // 4)
        self._steer()

    def _steer(self) -> None:
        for reader, ahead in zip(self._tick_readers, self._watermark.leaders(), strict=True):
            crowded = self._writer.count > (_FULL_TICKS // 2 if reader.full else _FULL_TICKS)
            reader.full = self._backfilling or (ahead and crowded)

    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        lanes, self._progress.open_from = self._watermark.lanes, self._watermark.open_from
        sources = [reader.source for reader in self._tick_readers]
        state = {
            "names": self.registry.names,
            "lanes": [(*source, lane.time, lane.replay_ended) for source, lane in zip(sources, lanes, strict=True)],
            "progress": msgspec.to_builtins(self._progress),
        }
        arrays = (
            {"seen": self.registry.seen}
            | _pack(self._writer.open, "open")
            | _pack([lane.held for lane in lanes], "held")
        )
        offsets = [(*reader.source, reader.next_offset) for reader in self.readers]
        return {0: Block(Checkpoint(offsets, self._writer.next_step - 1, "", [self._report()], state), arrays)}

    def _report(self) -> Report:
        watermark, strides = self._watermark, self.registry.seen[:, 1]
        figures: dict[str, float] = {**self.totals, "streams": len(self.registry), "ticks_open": self._writer.count}
        figures["ticks_held"] = sum(len(lane.held.times) for lane in watermark.lanes)
        notes = dict(self._notes, seldom="")
        if watermark.open_from > NEVER:
            figures["watermark_seconds"] = watermark.open_from / SECOND
        seldom = np.flatnonzero(strides > 1 + min(monitor.gap for monitor in self._config.monitors))
        figures["streams_seldom"] = len(seldom)
        if len(seldom):
            figures["seldom_stride_steps"] = float(np.median(strides[seldom]))
            notes["seldom"] = ", ".join(repr(self.registry.name_of(stream)) for stream in seldom[:5])
        return Report("", figures, notes)


def _pack(parts: list[Ticks], label: str) -> dict[str, Array]:
    return {f"{label}.{name}": column for name, column in Ticks.joined(parts)._asdict().items()}


def _unpack(arrays: dict[str, Array], label: str) -> Ticks:
    return Ticks(*(arrays[f"{label}.{name}"] for name in Ticks._fields)) if arrays else Ticks.joined([])
