"""Gaps of the whole feed count in time, in arrays, frames, files and the pipeline alike."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import comove
from comove.windows.gaps import Spacing, elapsed_of
from comove_cli.main import comove as command

START = np.datetime64("2024-03-05T10:00:00", "ms")


def frame_of(times, values):
    return pl.DataFrame(values, schema=[f"s{n}" for n in range(values.shape[1])]).with_columns(time=times)


def pairs_everywhere(folder, times, values, step, **settings):
    """The number of pairs or alerts by each way in, and the summary of `comove pairs`."""
    frame, path, config = frame_of(times, values), folder / "feed.parquet", folder / "comove.toml"
    frame.write_parquet(path)
    keys = "".join(f"{key} = {value!r}\n" for key, value in settings.items())
    config.write_text(f'step = "{step}"\n[[correlation]]\nname = "m"\n{keys}')
    options = [word for key, value in settings.items() for word in (f"--{key}", str(value))]
    listed, run = (
        CliRunner().invoke(command, words, catch_exceptions=False)
        for words in (["pairs", str(path), *options], ["run", str(path), "--config", str(config)])
    )
    counts = [len(comove.find_pairs(each, **settings)) for each in (frame, frame.to_pandas().set_index("time"))]
    return [*counts, listed.stdout.count("\n") - 1, run.stdout.count("pair.formed")], listed.stderr


@pytest.mark.parametrize("missed", [1, 3, 8, 100])
def test_counters_whose_collector_misses_some_seconds_do_not_pair(missed, tmp_path):
    counts = np.random.default_rng(0).poisson(1000, (200 + missed, 50)).cumsum(axis=0).astype(float)
    kept = np.delete(np.arange(len(counts)), np.arange(100, 100 + missed))
    settings = {"window": 60, "threshold": 0.7, "transform": "rate"}
    assert len(comove.find_pairs(counts[kept], **settings)) > 1000
    assert pairs_everywhere(tmp_path, START + 1000 * kept, counts[kept], "1s", **settings)[0] == [0] * 4
    counts[100 : 100 + missed] = np.nan
    assert not len(comove.find_pairs(counts, **settings))


def test_prices_across_an_outage_do_not_pair_and_the_summary_names_it(tmp_path):
    prices = 100 * np.exp(1e-3 * np.random.default_rng(1).standard_normal((500, 20)).cumsum(axis=0))
    kept, settings = np.r_[:150, 350:500], {"window": 60, "threshold": 0.7, "transform": "returns"}
    assert len(comove.find_pairs(prices[kept], **settings)) > 500
    counts, summary = pairs_everywhere(tmp_path, START + 60_000 * kept, prices[kept], "1m", **settings)
    assert counts == [0] * 4
    assert "1 gap in all the series at once; the longest is from 2024-03-05T12:29 to 2024-03-05T15:50" in summary


@pytest.mark.parametrize("transform", ["returns", "rate"])
def test_weekends_and_holidays_count_as_one_step(transform):
    days = pd.bdate_range("2024-01-02", periods=90).delete([20, 40, 41, 42, 43, 44, 45])
    values = 100 + np.random.default_rng(2).random((len(days), 4)).cumsum(axis=0)
    dated, plain = (comove.find_pairs(each, 1e-9, transform=transform) for each in (pd.DataFrame(values, days), values))
    assert dated.correlation == pytest.approx(plain.correlation)


def test_a_feed_that_runs_every_day_counts_the_days_it_missed():
    days = np.delete(np.arange("2024-01-01", "2024-02-01", dtype="M8[D]"), [20, 21])
    assert elapsed_of(days).tolist() == [1] * 20 + [3] + [1] * 8


def test_uneven_ticks_are_no_gaps_and_a_new_rhythm_is_soon_learnt():
    times = np.random.default_rng(3).exponential(1e9, 5000).cumsum().astype("M8[ns]")
    assert np.isfinite(elapsed_of(times)).all()
    slowing = np.r_[:100, 100:6000:60].astype("M8[s]")
    assert np.isinf(elapsed_of(slowing)).sum() == 8


def test_spacing_is_the_same_in_any_blocks():
    random = np.random.default_rng(4)
    times = random.choice([1, 1, 1, 1, 1, 2, 5, 40], 300).cumsum()
    recent, parts = Spacing(1).recent, []
    for top in range(0, 299, 7):
        spacing = Spacing(1, recent=recent)
        parts.append(spacing.elapsed(times[top : top + 8])[1:])
        recent = spacing.recent
    assert np.concatenate(parts).tolist() == Spacing(1).elapsed(times)[1:].tolist()


def test_the_sum_of_no_ticks_is_zero_in_a_file(tmp_path):
    ticks = [(0, "a", 500), (3, "a", 20), *((second, "b", value) for second, value in enumerate([50, 0, 0, 2]))]
    lines = "".join(f"2024-01-01 10:00:0{second},{name},{value}\n" for second, name, value in ticks)
    (tmp_path / "trades.csv").write_text("time,stream,value\n" + lines)
    words = ["pairs", str(tmp_path / "trades.csv"), "--step", "1s", "--aggregate", "sum", "--threshold", "0.9"]
    assert CliRunner().invoke(command, words).stdout.splitlines()[1].endswith("a,b,1.0,4")
