"""Lagged pairs beside one tiled float32 product per lag."""

import time

import numpy as np

from benchmarks import peer_kernels as kernels
from benchmarks.pair_data import generate
from benchmarks.pair_peers import BAND
from benchmarks.pair_race import WARM_UP, Cell, Run, run_comove
from comove.base.arrays import Floats, Ints, Singles
from comove.base.threads import run_ranges, run_tasks, serial_blas
from comove.windows.keys import places_in, to_keys

MAX_LAG = 32
CELLS = [
    Cell("returns", 10_000, 256, 32, 0.9, 2, 8),
    Cell("returns", 10_000, 1024, 32, 0.9, 2, 8),
    Cell("prices", 10_000, 1024, 32, 0.95, 2, 3),
]
_WIDTH = 512


def race(cell: Cell) -> tuple[Run, Run, int, int, int]:
    """Both runs; then, among the pairs of the first band of series: the true, the found, and those at another lag."""
    steps = cell.window + MAX_LAG + (WARM_UP + cell.evaluations) * cell.every + cell.window
    values = generate(cell.kind, steps + MAX_LAG, cell.series, cell.threshold)
    delays = np.random.default_rng(0).integers(MAX_LAG + 1, size=cell.series)
    values = np.take_along_axis(values, np.arange(steps)[:, None] + delays, axis=0)
    ours = run_comove(cell, values, max_lag=MAX_LAG)
    assert ours.last is not None
    theirs, keys, r, lags = _tiled(values[: ours.last.step + 1][-cell.window - MAX_LAG :], cell.threshold)
    in_band = ours.last.a < BAND
    places = places_in(keys, to_keys(ours.last.a, ours.last.b)[in_band])
    assert (places >= 0).all()
    other_lag = lags[places] != ours.last.lag[in_band]
    # At another lag, too, the size must agree: float32 cannot tell which of two that close is the best.
    assert np.abs(np.abs(r[places]) - np.abs(ours.last.correlation[in_band])).max() < 1e-6
    true = np.abs(r) >= cell.threshold + 1e-6
    return ours, theirs, int(true.sum()), int(true[places].sum()), int(other_lag.sum())


def _tiled(values: Floats, threshold: float) -> tuple[Run, Ints, Floats, Ints]:
    """The first band's pairs at their best lags. Only the products and their search are timed, and scaled up."""
    series, length = values.shape[1], len(values) - MAX_LAG
    levels, scales = np.full(BAND, threshold - 1e-6, np.float32), np.ones(series, np.float32)

    def standardised(lag: int) -> Singles:
        ring, unit = np.ascontiguousarray(values[MAX_LAG - lag :][:length].T), np.empty((series, length), np.float32)
        state = np.empty((series, 3))
        run_ranges(lambda start, stop: kernels.standardise(ring, state, unit, start, stop), series, ring.size)
        return unit

    def search(task: tuple[Singles, Singles, int]) -> tuple[Ints, Singles, Ints]:
        rows, columns, lag = task
        keys, r, used = np.empty(BAND * series, np.int64), np.empty(BAND * series, np.float32), 0
        for left in range(0, series, _WIDTH):
            used = kernels.collect(
                rows[:BAND] @ columns[left : left + _WIDTH].T, levels, scales, 0, left, keys, r, used
            )
        return keys[:used].copy(), r[:used].copy(), np.full(used, lag)

    latest, seconds = standardised(0), 0.0
    with serial_blas():
        found = [search((latest, latest, 0))]
        for lag in range(1, MAX_LAG + 1):
            earlier, start = standardised(lag), time.perf_counter()
            found += run_tasks(search, [(earlier, latest, lag), (latest, earlier, -lag)], work=1e9)
            seconds += time.perf_counter() - start
    keys, r, lags = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((-np.abs(r), keys))
    best = order[np.diff(keys[order], prepend=-1) != 0]
    share = 2 * MAX_LAG * BAND * series / ((MAX_LAG + 0.5) * series**2)
    return Run([seconds / share], share=share), keys[best], r[best].astype(float), lags[best]
