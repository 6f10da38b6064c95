"""The last `window` prepared values of many series, and their moments."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from comove.base.arrays import Floats, Ints
from comove.base.errors import InputError, require_count, require_memory
from comove.kernels.windows.moments import HOLE, IS_FACTOR
from comove.windows.derived import Derivation, Factors, factors_of
from comove.windows.factor import mean_of, series_of
from comove.windows.gaps import as_elapsed
from comove.windows.residuals import Removal
from comove.windows.ring import Rings
from comove.windows.settings import MEAN, WindowSettings, removed_names
from comove.windows.transforms import Preparer
from comove.windows.view import ERROR_LIMITS, View

_BLOCK_VALUES = 1 << 21


class Window(View):
    """The view without a lag, which takes the steps. `delayed` has the views at lags 1 to `max_lag`.

    Under `remove`, all of these are views of residuals. `factor_columns` are the series to remove, if this window is
    evaluated alone. Under several factors or ranks, each is a plain view of a ring that is derived afresh.
    """

    def __init__(self, settings: WindowSettings, series: int, first_step: int = 0) -> None:
        require_count("series", series, 0)
        residual = settings.remove is not None and not settings.is_derived
        self._derivation = derived = Derivation(settings, first_step) if settings.is_derived else None
        super().__init__(settings, derived.rings[0] if derived else Rings(settings, first_step), 0, residual)
        self._require_room(max(1, series))
        self.preparer = Preparer(0, settings.transform, settings.gap)
        self.delayed = [
            View(settings, derived.rings[lag], 0) if derived else View(settings, self._rings, lag, residual)
            for lag in range(1, settings.max_lag + 1)
        ]
        self.factor_columns = settings.factor_columns
        self._removal = Removal(settings, self._rings) if residual else None
        self._evaluated_step = -1 - settings.every
        self.grow(series)

    @property
    def ring(self) -> Floats:
        """A row per series, in which step `t` lies at position `t % window`."""
        return self._rings.values

    @property
    def prepared(self) -> Floats:
        """`ring`, with nothing derived."""
        return self._derivation.latest() if self._derivation else self.ring

    @property
    def removed(self) -> Floats | None:
        """What `evaluate_against` takes: the `factor`, or a row for each of several."""
        return self._derivation.factors.basis[0] if self._derivation and self.settings.factors else self.factor

    @property
    def views(self) -> list[View]:
        return [self, *self.delayed]

    @property
    def plain(self) -> View:
        """The latest windows, with nothing removed."""
        return self._removal.plain[0] if self._removal else self

    def _require_room(self, series: int) -> None:
        length, lags = self.settings.window, self.settings.max_lag
        views, factors = (lags + 1, 0) if self.settings.remove is None else (3 * lags + 2, 12 * (lags + 1))
        rings = lags + 2 if self.settings.is_derived else 1
        require_memory(
            f"a window of {length:,} steps{f' with lags up to {lags:,}' if lags else ''} for {series:,} series",
            8 * (series * rings + factors) * length + 8 * series * views * (self.change.shape[1] + 8) + 1000 * lags,
        )

    def grow(self, series: int) -> None:
        """Add series that have had no value so far."""
        self._require_room(series)
        self.preparer.grow(series)
        self._rings.grow(series)
        if self._derivation:
            self._derivation.grow(series)
        for view in self.views:
            view.extend(series)
        if self._removal:
            self._removal.extend(self)

    def feed(self, block: Floats, elapsed: ArrayLike | None = None) -> Iterator[int]:
        """Take raw steps, pausing to yield each step that has been evaluated."""
        elapsed = as_elapsed(len(block), elapsed)
        while len(block):
            due = self.settings.next_evaluation(self.next_step)
            count = due + 1 - self.next_step
            self.push(block[:count], elapsed[:count])
            block, elapsed = block[count:], elapsed[count:]
            if self.next_step > due:
                self.evaluate()
                yield due

    def push(self, block: Floats, elapsed: Floats | None = None) -> None:
        """Take raw steps without evaluating."""
        rows = max(32, _BLOCK_VALUES // max(1, len(self)))
        for start in range(0, len(block), rows):
            some = slice(start, start + rows)
            prepared = self.preparer.apply(block[some], None if elapsed is None else elapsed[some])
            if self._derivation:
                self._derivation.write(prepared)
            else:
                column = self.next_step - self._evaluated_step - 1
                fits = self.settings.slides and column + len(prepared) <= self.settings.every
                self._rings.write(prepared, self.plain.change, column if fits else -1)

    def pass_on(self, block: Floats, elapsed: Floats) -> Floats:
        """Prepare and count raw steps, which the caller is to store and evaluate."""
        self._rings.next_step += len(block)
        return self.preparer.apply(block, elapsed)

    def evaluate(self) -> None:
        evaluate_together([self], [(0, column) for column in self.factor_columns])

    def hand_over(self, block: Floats, elapsed: Floats) -> tuple[Floats, int, Any, Ints, Floats, int]:
        """Just after an evaluation, leave whole strides of `every` steps for a kernel to push and evaluate.

        It gets them prepared, with the last step, the `side`'s arrays, the marks, the error limits and the evaluations.
        """
        rings, step, evaluations = self._rings, self._rings.next_step - 1, self.evaluations
        arrays = rings.values, rings.departed, self.moments, self.change, self.status
        strides = self.pass_on(block, elapsed).reshape(-1, self.settings.every, block.shape[1])
        self.evaluations += len(strides)
        self._evaluated_step += len(block)
        return strides, step, arrays, rings.marks, ERROR_LIMITS, evaluations

    def evaluate_against(self, factor: Floats) -> None:
        """Evaluate a window that has `remove` and no lags, with what another one `removed` at this step."""
        if self._derivation:
            self._derivation.advance([self], Factors(factor[None], np.ones(1, np.bool_)))
            return
        assert self._removal
        self._advance_plain()
        self._removal.advance([self], [factor])

    def _advance_plain(self) -> None:
        step = self.next_step - 1
        slides = self.settings.slides and step == self._evaluated_step + self.settings.every
        self._evaluated_step = step
        for view in self._removal.plain if self._removal else self.views:
            view.advance(slides)


def evaluate_together(windows: Sequence[Window], named: Sequence[tuple[int, int]] = ()) -> None:
    """Evaluate windows that have the same settings and are at the same step, as parts of one set of series.

    A mean to remove is over all of them. `named` says where each series to remove is: the index of its window, and its
    column. If one is lacking, all sit out.
    """
    if any(window.next_step != windows[0].next_step for window in windows):
        raise InputError(f"windows evaluated together must be at one step, not {[each.next_step for each in windows]}")
    if windows[0]._derivation:
        _derive_together(windows, named)
        return
    factor = named[0] if named else None
    for window in windows:
        window._advance_plain()
    removals = [window._removal for window in windows if window._removal]
    if not removals:
        return
    remove, lags = windows[0].settings.remove, range(len(removals[0].totals))
    if remove == MEAN:
        factors = [mean_of([removal.totals[lag] for removal in removals]) for lag in lags]
    else:
        factors = [series_of(removals[factor[0]].totals[lag], factor[1]) if factor else None for lag in lags]
    for window, removal in zip(windows, removals, strict=True):
        removal.advance(window.views, factors)
    if factor and remove != MEAN:
        index, column = factor
        for view in windows[index].views:
            view.status[column] = HOLE if view.status[column] == HOLE else IS_FACTOR


def _derive_together(windows: Sequence[Window], named: Sequence[tuple[int, int]]) -> None:
    settings, derivations = windows[0].settings, [window._derivation for window in windows if window._derivation]
    sources, starts = [each.source.values for each in derivations], derivations[0].starts
    factors = Factors.none(len(starts), settings.window)
    if len(named) != len(removed_names(settings.remove)):
        factors.defined[:] = False
    elif settings.factors:
        firsts = np.cumsum([0, *map(len, sources)])
        rows = np.array([firsts[index] + column for index, column in named], np.int64)
        values = np.concatenate(sources) if len(sources) > 1 else sources[0]
        factors = factors_of(values, starts, settings.window, len(rows) + (MEAN in settings.factors), rows)
    for at, (window, derivation) in enumerate(zip(windows, derivations, strict=True)):
        own = np.array([column for index, column in named if index == at], np.int64)
        derivation.advance(window.views, factors._replace(named=own))


def views_at(lag: int, left: Window, right: Window, for_sums: bool = True) -> tuple[View, View]:
    """What is compared when `right` follows `left` by `lag` steps. The one that follows has the latest window.

    Unless `for_sums` of pairs, which are updated from both sides' `change`, one view of it serves every lag.
    """

    def latest(window: Window) -> View:
        facing = window._removal.facing if window._removal and for_sums and lag else None
        return facing[abs(lag) - 1] if facing else window

    return (left.delayed[lag - 1] if lag > 0 else latest(left)), (right.delayed[-lag - 1] if lag < 0 else latest(right))
