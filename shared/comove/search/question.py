"""What is asked of a search, and the query put on the steps of the series."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Array, Flags, Floats, Ints
from comove.base.errors import InputError, require_choice, require_count, require_memory
from comove.kernels.search import correlate as kernels
from comove.kernels.windows.transforms import LARGEST
from comove.tables.lookup import on_steps_of
from comove.tables.table import Table, as_table
from comove.windows.gaps import as_elapsed
from comove.windows.transforms import Preparer, Transform, as_numbers, steps_used

Order: TypeAlias = Literal["correlated", "opposed", "strongest", "uncorrelated"]
Period: TypeAlias = tuple[Any, Any]

ORDERS: tuple[Order, ...] = get_args(Order)
# Over two steps, every r is 1 or -1.
FEWEST_STEPS = 3


@checked
@dataclass(frozen=True)
class Question:
    top: int = 10
    order: Order = "correlated"
    max_shift: int = 0
    hold_out: Sequence[Period] = ()

    def __post_init__(self) -> None:
        require_count("top", self.top, 1)
        require_choice("order", self.order, ORDERS)
        require_count("max_shift", self.max_shift, 0)

    @property
    def shifts(self) -> list[int]:
        """Smallest first, so that it wins a tie."""
        return [0] + [sign * size for size in range(1, self.max_shift + 1) for sign in (1, -1)]


@dataclass(frozen=True)
class Calendar:
    """The raw steps of a set of series, and the transform that they go through."""

    times: Array
    zone: str | None
    transform: Transform
    elapsed: Floats | None = None

    @classmethod
    def of(cls, table: Table, transform: Transform) -> "Calendar":
        return cls(table.times, table.zone, transform, table.elapsed)

    @property
    def length(self) -> int:
        return len(self.times) - steps_used(self.transform)

    def has_steps_of(self, other: "Calendar") -> bool:
        same_kind = self.times.dtype.kind == other.times.dtype.kind
        return same_kind and np.array_equal(self.times, other.times) and np.array_equal(self._gaps(), other._gaps())

    def _gaps(self) -> Array:
        """As much of `elapsed` as the transform heeds."""
        elapsed = as_elapsed(len(self.times), self.elapsed)[1:]
        return elapsed if self.transform == "rate" else np.isinf(elapsed) & (self.transform != "none")

    def aligned(self, data: Any, what: str) -> Table:
        """`data` on these steps: by time, or by position if it is an array of the same length."""
        if not isinstance(data, Table) and not hasattr(data, "columns") and not hasattr(data, "to_frame"):
            values = as_numbers(data)
            if values.ndim in (1, 2) and len(values) == len(self.times):
                values = values.reshape(len(values), -1)
                return Table(values, np.arange(values.shape[1]), self.times, self.zone, elapsed=self.elapsed)
        table = as_table(data)
        try:
            steps = Table(np.empty((len(self.times), 0)), np.empty(0), self.times, self.zone, elapsed=self.elapsed)
            return on_steps_of(steps, table)
        except InputError as error:
            raise InputError(f"the series and {what} cannot be aligned: {error}") from error

    def queries(self, data: Any, max_gap: int = 0) -> Floats:
        """A row of transformed values for each column of `data`. What is missing and not filled in is NaN."""
        bare = type(data) is np.ndarray and data.shape == self.times.shape
        values = as_numbers(data)[:, None] if bare else self.aligned(data, "the query").values
        if self.transform == "none" and np.abs(values).max(initial=0) <= LARGEST:
            return np.array(values.T, order="C")  # Nothing to prepare, and that would be a tenth of a look-up.
        prepared = Preparer(values.shape[1], self.transform, max_gap).apply(values, self.elapsed)
        return np.ascontiguousarray(prepared[steps_used(self.transform) :].T)

    def query(self, data: Any, max_gap: int = 0) -> Floats:
        queries = self.queries(data, max_gap)
        if len(queries) != 1:
            raise InputError(f"one series was expected, not {len(queries):,}")
        return queries

    def held_out(self, periods: Sequence[Period]) -> Flags:
        times = self.times[steps_used(self.transform) :]
        held = np.zeros(len(times), np.bool_)
        for period in periods:
            inside = _within(times, period)
            if not inside.any():
                raise InputError(
                    f"the held-out period {period[0]} to {period[1]} has none of the steps, {times[0]} to {times[-1]}"
                )
            held |= inside
        return held


def _within(times: Array, period: Period) -> Flags:
    try:
        first, last = period
        if times.dtype.kind == "M":
            # Compared at the precision given, so that a period ends with the whole of its last day or month.
            first, last = np.datetime64(first), np.datetime64(last)
            return np.asarray((times >= first) & (times.astype(last.dtype) <= last))
        if times.dtype.kind in "iuf":
            first, last = float(first), float(last)
        return np.asarray((times >= first) & (times <= last))
    except (TypeError, ValueError) as error:
        raise InputError(f"a held-out period is a first and a last time like {times[0]}, not {period!r}") from error


def require_one_query(like: Any, query: Any) -> None:
    if (like is None) == (query is None):
        raise InputError("give either like, the name of a series, or query, the values of your own")


def variants(queries: Floats, question: Question, calendar: Calendar) -> tuple[Floats, Ints]:
    """Each query standardised at each shift, query by query, with NaN at the steps left out; and the steps kept."""
    queries = shifted(queries, question, calendar)
    units, kept = kernels.standardise(queries)
    if min(kept.tolist()) < FEWEST_STEPS:
        steps = np.count_nonzero(~np.isnan(queries[kept.argmin()]))
        if steps >= FEWEST_STEPS:
            raise InputError("the query is constant over the steps compared, so it correlates with nothing")
        raise InputError(
            f"the query leaves {steps} steps to compare, and at least {FEWEST_STEPS} are needed"
            + (
                f"; the transform '{calendar.transform}' needs values in consecutive steps"
                * steps_used(calendar.transform)
            )
        )
    return units, kept


def shifted(queries: Floats, question: Question, calendar: Calendar) -> Floats:
    """`variants`, before they are standardised."""
    if not (question.max_shift or len(question.hold_out)):
        return queries
    length, reach, held = queries.shape[1], question.max_shift, calendar.held_out(question.hold_out)
    too_far = InputError(f"max_shift {reach} would leave less than half of the query's steps to compare")
    if reach >= length:
        raise too_far
    require_memory(f"shifts of up to {reach:,} steps", 24 * queries.size * (2 * reach + 1))
    padded = np.pad(np.where(held, np.nan, queries), ((0, 0), (reach, reach)), constant_values=np.nan)
    moved = np.stack([padded[:, reach - shift : reach - shift + length] for shift in question.shifts], axis=1)
    moved[:, :, held] = np.nan
    kept = np.count_nonzero(~np.isnan(moved), axis=2)
    if (2 * kept < kept[:, :1]).any():
        raise too_far
    return moved.reshape(-1, length)
