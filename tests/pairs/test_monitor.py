from functools import lru_cache

import numpy as np
import pandas as pd
import polars as pl
import pytest

import comove
from comove.pairs.filters.settings import METHODS
from tests import oracles
from tests.samples import grouped, in_blocks, roughened

MAY_MISS = ("auto", "sketch", "statstream")


@lru_cache(maxsize=1)
def rough_case(seed):
    random = np.random.default_rng(seed)
    series = int(random.choice([2, 7, 40, 300, 600]))
    shape = {
        "window": int(random.choice([3, 16, 50, 97])),
        "every": int(random.choice([1, 3, 8, 30] if series < 100 else [5, 8, 60])),
        "transform": str(random.choice(["none", "none", "diff", "returns", "log-returns"])),
        "max_gap": [None, 0, 5][seed % 3],
    }
    threshold, sign = (
        random.choice([0.5, 0.8, 0.9, 0.99]),
        str(random.choice(["both", "positive", "negative"])),
    )
    values = roughened(random, grouped(random, 260, series, walk=seed % 2))
    expected = [(step, oracles.correlations(window)) for step, window in oracles.windows(values, **shape)]
    return values, shape, threshold, sign, expected


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_the_oracle_on_rough_data(method, seed):
    values, shape, threshold, sign, expected = rough_case(seed)
    monitor = comove.PairMonitor(values.shape[1], threshold=threshold, sign=sign, method=method, **shape)
    found = [pairs for block in in_blocks(np.random.default_rng(seed), values) for pairs in monitor.update(block)]
    true = missed = 0
    for pairs, (step, matrix) in zip(found, expected, strict=True):
        assert pairs.step == step
        counts = oracles.compare(pairs, matrix, threshold, sign)
        true, missed = true + counts[0], missed + counts[1]
    assert missed <= (0.001 * true + 1 if method in MAY_MISS else 0)


@pytest.mark.parametrize("method", METHODS)
def test_neither_block_sizes_nor_threads_change_the_pairs(method):
    random = np.random.default_rng(1)
    values = grouped(random, 200, 1500, groups=40)
    runs = []
    for threads, blocks in [(1, [values]), (3, in_blocks(random, values)), (2, values)]:
        comove.set_threads(threads)
        monitor = comove.PairMonitor(1500, 100, 20, threshold=0.8, method=method)
        runs.append([(p.a.tolist(), p.b.tolist()) for block in blocks for p in monitor.update(block)])
    assert runs[0] == runs[1] == runs[2]
    assert all(a for a, _ in runs[0])


@pytest.mark.parametrize("threshold", [0.7, 0.9])
def test_sketch_recall_at_the_threshold(threshold):
    count, length, missed = 10_000, 64, 0
    for seed in range(3):
        random = np.random.default_rng(seed)
        x, noise = (oracles.standardised(random.standard_normal((length, count))) for _ in range(2))
        noise = oracles.standardised(noise - x * (x * noise).sum(axis=0))
        r = threshold + 1e-5
        y = (r * x + np.sqrt(1 - r * r) * noise) * random.choice([-1, 1], count)
        found = comove.find_pairs(np.hstack([x, y]), threshold, method="sketch")
        missed += count - np.sum(found.b - found.a == count)
    assert missed <= 0.001 * 3 * count


def test_summary_gives_the_strongest_pair_when_none_qualifies():
    values = np.random.default_rng(2).standard_normal((100, 400))
    values[:, 311] = -values[:, 17] + values[:, 311]
    for method in METHODS:
        a, b, r = comove.find_pairs(values, 0.95, method=method).summary.strongest
        assert (a, b) == (17, 311)
        assert r == pytest.approx(np.corrcoef(values[:, a], values[:, b])[0, 1])


@pytest.mark.parametrize("method", ["dft", "dwt"])
@pytest.mark.parametrize("sign", ["both", "negative"])
@pytest.mark.parametrize("seed", range(3))
def test_a_bound_names_the_same_strongest_pair_as_a_product(method, sign, seed):
    values = np.random.default_rng(seed).standard_normal((200, 900)).cumsum(axis=0)
    options = {"threshold": 0.999, "window": 120, "every": 16, "sign": sign}
    found, exact = (comove.find_pairs(values, method=each, **options).summary for each in (method, "exact"))
    assert found.strongest == pytest.approx(exact.strongest)
    assert found.candidates < 0.05 * found.attendance.windows * 900 * 899 / 2


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_keep_their_labels_and_are_put_in_time_order(frame):
    days = np.arange("2024-01-01", "2024-01-06", dtype="datetime64[D]").astype("datetime64[us]")[::-1]
    columns = {"day": days, "x": [5, 4, 3, 2, 1], "y": [10.0, 8, 6, 4, None], "z": [1, 9, 2, 7, 1]}
    found = comove.find_pairs(frame(columns), 0.99, window=4)
    assert (found.time.tolist(), found.a.tolist(), found.b.tolist()) == ([days[0].item()], ["x"], ["y"])
    assert frame(found.to_dict()).shape == (1, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: comove.PairMonitor(3, 1, threshold=0.9), "window must be"),
        (lambda: comove.PairMonitor(3, 10.5, threshold=0.9), "whole number"),
        (lambda: comove.PairMonitor(3, 10, threshold=90), "threshold must be"),
        (lambda: comove.PairMonitor(3, 10, threshold=float("nan")), "threshold must be"),
        (lambda: comove.PairMonitor(3, 10, threshold=0.9, method="fast"), "one of auto, exact"),
        (lambda: comove.PairMonitor(3, 10, threshold=0.9, recall=1), "misses nothing"),
        (lambda: comove.PairMonitor(10**7, 10**7, threshold=0.9), "would need"),
        (lambda: comove.PairMonitor(3, 10, threshold=0.9).update(np.ones((3, 5))), "steps x 3 series"),
        (lambda: comove.find_pairs(np.ones((5, 2)), 0.9, window=6), "only 5"),
        (lambda: comove.find_pairs(np.ones(5), 0.9), "two series"),
        (lambda: comove.find_pairs(pd.DataFrame({"x": [1, 2], "note": ["a", "b"]}), 0.9), "two series"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(comove.InputError, match=message):
        call()
