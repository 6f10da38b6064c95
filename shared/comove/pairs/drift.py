"""Whether one pair's r has left its own usual level, whatever that is."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from comove.base.errors import InputError, require_count

Event: TypeAlias = Literal["diverged", "returned", "expired"]

_SAMPLES_PER_WINDOW, _WINDOWS_KEPT, _FEWEST_SAMPLES = 4, 8, 4
# Between copies, r is 1 but for rounding, which Fisher's transform would magnify.
_LARGEST_R = 0.999


@dataclass(frozen=True, kw_only=True)
class DriftSettings:
    """`entry` and `exit` are in deviations. `window` and `timeout` are in steps."""

    window: int
    entry: float
    exit: float
    timeout: int

    def __post_init__(self) -> None:
        require_count("under drift, window", self.window, 5)
        require_count("a drift's timeout", self.timeout, 1)
        if not 0 <= self.exit < self.entry < math.inf:
            raise InputError(f"drift needs 0 <= exit < entry, not exit {self.exit!r} and entry {self.entry!r}")


@dataclass
class Drift:
    """One pair's whole state. It is in Fisher's transform of r, whose chance variation is the same at every level.

    `samples` are steps with their values. `usual` and `deviation` are frozen `since` the step of a divergence.
    """

    samples: list[tuple[int, float]] = field(default_factory=list)
    usual: float | None = None
    deviation: float = 1.0
    since: int | None = None
    is_stale: bool = False

    def weakening(self, r: float | None) -> float | None:
        """By how many deviations `r` lies from the usual level, towards 0 or beyond."""
        if r is None or self.usual is None:
            return None
        return math.copysign(1, self.usual) * (self.usual - _fisher(r)) / self.deviation

    def update(self, settings: DriftSettings, step: int, r: float | None) -> Event | None:
        """`r` is None if a member sat out."""
        spacing = max(1, settings.window // _SAMPLES_PER_WINDOW)
        if r is not None and (not self.samples or step >= self.samples[-1][0] + spacing):
            self.samples = [*self.samples[1 - _SAMPLES_PER_WINDOW * _WINDOWS_KEPT :], (step, _fisher(r))]
            self.is_stale = True
        if self.is_stale and self.since is None:
            self._learn(settings, step)
        weakening, since = self.weakening(r), self.since
        if since is None:
            self.since = step if weakening is not None and weakening >= settings.entry else None
            return None if self.since is None else "diverged"
        returned = weakening is not None and weakening <= settings.exit
        if not returned and step - since < settings.timeout:
            return None
        # After a return the episode is no part of what is usual. After an expiry it is all of it.
        self.samples, self.since = [sample for sample in self.samples if (sample[0] < since) == returned], None
        self.is_stale = True
        return "returned" if returned else "expired"

    def _learn(self, settings: DriftSettings, step: int) -> None:
        """From the windows that ended at least half a window ago, so that a break does not hide itself."""
        self.is_stale = False
        past = [(at, value) for at, value in self.samples if 2 * (step - at) >= settings.window]
        if len(past) < _FEWEST_SAMPLES:
            self.usual = None
            return
        values = [value for _, value in past]
        mean = math.fsum(values) / len(values)
        observed = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1))
        # The usual level is itself an estimate, from about this many windows that do not overlap.
        windows = min(len(past), 1 + (past[-1][0] - past[0][0]) / settings.window)
        self.usual = statistics.median(values)
        self.deviation = max(observed, 1 / math.sqrt(settings.window - 3)) * math.sqrt(1 + 1 / windows)


def _fisher(r: float) -> float:
    return math.atanh(max(-_LARGEST_R, min(_LARGEST_R, r)))
