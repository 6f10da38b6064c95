"""Timing comove and its peers on the same steps, and checking that they return the same arrays."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import comove
from benchmarks.harness import timed
from benchmarks.pair_data import generate
from benchmarks.pair_peers import BAND, Corrcoef, Found, Incremental, Peer, Tiled, some_bands
from comove.base.arrays import Floats
from comove.windows.keys import places_in, to_keys

# Evaluations that follow the first and are not timed: caches and each side's tracked pairs settle in them.
WARM_UP = 2
# A peer is given as many bands as keep it to about this many multiplications.
_PEER_BUDGET = 3e10
_LARGEST_MATRIX = 4000
_LEAST_SECONDS = 0.4


class Cell(NamedTuple):
    kind: str
    series: int
    window: int
    every: int
    threshold: float
    threads: int
    evaluations: int = 16

    @property
    def is_real(self) -> bool:
        return self.kind.startswith("stock")

    def values(self, seed: int = 0, cycles: bool = False) -> Floats:
        """With `cycles`, enough for two of the longest cores after the first. Real data is then taken whole."""
        steps = self.window + (WARM_UP + self.evaluations) * self.every
        steps = 10**6 if cycles and self.is_real else steps + cycles * self.window * 8 // 5
        return generate(self.kind, steps, self.series, self.threshold, seed)

    def shortened(self, values: Floats) -> Floats:
        """For those whose evaluations all cost the same, as they do on made-up data."""
        return values if self.is_real else values[: self.window + (WARM_UP + self.evaluations) * self.every]

    def is_checked(self, index: int) -> bool:
        """Whether the pairs of this evaluation are compared."""
        if self.is_real:
            return (index - WARM_UP) % max(8, 160 // self.every) == 0
        return (index - WARM_UP) % 8 == 0 and index < WARM_UP + self.evaluations

    def blocks(self, values: Floats, first: int) -> list[Floats]:
        return [values[start : start + self.every] for start in range(first, len(values) - self.every + 1, self.every)]


@dataclass
class Run:
    """`found` has some evaluations' pairs, by their number. `tops` are the bands that were searched.

    `first` is the time up to the first result, `slowest` that of any later one, and `pairs` counts those timed.
    `held` is the size of a peer's arrays, had it all of the bands.
    """

    seconds: list[float] = field(default_factory=list)
    found: dict[int, Found] = field(default_factory=dict)
    tops: list[int] = field(default_factory=list)
    share: float = 1.0
    method: str = ""
    first: float = 0.0
    slowest: float = 0.0
    pairs: int = 0
    held: int = 0
    last: comove.Pairs | None = None

    @property
    def mean(self) -> float:
        return float(np.mean(self.seconds))


def run_comove(cell: Cell, values: Floats, limit: float = math.inf, **options: Any) -> Run:
    """Under cores, whole cycles are timed: from the start of one pass to that of a later one.

    A run is given up once it has taken `limit` seconds.
    """
    comove.set_threads(cell.threads)
    monitor = comove.PairMonitor(values.shape[1], cell.window, cell.every, threshold=cell.threshold, **options)
    first, run, starts, counts = cell.window + options.get("max_lag", 0), Run(), [], []
    run.first, _ = timed(partial(monitor.update, values[:first]))
    for index, block in enumerate(cell.blocks(values, first)):
        cores = monitor.summary.cores
        seconds, [pairs] = timed(partial(monitor.update, block))
        run.slowest, limit = max(run.slowest, seconds), limit - seconds
        if index >= WARM_UP:
            starts += [len(run.seconds)] * (monitor.summary.cores - cores)
            run.seconds.append(seconds)
            counts.append(len(pairs))
            run.last = pairs
            # Only every few are kept, since fresh memory for each would be timed too.
            if cell.is_checked(index):
                run.found[index] = pairs.a, pairs.b, pairs.correlation
        is_long_enough = len(run.seconds) >= cell.evaluations and sum(run.seconds) > _LEAST_SECONDS and not cell.is_real
        if (is_long_enough and (len(starts) > 1 or not cores)) or (run.seconds and limit < 0):
            break
    whole = slice(starts[0], starts[-1]) if len(starts) > 1 and not cell.is_real else slice(None)
    run.seconds, run.pairs, run.method = run.seconds[whole], sum(counts[whole]), "+".join(monitor.summary.methods)
    return run


def run_peer(name: str, cell: Cell, values: Floats, whole: bool = False) -> Run:
    """Unless `whole`, a peer that would take long searches a sample of its bands, in fewer evaluations."""
    comove.set_threads(cell.threads)
    series, blocks = values.shape[1], cell.blocks(values, cell.window)
    depth = 2 * cell.every + 16 if name == "incremental" else cell.window + 16
    multiplications = series**2 / 2 * (depth * len(blocks) + cell.window * (name == "incremental"))
    whole |= name == "corrcoef" or cell.is_real
    tops = some_bands(series, 1 if whole else _PEER_BUDGET / multiplications)
    first = values[: cell.window]
    peer: Peer
    if name == "incremental":
        peer = Incremental(first, cell.threshold, tops, cell.every)
    else:
        peer = (Corrcoef if name == "corrcoef" else Tiled)(first, cell.threshold, tops)
    run = Run(tops=tops, share=peer.share, held=peer.held())
    # A peer that starts afresh each time needs no warming up, and need not search every window.
    skips = name != "incremental" and (cell.is_real or multiplications * peer.share > 2 * _PEER_BUDGET)
    with threadpool_limits(cell.threads):
        for index, block in enumerate(blocks):
            if skips and not cell.is_checked(index):
                peer.skip(block)
                continue
            found = peer.update(block)
            if index >= WARM_UP:
                run.seconds.append(peer.seconds)
            if cell.is_checked(index):
                run.found[index] = found
    return run


def peers_for(cell: Cell) -> list[str]:
    """`np.corrcoef` only where its matrix is small: it is the tiled product with twice the work, in float64."""
    names = ["corrcoef"] * (cell.series <= _LARGEST_MATRIX) + ["tiled"]
    return names + ["incremental"] * (2 * cell.every < cell.window)


class Agreement(NamedTuple):
    """Within the peer's bands: its pairs, those of them that comove has, comove's others, and the most r differs."""

    true: int
    found: int
    extra: int
    error: float


def agreement(ours: Run, theirs: Run) -> Agreement:
    true = found = extra = 0
    error = 0.0
    for index, (peer_a, peer_b, peer_r) in theirs.found.items():
        a, b, r = ours.found[index]
        searched = np.isin(a // BAND * BAND, theirs.tops)
        places = places_in(to_keys(a, b)[searched], to_keys(peer_a, peer_b))
        shared = places >= 0
        true, found, extra = true + len(places), found + int(shared.sum()), extra + int(searched.sum() - shared.sum())
        error = max(error, float(np.abs(r[searched][places[shared]] - peer_r[shared]).max(initial=0)))
    return Agreement(true, found, extra, error)
