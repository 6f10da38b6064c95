"""Closing steps, and the blocks that they become."""

from collections.abc import Iterator

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.base.units import NANOSECONDS
from comove.kernels.ticks import NEVER
from comove.tables.hours import opening
from comove.tables.steps import Ticks, on_grid
from comove.windows.gaps import Spacing
from comove_services.config.pipeline import Config
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import KEYFRAME_EVERY, Progress
from comove_services.protocol.messages import STEPS
from comove_services.protocol.stage import Output, block_outputs
from comove_services.stages.normalizer.open_steps import OpenSteps
from comove_services.stages.normalizer.streams import StreamRegistry

_ZEROS_FOR_WINDOWS = 10
_BLOCK_STEPS, _BLOCK_VALUES = 256, 1 << 19


class Writer:
    """A tick before `open_from` is too late to join those that are `open`."""

    def __init__(
        self, config: Config, registry: StreamRegistry, progress: Progress, next_step: int, ticks: Ticks
    ) -> None:
        self._config, self._registry, self._progress = config, registry, progress
        self.next_step = next_step
        # A restored stage starts with a keyframe, which covers whoever had joined unannounced.
        self._last_keyframe = -KEYFRAME_EVERY
        self._grid = progress.grid(config)
        self._remembered = max(monitor.history for monitor in config.monitors)
        # Under `sum`, a stream with no tick has a 0, until it has been silent for so many steps.
        self._zeros_for = _ZEROS_FOR_WINDOWS * self._remembered * (config.aggregate == "sum")
        self._set_last_step(progress.last_step)
        self.open = OpenSteps(self._grid, config.aggregate, ticks)

    def _set_last_step(self, start: int) -> None:
        self._progress.last_step = start
        self.open_from = NEVER if start == NEVER else self._grid.end_of(start)
        self._progress.open_from = max(self._progress.open_from, self.open_from)

    def go_back(self, time: int) -> None:
        """Open the steps from `time` on again. They keep their numbers' order, so only their times go back."""
        self._set_last_step(int(self._grid.starts(self._grid.numbers(np.array([time])) - 1)[0]))
        self._progress.open_from = self.open_from

    def take_from(self, time: int) -> Ticks:
        ticks = Ticks.joined(self.open.parts)
        self.open.replace(ticks.select(ticks.times < time))
        return ticks.select(ticks.times >= time)

    def has_every_stream(self, start: int) -> bool:
        """Whether the open step at `start` has a tick of every stream that the step before it had."""
        ticks, last_seen = Ticks.joined(self.open.parts), self._registry.seen[:, 0]
        expected = np.flatnonzero(last_seen == max(0, self.next_step - 1))
        return bool(np.isin(expected, ticks.streams[ticks.times == start]).all())

    def write(self, until: int) -> Iterator[list[Output]]:
        """The steps that end by `until`."""
        if self.open.first is None or until < self._grid.starts(np.array([self.open.first + 1]))[0]:
            return
        numbers, width = self.open.numbers(), self._registry.width
        numbers = numbers[self._grid.starts(numbers + 1) <= until]
        height = max(1, min(_BLOCK_STEPS, _BLOCK_VALUES // max(1, width)))
        for top in range(0, len(numbers), height):
            if keyframe := self.next_step - self._last_keyframe >= KEYFRAME_EVERY:
                self._last_keyframe = self.next_step
                waiting = [ticks.streams for ticks in self.open.parts]
                self._registry.retire(self.next_step - self._zeros_for - self._remembered - 1, waiting)
            some = numbers[top : top + height]
            values = on_grid(*self.open.take(some), (len(some), width), self._config.aggregate)
            yield self._blocks(self._grid.starts(some), values, keyframe)

    def _elapsed(self, starts: Ints) -> Floats:
        progress, step, hours = self._progress, self._config.step_ns, self._config.trading_hours
        starts = np.append(starts[0] if progress.last_step == NEVER else progress.last_step, starts)
        spacing = Spacing(step, recent=progress.spacings) if progress.spacings else Spacing(step)
        opens = opening(hours.of_steps(starts, step)) if hours else np.zeros(len(starts), np.bool_)
        elapsed = spacing.elapsed(starts, opens)
        progress.gaps += int(np.count_nonzero(np.isinf(elapsed) & ~opens))
        progress.spacings = spacing.recent.tolist()
        return elapsed[1:]

    def _blocks(self, starts: Ints, values: Floats, keyframe: bool) -> list[Output]:
        outputs, shards, progress = [], self._config.kafka.shards, self._progress
        times, elapsed = starts // NANOSECONDS["ms"], self._elapsed(starts)
        self._registry.record(self.next_step, values, self._zeros_for)
        for shard, names in enumerate(self._registry.names):
            arrays = {"times": times, "values": values[:, shard::shards][:, : len(names)], "elapsed": elapsed}
            header = self._registry.announce(shard, self.next_step, keyframe)
            header.live_from = progress.live_from // NANOSECONDS["ms"]
            outputs += block_outputs(STEPS, [shard], Block(header, arrays))
        self.next_step += len(starts)
        self._set_last_step(int(starts[-1]))
        return outputs
