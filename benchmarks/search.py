"""Search against a BLAS scan and FAISS: `COMOVE_DATA=... python -m benchmarks.search [prices | returns | live]`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import cached, run_parts, timed
from benchmarks.search_data import LENGTH, stock_windows
from benchmarks.search_peers import recall_of, tuned
from comove import PairMonitor, SearchIndex, build_index
from comove.arrays import Flags, Ints, Singles
from comove.search.calibration import true_neighbours

SERIES, QUERIES, TOP = 1_000_000, 500, 10
LIVE_SERIES, LIVE_WINDOW, LIVE_EVERY, LIVE_QUERIES = 50_000, 3616, 32, 200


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


def market_returns(steps: int) -> Singles:
    """A market, 20 sectors, and groups of five whose r runs from 0.7 to 0.9, so that many lie near 0.8."""
    random = np.random.default_rng(0)
    values = random.standard_normal((steps, LIVE_SERIES), np.float32)
    within = np.linspace(0.7, 0.9, LIVE_SERIES // 5, dtype=np.float32)
    for row in values:
        common = 0.45 * random.standard_normal() + 0.4 * np.resize(random.standard_normal(20), len(within))
        group = common + np.sqrt(within - 0.45**2 - 0.4**2) * random.standard_normal(len(within))
        row[:] = (group[:, None] + np.sqrt(1 - within)[:, None] * row.reshape(-1, 5)).ravel()
    return values


def live() -> None:
    values = np.load(cached("live.npy", lambda path: np.save(path, market_returns(LIVE_WINDOW + 7 * LIVE_EVERY))))
    monitor = PairMonitor(LIVE_SERIES, LIVE_WINDOW, LIVE_EVERY, threshold=0.9)
    likes = np.random.default_rng(1).choice(LIVE_SERIES, LIVE_QUERIES, replace=False).tolist()
    end = 0

    def advance(steps: int) -> None:
        nonlocal end
        monitor.update(values[end : end + steps])
        end += steps

    advance(LIVE_WINDOW)
    before = timed(partial(advance, LIVE_EVERY), 3)[0]
    first = timed(lambda: monitor.search(0))[0]
    after = timed(partial(advance, LIVE_EVERY), 3)[0]
    print(f"live: {LIVE_SERIES:,} x {LIVE_WINDOW:,}, methods {dict(monitor.summary.methods)}")
    print(
        f"First search {first:.1f} s. An update takes {1e3 * before:.0f} ms before it and {1e3 * after:.0f} ms after."
    )
    for steps in (0, LIVE_EVERY - 1):
        advance(steps)
        window = values[end - LIVE_WINDOW : end]
        units = window - window.mean(axis=0)
        units /= np.sqrt(np.einsum("ij,ij->j", units, units))
        rows = np.ascontiguousarray(units.T)
        exact = each_alone(partial(scan, rows), rows[likes[:10]])[0]
        true = rows[likes] @ rows.T >= 0.8
        for name, search, asked in (
            ("by number", monitor.search, likes),
            ("own values", lambda query: monitor.search(query=query), window[:, likes].T.copy()),
        ):
            true[np.arange(LIVE_QUERIES), likes] = name == "own values"
            seconds, found = each_alone(search, asked)
            hits = sum(row[each.series].sum() for row, each in zip(true, found, strict=True))
            print(
                f"{steps:2} steps after an evaluation, {name:10}: {1e3 * seconds:.2f} ms, scan {1e3 * exact:.1f} ms, "
                f"{exact / seconds:.0f}x; found {hits} of {true.sum()} at 0.8 or more"
            )


if __name__ == "__main__":
    run_parts(prices, returns, live)
