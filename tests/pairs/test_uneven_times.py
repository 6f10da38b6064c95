"""A monitor that is fed frames takes the gaps between steps from their dates, as the functions do."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import comove


def counters():
    """Unrelated, with three missed scrapes and a night. Taken as single steps, those would pair them all."""
    minutes = np.cumsum([1 + 3 * (step == 50) + 600 * (step == 70) for step in range(100)])
    totals = np.random.default_rng(0).uniform(9, 11, (minutes[-1] + 1, 3)).cumsum(axis=0)
    return pd.DataFrame(totals[minutes], pd.to_datetime(minutes, unit="m", utc=True), list("abc"))


FEEDS = {
    "whole": lambda frame: [frame],
    "pieces": lambda frame: [frame[top : top + 10] for top in range(0, 100, 10)],
    "rows": lambda frame: [row for _, row in frame.iterrows()],
    "polars": lambda frame: pl.DataFrame(frame.reset_index(names="time").to_dict("list")).iter_slices(10),
}


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize("transform", ["rate", "diff"])
def test_gaps_in_a_frames_times_count(feed, transform):
    frame, options = counters(), {"window": 20, "threshold": 0.01, "transform": transform}
    monitor, entropy = comove.PairMonitor(3, **options), comove.EntropyMonitor(3, **options)
    found = [pairs.correlation for block in FEEDS[feed](frame) for pairs in monitor.update(block)]
    np.testing.assert_allclose(np.concatenate(found), comove.find_pairs(frame, **options).correlation)
    means = [point.mean_correlation for block in FEEDS[feed](frame) for point in entropy.update(block)]
    np.testing.assert_allclose(means, comove.find_entropy(frame, **options).mean_correlation)
    assert transform == "diff" or max(means) < 0.5
