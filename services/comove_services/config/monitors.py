"""The sections of a config that each describe a monitor."""

import fnmatch
import re
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

from comove.base.errors import InputError
from comove.cointegration.spreads import SpreadSettings
from comove.discords import DiscordWatch
from comove.discords.settings import DEFAULT_NOISE_FLOOR
from comove.entropy import EntropyMonitor
from comove.pairs.drift import DriftSettings
from comove.pairs.filters.parameters import GridParameters
from comove.pairs.filters.settings import Method, PairSettings, Wavelet, settings_for
from comove.windows.settings import Measure, Sign, as_tuple
from comove.windows.transforms import TRANSFORMS, Transform, default_gap
from comove_services.config.sections import Name, Section


class Monitor(Section, kw_only=True):
    name: Name
    streams: Annotated[list[str], Meta(min_length=1)] = field(default_factory=lambda: ["*"])
    max_gap: int | None = None
    transform: Transform | dict[str, Transform] = "none"

    @property
    def history(self) -> int:
        """How many steps must be read again to restore it."""
        raise NotImplementedError

    @property
    def gap(self) -> int:
        """`max_gap`, or its default."""
        raise NotImplementedError

    @cached_property
    def matches(self) -> Callable[[str], object]:
        """Whether a stream is one of its own."""
        barred = [f"(?!{fnmatch.translate(pattern[1:])})" for pattern in self.streams if pattern.startswith("!")]
        wanted = [fnmatch.translate(pattern) for pattern in self.streams if not pattern.startswith("!")]
        return re.compile(f"{''.join(barred)}(?:{'|'.join(wanted)})").match

    @cached_property
    def transforms(self) -> dict[str, Transform]:
        """By pattern, of which the last is `*`."""
        table = self.transform if isinstance(self.transform, dict) else {"*": self.transform}
        if "*" in list(table)[:-1]:
            raise InputError('the first pattern in `transform` that matches counts, so put "*" last')
        return table | {"*": table.get("*", "none")}

    @cached_property
    def _patterns(self) -> re.Pattern[str]:
        return re.compile("|".join(f"({fnmatch.translate(pattern)})" for pattern in self.transforms))

    def transform_of(self, stream: str) -> Transform:
        found = self._patterns.match(stream)
        return list(self.transforms.values())[((found and found.lastindex) or 1) - 1]

    @cached_property
    def longest_transform(self) -> Transform:
        """The one that looks furthest back, and so says how many steps a window needs."""
        return max(self.transforms.values(), key=TRANSFORMS.index)

    def options(self) -> dict[str, Any]:
        """The keys that are the library's to check and use."""
        keys = {key: value for key, value in msgspec.structs.asdict(self).items() if key not in ("name", "streams")}
        return keys | {"transform": self.longest_transform}


class Windowed(Monitor, kw_only=True):
    window: int
    # Required, since levels that wander correlate by chance.
    transform: Transform | dict[str, Transform] = msgspec.NODEFAULT  # type: ignore[assignment]

    @property
    def gap(self) -> int:
        return default_gap(self.window) if self.max_gap is None else self.max_gap


class Spread(Section, kw_only=True):
    entry: float = 3.0
    exit: float = 0.5
    timeout: int | None = None


class Drift(Section, kw_only=True):
    entry: float = 3.0
    exit: float = 1.0
    timeout: int | None = None


class Correlation(Windowed, kw_only=True):
    every: int = PairSettings.every
    threshold: float
    release: float | None = None
    support: bool = True
    sign: Sign = PairSettings.sign
    method: Method = PairSettings.method
    recall: float = PairSettings.recall
    remove: str | list[str] | None = None
    measure: Measure = PairSettings.measure
    against: str | list[str] = []
    max_lag: int = PairSettings.max_lag
    min_lag: int = PairSettings.min_lag
    wavelet: Wavelet = PairSettings.wavelet
    grid: GridParameters | None = None
    spread: Spread | None = None
    drift: Drift | None = None
    watch: list[tuple[str, str]] = []

    def __post_init__(self) -> None:
        if self.method == "statstream":
            raise InputError("method 'statstream' runs only in Python and `comove pairs`; here, use 'sketch' or 'auto'")
        _ = self.settings, self.spread_settings, self.drift_settings
        if self.drift and not self.watch:
            raise InputError("drift follows the watched pairs, so it needs a watch list")
        if self.spread and len({"returns" in each for each in self.transforms.values()}) > 1:
            raise InputError("a spread is in logarithms or in levels: give all streams returns, or none of them")
        for a, b in self.watch:
            if a == b or not (self.matches(a) and self.matches(b)):
                raise InputError(f"a watched pair needs two streams that match {self.streams}, not {a!r} and {b!r}")

    @cached_property
    def settings(self) -> PairSettings:
        return settings_for(top=None, **self.options())

    @cached_property
    def is_against(self) -> Callable[[str], object]:
        return re.compile("|".join(map(fnmatch.translate, as_tuple(self.against)))).match

    def options(self) -> dict[str, Any]:
        return {key: value for key, value in super().options().items() if key not in ("spread", "drift", "watch")}

    @cached_property
    def drift_settings(self) -> DriftSettings | None:
        if not (drift := self.drift):
            return None
        timeout = 3 * self.window if drift.timeout is None else drift.timeout
        return DriftSettings(window=self.window, entry=drift.entry, exit=drift.exit, timeout=timeout)

    @cached_property
    def spread_settings(self) -> SpreadSettings:
        spread = self.spread or Spread()
        timeout = self.window if spread.timeout is None else spread.timeout
        return SpreadSettings(window=self.window, entry=spread.entry, exit=spread.exit, timeout=timeout)

    @property
    def history(self) -> int:
        # A spread outlasts its pair, and its streams must keep their slots even if they have fallen silent.
        outlasts = self.spread_settings.timeout + self.every - self.window if self.spread else 0
        return self.settings.history + self.every + max(0, outlasts)


class Discord(Monitor, kw_only=True):
    # An alert carries two subsequences, and must fit in a message.
    length: Annotated[int, Meta(le=10_000)] | None = None
    window: int | None = None
    sensitivity: float = 1.0
    noise_floor: float = DEFAULT_NOISE_FLOOR
    min_deviation: float = 0.0
    normalize: bool = True
    margin: float | None = None

    def __post_init__(self) -> None:
        _ = self.blank

    @cached_property
    def blank(self) -> DiscordWatch:
        """A watch of no series, which knows what the settings come to."""
        return DiscordWatch(0, **self.options())

    @property
    def rise_steps(self) -> int:
        """For incidents, a score counts by how far it has risen over those of so many steps before it."""
        return 32 if self.length is None else 0

    @property
    def history(self) -> int:
        return self.blank.history_with_breaks + self.rise_steps

    @property
    def gap(self) -> int:
        return self.blank.max_gap


class Entropy(Windowed, kw_only=True):
    every: int = PairSettings.every
    threshold: float
    sign: Sign = PairSettings.sign
    remove: str | list[str] | None = None
    measure: Measure = PairSettings.measure

    def __post_init__(self) -> None:
        _ = self.history

    @cached_property
    def history(self) -> int:
        return EntropyMonitor(0, **self.options()).history + self.every
