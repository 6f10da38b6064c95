"""A sample of pairs from a few windows of the data.

Nearly all pairs are far from the threshold, so pairs drawn blindly would say little about recall. They are drawn
by stratum instead, and a stratum's weight says how many pairs each one stands for.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from comove.base.arrays import Flags, Floats, Ints, Singles
from comove.pairs.filters.settings import PairSettings
from comove.windows.settings import WindowSettings
from comove.windows.transforms import Preparer
from comove.windows.window import Window

# Strata: bands of r below the threshold, then true pairs, then pairs that are made to sit exactly at it.
BANDS = 8
TRUE, PLANTED = BANDS, BANDS + 1
# A series has too little of its own, apart from one that is closer than this, to plant a pair with.
_MOST_ALIKE = 0.99


@dataclass(frozen=True)
class Excerpt:
    """At most `windows` evenly spread windows of `values`, each with at most `series` random series."""

    values: Floats
    settings: PairSettings
    windows: int
    series: int
    elapsed: Floats | None = None

    @property
    def steps(self) -> Ints:
        evaluated = np.arange(self.settings.first_evaluation, len(self.values), self.settings.every)
        count = min(self.windows, len(evaluated))
        return evaluated[(2 * np.arange(count) + 1) * len(evaluated) // (2 * count)]

    def __iter__(self) -> Iterator[Floats]:
        """Each window's prepared values."""
        settings = self.settings
        for step in self.steps:
            columns = np.sort(np.random.default_rng(step).permutation(self.values.shape[1])[: self.series])
            rows = slice(max(0, step + 1 - settings.history), step + 1)
            raw, elapsed = self.values[rows, columns], None if self.elapsed is None else self.elapsed[rows]
            yield Preparer(len(columns), settings.transform, settings.gap).apply(raw, elapsed)[-settings.window :]


@dataclass(frozen=True)
class Sample:
    """`first` and `second` hold the projections of each pair's two series, and `sizes` counts pairs by stratum."""

    first: Singles
    second: Singles
    strata: Ints
    sizes: Ints
    population: Ints
    series: float

    @property
    def weights(self) -> Floats:
        """By stratum, the share of all pairs that one sampled pair stands for."""
        real = np.where(np.arange(PLANTED + 1) == PLANTED, 0, self.population)
        return np.asarray(real / np.maximum(1, self.sizes) / max(1, real.sum()))

    @property
    def pairs(self) -> float:
        """How many there are in a window of all the series."""
        return self.series * (self.series - 1) / 2

    def hits(self, flags: Flags) -> Ints:
        return np.bincount(self.strata[flags], minlength=PLANTED + 1)


def draw_sample(excerpt: Excerpt, size: int, vectors: Singles) -> Sample:
    """Up to `size` pairs, half of them true, and half as many planted ones, projected on `vectors`."""
    settings, random = excerpt.settings, np.random.default_rng(size)
    quotas = [size // 2 // BANDS] * BANDS + [size // 2] * 2
    projections, counts, taking_part = [], [], []
    drawn: list[list[tuple[Ints, Ints, Singles]]] = []
    for values in excerpt:
        units = _standardised(values)
        projections.append(units @ vectors)
        taking_part.append(len(units) / values.shape[1])
        matrix = units @ units.T
        members = _strata(matrix, settings)
        counts.append([len(places) for places in members])
        drawn.append([])
        for places, quota in zip(members, quotas, strict=True):
            a, b = np.divmod(random.choice(places, min(quota, len(places)), replace=False), max(1, len(units)))
            drawn[-1].append((a, b, matrix[a, b, None]))
    first, second, strata = [], [], []
    for stratum, (by_window, quota) in enumerate(zip(np.transpose(counts), quotas, strict=True)):
        # As many from each window as a draw from all of them together would have taken.
        taken = random.multivariate_hypergeometric(by_window, min(quota, by_window.sum()))
        for projected, found, count in zip(projections, drawn, taken, strict=True):
            a, b, r = found[stratum]
            a, b, r = a[:count], b[:count], r[:count]
            first.append(projected[a])
            second.append(_planted(projected[a], projected[b], r, settings) if stratum == PLANTED else projected[b])
            strata.append(np.full(count, stratum))
    labels = np.concatenate(strata)
    sizes = np.bincount(labels, minlength=len(quotas))
    series = excerpt.values.shape[1] * float(np.mean(taking_part))
    return Sample(np.vstack(first), np.vstack(second), labels, sizes, np.sum(counts, axis=0), series)


def _standardised(values: Floats) -> Singles:
    """A row for each series that takes part."""
    window = Window(WindowSettings(window=len(values), every=len(values), max_gap=0), values.shape[1])
    list(window.feed(values))
    return window.standardised_in_parallel(window.active())


def _strata(matrix: Singles, settings: PairSettings) -> list[Ints]:
    """Each stratum's pairs, as flat positions in `matrix`."""
    bands = np.clip(settings.strength(matrix) * (BANDS / settings.threshold), 0, TRUE).astype(np.int8)
    upper = ~np.tri(len(matrix), dtype=np.bool_)
    plantable = (bands < TRUE) & (np.abs(matrix) < _MOST_ALIKE)
    return [np.flatnonzero(upper & flags) for flags in (*(bands == band for band in range(TRUE + 1)), plantable)]


def _planted(first: Singles, second: Singles, r: Singles, settings: PairSettings) -> Singles:
    """The mix of two series whose r with the first is the threshold. Projections mix as the series do."""
    own = (second - r * first) / np.sqrt(1 - r * r)
    mixed = settings.threshold * first + (1 - settings.threshold**2) ** 0.5 * own
    return np.asarray(-mixed if settings.sign == "negative" else mixed, np.float32)
