"""`COMOVE_DATA=... python -m benchmarks.cointegration [speed | errors | spreads]`."""

import json
import time
from collections import Counter, defaultdict
from functools import partial

import numpy as np
from statsmodels.tsa.stattools import coint

from benchmarks.harness import run_parts, timed
from benchmarks.real_data import TOP_STOCKS, data_path, stock_closes
from comove import find_cointegration, set_threads
from comove.base.arrays import Floats
from comove.base.threads import serial_blas, thread_count
from comove.cointegration.significance import q_values
from comove.tables.files.read import tick_pieces
from comove.tables.sheets.layout import Layout
from comove.tables.steps import Grid, Ticks
from comove_services.config.pipeline import parse_config
from comove_services.protocol.messages import PAIR_ALERTS
from comove_services.runners.local import LocalPipeline
from comove_services.stages.catalog import GRID_PARTITIONER, NORMALIZER, SKETCHER, VERIFIER

STOCKS = 200
# Lags, and how many of the pairs statsmodels is given.
RUNS = ((1, 400), (10, 200), ("aic", 100), ("bic", 100))
RATE, TRIALS, WALKS, STEPS = 0.05, 200, 40, 500
DAYS = 1500
PAIR_SERVICES = NORMALIZER, SKETCHER, GRID_PARTITIONER, VERIFIER
PIPELINE = 'step = "1d"\n[[correlation]]\nname = "year"\nwindow = 250\nthreshold = 0.8\ntransform = "returns"\n'


def speed() -> None:
    prices = stock_closes()
    random, threads = np.random.default_rng(0), thread_count()
    whole = np.flatnonzero(np.ptp(prices, axis=0) > 0)
    prices = np.ascontiguousarray(prices[:, random.choice(whole, STOCKS, replace=False)])
    columns = prices.T.copy()
    print(
        f"All pairs of {STOCKS} random stocks, {len(prices):,} days. Microseconds a pair, and times statsmodels' speed"
    )
    print(
        f"{'lags':6}{'coint':>8}{'1 thread':>16}{f'{threads} threads':>16}{'and both ways':>16}   largest differences"
    )
    for lags, sampled in RUNS:
        find_cointegration(prices[:, :3], lags=lags)
        ours = []
        for count, direction in ((1, "given"), (threads, "given"), (threads, "both")):
            set_threads(count)
            seconds, found = timed(partial(find_cointegration, prices, lags=lags, direction=direction))
            ours.append(seconds / len(found))
        sample = random.choice(np.flatnonzero(~found.degenerate), sampled, replace=False)
        options = {"autolag": lags} if isinstance(lags, str) else {"maxlag": lags, "autolag": None}
        coint(columns[0], columns[1], **options)
        with serial_blas():  # Threads only slow down matrices this small.
            start = time.perf_counter()
            theirs = [tuple(coint(columns[found.a[pair]], columns[found.b[pair]], **options))[:2] for pair in sample]
            peer = (time.perf_counter() - start) / sampled
        statistic, p_value = np.abs(np.column_stack([found.statistic, found.p_value])[sample] - theirs).max(axis=0)
        times = "".join(f"{1e6 * seconds:8.1f}{peer / seconds:7.0f}x" for seconds in ours)
        print(f"{lags!s:6}{1e6 * peer:8.0f}{times}   statistic {statistic:.0e}, p-value {p_value:.0e}")


def unrelated_walks(random: np.random.Generator) -> Floats:
    """No two are cointegrated, though they share a factor that correlates their changes at 0.5."""
    return (random.standard_normal((STEPS, WALKS)) + random.standard_normal((STEPS, 1))).cumsum(axis=0)


def errors() -> None:
    print(f"{TRIALS} sets of {WALKS} walks of {STEPS} steps, none cointegrated; level and rate {RATE}")
    print(f"{'':34}{'pairs':>8}{'p <= level':>12}{'sets with a discovery':>24}{'counting only the tested':>27}")
    for name, settings in {
        "All pairs, one way": {"direction": "given"},
        "All pairs": {},
        "Changes at 0.53": {"threshold": 0.53, "transform": "diff"},
        "Levels at 0.9": {"threshold": 0.9},
    }.items():
        random, totals = np.random.default_rng(0), defaultdict(int)
        for _ in range(TRIALS):
            found = find_cointegration(unrelated_walks(random), **settings)
            totals["pairs"] += len(found)
            totals["small"] += np.count_nonzero(found.p_value <= RATE)
            totals["discovered"] += (found.q_value <= RATE).any()
            totals["naive"] += (q_values(found.p_value, len(found), "bh") <= RATE).any()
        print(
            f"{name:34}{totals['pairs']:8,}{totals['small'] / totals['pairs']:12.1%}"
            f"{totals['discovered'] / TRIALS:24.1%}{totals['naive'] / TRIALS:27.1%}"
        )


def spreads() -> None:
    (*_, names), pieces = zip(
        *tick_pieces(str(data_path(TOP_STOCKS)), Layout(), Grid(parse_config(PIPELINE).step_ns)), strict=True
    )
    ticks = Ticks.joined(pieces).select(slice(-DAYS * len(names), None))
    print(f"The pipeline in one process, on the last {DAYS:,} days of {len(names)} stocks")
    list(LocalPipeline(parse_config(PIPELINE), PAIR_SERVICES).run(names, ticks.select(slice(300 * len(names)))))
    for name, setting in (("Without spreads", ""), ("With spreads", "spread = {}")):
        start = time.perf_counter()
        batches = list(LocalPipeline(parse_config(PIPELINE + setting), PAIR_SERVICES).run(names, ticks))
        seconds = time.perf_counter() - start
        types = Counter(json.loads(out.value)["type"] for some in batches for out in some if out.topic == PAIR_ALERTS)
        print(f"{name:16}{seconds:5.1f} s", dict(types))


if __name__ == "__main__":
    run_parts(speed, errors, spreads)
