import io

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from comove import find_entropy
from comove_cli.main import comove


def run(*arguments):
    result = CliRunner().invoke(comove, ["entropy", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return pl.read_csv(io.StringIO(result.stdout), try_parse_dates=True), result.stderr


@pytest.mark.parametrize("every", [1, 7])
def test_the_command_writes_the_curve_and_describes_its_alerts(tmp_path, every):
    values = np.random.default_rng(0).standard_normal((400, 4))
    values[300], values[360:] = 100, 1
    days = np.datetime64("2020-01-01", "us") + np.arange(400) * np.timedelta64(1, "D")
    frame = pl.DataFrame(values, ["a", "b", "c", "d"]).with_columns(day=days)
    frame.write_csv(tmp_path / "series.csv")
    written, summary = run(tmp_path / "series.csv", "--window", 30, "--every", every, "--threshold", 0.9)
    expected = find_entropy(frame, 0.9, window=30, every=every).to_dict()
    assert written.columns == ["time", "entropy", "clusters", "series", "share", "mean_correlation"]
    np.testing.assert_array_equal(written["time"].to_numpy(), expected["time"])
    for name in written.columns[1:]:
        np.testing.assert_allclose(written[name].to_numpy(), expected[name], atol=1e-9)
    assert written.row(-1)[1:] == (None, 0, 0, None, None)
    assert "entropy fell to 0.00" in summary
    assert "A cluster of 4 merged from 4: a, b, c, d." in summary
    assert "4 series sat out as constant" in summary


def test_the_trail_counters_need_no_other_options(data):
    written, summary = run(data / "burke_gilman/daily_2019.csv", "--window", 10, "--threshold", 0.8)
    assert len(written) == 356
    assert "2019-08-28: entropy rose to 2.00" in summary
