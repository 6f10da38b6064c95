"""Discord alerts for many series at once."""

import numpy as np
from numpy.typing import ArrayLike

from comove.base.arguments import checked
from comove.base.arrays import Array, Floats
from comove.base.errors import InputError, require_count
from comove.base.guard import Guard, changes_state
from comove.discords.alert import DiscordAlert
from comove.discords.all_lengths import (
    DEFAULT_GAP,
    DEFAULT_WINDOW,
    PIECE,
    SCORED_HISTORY,
    SCORED_WITHOUT_BREAKS,
    AllLengths,
    scanned_window,
)
from comove.discords.breaks import SESSION_LENGTHS, Breaks
from comove.discords.one_length import OneLength, default_margin
from comove.discords.settings import (
    DEFAULT_NOISE_FLOOR,
    checked_gap,
    checked_metric,
    checked_window,
    non_negative,
    require_length,
)
from comove.kernels.discords.nearest import LONGEST
from comove.kernels.discords.scores import WARM_UP, Scores
from comove.kernels.discords.watch import Rule
from comove.tables.named_columns import NamedColumns
from comove.windows.transforms import Preparer, Transform, steps_recalled

_WINDOW_LENGTHS = 20


@checked
class DiscordWatch:
    """Alerts when a series does something that stands out from its own past. An event alerts once, as it begins.

    With no `length` it finds spikes, level shifts, flat lines and odd shapes, and a higher `sensitivity` gives more
    alerts. Give counters the `transform` "rate", and prices "returns".

    >>> import numpy as np
    >>> block = np.sin(np.arange(1000) / 5)[:, None].repeat(3, axis=1)
    >>> block[600, 0] = 3
    >>> block[800:810, 2] = 0
    >>> [(alert.series, alert.step, alert.kind) for alert in DiscordWatch(3).update(block)]
    [(0, 600, 'spike'), (2, 803, 'shape')]

    With a `length`, a subsequence stands out if its nearest neighbour is more than `1 + margin` times as far as that
    of the discord in the rest of the window. The other settings are then `DiscordMonitor`'s.

    >>> [(alert.series, alert.step) for alert in DiscordWatch(3, length=30, window=500).update(block)]
    [(0, 600), (2, 800)]

    After each `update`, `scores` has every series' evidence at every step of that block, steps x series. It is 0 where
    nothing is odd or there is no value, grows continuously, passes 1 where an alert is due at the default
    sensitivity, and stops at 100. `kinds` has each score's place in `KINDS`. With a `length`, only alerts score.

    Alerts and scores depend only on a series' last `history` raw steps, so a watch is restored by feeding a new one
    those steps and ignoring what it raises meanwhile. That is why there is no `epsilon`: an approximate
    baseline would depend on the order of earlier searches.

    Discords are from Keogh, Lin and Fu, "HOT SAX: Efficiently Finding the Most Unusual Time Series
    Subsequence", ICDM 2005.
    """

    def __init__(
        self,
        series: int,
        length: int | None = None,
        window: int | None = None,
        *,
        sensitivity: float = 1.0,
        transform: Transform = "none",
        noise_floor: float = DEFAULT_NOISE_FLOOR,
        min_deviation: float = 0.0,
        normalize: bool = True,
        max_gap: int | None = None,
        margin: float | None = None,
    ) -> None:
        if not non_negative("sensitivity", sensitivity):
            raise InputError("sensitivity must be above 0")
        require_count("series", series, 0)
        self._guard, self._columns = Guard(), NamedColumns()
        self.window, self.max_gap = _window_and_gap(length, window, max_gap)
        self._detector: AllLengths | OneLength
        if length is None:
            require_length(noise_floor, min_deviation, normalize, margin=margin is not None)
            self._detector = AllLengths(self.window, sensitivity)
        else:
            metric = checked_metric(length, noise_floor, min_deviation, normalize)
            margin = default_margin(length) if margin is None else non_negative("margin", margin)
            self._detector = OneLength(Rule(metric, self.window, margin / sensitivity))
        self.transformer, self._is_transformed = Preparer(0, transform, self.max_gap), transform != "none"
        self.history = self.history_for(length, window, max_gap, transform)
        self.history_with_breaks = self.history + SESSION_LENGTHS * (length or 0)
        """The `history` of a feed that has sessions or long gaps."""
        self.scored_history = SCORED_HISTORY if length is None else self.history_with_breaks
        """The last steps of a restore, which may not be fed with `replay`."""
        self.scored_without_breaks = SCORED_WITHOUT_BREAKS if length is None else self.history
        """Enough in their place, if none of them is a break."""
        self.longest = length or LONGEST
        """Alerts that lie within so many steps of each other overlap."""
        self.warm_up = WARM_UP if length is None else self.window // 2
        """About how many steps a series needs before it can alert."""
        self.series = self.steps = 0
        self.scores: Floats = np.zeros((0, series))
        self.kinds: Array = np.zeros((0, series), np.int8)
        self.preparer = Preparer(0, "none", self.max_gap)
        self._breaks = Breaks()
        self.grow(series)

    @staticmethod
    def history_for(
        length: int | None = None, window: int | None = None, max_gap: int | None = None, transform: Transform = "none"
    ) -> int:
        """The `history` of a watch with these settings."""
        window, gap = _window_and_gap(length, window, max_gap)
        recalled = 0 if transform == "none" else steps_recalled(transform, gap)
        return recalled + window + gap + (SCORED_HISTORY if length is None else int(length))

    @property
    def names(self) -> Array:
        """Each column's name in the frames that were fed, or else its number."""
        return self._columns.names(self.series)

    @changes_state
    def grow(self, series: int) -> None:
        """Watch `series` series in all. The added ones have had no value so far."""
        require_count("series", series, self.series)
        self._detector.grow(series)
        self.transformer.grow(series)
        self.preparer.grow(series)
        self.series = int(series)

    @changes_state
    def update(
        self,
        block: ArrayLike,
        *,
        elapsed: ArrayLike | None = None,
        opens: ArrayLike | None = None,
        replay: bool = False,
    ) -> list[DiscordAlert]:
        """Feed raw steps x series, with NaN for no value. Returns the alerts by step, then by series.

        `elapsed` and `opens` are as for `PairMonitor.update`. No alert comes from the jump across a break.
        All but the last `scored_history` steps of a restore may be fed with `replay`, which saves scoring them.
        """
        raw, spacings = self._columns.steps(block, self.series, elapsed, opens)
        self.scores, self.kinds = np.zeros(raw.shape), np.zeros(raw.shape, np.int8)
        alerts: list[DiscordAlert] = []
        height = PIECE if isinstance(self._detector, AllLengths) else max(1, len(raw))
        for top in range(0, len(raw), height):
            rows = slice(top, top + height)
            values, missing = raw[rows], np.isnan(raw[rows], order="C")
            if self._is_transformed:
                # A gap stays one. Filled first, it would be a change of 0.
                values = np.where(missing, np.nan, self.transformer.apply(values, spacings[rows]))
            sessions = self._breaks.follow(spacings[rows], missing)
            prepared = self.preparer.apply(values, spacings[rows])
            prepared[sessions.own_ages < 0] = np.nan  # Nothing is carried across a break.
            if replay and isinstance(self._detector, AllLengths):
                self._detector.store(prepared)
            else:
                found = Scores(self.scores[rows], self.kinds[rows], *np.empty((2, *prepared.shape)))
                alerts += self._detector.feed(prepared, missing, sessions, self.steps, found)
            self.steps += len(prepared)
        return alerts


def _window_and_gap(length: int | None, window: int | None, max_gap: int | None) -> tuple[int, int]:
    if length is None:
        return scanned_window(window), checked_gap(DEFAULT_GAP if max_gap is None else max_gap, 0)
    require_count("length", length, 1)
    window = max(DEFAULT_WINDOW, _WINDOW_LENGTHS * length) if window is None else window
    return checked_window(window, length, 3), checked_gap(max_gap, length)
