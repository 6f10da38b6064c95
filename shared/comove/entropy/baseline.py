"""The range in which entropy has lately moved, kept as a few dozen numbers."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from comove.pairs.filters.settings import PairSettings

# In window lengths.
_MEMORY, _WARM_UP, _REST = 10, 3, 1
_SPANS_PER_WINDOW = 8
# A group that was this many times as large, or as small, says little about how this one moves.
_UNLIKE = 4
_MARGIN = 0.1
_TOO_RARE = math.log(1e-5)


class Span(NamedTuple):
    """Some consecutive evaluations. `low` and `high` are entropies less the baseline's offset."""

    first_step: int
    evaluations: int
    series: int
    low: float
    high: float


class Departure(NamedTuple):
    """Entropy has left the range from `low` to `high`, upwards if `direction` is 1 and downwards if it is -1.

    It counts if the series present all along have moved that way by over `least_move` in the last `lag` steps.
    """

    direction: int
    low: float
    high: float
    least_move: float


class Baseline:
    """Leaves out the last `lag` steps, so that a change has half a window to unfold before it becomes usual."""

    def __init__(self, settings: PairSettings) -> None:
        self.lag = math.ceil(settings.window // 2 / settings.every) * int(settings.every)
        self._settings = settings
        self._length = int(max(settings.window, settings.every))
        self._span_length = math.ceil(settings.window / _SPANS_PER_WINDOW)
        self._spans: list[Span] = []
        self._offset = 0.0
        self._armed_from = 0

    def shift(self, bits: float) -> None:
        """Move the whole range, by what a change of members alone did to the entropy."""
        self._offset += bits

    def rest(self, step: int) -> None:
        """Report no departure for a while, because one has just alerted."""
        self._armed_from = step + _REST * self._length

    def record(self, step: int, entropy: float, series: int) -> Departure | None:
        level, spans = entropy - self._offset, self._spans
        while spans and spans[0].first_step < step - _MEMORY * self._length:
            del spans[0]
        if series < 2:
            return None
        is_calm = self._is_near_the_oldest(step, level, series)
        departure = self._departure(step, level, series) if step >= self._armed_from and not is_calm else None
        if spans and step < spans[-1].first_step + self._span_length:
            first_step, evaluations, _, low, high = spans[-1]
            spans[-1] = Span(first_step, evaluations + 1, series, min(low, level), max(high, level))
        else:
            spans.append(Span(step, 1, series, level, level))
        return departure

    def _is_near_the_oldest(self, step: int, level: float, series: int) -> bool:
        """That settles most evaluations, with no look at the other spans."""
        if not self._spans:
            return False
        first_step, _, count, low, high = self._spans[0]
        margin = _MARGIN * math.log2(series)
        return count == series and first_step <= step - self.lag and low - margin <= level <= high + margin

    def _departure(self, step: int, level: float, series: int) -> Departure | None:
        fewest, most, reference = series / _UNLIKE, series * _UNLIKE, step - self.lag
        alike = [span for span in self._spans if fewest <= span.series <= most]
        if sum([span.evaluations for span in alike]) * self._settings.every < _WARM_UP * self._length:
            return None
        usual = [span for span in alike if span.first_step <= reference]
        latest = usual[-1]
        if latest.first_step + self._span_length <= reference:
            return None
        low, high = min([span.low for span in usual]), max([span.high for span in usual])
        margin = _MARGIN * math.log2(series) + (chance_fall(self._settings, series) if level < low else 0)
        if low - margin <= level <= high + margin:
            return None
        direction, room = (1, high - latest.high) if level > high else (-1, latest.low - low)
        return Departure(direction, max(0.0, low + self._offset), max(0.0, high + self._offset), room + margin)

    def snapshot(self) -> dict[str, Any]:
        spans, threshold = [list(span) for span in self._spans], float(self._settings.threshold)
        return {"threshold": threshold, "offset": self._offset, "armed_from": self._armed_from, "spans": spans}

    def restore(self, snapshot: dict[str, Any]) -> None:
        # The first release stored no threshold.
        if snapshot.get("threshold", self._settings.threshold) != self._settings.threshold:
            return
        self._offset, self._armed_from = snapshot["offset"], snapshot["armed_from"]
        self._spans = [Span(*span) for span in snapshot["spans"]]


@lru_cache(maxsize=1024)
def chance_fall(settings: PairSettings, series: int) -> float:
    """How far entropy may fall when independent series link by chance, as they do in a short window.

    That is the bits lost to the most links, beyond the expected number, that noise is at all likely to hold.
    """
    expected = _link_chance(settings) * series * (series - 1) / 2
    links = math.floor(expected)
    while expected and (links + 1) * math.log(expected) - expected - math.lgamma(links + 2) > _TOO_RARE:  # Poisson
        links += 1
    return (links - math.floor(expected)) * 2 / series


def _link_chance(settings: PairSettings) -> float:
    """For two windows of Gaussian noise, the density of `asin(r)` is its cosine to the power `window - 3`."""
    angles = (np.arange(4096) + 0.5) * np.pi / 2 / 4096
    density = np.cos(angles) ** (settings.window - 3)
    either_sign = float(density[np.sin(angles) >= settings.threshold].sum() / density.sum())
    return either_sign if settings.sign == "both" else either_sign / 2
