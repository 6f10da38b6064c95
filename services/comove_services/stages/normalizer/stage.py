"""The half of a normalizer that one replica works at: it keeps open steps, and writes closed ones to every shard."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
import numpy as np

from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.units import SECOND
from comove.kernels.ticks import NEVER
from comove.tables.hours import CLOSED
from comove.tables.steps import Ticks
from comove_services.config.pipeline import Config
from comove_services.config.ticks import TickFormat
from comove_services.decoding.parser import flat_spelling
from comove_services.decoding.scalars import EARLY_1970
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import Checkpoint, ColumnsHeader, Progress, Report
from comove_services.protocol.messages import BACKFILL, COLUMNS, DEAD_LETTERS, DeadLetter, Refusal, encode
from comove_services.protocol.partitioning import share_of
from comove_services.protocol.stage import Assignment, Output, Parsed, Source, TickStage
from comove_services.stages.normalizer.clocks import PartitionTime
from comove_services.stages.normalizer.readers import HISTORY, BackfillReader, ColumnsReader
from comove_services.stages.normalizer.streams import StreamRegistry
from comove_services.stages.normalizer.vitals import Vitals
from comove_services.stages.normalizer.watermark import Learnt, Watermark
from comove_services.stages.normalizer.writer import Writer

# With more ticks than this in open steps, the partitions that are ahead wait.
_FULL_TICKS = 1_000_000
_REPORT_SILENCE_EVERY = 10 * SECOND


class NormalizerStage(TickStage):
    def __init__(self, config: Config, assignment: Assignment) -> None:
        saved = assignment.checkpoint(0)
        arrays = assignment.checkpoints[0].arrays if assignment.checkpoints else {}
        self._config = config
        self._progress = Progress.of(saved, config)
        self._vitals = msgspec.convert(saved.state.get("vitals", {}), Vitals)
        self.registry = registry = StreamRegistry(config, saved.state.get("names"), arrays.get("seen"))
        self.decoded = {source: assignment.offset(0, source) for source in assignment.ticks}
        self._first_offsets = saved.state.get("first_offsets", [])
        # A tick's rank is its partition's place here.
        self._sources = list(assignment.ticks)
        self._shares = [
            ColumnsReader(share, assignment.offset(0, Source(COLUMNS, share)), taken, registry, self._take_columns)
            for share, taken in enumerate(saved.state.get("taken", [0] * config.kafka.partitions))
        ]
        self._backfill = BackfillReader(assignment.offset(0, Source(BACKFILL, 0)), registry, self.take_history)
        self.readers = [*self._shares, self._backfill]
        # Until it is known that no history is waiting, since that has to come first.
        self._backfilling = True
        # A backfill's last step stays open for live ticks, unless it is a whole bar, stamped at its start.
        self._history_is_bars = True
        self._letters: list[DeadLetter] = []
        self.totals: Counter[str] = saved.totals()
        self._notes = {key: note for report in saved.reports for key, note in report.notes.items()}
        self._now = self._reported_silence = 0
        # The feed's time when the last step closed, which in a silence runs ahead of its ticks.
        self._closed_at = NEVER
        self._restore(saved, arrays, self._sources)
        self._steer()

    def _restore(self, saved: Checkpoint, arrays: dict[str, Array], sources: list[Source]) -> None:
        # Topics and partitions may have come or gone.
        partitions, ranks = [PartitionTime() for _ in sources], []
        for topic, number, newest, ended in saved.state.get("lanes", []):
            ranks.append(sources.index(source) if (source := Source(topic, number)) in sources else 0)
            if source in sources:
                partitions[ranks[-1]] = PartitionTime(newest, ended)
        moved = np.array([*ranks, HISTORY], np.int32)
        learnt = msgspec.convert(saved.state.get("watermark", {}), Learnt)
        latest, origins = arrays.get("latest", np.empty(0, np.int64)), arrays.get("origins", np.empty(0, np.int32))
        self._watermark = Watermark(self._config, partitions, learnt, latest, moved[origins])
        ticks, held = (_unpack(arrays, label) for label in ("open", "held"))
        self._writer = Writer(
            self._config, self.registry, self._progress, saved.step + 1, ticks._replace(ranks=moved[ticks.ranks])
        )
        self._watermark.note_steps(ticks.times)
        # Format 1 held some ticks back, to vote on their times.
        for rank in np.unique(held.ranks).tolist():
            own = held.select(held.ranks == rank)
            self._admit(ranks[rank], own._replace(ranks=moved[own.ranks]))

    def ids_of(self, names: Sequence[str]) -> Sequence[int]:
        return self.registry.ids_of(names)

    def take_history(self, ticks: Ticks) -> None:
        progress, grid = self._progress, self._progress.grid(self._config)
        self.totals["ticks_total"] += len(ticks.times)
        self._backfilling = True
        usable = (ticks.times >= max(progress.history_step, self._writer.open_from)) & (ticks.streams >= 0)
        if len((ticks := self._only(ticks, usable, "skipped")).times):
            numbers = grid.numbers(ticks.times)
            self._history_is_bars &= np.array_equal(grid.starts(numbers), ticks.times)
            progress.history_step, end = grid.starts(numbers[-1] + np.arange(2)).tolist()
            progress.live_from = max(progress.live_from, end)
            progress.history_end = max(progress.history_end, int(ticks.times[-1]))
            self._writer.open.add(self._within_hours(ticks))

    def take_parsed(self, partition: int, parsed: Parsed) -> None:
        # These two take no memory until a step closes.
        ranks, weights = np.broadcast_to(np.array([[partition], [1]], np.int32), (2, len(parsed.times)))
        ticks = Ticks(parsed.streams, parsed.times, parsed.values, ranks, weights)
        self.totals["ticks_total"] += len(ticks.times)
        if len(ticks.times) and (earliest := ticks.times.min()) < EARLY_1970.stop:
            ticks = self._without_wrong_unit(ticks, earliest)
        self._watermark.partitions[partition].replay_ended = parsed.ends_replay
        if len(ticks.times):
            self._vitals.last_tick = self._now
            self._admit(partition, ticks)

    def _take_columns(self, share: ColumnsReader, block: Block[ColumnsHeader]) -> None:
        header, arrays = block.header, block.arrays
        if (source := Source(header.topic, header.partition)) in self.decoded:
            self.decoded[source] = header.end
        elif source not in self._sources:  # A replica with another config decoded it.
            self._sources.append(source)
            self._watermark.partitions.append(PartitionTime())
        self.totals["messages_total"] += header.messages
        self.totals["ticks_total"] += sum(header.refused.values())
        self._count_letters(header.refused, header.details)
        if header.messages:
            columns = self._registered(source, share, **arrays) if arrays else Ticks.joined([])[:3]
            self.take_parsed(self._sources.index(source), Parsed(*columns, [], header.ends_replay))

    def _registered(
        self, source: Source, share: ColumnsReader, streams: Array, times: Ints, values: Floats
    ) -> tuple[Array, Ints, Floats]:
        if (ids := share.ids_of(streams)).min() >= 0:
            return ids, times, values
        refused, most = ids < 0, self._config.limits.streams
        names = [share.names[number] for number in streams[refused].tolist()]
        detail = f"the stream is one too many: limits.streams is {most:,}"
        self._write_letters(source, names, times[refused], values[refused], "too-many-streams", detail)
        self.totals["ticks_total"] += len(names)
        return ids[~refused], times[~refused], values[~refused]

    def _format_of(self, source: Source) -> TickFormat:
        return self._config.tick_formats.get(source.topic, TickFormat())

    def _without_wrong_unit(self, ticks: Ticks, earliest: int) -> Ticks:
        unit = self._format_of(self._sources[ticks.ranks[0]]).time_unit
        # Data may also really come through 1970.
        if unit == "s" or earliest < EARLY_1970.start or NEVER < self._watermark.streams.median < EARLY_1970.stop:
            return ticks
        suspect = ticks.times < EARLY_1970.stop
        detail = f'read in {unit}, the time is in early 1970; set ticks.time_unit to its unit, such as "s"'
        self._set_aside(ticks.select(suspect), "time-unit", detail)
        return ticks.select(~suspect)

    def _admit(self, partition: int, ticks: Ticks) -> None:
        watermark, progress = self._watermark, self._progress
        watermark.note_streams(partition, ticks)
        earliest, times = int(ticks.times.min()), ticks.times
        if earliest < progress.last_step and (time := watermark.put_back_to(progress.last_step)) is not None:
            self._writer.go_back(time)
            self.totals["rewinds_total"] += 1
        if earliest < self._writer.open_from:
            times = times[(times >= self._writer.open_from) | (times <= progress.history_end)]
        if len(times):
            watermark.note_partition(partition, times)
        if earliest < max(progress.start, progress.live_from, progress.history_end + 1):
            ticks = self._after_history(self._only(ticks, ticks.times >= progress.start, "skipped"))
        ticks = self._within_hours(ticks)
        if earliest < self._writer.open_from and (late := ticks.times < self._writer.open_from).any():
            self._set_aside_as_late(ticks.select(late))
            ticks = ticks.select(~late)
        self._writer.open.add(ticks)

    def _after_history(self, ticks: Ticks) -> Ticks:
        """Without what a backfill has brought already. If that ended within a step, the rest of the step counts."""
        progress, known = self._progress, Ticks.joined(self._writer.open.parts)
        last = known.streams[(known.ranks == HISTORY) & (known.times == progress.history_end)]
        new = (ticks.times > progress.history_end) | (
            (ticks.times == progress.history_end) & ~np.isin(ticks.streams, last)
        )
        ticks = self._only(ticks, new & (ticks.times >= min(progress.live_from, self._writer.open_from)), "skipped")
        if (ticks.times < progress.live_from).any():
            grid = progress.grid(self._config)  # The step is no longer history alone, so it may alert.
            progress.live_from = int(grid.starts(grid.numbers(ticks.times)).min())
        return ticks

    def _set_aside_as_late(self, ticks: Ticks) -> None:
        needed = max(self._watermark.learnt.time, self._closed_at) - int(ticks.times.min())
        self._vitals.note_late(self._now, len(ticks.times), needed)
        self._set_aside(ticks, "late", f"its step had closed; lateness is {self._config.lateness}")

    def confirm_ends(self, ended: set[Source] | None, now: float) -> None:
        self._now = int(now * SECOND)
        behind = self.decoded.keys() - (ended or ())
        at_end = {rank for rank, source in enumerate(self._sources) if source not in behind}
        self._watermark.confirm(None if ended is None else at_end, self._now)
        if ended and self._backfill.source in ended:
            # A backfill is one transaction, so it has been read whole.
            self._backfilling = False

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
        for rank in np.unique(ticks.ranks).tolist():
            streams, times, values, *_ = ticks.select(ticks.ranks == rank)
            names = map(self.registry.name_of, streams.tolist())
            self._write_letters(self._sources[rank], names, times, values, reason, detail)

    def _write_letters(
        self, source: Source, names: Iterable[str], times: Ints, values: Floats, reason: Refusal, detail: str
    ) -> None:
        place = self._config.topic(source.topic), source.partition
        payloads = map(flat_spelling(self._format_of(source)), names, times.tolist(), values.tolist())
        self._letters += [DeadLetter(reason, detail, *place, None, payload) for payload in payloads]

    def _count_letters(self, counts: Mapping[str, int], details: Mapping[str, str]) -> None:
        self.totals.update({f"ticks_{reason.replace('-', '_')}_total": count for reason, count in counts.items()})
        self._notes |= details

    def work(self) -> Iterator[list[Output]]:
        progress, writer = self._progress, self._writer
        yield from writer.write(progress.history_step)
        if progress.history_step > NEVER and not self._backfilling:
            if self._history_is_bars and writer.has_every_stream(progress.history_step):
                progress.open_from = max(progress.open_from, progress.live_from)
            progress.history_step = NEVER
        until = NEVER if self._backfilling else max(progress.open_from, self._advance())
        if self._letters:
            letters, self._letters = self._letters, []
            details: dict[str, str] = {letter.reason: letter.detail for letter in letters}
            self._count_letters(Counter(letter.reason for letter in letters), details)
            yield [Output(DEAD_LETTERS, 0, None, encode(letter)) for letter in letters]
        for outputs in writer.write(until):
            self._closed_at = writer.open_from + self._watermark.lateness
            yield outputs
        writer.open.condense(slack=_FULL_TICKS // 4)
        self._steer()
        notice = self._vitals.notice(silence := self._silence(), self._now)
        if notice or abs(silence - self._reported_silence) >= _REPORT_SILENCE_EVERY:
            self._reported_silence = silence
            yield notice  # Even if there is none, so that the figure is committed.

    def _advance(self) -> int:
        watermark, writer, crowded = self._watermark, self._writer, self._writer.open.count > _FULL_TICKS
        if crowded:
            watermark.learnt.lateness.drop_first_guess()
        if (beyond := watermark.absurd_from(crowded)) is not None:
            detail = "it is more than max_jump ahead, and neither the other streams nor the clock agree"
            self._set_aside(writer.take_from(beyond), "ahead", detail)
        return watermark.closed_until()

    def _silence(self) -> int:
        watermark = self._watermark
        if watermark.finished or not (watermark.all_read or self._reported_silence):
            return 0
        return self._vitals.silence(self._config, self._now, self._progress.spacings or [], watermark.lateness)

    def _steer(self) -> None:
        """Pause the shares that are ahead, unless the next step needs one of their partitions."""
        ahead: set[int] = set()
        needed: set[int] = set()
        for source, is_ahead in zip(self._sources, self._watermark.leaders(), strict=True):
            if is_ahead is not None:
                (ahead if is_ahead else needed).add(share_of(*source, self._config))
        for share, reader in enumerate(self._shares):
            crowded = self._writer.open.count > (_FULL_TICKS // 2 if reader.full else _FULL_TICKS)
            reader.full = self._backfilling or (crowded and share in ahead - needed)

    def checkpoints(self) -> dict[int, Block[Checkpoint]]:
        watermark = self._watermark
        partitions = zip(self._sources, watermark.partitions, strict=True)
        state = {
            "names": self.registry.names,
            "lanes": [(*source, each.newest, each.replay_ended) for source, each in partitions],
            "taken": [reader.next_offset for reader in self._shares],
            "first_offsets": self._first_offsets,
            **msgspec.to_builtins({"progress": self._progress, "watermark": watermark.learnt, "vitals": self._vitals}),
        }
        arrays = {"seen": self.registry.seen, "latest": watermark.streams.latest, "origins": watermark.streams.origins}
        arrays |= {f"open.{name}": column for name, column in Ticks.joined(self._writer.open.parts)._asdict().items()}
        offsets = [(*source, offset) for source, offset in self.decoded.items()]
        offsets += [(*reader.source, reader.names_from) for reader in self._shares]
        offsets.append((*self._backfill.source, self._backfill.next_offset))
        return {0: Block(Checkpoint(offsets, self._writer.next_step - 1, "", [self._report()], state), arrays)}

    def _report(self) -> Report:
        watermark, vitals, writer, strides = self._watermark, self._vitals, self._writer, self.registry.seen[:, 1]
        figures: dict[str, float] = {**self.totals, "streams": len(self.registry), "ticks_open": writer.open.count}
        figures["ticks_held"] = watermark.count_ahead(writer.open.parts)
        figures["ticks_late_recent"] = vitals.recently_late(self._now)
        figures["gaps_total"] = self._progress.gaps
        times = {"lateness": watermark.lateness, "lateness_needed": vitals.needed, "last_tick": vitals.last_tick}
        times |= {"silent": self._silence()} | ({"watermark": writer.open_from} if writer.next_step else {})
        figures |= {f"{name}_seconds": time / SECOND for name, time in times.items()}
        notes = dict(self._notes, seldom="")
        longest = 1 + min(monitor.gap for monitor in self._config.monitors)
        seldom = np.flatnonzero((strides > longest) & (self._config.aggregate != "sum"))
        figures["streams_seldom"] = len(seldom)
        if len(seldom):
            figures["seldom_stride_steps"] = float(np.median(strides[seldom]))
            notes["seldom"] = ", ".join(repr(self.registry.name_of(stream)) for stream in seldom[:5])
        return Report("", figures, notes)


def _unpack(arrays: dict[str, Array], label: str) -> Ticks:
    columns = [arrays[key] for name in Ticks._fields if (key := f"{label}.{name}") in arrays]
    return Ticks(*columns) if columns else Ticks.joined([])
