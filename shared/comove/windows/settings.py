"""Which values make up a window, and when it is evaluated."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, TypeAlias, TypeVar, get_args

from comove.base.arrays import Array
from comove.base.errors import InputError, require_choice, require_count
from comove.windows.transforms import TRANSFORMS, Transform, default_gap, steps_recalled, steps_used

Sign: TypeAlias = Literal["both", "positive", "negative"]
Measure: TypeAlias = Literal["pearson", "spearman"]
Remove: TypeAlias = str | int | Sequence[str | int] | None
Correlations = TypeVar("Correlations", float, Array)
MEAN = "mean"
MEASURES: tuple[Measure, ...] = get_args(Measure)
SIGNS: dict[Sign, int] = {"both": 0, "positive": 1, "negative": -1}


def strength_of(correlations: Correlations, sign: int) -> Correlations:
    """What is compared with a threshold. `sign` is one of the values of `SIGNS`."""
    return correlations * sign if sign else abs(correlations)


def removed_name(remove: Any) -> Any:
    """The series that `remove` names, if any. Any name may be written `series:NAME`, and "mean" has to be.

    >>> removed_name("mean"), removed_name("SPY"), removed_name("series:mean")
    (None, 'SPY', 'mean')
    """
    if not isinstance(remove, str):
        return remove
    return None if remove == MEAN else remove.removeprefix("series:")


def as_tuple(given: Any) -> tuple[Any, ...]:
    """A setting that may be None, one thing or several."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(given)
    return () if given is None else (given,)


def removed_names(remove: Any) -> list[Any]:
    return list(dict.fromkeys(removed_name(factor) for factor in as_tuple(remove) if factor != MEAN))


def require_removable(remove: Remove, series: int) -> None:
    """A monitor knows its series by their columns."""
    for factor in as_tuple(remove):
        if not (int(factor) < series if isinstance(factor, Integral) else isinstance(factor, str) and factor == MEAN):
            raise InputError(f"remove must be 'mean' or a series' number, from 0 to {series - 1}, not {factor!r}")


@dataclass(frozen=True, kw_only=True)
class WindowSettings:
    """Which values make up a window. Steps count from 0."""

    window: int
    every: int = 1
    transform: Transform = "none"
    max_gap: int | None = None
    max_lag: int = 0
    min_lag: int = 0
    remove: Remove = None
    measure: Measure = "pearson"

    def __post_init__(self) -> None:
        require_count("window", self.window, 2)
        require_count("every", self.every, 1)
        require_choice("transform", self.transform, TRANSFORMS)
        require_count("max_gap", self.gap, 0)
        require_count("max_lag", self.max_lag, 0)
        require_count("min_lag", self.min_lag, 0)
        if self.min_lag > self.max_lag:
            raise InputError(f"min_lag is {self.min_lag}, so max_lag must be at least that, not {self.max_lag}")
        require_choice("measure", self.measure, MEASURES)
        for factor in (factors := self.factors):
            is_column = isinstance(factor, Integral) and not isinstance(factor, bool) and int(factor) >= 0
            if not (is_column or isinstance(factor, str)):
                raise InputError(f"remove must be 'mean', a series' name or a column's number, not {factor!r}")
        factors = tuple(dict.fromkeys(factors))
        object.__setattr__(self, "remove", factors if len(factors) > 1 else next(iter(factors), None))
        if len(factors) > 1 and self.window < len(factors) + 3:
            raise InputError(f"{len(factors)} factors need a window of at least {len(factors) + 3} steps")

    @property
    def factors(self) -> tuple[Any, ...]:
        return as_tuple(self.remove)

    @property
    def factor_columns(self) -> list[int]:
        return [int(factor) for factor in self.factors if not isinstance(factor, str)]

    @cached_property
    def is_derived(self) -> bool:
        """Whether what is correlated changes throughout whenever the window moves, as ranks do."""
        return self.measure != "pearson" or type(self.remove) is tuple

    @property
    def gap(self) -> int:
        return default_gap(self.window) if self.max_gap is None else self.max_gap

    @cached_property
    def first_evaluation(self) -> int:
        return self.window - 1 + steps_used(self.transform) + self.max_lag

    @property
    def history(self) -> int:
        """How many raw steps, ending with its last, decide a window."""
        return self.window + steps_recalled(self.transform, self.gap) + self.max_lag

    @cached_property
    def slides(self) -> bool:
        """Whether updating a sum is less work than taking it afresh."""
        return 2 * self.every < self.window and not self.is_derived

    @property
    def lags(self) -> list[int]:
        """Every lag, in the order that settles a tie."""
        return [lag for size in range(self.min_lag, self.max_lag + 1) for lag in ((size, -size) if size else (0,))]

    def next_evaluation(self, step: int) -> int:
        """The first evaluated step from `step` on."""
        return max(self.first_evaluation, step + (self.first_evaluation - step) % self.every)
