import io

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from comove import find_discords
from comove_cli.main import comove


def run(*arguments):
    result = CliRunner().invoke(comove, ["discords", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return pl.read_csv(io.StringIO(result.stdout), try_parse_dates=True), result.stderr


@pytest.fixture
def frame():
    walks = np.random.default_rng(1).normal(size=(3, 300)).cumsum(axis=1)
    walks[1, 40], walks[1, 100:110], walks[2, np.arange(300) % 5 > 0] = np.nan, np.nan, np.nan
    days = np.datetime64("2020-01-01", "us") + np.arange(300) * np.timedelta64(1, "D")
    return pl.DataFrame({"day": days, "whole": walks[0], "gappy": walks[1], "sparse": walks[2]})


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--top 2", {"top": 2}),
        ("--window 100 --noise-floor 0", {"window": 100, "noise_floor": 0}),
        ("--no-normalize --max-gap 0", {"normalize": False, "max_gap": 0}),
    ],
)
def test_the_command_writes_what_the_function_finds(tmp_path, frame, options, settings):
    frame.write_csv(tmp_path / "walks.csv")
    written, _ = run(tmp_path / "walks.csv", "--length", 12, *options.split())
    columns = ["time"] * ("window" in settings) + ["series", "start", "start_time", "distance", "neighbor"]
    assert written.columns == columns
    expected = find_discords(frame, 12, **settings).to_dict()
    for name in columns:
        np.testing.assert_array_equal(written[name].to_numpy(), expected[name])


def test_the_summary_says_what_was_left_out(tmp_path, frame):
    frame.write_csv(tmp_path / "walks.csv")
    _, summary = run(tmp_path / "walks.csv", "--length", 12)
    assert "no two whole stretches to compare: sparse." in summary
    assert "too long to fill: gappy." in summary
    assert "62 values" in summary


@pytest.mark.parametrize(
    ("name", "length", "start"),
    [
        ("hotsax/ecg0606_1.csv", 100, 430),
        ("hotsax/TEK16.txt", 128, 4256),
        ("ucr_anomaly/135_UCR_Anomaly_InternalBleeding16_1200_4187_4199.txt", 100, 4189),
    ],
)
def test_files_of_one_value_a_line_need_no_options(data, name, length, start):
    written, _ = run(data / name, "--length", length)
    assert written.select("start", "start_time").rows() == [(start, start)]
