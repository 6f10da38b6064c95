"""Alerts with no length given: spikes, shapes, levels and flat lines, each held against the series' own past."""

import numpy as np

from comove.base.arrays import Array, Flags, Floats, extended
from comove.base.errors import InputError, require_count, require_memory
from comove.base.threads import run_ranges
from comove.discords.alert import KINDS, DiscordAlert
from comove.discords.breaks import Sessions
from comove.kernels.discords import scores as kernels
from comove.kernels.discords.nearest import CYCLE, FLAT, LENGTHS, LONG_SHAPE, LONGEST, nearest_start

DEFAULT_WINDOW, DEFAULT_GAP = 4096, LONGEST
_LEAST_WINDOW, _MOST_WINDOW = 256, 1 << 20
PIECE = 256
"""The most steps that `feed` takes."""

# The first steps of a session get no score: a quarter as many as the last session had, and at most a subsequence's.
_OPENING_SHARE = 4

_KIND_OF_VIEW: Array = np.array(
    [KINDS.index(kind) for kind in ("spike", "shape", "level", "shape", "flat", "shape")], np.int8
)

RULE = kernels.Rule()
_SCORED = (kernels.PEAKS + 1) * kernels.STRETCH + kernels.QUIET + kernels.ONSET
SCORED_HISTORY, SCORED_WITHOUT_BREAKS = _SCORED + max(kernels.RELEARNING) + LENGTHS[CYCLE], _SCORED + LONGEST
"""An alert depends on so many earlier steps' distances, and on the windows of those. A break's silence adds to them."""


def scanned_window(window: int | None) -> int:
    window = DEFAULT_WINDOW if window is None else window
    require_count("window", window, _LEAST_WINDOW)
    if window > _MOST_WINDOW:
        raise InputError(f"with no length, a window can hold at most {_MOST_WINDOW:,} steps, not {window:,}")
    return int(window)


class AllLengths:
    def __init__(self, window: int, sensitivity: float) -> None:
        self._window, self._least = window, 1 / sensitivity
        self._filled = window
        self._past = kernels.Past(
            np.empty((0, window + 2 * PIECE)),
            np.empty((0, len(LENGTHS), kernels.STRETCH)),
            np.empty((0, kernels.STRETCH, len(LENGTHS), kernels.PEAKS)),
            np.empty((0, kernels.QUIET)),
            np.empty((0, len(kernels.NEW_COUNTERS)), np.int64),
        )

    def grow(self, series: int) -> None:
        values, distances, peaks, scores, counters = self._past
        if series > len(values):
            room = max(series, len(values) + len(values) // 4)
            each = sum(8 * int(np.prod(array.shape[1:])) for array in self._past)
            require_memory(f"watching {room:,} series for discords", room * each)
            counters = np.vstack([counters, np.tile(kernels.NEW_COUNTERS, (room - len(counters), 1))])
            self._past = kernels.Past(
                extended(values, room, np.nan),
                extended(distances, room, np.nan),
                extended(peaks, room, -1),
                extended(scores, room, 0),
                counters,
            )

    def store(self, prepared: Floats) -> None:
        values = self._past.values
        if self._filled + len(prepared) > values.shape[1]:
            kernels.keep_last(values, self._filled, self._window)
            self._filled = self._window
        values[: prepared.shape[1], self._filled : self._filled + len(prepared)] = prepared.T
        values[prepared.shape[1] :, self._filled : self._filled + len(prepared)] = np.nan
        self._filled += len(prepared)

    def feed(
        self, prepared: Floats, missing: Flags, sessions: Sessions, first_step: int, found: kernels.Scores
    ) -> list[DiscordAlert]:
        """Fills in `found`, with a place in `KINDS` for each view."""
        self.store(prepared)
        opening = np.minimum(sessions.before // _OPENING_SHARE, LONGEST - 1)
        block = kernels.Block(self._filled, missing, sessions.own_ages, opening, first_step)
        run_ranges(
            lambda start, stop: kernels.score(
                block, self._window, RULE, self._past, found, kernels.scratch_for(self._window), start, stop
            ),
            prepared.shape[1],
            work=2 * prepared.size * self._window,
        )
        alerts = np.zeros(prepared.shape, np.bool_)
        kernels.mark_alerts(found.scores, first_step, self._least, self._past, alerts)
        raised = [self._alert(block, found, row, series) for row, series in np.argwhere(alerts).tolist()]
        found.views[:] = _KIND_OF_VIEW[found.views]
        return raised

    def _alert(self, block: kernels.Block, found: kernels.Scores, row: int, series: int) -> DiscordAlert:
        score, view, distance, baseline = (array[row, series].item() for array in found)
        end, step = block.stop - len(block.ages) + row + 1, block.first_step + row
        window = self._past.values[series, end - self._window : end]
        if view == FLAT:
            length = int(distance)
            neighbor = kernels.longest_run(window[:-length])[1]
        else:
            length = LONGEST if view == LONG_SHAPE else LENGTHS[view]
            length = int(np.flatnonzero(np.isnan(window[::-1][:length])).min(initial=length))
            neighbor = nearest_start(window, length, view)
        return DiscordAlert(
            series,
            step,
            start=step + 1 - length,
            neighbor=step + 1 - len(window) + neighbor,
            distance=distance,
            baseline=baseline,
            values=window[-length:].copy(),
            neighbor_values=window[neighbor : neighbor + length].copy(),
            score=score,
            kind=KINDS[_KIND_OF_VIEW[view]],
        )
