"""`EntropyMonitor`: the entropy curve of one group of series, and its alerts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from comove.base.arguments import checked
from comove.base.arrays import Array, Floats, Ints, extended
from comove.base.errors import InputError, require_count
from comove.base.guard import Guard, changes_state, reads_state
from comove.clusters.components import SAT_OUT
from comove.entropy.baseline import Baseline, Departure
from comove.entropy.changes import ClusterChange, largest_changes
from comove.entropy.structure import Clustering, Past, entropy_of
from comove.kernels.clusters import labels as kernels
from comove.kernels.windows.mean_correlation import mean_correlation
from comove.pairs.filters.settings import PairSettings
from comove.pairs.small_set import all_pairs
from comove.tables.named_columns import NamedColumns
from comove.windows.attendance import Attendance
from comove.windows.settings import SIGNS, Measure, Remove, Sign, as_tuple, require_removable
from comove.windows.transforms import Transform
from comove.windows.window import Window

Names: TypeAlias = Sequence[Any] | Array | None


@dataclass(frozen=True)
class EntropyAlert:
    """Entropy left its usual range, from `low` to `high`, in the window that ends at `step`.

    `changes` are the largest clusters that split (in a rise) or merged (in a fall) after the step `since`.
    From `find_entropy`, `time` and `since_time` are those two steps' labels.
    """

    step: int
    direction: Literal["rise", "fall"]
    entropy: float
    low: float
    high: float
    since: int
    changes: tuple[ClusterChange, ...]
    time: Any = None
    since_time: Any = None


@dataclass(frozen=True)
class EntropyPoint:
    """The window that ends at `step`, in which `series` took part. If none did, `entropy` is NaN.

    `labels` has each column's cluster: 0 for the largest, and -1 for a series that sat out. `mean_correlation` is
    that of all their pairs, with its sign.
    """

    step: int
    entropy: float
    clusters: int
    series: int
    labels: Ints
    alert: EntropyAlert | None
    mean_correlation: float

    @property
    def share(self) -> float:
        """Entropy as a share of the most that so many series can have."""
        return self.entropy / math.log2(self.series) if self.series > 1 else math.nan


@checked
class EntropyMonitor:
    """Clusters the last `window` steps every `every` steps, and alerts on an unusual rise or fall of entropy.

    >>> monitor = EntropyMonitor(series=4, window=4, threshold=0.9)
    >>> [point] = monitor.update([[1, 8, 0, 3], [2, 6, 5, 1], [3, 4, 1, 1], [4, 2, 2, 3]])
    >>> point.step, point.entropy, point.labels.tolist(), point.alert
    (3, 1.5, [0, 0, 1, 2], None)

    To resume after a step, make a monitor whose `first_step` leaves it `history` steps up to and including that
    one, `replay` them, and `restore` the `snapshot` taken there. The columns may be in another order.

    `remove` is as in `PairMonitor`. A monitor that starts with no series may be given a name instead: then all sit
    out until `set_factor` says which column that series has.

    After Almog and Shmueli, "Structural entropy: monitoring correlation-based networks over time with
    application to financial markets" (2019), with single linkage in place of community detection.
    """

    def __init__(
        self,
        series: int,
        window: int,
        every: int = 1,
        *,
        threshold: float,
        transform: Transform = "none",
        sign: Sign = "both",
        max_gap: int | None = None,
        remove: Remove = None,
        measure: Measure = "pearson",
        first_step: int = 0,
    ) -> None:
        self._guard, self._columns = Guard(), NamedColumns()
        require_count("first_step", first_step, 0)
        self.settings = settings = PairSettings(
            window=window,
            every=every,
            threshold=threshold,
            transform=transform,
            sign=sign,
            max_gap=max_gap,
            remove=remove,
            measure=measure,
        )
        require_removable(settings.remove if series else settings.factor_columns, series)
        self._baseline = Baseline(settings)
        self.history = settings.history + self._baseline.lag
        self.window = Window(settings, 0, first_step)
        self.attendance = Attendance(self.window)
        self._past = Past(settings, self.window, self.history)
        self._clustering = Clustering(settings, self.window)
        self._labels: Ints | None = None
        self._taking_part = -1
        self.grow(series)

    @property
    def names(self) -> Array:
        """Each column's name in the frames that were fed, or else its number."""
        return self._columns.names(len(self.window))

    @changes_state
    def grow(self, series: int) -> None:
        """Watch `series` series in all. The added ones have had no value so far."""
        require_count("series", series, len(self.window))
        self._past.grow(series)
        self.window.grow(series)
        self.attendance.grow()
        self._all = all_pairs(self.settings, self.window)
        if self._labels is not None:
            self._labels = extended(self._labels, series, SAT_OUT)

    @changes_state
    def set_factor(self, column: int | Sequence[int] | None) -> None:
        """Say which column holds the series to `remove`, or which hold several, or that none does yet."""
        require_removable(column, len(self.window))
        self.window.factor_columns = list(as_tuple(column))

    @changes_state
    def update(
        self, block: ArrayLike, names: Names = None, *, opens: ArrayLike | None = None, elapsed: ArrayLike | None = None
    ) -> list[EntropyPoint]:
        """Take any number of steps (steps x series, NaN for no value), and return the windows they complete.

        `names`, one per column, order an alert's members and its clusters of equal size. Columns do by default.
        `opens` flags the steps that begin a trading session. No change is taken across a close. `elapsed` has each
        step's distance from the one before, in steps: `rate` divides by it. By default, a frame's times give it.
        """
        return list(self._points(block, names, opens, elapsed, False))

    @changes_state
    def stream(
        self, block: ArrayLike, names: Names = None, *, opens: ArrayLike | None = None, elapsed: ArrayLike | None = None
    ) -> Iterator[EntropyPoint]:
        """`update`, one window at a time. Steps are taken as you iterate."""
        yield from self._points(block, names, opens, elapsed, True)

    def _points(
        self, block: ArrayLike, names: Names, opens: ArrayLike | None, elapsed: ArrayLike | None, one_by_one: bool
    ) -> Iterator[EntropyPoint]:
        if names is not None and len(names) != len(self.window):
            raise InputError(f"expected a name for each of {len(self.window)} series, not {len(names)} names")
        (values, elapsed), first = self._columns.steps(block, len(self.window), elapsed, opens), self.window.next_step
        for step, labels, mean in self._clustered(values, elapsed, one_by_one):
            taken = slice(self._past.next_step - first, step + 1 - first)
            self._past.push(values[taken], elapsed[taken])
            yield self._evaluate(step, labels, mean, names)
        if (rest := self._past.next_step - first) < len(values):
            self._past.push(values[rest:], elapsed[rest:])

    def _clustered(self, values: Floats, elapsed: Floats, one_by_one: bool) -> Iterator[tuple[int, Ints, float]]:
        """Each window's step, labels and mean r."""
        if self._all:
            level = SIGNS[self.settings.sign], float(self.settings.threshold)
            for steps, r, statuses, *_ in self._all.feed(values, elapsed, one_by_one):
                self.attendance.record(statuses)
                labels, means = kernels.cluster_all(r, self._all.keys, statuses, *level)
                yield from zip(steps.tolist(), labels, means.tolist(), strict=True)
            return
        for step in self.window.feed(values, elapsed):
            self.attendance.record()
            self._past.note_factor()
            yield int(step), self._clustering.labels(), mean_correlation(self.window.side)

    @changes_state
    def replay(self, block: ArrayLike, *, opens: ArrayLike | None = None, elapsed: ArrayLike | None = None) -> None:
        """Take steps whose results are already known. Nothing is evaluated."""
        values, elapsed = self._columns.steps(block, len(self.window), elapsed, opens)
        self.window.push(values, elapsed)
        self._past.push(values, elapsed)
        self._labels, self._taking_part = None, -1

    @reads_state
    def snapshot(self) -> dict[str, Any]:
        """What alerts depend on besides the last `history` steps. It is plain JSON, and names no series."""
        return self._baseline.snapshot()

    @changes_state
    def restore(self, snapshot: dict[str, Any]) -> None:
        """One that was taken under another threshold says nothing about this one, so the baseline warms up again."""
        self._baseline.restore(snapshot)

    def _evaluate(self, step: int, labels: Ints, mean: float, names: Names) -> EntropyPoint:
        entropy, clusters, series = kernels.entropy_of(labels)
        # If all take part, as all did before, none has joined or left.
        if not series == len(labels) == self._taking_part:
            self._baseline.shift(self._effect_of_members(step, labels))
        self._taking_part = series
        self._labels = labels.copy()
        departure = self._baseline.record(step, entropy, series)
        alert = self._confirm(departure, step, entropy, labels, names) if departure else None
        return EntropyPoint(step, entropy if series else math.nan, clusters, series, labels, alert, mean)

    def _effect_of_members(self, step: int, labels: Ints) -> float:
        """The entropy that came with the series that joined, less that which went with those that left."""
        previous = step - self.settings.every
        earlier = self._past.clusters(previous) if self._labels is None else self._labels
        present, were_present = labels != SAT_OUT, earlier != SAT_OUT
        if np.array_equal(present, were_present):
            return 0.0
        stayed = present & were_present
        came = entropy_of(labels) - entropy_of(self._past.narrowed(step, labels, stayed))
        went = entropy_of(earlier) - entropy_of(self._past.narrowed(previous, earlier, stayed))
        return came - went

    def _confirm(
        self, departure: Departure, step: int, entropy: float, labels: Ints, names: Names
    ) -> EntropyAlert | None:
        since = step - self._baseline.lag
        # Until a silent series sits out, its carried value pulls it away from its cluster.
        before = self._past.clusters(since, (labels != SAT_OUT) & ~self._past.falling_silent())
        after = self._past.narrowed(step, labels, before != SAT_OUT)
        if departure.direction * (entropy_of(after) - entropy_of(before)) <= departure.least_move:
            return None
        self._baseline.rest(step)
        rose = departure.direction > 0
        changes = largest_changes(before, after, names) if rose else largest_changes(after, before, names)
        called = self.names if names is None else np.fromiter(names, object, len(names))
        changes = tuple(change.named(called) for change in changes)
        return EntropyAlert(step, "rise" if rose else "fall", entropy, departure.low, departure.high, since, changes)
