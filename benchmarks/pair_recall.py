"""Recall where it is worst: pairs just above the threshold, in the first window, before anything is tracked."""

import numpy as np

import comove
from benchmarks.pair_data import generate, planted_groups
from benchmarks.pair_race import Cell
from comove.base.arrays import Floats, Ints
from comove.windows.keys import to_keys

NEAR = 0.01
_LARGEST_PRODUCT = 10_000

CASES = [
    (Cell("returns", 50_000, 3616, 32, 0.9, 2), "auto", 5),
    *((Cell("returns", 10_000, 256, 32, threshold, 2), "sketch", 10) for threshold in (0.7, 0.8, 0.95)),
    *((Cell(kind, 10_000, 256, 32, 0.9, 2), "sketch", 10) for kind in ("heavy tails", "sparse")),
    *((Cell(kind, 10_000, 256, 32, 0.9, 2), "sketch", 5) for kind in ("sensors", "one factor")),
    *(
        (Cell(kind, 3000, 256, 32, 0.9, 2), method, 2)
        for kind in ("prices", "sensors", "heavy tails", "sparse", "one factor")
        for method in ("dft", "dwt")
    ),
]


def near_threshold(cell: Cell, method: str, seed: int) -> tuple[int, int]:
    """How many pairs lie within `NEAR` above the threshold, and how many of them were found."""
    values = generate(cell.kind, cell.window, cell.series, cell.threshold, seed)
    monitor = comove.PairMonitor(cell.series, cell.window, cell.every, threshold=cell.threshold, method=method)
    [pairs] = monitor.update(values)
    # In a large market the oracle looks only within the planted groups: other pairs lie far below the threshold.
    groups = planted_groups(cell.series) if cell.series > _LARGEST_PRODUCT else [np.arange(cell.series)]
    true = np.concatenate([_near(values, np.sort(members), cell.threshold) for members in groups])
    return len(true), int(np.isin(true, to_keys(pairs.a, pairs.b)).sum())


def _near(values: Floats, members: Ints, threshold: float) -> Ints:
    unit = values[:, members] - values[:, members].mean(axis=0)
    unit /= np.maximum(np.linalg.norm(unit, axis=0), 1e-300)
    found = []
    for top in range(0, len(members), 500):
        sizes = np.abs(unit[:, top : top + 500].T @ unit[:, top:])
        a, b = np.nonzero((sizes >= threshold) & (sizes < threshold + NEAR))
        found.append(to_keys(members[top + a[a < b]], members[top + b[a < b]]))
    return np.concatenate(found)
