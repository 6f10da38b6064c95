"""What the search needs to know about a filter."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from comove.base.arrays import Flags
from comove.pairs.filters.settings import PairSettings
from comove.tuning.design import Parameter, Point


class Trial(NamedTuple):
    """Which sampled pairs become candidates, and the filter's nanoseconds for one window of all the series."""

    candidates: Flags
    cost: float


class Trials(Protocol):
    """Predicts a filter's decisions on one sample, for any parameters, without running it."""

    @property
    def factors(self) -> Sequence[Parameter]: ...

    def settings_at(self, point: Point) -> PairSettings: ...

    def run(self, point: Point) -> Trial: ...
