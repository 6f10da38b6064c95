"""`PairMonitor`: the pair engine on one set of series, in one process."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from comove.base.arguments import checked
from comove.base.arrays import Array, Floats
from comove.base.errors import require_count
from comove.base.guard import Guard, changes_state, reads_state
from comove.pairs.engine import PairEngine
from comove.pairs.filters.against import candidates_across
from comove.pairs.filters.proposal import Request
from comove.pairs.filters.settings import settings_for
from comove.pairs.matrices import Unfiltered, Wanted, as_flags
from comove.pairs.planner import HORIZON, Planner
from comove.pairs.results import Pairs, PairSummary, Run
from comove.pairs.small_set import SmallSet, all_pairs, all_pairs_afresh, pairs_across
from comove.pairs.watch import as_watch_list
from comove.search.live import search_window
from comove.search.question import Order, Period, Question
from comove.search.scan import Similar
from comove.tables.named_columns import NamedColumns
from comove.windows.attendance import Attendance
from comove.windows.settings import SIGNS, require_removable, strength_of
from comove.windows.window import Window

# Against so few series, standardising each window is most of the work.
_SHORT_SIDE = 100


@checked
class PairMonitor:
    """Reports, every `every` steps, the pairs whose correlation over the last `window` reaches `threshold`.

    Every r is computed from the values, so no pair is false. `watch` lists pairs of columns whose r is always
    reported. `steps`, if you know how many will come, lets `auto` weigh a method's set-up against its speed.
    With `top`, each series is the `a` of its strongest pairs, best first, and no `threshold` is needed. With `against`,
    a pair is of one of those columns and one of the others. The `options` are:

    - `transform`, `max_gap` and `sign`: what is correlated, and which way.
    - `max_lag`: each pair is reported at its best lag, which is negative if `a` follows `b`. None is shorter than
      `min_lag`.
    - `measure`: "spearman" correlates ranks.
    - `remove`: "mean", a column, or a list of those. What is correlated is then what is left after regressing out, in
      each window, the mean of the series that take part, or those series.
    - `support`: a pair must still reach `release`, by default 0.05 below the threshold, with any one step left out.
    - `method`, with its `wavelet`, `grid` or `statstream`. A sketch may miss a pair: `recall` is the least chance of
      finding a new one that sits exactly at the threshold.

    >>> monitor = PairMonitor(series=3, window=4, threshold=0.9)
    >>> [pairs] = monitor.update([[1, 8, 0], [2, 6, 5], [3, 4, 1], [4, 2, 2]])
    >>> pairs.step, pairs.a.tolist(), pairs.b.tolist(), pairs.correlation.round(6).tolist()
    (3, [0], [1], [-1.0])

    The sketch follows Cole, Shasha and Zhao, "Fast window correlations over uncooperative time series" (2005).
    """

    def __init__(
        self,
        series: int,
        window: int,
        every: int = 1,
        *,
        threshold: float | None = None,
        top: int | None = None,
        against: Sequence[int] = (),
        watch: Sequence[Sequence[int]] = (),
        steps: int | None = None,
        **options: Any,
    ) -> None:
        self._guard, self._columns = Guard(), NamedColumns()
        require_count("series", series, 1)
        self.settings = settings = settings_for(threshold, top, against, window=window, every=every, **options)
        self._against = as_flags(against, series)
        require_removable(settings.remove, series)
        self._window = Window(settings, series)
        self._engine = PairEngine(settings, self._window, self._window)
        self.watch = as_watch_list(watch, series)
        self._engine.watch.set(self.watch)
        horizon = HORIZON if steps is None else max(1, (steps - 1 - settings.first_evaluation) // every + 1)
        self._planner = Planner(settings, self._window, horizon=horizon)
        self.summary = PairSummary(Attendance(self._window))
        self._unfiltered = self._without_filter(Wanted(threshold, top, self._against), horizon)

    def _without_filter(self, wanted: Wanted, windows: int) -> SmallSet | Unfiltered | None:
        settings, window, against = self.settings, self._window, wanted.against
        if wanted.top:
            return Unfiltered(settings, window, wanted, self.watch)
        if against is None:
            pairs = all_pairs(settings, window, windows) or all_pairs_afresh(settings, window)
            return SmallSet(settings, pairs, self.watch) if pairs else None
        if windows > 1 and (pairs := pairs_across(settings, window, against, self.watch)):
            return SmallSet(settings, pairs, self.watch)
        is_short = min(against.sum(), (~against).sum()) <= _SHORT_SIDE
        return Unfiltered(settings, window, wanted, self.watch) if is_short and not settings.support else None

    @property
    def names(self) -> Array:
        """Each column's name in the frames that were fed, or else its number."""
        return self._columns.names(len(self._window))

    @changes_state
    def update(
        self, block: ArrayLike, *, opens: ArrayLike | None = None, elapsed: ArrayLike | None = None
    ) -> list[Pairs]:
        """Take any number of steps (steps x series, NaN for no value), and return the windows they complete.

        `opens` flags the steps that begin a trading session. No change is taken across a close. `elapsed` has each
        step's distance from the one before, in steps: `rate` divides by it. By default, a frame's times give it.
        """
        return [pairs for run in self._runs(block, opens, elapsed, False) for pairs in run.windows()]

    @changes_state
    def stream(
        self, block: ArrayLike, *, opens: ArrayLike | None = None, elapsed: ArrayLike | None = None
    ) -> Iterator[Pairs]:
        """`update`, one window at a time, for results too large to hold. Steps are taken as you iterate."""
        for run in self._runs(block, opens, elapsed, True):
            yield from run.windows()

    @changes_state
    def runs(
        self,
        block: ArrayLike,
        *,
        opens: ArrayLike | None = None,
        elapsed: ArrayLike | None = None,
        one_by_one: bool = False,
    ) -> Iterator[Run]:
        """`stream` as columns, which for a small set of series cover many windows at a time."""
        yield from self._runs(block, opens, elapsed, one_by_one)

    @reads_state
    @checked
    def search(
        self,
        like: int | None = None,
        *,
        query: Any = None,
        top: int = 10,
        order: Order = "correlated",
        max_shift: int = 0,
        hold_out: Sequence[Period] = (),
        sure_above: float | None = None,
    ) -> Similar:
        """The series that move most like series number `like`, or like `query`, over the latest window of steps.

        `query` has the raw values of those steps, and of one more before them if the monitor has a transform. The
        scan is exact, so it is sure above any `sure_above`. The rest is as in `find_similar`. `remove` does not apply.

        >>> monitor = PairMonitor(series=3, window=4, threshold=0.9)
        >>> _ = monitor.update([[1, 8, 0], [2, 6, 5], [3, 4, 1], [4, 2, 2]])
        >>> monitor.search(like=0, top=1, order="opposed").series.tolist()
        [1]
        """
        values = (self._unfiltered and self._unfiltered.batches) or self._window
        return search_window(self._window, values.prepared, like, query, Question(top, order, max_shift, hold_out))

    def _runs(
        self, block: ArrayLike, opens: ArrayLike | None, elapsed: ArrayLike | None, one_by_one: bool
    ) -> Iterator[Run]:
        values, elapsed = self._columns.steps(block, len(self._window), elapsed, opens)
        if self._unfiltered:
            return self._unfiltered.runs(values, elapsed, one_by_one, self.summary)
        return self._filtered(values, elapsed)

    def _filtered(self, block: Floats, elapsed: Floats) -> Iterator[Run]:
        engine, summary, settings = self._engine, self.summary, self.settings
        for step in self._window.feed(block, elapsed):
            if self._against is None:
                strongest = strength_of(summary.strongest[2], SIGNS[settings.sign]) if summary.strongest else 0.0
                request = self._planner.choose(None if summary.pairs else strongest, engine.candidates)
                engine.evaluate(request)
                summary.cores += bool(request.cycle and request.cycle.number == self._window.evaluations)
            else:
                across = candidates_across(settings, self._window, self._window, (self._against,) * 2)
                engine.evaluate(request := Request("exact"), across)
            engine.audit(summary.audit)
            (found, unsupported), (watched, lags) = engine.pairs(), engine.watch.results()
            run = Run(np.array([step]), np.array([len(found.a)]), *found, watched[None], lags[None])
            summary.unsupported += unsupported
            summary.record(run, request.method, engine.candidates)
            summary.consider(*engine.verifier.verified(), settings.sign)
            yield run
