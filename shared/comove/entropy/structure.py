"""The clusters and the entropy of the current window, and of the ones just before it."""

import math

import numpy as np

from comove.arrays import Flags, Floats, Ints, extended
from comove.clusters.components import SAT_OUT, components, labelled, sizes_of
from comove.clusters.sweep import members_of
from comove.errors import require_memory
from comove.pairs.settings import PairSettings
from comove.pairs.window import Window


def entropy_of(labels: Ints) -> float:
    """In bits. It is summed by cluster size, so the order of the series cannot change a digit."""
    sizes = sizes_of(labels)
    total, clusters = int(sizes.sum()), np.bincount(sizes)
    return math.fsum(
        int(clusters[size]) * size / total * math.log2(total / size)
        for size in np.flatnonzero(clusters).tolist()
        if size
    )


def clusters_in(window: Window, settings: PairSettings) -> Ints:
    rows = window.active()
    return labelled(components(members_of(window, rows, settings.sign), settings.threshold), rows, len(window))


class Past:
    """The last `length` raw steps, from which any window among them can be clustered again."""

    def __init__(self, settings: PairSettings, length: int, first_step: int) -> None:
        self._settings = settings
        self._ring: Floats = np.empty((length, 0))
        self._opens = np.zeros(length, np.bool_)
        self.next_step = first_step

    def grow(self, series: int) -> None:
        require_memory(f"the last {len(self._ring):,} steps of {series:,} series", 8 * series * len(self._ring))
        self._ring = np.ascontiguousarray(extended(self._ring.T, series, np.nan).T)

    def push(self, block: Floats, opens: Flags) -> None:
        self.next_step += len(block)
        kept = slice(-len(self._ring), None)
        rows = np.arange(self.next_step - len(block[kept]), self.next_step) % len(self._ring)
        self._ring[rows], self._opens[rows] = block[kept], opens[kept]

    def clusters(self, step: int, among: Flags | None = None) -> Ints:
        """The labels of the window that ends at `step`, had it held only the series `among`."""
        labels = np.full(self._ring.shape[1], SAT_OUT)
        columns = np.arange(len(labels)) if among is None else np.flatnonzero(among)
        if step >= self._settings.first_evaluation and len(columns):
            first = max(0, step + 1 - self._settings.history)
            window = Window(self._settings, len(columns), first)
            window.push(
                self._steps(first, step + 1, columns), self._opens[np.arange(first, step + 1) % len(self._opens)]
            )
            window.evaluate()
            labels[columns] = clusters_in(window, self._settings)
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
