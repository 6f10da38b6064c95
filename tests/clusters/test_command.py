import io

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from comove_cli.main import comove


def run(*arguments):
    return CliRunner().invoke(comove, ["clusters", *map(str, arguments)], catch_exceptions=False)


def rows(result):
    return pl.read_csv(io.StringIO(result.stdout)).rows()


@pytest.fixture
def folder(tmp_path):
    x, y = np.random.default_rng(0).standard_normal((2, 50))
    days = np.datetime64("2020-01-01") + np.arange(50)
    pl.DataFrame({"day": days, "alone": y, "up": x, "flat": 0 * x, "=down": -x}).write_csv(tmp_path / "a.csv")
    pl.DataFrame({"day": days, "zero": 0 * x, "x": x, "y": y}).reverse().write_csv(tmp_path / "b.csv")
    return tmp_path


@pytest.mark.parametrize("cut", ["--threshold 0.9", "--count 2", "--threshold 0.9 --method sketch"])
def test_clusters_come_largest_first_and_the_summary_names_who_sat_out(folder, cut):
    result = run(folder / "a.csv", *cut.split())
    assert result.stdout.splitlines() == ["series,cluster", "up,0", "'=down,0", "alone,1"]
    assert "2 clusters of 3 series" in result.stderr
    assert "sat out as constant: flat." in result.stderr
    assert ("recall 0.999" in result.stderr) == ("sketch" in cut)


def test_a_second_file_adds_best_matches(folder):
    result = run(folder / "a.csv", "--threshold", 0.9, "--match", folder / "b.csv")
    assert rows(result) == [("up", 0, "x", 1.0, 50), ("'=down", 0, "x", -1.0, 50), ("alone", 1, "y", 1.0, 50)]
    assert "b.csv: 1 series sat out as constant: zero." in result.stderr


def test_a_removed_series_takes_no_part_and_nor_does_its_copy(folder):
    assert rows(run(folder / "a.csv", "--threshold", 0.9, "--remove", "up")) == [("alone", 0)]


@pytest.mark.parametrize("cut", ["", "--threshold 0.9 --count 2"])
def test_exactly_one_cut_is_needed(folder, cut):
    result = run(folder / "a.csv", *cut.split())
    assert result.exit_code == 2
    assert "either --threshold or --count" in result.stderr
