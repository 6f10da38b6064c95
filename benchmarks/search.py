"""Search against a BLAS scan and FAISS: `COMOVE_DATA=... python -m benchmarks.search [prices | returns]`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import cached, run_parts, timed
from benchmarks.search_data import LENGTH, stock_windows
from benchmarks.search_peers import recall_of, tuned
from comove import SearchIndex, build_index
from comove.base.arrays import Flags, Ints, Singles
from comove.search.calibration import true_neighbours

SERIES, QUERIES, TOP = 1_000_000, 500, 10


def scan(rows: Singles, query: Singles) -> Ints:
    """One float32 product, on every core. A sample's best gives a floor, which spares a partition of all scores."""
    scores = rows @ query
    above = np.flatnonzero(scores >= np.partition(scores[::64], -TOP)[-TOP])
    return above[np.argsort(-scores[above])[:TOP]]


def held_out_masks() -> Flags:
    """Ten with a tenth of the steps held out in one period, from the first tenth to the last."""
    starts = np.linspace(0, LENGTH - 26, 10).astype(int)[:, None]
    return np.asarray((np.arange(LENGTH) >= starts) & (np.arange(LENGTH) < starts + 26))


def held_out_truth(rows: Singles, queries: Singles) -> Ints:
    truth, masks = np.empty((len(queries), TOP), int), held_out_masks()
    rest = np.empty((len(rows), np.count_nonzero(~masks[0])), np.float32)
    for number, held in enumerate(masks):
        kept = np.ascontiguousarray(queries[number :: len(masks), ~held])
        first, last = np.flatnonzero(held)[[0, -1]]
        np.concatenate([rows[:, :first], rows[:, last + 1 :]], axis=1, out=rest)
        rest -= rest.mean(axis=1, keepdims=True)
        rest /= np.sqrt(np.einsum("ij,ij->i", rest, rest))[:, None] + 1e-6
        truth[number :: len(masks)] = true_neighbours(rest, kept, TOP)
    return truth


def each_alone(search: Callable[[Any], Any], queries: Any, runs: int = 2) -> tuple[float, Any]:
    search(queries[0])
    seconds, found = timed(lambda: [search(query) for query in queries], runs)
    return seconds / len(queries), found


def indexed(kind: str) -> None:
    source = cached(
        f"{kind}.npy", lambda path: np.save(path, np.vstack(stock_windows(SERIES, QUERIES, kind == "returns")))
    )
    rows, queries = np.split(np.load(source), [SERIES])
    index = SearchIndex(cached(f"{kind}.index", partial(build_index, rows.T)))
    assert len(index) == SERIES
    truth = np.load(cached(f"{kind}-truth.npy", lambda path: np.save(path, true_neighbours(rows, queries, TOP))))
    held_truth = np.load(cached(f"{kind}-held.npy", lambda path: np.save(path, held_out_truth(rows, queries))))
    holed = np.where(np.tile(held_out_masks(), (QUERIES // 10, 1)), np.nan, queries)
    alone = queries if kind == "prices" else queries[:50]

    scan_alone = each_alone(partial(scan, rows), queries[:10])[0]
    scan_batch = timed(lambda: true_neighbours(rows, queries, TOP))[0] / QUERIES
    print(f"{kind}: {SERIES:,} x {LENGTH}. Recall; ms and times the scan, one query at a time and {QUERIES} together")

    def report(name: str, one: Callable[[Any], Any], many: Callable[[Any], Any], asked: Singles, true: Ints) -> None:
        single = each_alone(one, asked[: len(alone)], 3 if kind == "prices" else 1)[0]
        batch, found = timed(lambda: many(asked), 3 if kind == "prices" else 1)
        batch /= QUERIES
        print(
            f"{name:56} {recall_of(found, true):.4f} {1e3 * single:7.3f} {scan_alone / single:6.1f}x "
            f"{1e3 * batch:7.3f} {scan_batch / batch:6.1f}x",
            flush=True,
        )

    print(f"{'BLAS scan':56} 1      {1e3 * scan_alone:7.3f} {'':7} {1e3 * scan_batch:7.3f}")
    for name, asked, true in (("comove", queries, truth), ("comove, a tenth held out", holed, held_truth)):
        report(
            name,
            lambda query: index.search(query=query),
            lambda many: [found.series for found in index.search_many(many.T)],
            asked,
            true,
        )
    for name, peer in tuned(kind, rows, queries, truth):
        search = partial(peer.search, k=TOP)
        report(
            name,
            lambda query, search=search: search(query[None]),
            lambda many, search=search: search(many)[1],
            queries,
            truth,
        )


def prices() -> None:
    indexed("prices")


def returns() -> None:
    indexed("returns")


if __name__ == "__main__":
    run_parts(prices, returns)
