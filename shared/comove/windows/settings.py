"""Which values make up a window, and when it is evaluated."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, TypeAlias

import numpy as np

from comove.base.arrays import Array
from comove.base.errors import InputError, require_choice, require_count
from comove.windows.transforms import TRANSFORMS, Transform, default_gap, steps_recalled, steps_used

Sign: TypeAlias = Literal["both", "positive", "negative"]
Remove: TypeAlias = str | int | None
MEAN = "mean"
SIGNS: dict[Sign, int] = {"both": 0, "positive": 1, "negative": -1}


def strength_of(correlations: Array, sign: int) -> Array:
    """What is compared with a threshold. `sign` is one of the values of `SIGNS`."""
    return correlations * sign if sign else np.abs(correlations)


def removed_name(remove: Any) -> Any:
    """The series that `remove` names, if any. Any name may be written `series:NAME`, and "mean" has to be.

    >>> removed_name("mean"), removed_name("SPY"), removed_name("series:mean")
    (None, 'SPY', 'mean')
    """
    if not isinstance(remove, str):
        return remove
    return None if remove == MEAN else remove.removeprefix("series:")


def require_removable(remove: Remove, series: int) -> None:
    """A monitor knows its series by their columns."""
    if remove not in (None, MEAN) and not (isinstance(remove, Integral) and remove < series):
        raise InputError(f"remove must be 'mean' or a series' number, from 0 to {series - 1}, not {remove!r}")


@dataclass(frozen=True, kw_only=True)
class WindowSettings:
    """Which values make up a window. Steps count from 0."""

    window: int
    every: int = 1
    transform: Transform = "none"
    max_gap: int | None = None
    max_lag: int = 0
    remove: Remove = None

    def __post_init__(self) -> None:
        require_count("window", self.window, 2)
        require_count("every", self.every, 1)
        require_choice("transform", self.transform, TRANSFORMS)
        require_count("max_gap", self.gap, 0)
        require_count("max_lag", self.max_lag, 0)
        is_column = isinstance(self.remove, Integral) and not isinstance(self.remove, bool) and self.remove >= 0
        if not (self.remove is None or is_column or isinstance(self.remove, str)):
            raise InputError(f"remove must be 'mean', a series' name or a column's number, not {self.remove!r}")

    @property
    def gap(self) -> int:
        return default_gap(self.window) if self.max_gap is None else self.max_gap

    @property
    def first_evaluation(self) -> int:
        return self.window - 1 + steps_used(self.transform) + self.max_lag

    @property
    def history(self) -> int:
        """How many raw steps, ending with its last, decide a window."""
        return self.window + steps_recalled(self.transform, self.gap) + self.max_lag

    @property
    def slides(self) -> bool:
        """Whether updating a sum is less work than taking it afresh."""
        return 2 * self.every < self.window

    @property
    def lags(self) -> list[int]:
        """Every lag, in the order that settles a tie."""
        return sorted(range(-self.max_lag, self.max_lag + 1), key=lambda lag: (abs(lag), -lag))

    def next_evaluation(self, step: int) -> int:
        """The first evaluated step from `step` on."""
        return max(self.first_evaluation, step + (self.first_evaluation - step) % self.every)
