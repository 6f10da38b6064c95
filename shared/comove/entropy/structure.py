"""The clusters and the entropy of the current window, and of the ones just before it."""

import numpy as np

from comove.base.arrays import Flags, Floats, Ints, extended
from comove.base.errors import require_memory
from comove.clusters.components import SAT_OUT, components, connected_components, labelled
from comove.clusters.members import members_of
from comove.kernels.clusters import labels as kernels
from comove.pairs.engine import PairEngine
from comove.pairs.filters.settings import PairSettings
from comove.pairs.planner import Planner
from comove.windows.window import Window

_FEW = 500


def entropy_of(labels: Ints) -> float:
    return kernels.entropy_of(labels)[0]


def clusters_in(window: Window, settings: PairSettings, among: Flags | None = None) -> Ints:
    rows = window.active()
    rows = rows if among is None else rows[among[rows]]
    return labelled(components(members_of(window, rows, settings.sign), settings.threshold), rows, len(window))


class Clustering:
    """`clusters_in` each window in turn. While that is cheaper, it follows the pairs of a core instead."""

    def __init__(self, settings: PairSettings, window: Window) -> None:
        self._settings, self._window = settings, window
        self._planner = Planner(settings, window, role="entropy")
        self._engine: PairEngine | None = None

    def labels(self) -> Ints:
        window, engine = self._window, self._engine
        request = self._planner.choose(None, engine.candidates if engine else 0) if len(window) > _FEW else None
        if not request or not self._planner.beats_a_product:
            self._engine = None
            return clusters_in(window, self._settings)
        engine = self._engine = engine or PairEngine(self._settings, window, window)
        engine.evaluate(request)
        pairs, rows = engine.verifier.reaching(), window.active()
        return labelled(connected_components(pairs.a, pairs.b, len(window))[rows], rows, len(window))


class Past:
    """The last `length` raw steps of `window`, from which any window among them can be clustered again."""

    def __init__(self, settings: PairSettings, window: Window, length: int) -> None:
        self._settings = settings
        self._window = window
        self._factors: dict[int, Floats] = {}
        self._ring: Floats = np.empty((length, 0))
        self._elapsed = np.ones(length)
        self.next_step = window.next_step

    def grow(self, series: int) -> None:
        require_memory(f"the last {len(self._ring):,} steps of {series:,} series", 8 * series * len(self._ring))
        self._ring = np.ascontiguousarray(extended(self._ring.T, series, np.nan).T)

    def push(self, block: Floats, elapsed: Floats) -> None:
        if len(block) == 1:
            row = self.next_step % len(self._ring)
            self._ring[row], self._elapsed[row], self.next_step = block[0], elapsed[0], self.next_step + 1
            return
        self.next_step += len(block)
        kept = slice(-len(self._ring), None)
        rows = np.arange(self.next_step - len(block[kept]), self.next_step) % len(self._ring)
        self._ring[rows], self._elapsed[rows] = block[kept], elapsed[kept]

    def note_factor(self) -> None:
        """Call it after each evaluation. With the last two factors at hand, a few series can be clustered alone."""
        self._factors = dict(list(self._factors.items())[-1:])
        if self._window.factor is not None and len(self._window.active()):
            self._factors[self._window.next_step - 1] = self._window.factor

    def clusters(self, step: int, among: Flags | None = None) -> Ints:
        """The labels of the window that ends at `step`, had it held only the series `among`.

        Any factor that is removed is still that of all the series.
        """
        labels = np.full(self._ring.shape[1], SAT_OUT)
        among = np.ones(len(labels), np.bool_) if among is None else among
        if step < self._settings.first_evaluation or not among.any():
            return labels
        factor, first = self._factors.get(step), max(0, step + 1 - self._settings.history)
        columns = np.flatnonzero(among | (self._settings.remove is not None and factor is None))
        window = Window(self._settings, len(columns), first)
        window.preparer.transforms = self._window.preparer.transforms[columns]
        window.push(
            self._steps(first, step + 1, columns), self._elapsed[np.arange(first, step + 1) % len(self._elapsed)]
        )
        if factor is None:
            window.factor_columns = self._window.factor_columns
            window.evaluate()
        else:
            window.evaluate_against(factor)
        labels[columns] = clusters_in(window, self._settings, among[columns])
        return labels

    def narrowed(self, step: int, labels: Ints, among: Flags) -> Ints:
        """`clusters(step, among)`, but for the numbering. Of `labels`, only a cluster that loses members is redone."""
        broken = among & np.isin(labels, labels[~among & (labels != SAT_OUT)])
        return np.where(broken, len(labels) + self.clusters(step, broken), np.where(among, labels, SAT_OUT))

    def falling_silent(self) -> Flags:
        """The series that are now in their longest gap of the window."""
        length = self._settings.window
        values = self._steps(self.next_step - length, self.next_step, np.arange(self._ring.shape[1]))
        position = np.arange(length)[:, None]
        waited = position - np.maximum.accumulate(np.where(np.isnan(values), -1, position))
        return np.asarray(waited[-1] > waited[:-1].max(axis=0))

    def _steps(self, start: int, stop: int, columns: Ints) -> Floats:
        return self._ring[np.ix_(np.arange(start, stop) % len(self._ring), columns)]
