"""The ticks of open steps, and the blocks that they become."""

from collections.abc import Iterator

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.kernels.ticks import NEVER
from comove.tables.hours import opening
from comove.tables.steps import NANOSECONDS, Ticks, condensed, number_steps, on_grid
from comove.windows.gaps import Spacing
from comove_services.config.pipeline import Config
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import Progress
from comove_services.protocol.messages import STEPS
from comove_services.protocol.stage import Output, block_outputs
from comove_services.stages.normalizer.streams import StreamRegistry

_KEYFRAME_EVERY = 64
_ZEROS_FOR_WINDOWS = 10
_BLOCK_STEPS, _BLOCK_VALUES = 256, 1 << 21


class Writer:
    """`count` is the number of ticks in `open`. A tick before `open_from` is too late to join them."""

    def __init__(
        self, config: Config, registry: StreamRegistry, progress: Progress, next_step: int, ticks: Ticks
    ) -> None:
        self._config, self._registry, self._progress = config, registry, progress
        self.next_step = next_step
        # A restored stage starts with a keyframe, which covers whoever had joined unannounced.
        self._last_keyframe = -_KEYFRAME_EVERY
        self._grid = progress.grid(config)
        self._remembered = max(monitor.history for monitor in config.monitors)
        # Under `sum`, a stream with no tick has a 0, until it has been silent for so many steps.
        self._zeros_for = _ZEROS_FOR_WINDOWS * self._remembered * (config.aggregate == "sum")
        self._set_last_step(progress.last_step)
        self._replace(ticks)

    def _set_last_step(self, start: int) -> None:
        self._progress.last_step = start
        self.open_from = NEVER if start == NEVER else self._grid.end_of(start)
        self._progress.open_from = max(self._progress.open_from, self.open_from)

    def go_back(self, time: int) -> None:
        """Open the steps from `time` on again. They keep their numbers' order, so only their times go back."""
        self._set_last_step(int(self._grid.starts(self._grid.numbers(np.array([time])) - 1)[0]))
        self._progress.open_from = self.open_from

    def _replace(self, ticks: Ticks) -> None:
        self.open, self._first_end = [ticks], self._grid.end_of(int(ticks.times.min())) if len(ticks.times) else None
        self.count = self._condensed_count = len(ticks.times)

    def add(self, ticks: Ticks) -> None:
        self.open.append(ticks)
        self.count += len(ticks.times)
        if len(ticks.times):
            end = self._grid.end_of(int(ticks.times.min()))
            self._first_end = min(end, self._first_end or end)

    def take_from(self, time: int) -> Ticks:
        ticks = Ticks.joined(self.open)
        self._replace(ticks.select(ticks.times < time))
        return ticks.select(ticks.times >= time)

    def has_every_stream(self, start: int) -> bool:
        """Whether the open step at `start` has a tick of every stream that the step before it had."""
        ticks, last_seen = Ticks.joined(self.open), self._registry.seen[:, 0]
        expected = np.flatnonzero(last_seen == max(0, self.next_step - 1))
        return bool(np.isin(expected, ticks.streams[ticks.times == start]).all())

    def condense(self, slack: int) -> None:
        """Once the ticks have doubled and grown by `slack`, keep only one per stream and step."""
        if self.count > 2 * self._condensed_count + slack or len(self.open) > 4096:
            self._replace(condensed(Ticks.joined(self.open), self._grid, self._config.aggregate))

    def write(self, until: int) -> Iterator[list[Output]]:
        """The steps that end by `until`."""
        if self._first_end is None or until < self._first_end:
            return
        ticks, width = Ticks.joined(self.open), self._registry.width
        numbers, rows = number_steps(self._grid.numbers(ticks.times), 1)
        starts, closed = (
            self._grid.starts(numbers),
            int(np.searchsorted(self._grid.starts(numbers + 1), until, "right")),
        )
        height = max(1, min(_BLOCK_STEPS, _BLOCK_VALUES // max(1, width)))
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
            if keyframe := self.next_step - self._last_keyframe >= _KEYFRAME_EVERY:
                self._last_keyframe = self.next_step
                self._registry.retire(self.next_step - self._zeros_for - self._remembered - 1, ticks.streams)
            values = on_grid(ticks.select(now), rows[now] - top, (bottom - top, width), self._config.aggregate)
            ticks, rows = ticks.select(later), rows[later]
            self._replace(ticks)
            yield self._blocks(starts[top:bottom], values, keyframe)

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
