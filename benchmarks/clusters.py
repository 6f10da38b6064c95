"""Single linkage against a tiled product and FAISS: `COMOVE_DATA=... python -m benchmarks.clusters [tree | sketch]`."""

import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.harness import run_parts, timed
from benchmarks.real_data import stock_closes
from comove import find_clusters
from comove.base.arrays import Floats, Singles
from comove.base.threads import run_tasks, serial_blas, thread_count

SERIES, LENGTH = 40_000, 100
HUGE_SERIES, HUGE_LENGTH, THRESHOLD, QUERIES = 1_000_000, 128, 0.9, 4096


def planted(series: int, length: int) -> Floats:
    """Half the series are in groups of 2 to 1,000, mostly small, with r from 0.85 to 0.97. The rest are noise."""
    random = np.random.default_rng(0)
    sizes = np.minimum(1000, 2 / random.random(series)).astype(int)
    sizes = sizes[: np.searchsorted(sizes.cumsum(), series // 2)]
    values = random.standard_normal((series, length))
    for rows in np.split(random.permutation(series)[: sizes.sum()], sizes.cumsum()[:-1]):
        r = random.uniform(0.85, 0.97, (len(rows), 1))
        values[rows] = np.sqrt(r) * random.standard_normal(length) + np.sqrt(1 - r) * values[rows]
    return values.T


def walks(series: int, length: int) -> Floats:
    return np.random.default_rng(0).standard_normal((length, series)).cumsum(axis=0)


def stock_prices(series: int, length: int) -> Floats:
    """Stretches of real prices that do not overlap."""
    prices = stock_closes()
    stretches = np.hstack([prices[start : start + length] for start in range(0, len(prices) - length, length)])
    return stretches[:, np.flatnonzero(np.ptp(stretches, axis=0) > 0)[:series]]


def unit_rows(values: Floats) -> Singles:
    rows = np.array(values.T, np.float32, order="C")
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows


def tiled_product(rows: Singles, tile: int) -> None:
    """The upper triangle in float32, and nothing else: no entry is looked at."""

    def band(top: int) -> None:
        scratch = np.empty(tile * tile, np.float32)
        for left in range(top, len(rows), tile):
            a, b = rows[top : top + tile], rows[left : left + tile]
            np.matmul(a, b.T, out=scratch[: len(a) * len(b)].reshape(len(a), len(b)))

    with serial_blas():
        run_tasks(band, range(0, len(rows), tile), work=len(rows) ** 2)


def whole_tree(values: Floats) -> tuple[float, float, int]:
    """Seconds for the tree (the better of two runs) and for a new cut, and the peak bytes of this whole process."""
    find_clusters(values[:, :1000], count=10)
    again, _ = timed(lambda: find_clusters(values, count=10).sizes)
    seconds, found = timed(lambda: find_clusters(values, count=10))
    # Unlike getrusage, this does not inherit the parent's peak.
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return min(seconds, again), timed(lambda: found.cut(THRESHOLD))[0], 1024 * int(peak.split()[1])


def tree() -> None:
    rows = unit_rows(walks(SERIES, LENGTH))
    product = min(timed(partial(tiled_product, rows, tile))[0] for tile in (256, 384, 1024) * 2)
    print(f"{SERIES:,} series of {LENGTH}: one tiled product takes {product:.2f} s, at the best of three tile sizes")
    for make in (planted, walks, stock_prices):
        values = make(SERIES, LENGTH)
        assert values.shape == (LENGTH, SERIES)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            seconds, cut, peak = process.submit(whole_tree, values).result()
        print(
            f"{make.__name__:14}tree {seconds:.2f} s ({seconds / product:.2f} products), "
            f"new cut {1e3 * cut:.1f} ms, process peak {peak / 1e6:.0f} MB"
        )


def sketch() -> None:
    import faiss

    values = planted(HUGE_SERIES, HUGE_LENGTH)
    find_clusters(values[:, :1000], THRESHOLD, method="sketch")
    ours, found = timed(lambda: find_clusters(values, THRESHOLD))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{HUGE_SERIES:,} series of {HUGE_LENGTH} at {THRESHOLD}: {ours:.1f} s, process peak {peak / 1e9:.1f} GB")
    print(f"{len(found.sizes):,} clusters, the largest of {found.sizes[0]:,}; a sketch: {found.tree is None}")

    faiss.omp_set_num_threads(thread_count())
    rows, index = unit_rows(values), faiss.IndexFlatIP(HUGE_LENGTH)
    index.add(rows)
    queries = np.random.default_rng(1).choice(HUGE_SERIES, QUERIES, replace=False)
    seconds, (starts, _, b) = timed(lambda: index.range_search(rows[queries], THRESHOLD))
    theirs = seconds * HUGE_SERIES / QUERIES
    print(
        f"FAISS: {seconds:.1f} s for {QUERIES:,} queries, so {theirs:,.0f} s for all: {theirs / ours:.0f} times as long"
    )
    a = np.repeat(queries, np.diff(starts).astype(int))
    a, b = a[a != b], b[a != b]
    together = found.cluster[a] == found.cluster[b]
    alone = np.bincount(a, minlength=HUGE_SERIES)[a] == 1
    print(f"Recall: {together.sum():,} of FAISS's {len(a):,} pairs share a cluster")
    print(f"Of those that are a query's only pair: {together[alone].sum():,} of {alone.sum():,}")


if __name__ == "__main__":
    print(f"{thread_count()} threads")
    run_parts(tree, sketch)
