"""Everything that a first look at a table needs, with settings chosen from the data where none are given."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from comove.base.arrays import Floats, Ints
from comove.base.errors import require_count, require_threshold
from comove.clusters.find import find_clusters
from comove.clusters.tree import SpanningTree
from comove.discords.find import Discords, find_discords
from comove.entropy.find import EntropyCurve, find_entropy
from comove.pairs.find import FoundPairs, find_pairs
from comove.ragged.histories import Histories
from comove.report.correlogram import groups_of, mean_correlations
from comove.tables.table import Table
from comove.tables.wandering import suitable_transform
from comove.windows.attendance import Attendance
from comove.windows.keys import NO_KEYS
from comove.windows.settings import WindowSettings
from comove.windows.transforms import Transform, steps_used

PAIRS_SHOWN = 50
FEWEST_FOR_ENTROPY, FEWEST_FOR_DISCORDS = 20, 40
_CURVE_POINTS, _WINDOWS_SAMPLED, _DISCORDS_OF_FEW = 300, 15, 5
# Of the median series' steps. In a short series, every shape is far from its few neighbours.
_SHARE_FOR_DISCORDS = 0.75


@dataclass(frozen=True)
class Curve:
    """Entropy in each `window`, at a `threshold` that suits one. The `found` times are steps."""

    window: int
    threshold: float
    found: EntropyCurve


@dataclass(frozen=True)
class Overview:
    """`correlogram` has the mean r between `groups` of neighbouring series, or of single ones if they are few.

    Series are named by their column, and times by their step. Only the members of `tree` take part, and of those only
    the `searched` have discords.
    """

    transform: Transform
    max_gap: int
    threshold: float
    tree: SpanningTree
    attendance: Attendance
    groups: list[Ints]
    correlogram: Floats
    pairs: FoundPairs | None
    curve: Curve | None
    searched: Ints
    discords: Discords | None


def overview(
    table: Table,
    transform: Transform | None = None,
    threshold: float | None = None,
    window: int | None = None,
    length: int | None = None,
    max_gap: int | None = None,
    min_overlap: int | None = None,
) -> Overview:
    for name, given, least in (("window", window, 2), ("length", length, 1)):
        if given is not None:
            require_count(name, given, least)
    if threshold is not None:
        require_threshold(threshold)
    steps, series = table.values.shape
    table = Table(table.values, np.arange(series), np.arange(steps), elapsed=table.elapsed)
    transform = transform or suitable_transform(table.values)
    usable = steps - steps_used(transform)
    require_count("the number of steps to compare", usable, 2)
    settings = WindowSettings(window=usable, transform=transform, max_gap=max_gap)
    histories, pairs, curve = Histories(table, settings, min_overlap), None, None
    exactly: dict[str, Any] = {
        "transform": transform,
        "method": "exact",
        "max_gap": max_gap,
        "min_overlap": min_overlap,
    }
    tree, attendance = _linked(table, histories, exactly)
    if len(tree.a):
        # A tree has only some of the strongest pairs, but shows how strong the weakest to be listed must be.
        least_r = max(1e-9, tree.strength[PAIRS_SHOWN - 1] - 1e-7 if len(tree.a) >= PAIRS_SHOWN else 0)
        pairs = find_pairs(table, least_r, **exactly)
        if window or usable >= FEWEST_FOR_ENTROPY:
            window = window or int(np.clip(usable // 6, 10, 60))
            curve = _curve(_only(table, tree.members), window, threshold, transform, max_gap)
    coverage = (attendance.present + attendance.carried)[tree.members]
    usual = np.median(coverage) if len(coverage) else 0
    searched, discords = tree.members[coverage >= _SHARE_FOR_DISCORDS * usual], None
    if len(searched) and (length or steps >= FEWEST_FOR_DISCORDS):
        length, top = length or int(np.clip(steps // 40, 8, 100)), max(1, _DISCORDS_OF_FEW // len(searched))
        discords = find_discords(_only(table, searched), length, top=top, max_gap=max_gap)
    groups = groups_of(tree)
    return Overview(
        transform,
        settings.gap,
        threshold or _suitable_threshold(tree.strength),
        tree,
        attendance,
        groups,
        mean_correlations(histories, groups),
        pairs,
        curve,
        searched,
        discords,
    )


def _linked(table: Table, histories: Histories, options: dict[str, Any]) -> tuple[SpanningTree, Attendance]:
    if len(table.names) == 1:
        return SpanningTree.among([(NO_KEYS, np.empty(0))], "both", histories.active, 1), histories.attendance
    clusters = find_clusters(table, 1.0, **options)
    assert clusters.tree is not None
    return clusters.tree, clusters.attendance


def _only(table: Table, columns: Ints) -> Table:
    return table if len(columns) == len(table.names) else replace(table, values=table.values[:, columns], names=columns)


def _suitable_threshold(strengths: Floats) -> float:
    """Where about a quarter of the series have a partner."""
    return float(np.clip(np.floor(20 * np.quantile(strengths, 0.75)) / 20, 0.5, 0.9)) if len(strengths) else 0.9


def _curve(table: Table, window: int, threshold: float | None, transform: Transform, max_gap: int | None) -> Curve:
    """Windows overlap, so that no event falls between two, and the last one ends with the last step."""
    spare = max(0, len(table.values) - steps_used(transform) - window)
    every = min(1 + spare // _CURVE_POINTS, max(1, window // 2))
    first = WindowSettings(window=window, every=every, transform=transform).first_evaluation
    skipped = (len(table.values) - 1 - first) % every
    threshold = threshold or _threshold_for_windows(table, window, transform, spare)
    later = _steps(table, slice(skipped, None))
    found = find_entropy(later, threshold, window=window, every=every, transform=transform, max_gap=max_gap)
    return Curve(window, threshold, found)


def _steps(table: Table, steps: slice) -> Table:
    elapsed = None if table.elapsed is None else table.elapsed[steps]
    return replace(table, values=table.values[steps], times=table.times[steps], elapsed=elapsed)


def _threshold_for_windows(table: Table, window: int, transform: Transform, spare: int) -> float:
    """Correlations over a few steps run higher than over all, so the whole table's threshold would link too many."""
    thresholds = []
    for start in np.unique(np.linspace(0, spare, _WINDOWS_SAMPLED).astype(int)).tolist():
        some = _steps(table, slice(start, start + window + steps_used(transform)))
        if (tree := find_clusters(some, 1, transform=transform, method="exact").tree) and len(tree.a):
            thresholds.append(np.quantile(tree.strength, 0.75))
    return float(np.clip(np.ceil(20 * np.median(thresholds)) / 20, 0.5, 0.95)) if thresholds else 0.9
