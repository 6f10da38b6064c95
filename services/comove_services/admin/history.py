"""Looking back: the stored `steps` around a time, as tables. They are found by searching the log's offsets."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import cycle
from typing import NamedTuple, Protocol

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.base.errors import InputError, require_memory
from comove.base.units import NANOSECONDS
from comove.base.wording import utc_text
from comove.tables.table import Table
from comove_services.config.pipeline import Config
from comove_services.protocol.blocks import Assembler, Block
from comove_services.protocol.headers import KEYFRAME_EVERY, StepsHeader
from comove_services.protocol.partitioning import shard_of

Matches = Callable[[str], object]

# Reading so many steps too many costs less than another look-up.
_NEAR = 16


class StepLog(Protocol):
    def offsets(self, shard: int) -> range: ...

    def read(self, shard: int, offsets: range) -> Generator[tuple[int, bytes | None], None, None]:
        """The committed messages, each with its offset."""


class NotStored(InputError):
    """No step of the time that was asked for is in the log."""


class BlockPlace(NamedTuple):
    """Where a block is, and the numbers and times (ms) of its steps."""

    offset: int
    step: int
    times: Ints
    slots: int
    is_keyframe: bool

    @classmethod
    def of(cls, block: Block[StepsHeader]) -> "BlockPlace":
        header, arrays = block.header, block.arrays
        return cls(
            block.offset, header.first_step, arrays["times"], arrays["values"].shape[1], header.names is not None
        )

    @property
    def stop(self) -> int:
        return self.step + len(self.times)


class History:
    """The log as it is now. It serves one question, since it remembers where it has looked."""

    def __init__(self, config: Config, log: StepLog) -> None:
        self._config = config
        self.shards = [Shard(log, number) for number in range(config.kafka.shards)]

    @property
    def slots(self) -> int:
        """About how many streams there are."""
        return sum(shard.newest.slots for shard in self.shards if shard.newest)

    @property
    def is_empty(self) -> bool:
        return not self.shards[0].newest

    def extent(self) -> tuple[BlockPlace, BlockPlace]:
        """The oldest block and the newest."""
        shard = self.shards[0]
        if not (shard.oldest and shard.newest):
            raise NotStored("no step has closed yet")
        return shard.oldest, shard.newest

    def step_at(self, time: int) -> int:
        """The last step that starts by `time`. It is one less than the oldest if there is none."""
        length, shard = self._config.step_ns // NANOSECONDS["ms"], self.shards[0]
        step = self.extent()[0].step - 1
        with closing(shard.blocks(shard.near(lambda place: (time - int(place.times[0])) / length).offset)) as blocks:
            for place in map(BlockPlace.of, blocks):
                step = place.step + int(np.searchsorted(place.times, time, "right")) - 1
                if place.times[-1] >= time:
                    break
        return step

    def period(self, first: int | None, last: int | None) -> range:
        """The steps from one time (ms) to another: by default, the oldest and the newest."""
        oldest, newest = self.extent()
        start = oldest.step if first is None else self.step_at(first - 1) + 1
        stop = newest.stop if last is None else self.step_at(last) + 1
        if start >= stop:
            raise self.not_stored()
        return range(start, stop)

    def around(self, first: int | None, last: int | None, before: int = 0, after: int = 0) -> range:
        """The steps in which these times lie, and so many more. `last` is by default now, and `first` is `last`."""
        stop = self.extent()[1].stop if last is None else self.step_at(last) + 1
        start = stop - 1 if first is None else min(stop - 1, self.step_at(first))
        if stop <= self.extent()[0].step:
            raise self.not_stored()
        return self.widened(range(start, stop), before, after)

    def not_stored(self) -> NotStored:
        oldest, newest = self.extent()
        times = utc_text(oldest.times[0] / 1000), utc_text(newest.times[-1] / 1000)
        return NotStored("the steps of that time are not stored: those kept run from {} to {}".format(*times))

    def widened(self, steps: range, before: int, after: int = 0) -> range:
        """As far as steps are stored."""
        oldest, newest = self.extent()
        return range(max(oldest.step, steps.start - before), min(newest.stop, steps.stop + after))

    def table_of(self, shard: "Shard", steps: range, matches: Matches) -> Table:
        """Its streams that match, and had a slot in these steps."""
        names, times, values, elapsed = shard.read(steps, matches)
        zone, step = self._config.zone or "UTC", self._config.step_ns
        return Table(values, np.array(names, object), times.astype("M8[ms]"), zone, elapsed=elapsed, step=step)

    def table(self, steps: range, matches: Matches) -> Table:
        """Of all shards."""
        return _joined([self.table_of(shard, steps, matches) for shard in self.shards])

    def streams(self, steps: range, names: Sequence[str]) -> Table:
        """A column for each name, in that order. One that is not stored has no values."""
        shards = {shard_of(name, len(self.shards)) for name in names}
        found = _joined([self.table_of(self.shards[shard], steps, set(names).__contains__) for shard in shards])
        values, columns = np.full((len(steps), len(names)), np.nan), dict(zip(found.names, found.values.T, strict=True))
        for place, name in enumerate(names):
            values[:, place] = columns.get(name, np.nan)
        return Table(values, np.array(names, object), found.times, found.zone, elapsed=found.elapsed, step=found.step)


def _joined(tables: list[Table]) -> Table:
    first = tables[0]
    if len(tables) == 1:
        return first
    # Shards may have been trimmed at different keyframes, and lack the times before theirs.
    times = np.max([table.times for table in tables], axis=0)
    values, names = np.hstack([table.values for table in tables]), np.concatenate([table.names for table in tables])
    return Table(values, names, times, first.zone, elapsed=first.elapsed, step=first.step)


class Shard:
    def __init__(self, log: StepLog, number: int) -> None:
        self._log, self.number = log, number
        self._seen: dict[int, BlockPlace | None] = {}

    @cached_property
    def _offsets(self) -> range:
        return self._log.offsets(self.number)

    def blocks(self, offset: int) -> Generator[Block[StepsHeader], None, None]:
        assembler = Assembler(StepsHeader)
        with closing(self._log.read(self.number, range(offset, self._offsets.stop))) as messages:
            for at, chunk in messages:
                if block := assembler.add(chunk, at):
                    yield block

    def block_from(self, offset: int) -> Block[StepsHeader] | None:
        with closing(self.blocks(max(offset, self._offsets.start))) as blocks:
            return next(blocks, None)

    def _place_from(self, offset: int) -> BlockPlace | None:
        if offset not in self._seen:
            self._seen[offset] = BlockPlace.of(block) if (block := self.block_from(offset)) else None
        return self._seen[offset]

    @property
    def oldest(self) -> BlockPlace | None:
        return self._place_from(self._offsets.start)

    @cached_property
    def newest(self) -> BlockPlace | None:
        offsets, back = self._offsets, 4
        # A block may have many chunks, and aborted ones may follow it.
        while not (found := list(map(BlockPlace.of, self.blocks(max(offsets.start, offsets.stop - back))))):
            if back >= len(offsets):
                return None
            back *= 4
        return found[-1]

    def near(self, steps_to: Callable[[BlockPlace], float]) -> BlockPlace:
        """A block that starts shortly before a goal, or else the oldest. `steps_to` is negative past the goal."""
        if not (self.oldest and self.newest):
            raise NotStored("no step has closed yet")
        low, high, end = self.oldest, self.newest, self.newest.offset
        if steps_to(high) >= 0:
            return high
        # Steps mostly lie evenly in the log, so a guess is seldom far off. Halving bounds the search where they do not.
        halves = cycle((False, False, True))
        while (distance := steps_to(low)) > _NEAR and end > low.offset + 1:
            share = 0.5 if next(halves) else (distance - _NEAR / 2) / (distance - steps_to(high))
            offset = min(end - 1, low.offset + max(1, int(share * (end - low.offset))))
            if (place := self._place_from(offset)) and steps_to(place) >= 0:
                low = place
            else:
                end, high = offset, place or high
        return low

    def from_keyframe(self, step: int) -> Generator[Block[StepsHeader], None, None]:
        """The blocks from a keyframe shortly before `step` on, or from the oldest one."""
        start = self.near(lambda place: step - place.step)
        if not start.is_keyframe:
            earliest = start.step - KEYFRAME_EVERY + 1
            start = self.near(lambda place: earliest - place.step)
        with closing(self.blocks(start.offset)) as blocks:
            for block in blocks:
                if block.header.names is not None:
                    yield block
                    yield from blocks

    def read(self, steps: range, matches: Matches) -> tuple[list[str], Ints, Floats, Floats]:
        """Names, times, values and `elapsed`."""
        columns, values = _Columns(matches), np.empty((len(steps), 0))
        times, elapsed = np.zeros(len(steps), np.int64), np.ones(len(steps))
        with closing(self.from_keyframe(steps.start)) as blocks:
            for block in blocks:
                first, arrays = block.header.first_step - steps.start, block.arrays
                columns.follow(block.header)
                if (stop := first + len(arrays["times"])) <= 0:
                    continue
                if first >= len(steps):
                    break
                rows, some = slice(max(0, first), stop), slice(max(0, -first), len(steps) - first)
                slots, places = columns.places()
                if len(columns.of) > values.shape[1]:
                    values = _widened(values, len(columns.of))
                values[rows, places] = arrays["values"][some, slots]
                times[rows], elapsed[rows] = arrays["times"][some], arrays["elapsed"][some]
                if stop >= len(steps):
                    break
        return list(columns.of), times, values[:, : len(columns.of)], elapsed


def _widened(values: Floats, least: int) -> Floats:
    """With room to spare, in case streams keep joining."""
    width = max(least, values.shape[1] * 5 // 4)
    require_memory(f"{len(values):,} steps of {width:,} streams", 24 * len(values) * width)
    wider = np.full((len(values), width), np.nan)
    wider[:, : values.shape[1]] = values
    return wider


class _Columns:
    """A stream keeps its column, though it may leave its slot and come back to another."""

    def __init__(self, matches: Matches) -> None:
        self._matches = matches
        self.of: dict[str, int] = {}
        self._names: list[str | None] = []
        self._places: tuple[Ints | slice, Ints | slice] | None = None

    def follow(self, header: StepsHeader) -> None:
        if header.names is not None and header.names != self._names:
            self._names, self._places = header.names, None
        for slot, name in header.joined.items():
            self._names += [None] * (slot + 1 - len(self._names))
            self._names[slot], self._places = name, None

    def places(self) -> tuple[Ints | slice, Ints | slice]:
        """The slots that are wanted, and their columns."""
        if self._places is None:
            slots = [slot for slot, name in enumerate(self._names) if name is not None and self._matches(name)]
            columns = [self.of.setdefault(str(self._names[slot]), len(self.of)) for slot in slots]
            in_order = slots == columns == list(range(len(slots)))
            self._places = (slice(len(slots)),) * 2 if in_order else (np.array(slots), np.array(columns))
        return self._places
