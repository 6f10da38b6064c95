"""Reading a shard's `steps`, and picking out the streams that a monitor watches."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Floats, Ints, extended
from comove.base.errors import InputError
from comove.windows.transforms import Preparer, Transform
from comove_services.config.monitors import Monitor
from comove_services.protocol.blocks import Assembler, Block
from comove_services.protocol.headers import StepsHeader
from comove_services.protocol.messages import STEPS
from comove_services.protocol.stage import Batch, Reader, Source

_FULL_BYTES = 16 << 20


class Steps(NamedTuple):
    """`renamed` has the slots whose stream changed just before these steps. None is no stream.

    Those that start before `live_from` were backfilled, and raise no alert.
    """

    first_step: int
    times: Ints
    values: Floats
    renamed: dict[int, str | None]
    elapsed: Floats
    live_from: int


class StepReader(Reader):
    """Starts at a keyframe, and remembers later ones as places to start again from."""

    def __init__(self, shard: int, offset: int) -> None:
        super().__init__(Source(STEPS, shard), offset)
        self.first_step: int | None = None
        self.read_through = -1
        self.received_through = -1
        self._assembler = Assembler(StepsHeader)
        self._blocks: deque[Block[StepsHeader]] = deque()
        self._bytes = 0
        self._names: list[str | None] = []
        self._keyframes = deque([(-1, offset)])

    def take(self, batch: Batch) -> None:
        for index, chunk in enumerate(batch.values):
            if block := self._assembler.add(chunk, batch.offset(index)):
                header = block.header
                if header.first_step != self.received_through + 1 and (
                    self.received_through >= 0 or header.names is None
                ):
                    raise InputError(
                        f"shard {self.source.partition} of the steps topic goes from step {self.received_through} to "
                        f"{header.first_step}: its records were deleted or mixed with another run's; use a new prefix"
                    )
                if header.names is not None:
                    self._keyframes.append((header.first_step, block.offset))
                if self.first_step is None:
                    self.first_step = header.first_step
                self.received_through = header.first_step + len(block.arrays["times"]) - 1
                self._blocks.append(block)
                self._bytes += block.size
        self.full |= self._bytes > _FULL_BYTES

    def skip_to(self, keyframe: int) -> None:
        """Pass over what comes before that step, if nothing has been read yet."""
        while self._blocks and self._blocks[0].header.first_step < keyframe:
            self._pop()

    def _pop(self) -> None:
        self._bytes -= self._blocks.popleft().size
        # Not at once, because each pause throws away what the client has fetched ahead.
        self.full &= self._bytes > _FULL_BYTES // 4

    @property
    def next_step(self) -> int | None:
        """The first step that has been received but not read."""
        return max(self.read_through + 1, self._blocks[0].header.first_step) if self._blocks else None

    def read(self, through: int) -> Iterator[Steps]:
        """The unread steps up to `through`, as far as they have been received."""
        while (first := self.next_step) is not None and first <= through:
            block = self._blocks[0]
            start, length = first - block.header.first_step, len(block.arrays["times"])
            stop = min(length, through + 1 - block.header.first_step)
            renamed = self._rename(block.header) if start == 0 else {}
            self.read_through = block.header.first_step + stop - 1
            if stop == length:
                self._pop()
            times, values, elapsed = (block.arrays[name][start:stop] for name in ("times", "values", "elapsed"))
            yield Steps(first, times, values, renamed, elapsed, block.header.live_from)

    def _rename(self, header: StepsHeader) -> dict[int, str | None]:
        if header.names is None:
            self._names += [None] * (max(header.joined, default=-1) + 1 - len(self._names))
            for slot, name in header.joined.items():
                self._names[slot] = name
            return dict(header.joined)
        before, self._names = self._names, header.names
        return {slot: new for slot, (old, new) in enumerate(zip_longest(before, self._names)) if old != new}

    def restart_point(self, step: int) -> tuple[str, int, int]:
        """Where a new reader must start in order to get `step`."""
        offsets = (offset for first, offset in reversed(self._keyframes) if first <= step)
        return *self.source, next(offsets, self._keyframes[0][1])

    def forget_before(self, step: int) -> None:
        while len(self._keyframes) > 1 and self._keyframes[1][0] <= step:
            self._keyframes.popleft()


class Selection:
    """Gives each stream that matches a column of its own.

    A column is reused once its stream has left, which it does after a silence longer than any monitor remembers.
    A monitor that was added since may remember longer, so it must carry no value forward in those `vacated`.
    """

    def __init__(self, matches: Callable[[str], object]) -> None:
        self._matches = matches
        self.vacated: list[int] = []
        self._joined: list[int] = []
        self.column_of: dict[str, int] = {}
        self._free: list[int] = []
        self.names: list[str | None] = []
        # By column, then by slot. Each has -1 for none.
        self.slots: Ints = np.empty(0, np.int64)
        self.columns: Ints = np.empty(0, np.int64)

    def __len__(self) -> int:
        return len(self.slots)

    def pick(self, steps: Steps) -> Floats:
        """The selected columns of `steps`. There may be more of them than last time."""
        self.vacated, self._joined = [], []
        if steps.renamed:
            self._rename(steps.renamed)
        if not steps.values.shape[1]:
            return np.full((len(steps.values), len(self)), np.nan)
        picked = steps.values.take(self.slots, axis=1)
        picked[:, self.slots < 0] = np.nan
        return picked

    def own_transforms(self, monitor: Monitor) -> dict[int, Transform]:
        """By column, for the streams that joined in the last pick, if the monitor has more than one."""
        joined = self._joined if len(monitor.transforms) > 1 else ()
        return {column: monitor.transform_of(str(self.names[column])) for column in joined}

    def update(self, preparer: Preparer, monitor: Monitor) -> None:
        """Tell it who came and went in the last pick."""
        if self.vacated or self._joined:
            preparer.forget(self.vacated)
            preparer.choose(self.own_transforms(monitor))

    def _rename(self, renamed: dict[int, str | None]) -> None:
        self.columns = extended(self.columns, max(len(self.columns), max(renamed) + 1), -1)
        for slot in renamed:
            if (column := int(self.columns[slot])) >= 0:
                self.columns[slot] = self.slots[column] = -1
                del self.column_of[str(self.names[column])]
                self.names[column] = None
                self.vacated.append(column)
        self._free += self.vacated
        joining = [(slot, name) for slot, name in renamed.items() if name is not None and self._matches(name)]
        if (short := len(joining) - len(self._free)) > 0:
            # With room to spare, because growing makes a monitor copy its window.
            size = len(self) + max(short, len(self) // 4)
            self._free[:0] = range(size - 1, len(self) - 1, -1)
            self.names += [None] * (size - len(self))
            self.slots = extended(self.slots, size, -1)
        for slot, name in joining:
            column = self._free.pop()
            self.columns[slot], self.slots[column], self.names[column] = column, slot, name
            self.column_of[name] = column
            self._joined.append(column)
