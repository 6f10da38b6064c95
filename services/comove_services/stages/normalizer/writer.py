"""The ticks of open steps, and the blocks that they become."""

from collections.abc import Iterator

import numpy as np

from comove.base.arrays import Array, Floats, Ints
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
_BLOCK_STEPS, _BLOCK_VALUES = 256, 1 << 21


class Writer:
    """`count` is the number of ticks in `open`."""

    def __init__(
        self, config: Config, registry: StreamRegistry, progress: Progress, next_step: int, ticks: Ticks
    ) -> None:
        self._config, self._registry, self._progress = config, registry, progress
        self.next_step = next_step
        # A restored stage starts with a keyframe, which covers whoever had joined unannounced.
        self._last_keyframe = -_KEYFRAME_EVERY
        self._replace(ticks)

    def _replace(self, ticks: Ticks) -> None:
        self.open = [ticks]
        self.count = self._condensed_count = len(ticks.times)

    def add(self, ticks: Ticks) -> None:
        self.open.append(ticks)
        self.count += len(ticks.times)

    def condense(self, slack: int) -> None:
        """Once the ticks have doubled and grown by `slack`, keep only one per stream and step."""
        if self.count > 2 * self._condensed_count + slack or len(self.open) > 4096:
            self._replace(condensed(Ticks.joined(self.open), self._config.step_ns, self._config.aggregate))

    def write(self, until: int, held: list[Array]) -> Iterator[list[Output]]:
        """The steps that start before `until`. The streams of `held` ticks keep their slots."""
        ticks, width = Ticks.joined(self.open), self._registry.width
        starts, rows = number_steps(ticks.times, self._config.step_ns)
        closed = int(np.searchsorted(starts, until))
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
                remembered = max(monitor.history for monitor in self._config.monitors)
                self._registry.retire(self.next_step - remembered - 1, np.concatenate([ticks.streams, *held]))
            values = on_grid(ticks.select(now), rows[now] - top, (bottom - top, width), self._config.aggregate)
            ticks, rows = ticks.select(later), rows[later]
            self._replace(ticks)
            yield self._blocks(starts[top:bottom], values, keyframe)

    def _elapsed(self, starts: Ints) -> Floats:
        progress, step, hours = self._progress, self._config.step_ns, self._config.trading_hours
        starts = np.append(starts[0] if progress.last_step == NEVER else progress.last_step, starts)
        spacing = Spacing(step, recent=progress.spacings) if progress.spacings else Spacing(step)
        elapsed = spacing.elapsed(starts, opening(hours.of_steps(starts, step)) if hours else None)
        progress.spacings = spacing.recent.tolist()
        return elapsed[1:]

    def _blocks(self, starts: Ints, values: Floats, keyframe: bool) -> list[Output]:
        outputs, shards, progress = [], self._config.kafka.shards, self._progress
        times, elapsed = starts // NANOSECONDS["ms"], self._elapsed(starts)
        for shard, names in enumerate(self._registry.names):
            arrays = {"times": times, "values": values[:, shard::shards][:, : len(names)], "elapsed": elapsed}
            header = self._registry.announce(shard, self.next_step, keyframe)
            header.live_from = progress.live_from // NANOSECONDS["ms"]
            outputs += block_outputs(STEPS, [shard], Block(header, arrays))
        self._registry.record(self.next_step, values)
        self.next_step += len(starts)
        progress.last_step = int(starts[-1])
        return outputs
