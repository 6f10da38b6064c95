"""The normalizer as a stage: keeps the ticks of open steps, and writes each closed step to every shard."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from comove.arrays import Array
from comove.kernels.ticks import NEVER
from comove.steps import NANOSECONDS, SECOND, Ticks, condensed, number_steps, on_grid
from comove_services.normalizer.clock import Clock, Lane
from comove_services.normalizer.parser import Parsed, Parser
from comove_services.normalizer.roster import Roster
from comove_services.runtime.blocks import Block
from comove_services.runtime.config import Config
from comove_services.runtime.messages import DEAD_LETTERS, STEPS, Checkpoint, DeadLetter, Refusal, Report, encode
from comove_services.runtime.stage import Assignment, Batch, Output, Reader, Source, Stage, block_outputs

_KEYFRAME_EVERY = 64
_BLOCK_STEPS, _BLOCK_VALUES = 256, 1 << 21
# With more ticks than this in open steps, the partitions that are ahead wait.
_FULL_TICKS = 1_000_000
# Read in a unit 1,000 times too small, the years from 2001 on fall here.
_EARLY_1970 = range(10**15, 10**16)


class _TickReader(Reader):
    def __init__(self, stage: "NormalizerStage", lane: int, source: Source, offset: int, parser: Parser) -> None:
        super().__init__(source, offset)
        self.parser = parser
        self._lane = lane
        self.next_offset = offset
        self._stage = stage

    def take(self, batch: Batch) -> None:
        self._stage.take_parsed(self._lane, self.parser.parse(batch))
        self.next_offset = batch.offset(len(batch.values) - 1) + 1


class NormalizerStage(Stage):
    readers: list[_TickReader]

    def __init__(self, config: Config, assignment: Assignment) -> None:
        saved = assignment.checkpoint(0)
        arrays = assignment.checkpoints[0].arrays if assignment.checkpoints else {}
        self._config = config
        self.roster = Roster(config, saved.state.get("names"), arrays.get("seen"))
        parsers = {
            name: Parser(config.topic(name), form, config.limits, self.roster.ids_of)
            for name, form in config.tick_formats.items()
        }
        self.readers = [
            _TickReader(self, lane, source, assignment.offset(0, source, start), parsers[source.topic])
            for lane, (source, start) in enumerate(assignment.ticks.items())
        ]
        held = _unpack(arrays, "held")
        lanes = [Lane(time, replay_ended=ended) for time, ended in saved.state.get("lanes", [])]
        lanes += [Lane() for _ in self.readers[len(lanes) :]]
        for partition, lane in enumerate(lanes):
            lane.held = held.select(held.ranks == partition)
        self._clock = Clock(config, lanes, saved.state.get("open_from", NEVER))
        self._open = [_unpack(arrays, "open")]
        self._open_count = self._condensed_count = len(self._open[0].times)
        self._written_until = NEVER
        self._next_step = saved.step + 1
        # A restored stage starts with a keyframe, which covers whoever had joined unannounced.
        self._last_keyframe = -_KEYFRAME_EVERY
        self._letters: list[DeadLetter] = []
        self._totals: Counter[str] = saved.totals()
        self._notes = {key: note for report in saved.reports for key, note in report.notes.items()}

    def take_parsed(self, partition: int, parsed: Parsed) -> None:
        ticks = Ticks.of(parsed.streams, parsed.times, parsed.values, partition)
        self._letters += parsed.refused
        self._totals["ticks_total"] += len(ticks.times) + len(parsed.refused)
        if len(ticks.times) and (earliest := ticks.times.min()) < _EARLY_1970.stop:
            ticks = self._without_wrong_unit(ticks, earliest)
        self._clock.admit(partition, ticks, parsed.ends_replay)
        self._collect()

    def _without_wrong_unit(self, ticks: Ticks, earliest: int) -> Ticks:
        unit = self._config.tick_formats[self.readers[ticks.ranks[0]].source.topic].time_unit
        # Data may also really come through 1970.
        if unit == "s" or earliest < _EARLY_1970.start or NEVER < self._clock.newest < _EARLY_1970.stop:
            return ticks
        suspect = ticks.times < _EARLY_1970.stop
        detail = f'read in {unit}, the time is in early 1970; set ticks.time_unit to its unit, such as "s"'
        self._set_aside(ticks.select(suspect), "time-unit", detail)
        return ticks.select(~suspect)

    def confirm_ends(self, ended: set[Source] | None, now: float) -> None:
        partitions = None if ended is None else {n for n, reader in enumerate(self.readers) if reader.source in ended}
        self._collect(self._clock.confirm(partitions, int(now * SECOND)))

    def _collect(self, regardless: int = NEVER) -> None:
        """Move what the clock has judged into open steps or dead letters. Only then may more steps close."""
        clock = self._clock
        for ticks in clock.refused:
            self._set_aside(ticks, "ahead", "it is more than max_jump ahead, and the ticks after it do not agree")
        for ticks in clock.accepted:
            if (late := ticks.times < clock.open_from).any():
                self._set_aside(ticks.select(late), "late", f"its step had closed; lateness is {self._config.lateness}")
                ticks = ticks.select(~late)
            self._open.append(ticks)
            self._open_count += len(ticks.times)
        clock.accepted, clock.refused = [], []
        clock.close(regardless)

    def _set_aside(self, ticks: Ticks, reason: Refusal, detail: str) -> None:
        for stream, time, value, partition in zip(*(column.tolist() for column in ticks[:4]), strict=True):
            reader = self.readers[partition]
            payload = reader.parser.shown(self.roster.name_of(stream), time, value)
            place = self._config.topic(reader.source.topic), reader.source.partition
            self._letters.append(DeadLetter(reason, detail, *place, None, payload))

    def work(self) -> Iterator[list[Output]]:
        if self._letters:
            letters, self._letters = self._letters, []
            self._totals.update(f"ticks_{letter.reason.replace('-', '_')}_total" for letter in letters)
            self._notes |= {letter.reason: letter.detail for letter in letters}
            yield [Output(DEAD_LETTERS, 0, None, encode(letter)) for letter in letters]
        if self._clock.open_from > self._written_until:
            yield from self._write_closed_steps()
        if self._open_count > 2 * self._condensed_count + _FULL_TICKS // 4 or len(self._open) > 4096:
            self._keep_open(condensed(Ticks.joined(self._open), self._config.step_ns, self._config.aggregate))
        for reader, ahead in zip(self.readers, self._clock.leaders(), strict=True):
            reader.full = ahead and self._open_count > (_FULL_TICKS // 2 if reader.full else _FULL_TICKS)

    def _keep_open(self, ticks: Ticks) -> None:
        self._open = [ticks]
        self._open_count = self._condensed_count = len(ticks.times)

    def _write_closed_steps(self) -> Iterator[list[Output]]:
        ticks, self._written_until = Ticks.joined(self._open), self._clock.open_from
        starts, rows = number_steps(ticks.times, self._config.step_ns)
        closed = int(np.searchsorted(starts, self._clock.open_from))
        height = max(1, min(_BLOCK_STEPS, _BLOCK_VALUES // max(1, self.roster.width)))
        if closed > height:
            order = np.argsort(rows, kind="stable")
            ticks, rows = ticks.select(order), rows[order]
        for top in range(0, closed, height):
            bottom = min(top + height, closed)
            now, later = (
                (slice(cut := np.searchsorted(rows, bottom)), slice(cut, None))
                if closed > height
                else (rows < bottom, rows >= bottom)
            )
            keyframe = self._next_step - self._last_keyframe >= _KEYFRAME_EVERY
            if keyframe:
                self._retire(ticks)
            values = on_grid(
                ticks.select(now), rows[now] - top, (bottom - top, self.roster.width), self._config.aggregate
            )
            ticks, rows = ticks.select(later), rows[later]
            self._keep_open(ticks)
            yield self._blocks(starts[top:bottom] // NANOSECONDS["ms"], values, keyframe)

    def _retire(self, waiting: Ticks) -> None:
        self._last_keyframe = self._next_step
        remembered = max(monitor.history for monitor in self._config.monitors)
        streams = np.concatenate([waiting.streams, *(lane.held.streams for lane in self._clock.lanes)])
        self.roster.retire(self._next_step - remembered - 1, streams)

    def _blocks(self, times: Array, values: Array, keyframe: bool) -> list[Output]:
        outputs, shards = [], self._config.kafka.shards
        for shard, names in enumerate(self.roster.names):
            arrays = {"times": times, "values": values[:, shard::shards][:, : len(names)]}
            outputs += block_outputs(
                STEPS, [shard], Block(self.roster.announce(shard, self._next_step, keyframe), arrays)
            )
        self.roster.record(self._next_step, values)
        self._next_step += len(times)
        return outputs

    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        lanes = self._clock.lanes
        state = {
            "names": self.roster.names,
            "lanes": [(lane.time, lane.replay_ended) for lane in lanes],
            "open_from": self._clock.open_from,
        }
        arrays = {"seen": self.roster.seen} | _pack(self._open, "open") | _pack([lane.held for lane in lanes], "held")
        offsets = [(*reader.source, reader.next_offset) for reader in self.readers]
        return {0: Block(Checkpoint(offsets, self._next_step - 1, "", [self._report()], state), arrays)}

    def _report(self) -> Report:
        clock, strides = self._clock, self.roster.seen[:, 1]
        figures: dict[str, float] = {**self._totals, "streams": len(self.roster), "ticks_open": self._open_count}
        figures["ticks_held"] = sum(len(lane.held.times) for lane in clock.lanes)
        notes = dict(self._notes, seldom="")
        if clock.open_from > NEVER:
            figures["watermark_seconds"] = clock.open_from / SECOND
        seldom = np.flatnonzero(strides > 1 + min(monitor.gap for monitor in self._config.monitors))
        figures["streams_seldom"] = len(seldom)
        if len(seldom):
            figures["seldom_stride_steps"] = float(np.median(strides[seldom]))
            notes["seldom"] = ", ".join(repr(self.roster.name_of(stream)) for stream in seldom[:5])
        return Report("", figures, notes)


def _pack(parts: list[Ticks], label: str) -> dict[str, Array]:
    return {f"{label}.{name}": column for name, column in Ticks.joined(parts)._asdict().items()}


def _unpack(arrays: dict[str, Array], label: str) -> Ticks:
    return Ticks(*(arrays[f"{label}.{name}"] for name in Ticks._fields)) if arrays else Ticks.joined([])
