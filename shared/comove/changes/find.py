"""The series of an array or a frame that changed most in a period, in one call."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Array, Floats
from comove.base.errors import InputError, require_count
from comove.base.threads import run_ranges
from comove.kernels.changes.scores import FEWEST_BEFORE, score
from comove.tables.lengths import Length, steps_of
from comove.tables.periods import period_in
from comove.tables.results import Result
from comove.tables.table import as_table
from comove.windows.transforms import Preparer, Transform

KINDS = np.array(["shift", "spike", "volatility", "flat", "gap"])
_VALUES_AT_ONCE = 1 << 16


@dataclass(frozen=True, repr=False)
class Changes(Result):
    """Most changed first. A `score` of 3 means that a series went three times as far as it had in the baseline.

    `before` is its mean just before the period, and `during` its mean in it, or the tip of its spike. A counter is
    judged by its increases. Of the `compared` series, each had enough values in the `baseline` steps.
    """

    series: Array
    score: Floats
    kind: Array
    before: Floats
    during: Floats
    compared: int
    steps: int
    baseline: int

    def to_dict(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in ("series", "score", "kind", "before", "during")}


def default_baseline(steps: int) -> int:
    """The longer it is, the fewer of a series' habits look new."""
    return max(2000, 8 * steps)


@checked
def find_changes(
    data: Any,
    start: Any,
    end: Any = None,
    *,
    top: int = 10,
    baseline: Length | None = None,
    transform: Transform = "none",
) -> Changes:
    """The series of an array (steps x series) or a frame that changed most from the time `start` to `end`.

    Each is compared with itself over the `baseline` steps before, so units do not matter.

    >>> values = np.tile([[1.0, 5], [2, 6]], (10, 1))
    >>> values[17, 1] = 9
    >>> find_changes(values, start=16)
    series  score  kind   before  during
    1       7      spike  5.5     9
    0       1      spike  1.5     1
    (2 rows)
    """
    require_count("top", top, 1)
    table = as_table(data)
    period, [baseline_steps] = period_in(table.times, table.zone, start, end), steps_of(table, baseline=baseline)
    baseline_steps = default_baseline(len(period)) if baseline is None else baseline_steps
    require_count("baseline", baseline_steps, FEWEST_BEFORE)
    if period.start < FEWEST_BEFORE:
        raise InputError(
            f"the period has {period.start} steps before it to be compared with, and needs {FEWEST_BEFORE}: start later"
        )
    steps = slice(max(0, period.start - baseline_steps), period.stop)
    values, first = table.values[steps], period.start - steps.start
    if transform != "none":
        elapsed = None if table.elapsed is None else table.elapsed[steps]
        values = Preparer(values.shape[1], transform, 0).apply(values, elapsed)
    found = _scored(values, first)
    compared = int(np.count_nonzero(~np.isnan(found[:, 0])))
    best = np.argsort(-found[:, 0], kind="stable")[: min(top, compared)]
    scores, kinds, before, during = found[best].T
    return Changes(table.names[best], scores, KINDS[kinds.astype(int)], before, during, compared, len(period), first)


def _scored(values: Floats, first: int) -> Floats:
    found, width = np.empty((values.shape[1], 4)), max(8, _VALUES_AT_ONCE // len(values))

    def fill(start: int, stop: int) -> None:
        for left in range(start, stop, width):
            some = slice(left, min(stop, left + width))
            found[some] = score(np.array(values[:, some].T, order="C"), first)

    run_ranges(fill, len(found), 20 * values.size)
    return found
