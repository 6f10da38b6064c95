import io

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from comove_cli.main import comove


def run(folder, frame, line):
    frame.write_csv(folder / "series.csv")
    result = CliRunner().invoke(comove, [*line.split(), str(folder / "series.csv")], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return pl.read_csv(io.StringIO(result.stdout))


def test_a_watched_pair_has_one_row_in_every_window(tmp_path):
    x, noise, z = np.random.default_rng(0).standard_normal((3, 40))
    z[20:] = 1
    frame = pl.DataFrame({"x": x, "y": x + noise / 10, "z": z})
    written = run(tmp_path, frame, "pairs --window 20 --every 20 --threshold 0.9 --watch z x --watch x y --watch x z")
    assert written.drop("correlation").rows() == [(step, "x", b) for step in (19, 39) for b in "yz"]
    assert written["correlation"][1] == pytest.approx(np.corrcoef(x[:20], z[:20])[0, 1])
    assert written["correlation"][3] is None


@pytest.mark.parametrize("watch", ["x y", "y x"])
def test_a_watched_pair_has_its_lag(tmp_path, watch):
    x, noise = np.random.default_rng(0).standard_normal((2, 200))
    frame = pl.DataFrame({"x": x, "y": np.roll(x, 2) + noise})
    written = run(tmp_path, frame, f"pairs --threshold 0.99 --max-lag 3 --watch {watch}")
    assert written.select("a", "b", "lag").rows() == [("x", "y", 2)]


def test_a_common_factor_can_be_removed(tmp_path):
    values = np.random.default_rng(0).standard_normal((100, 20)) / 10
    frame = pl.DataFrame(values + values[:, :1] * 100, orient="row")
    assert len(run(tmp_path, frame, "pairs --threshold 0.9")) == 190
    assert run(tmp_path, frame, "pairs --threshold 0.9 --remove column_0").is_empty()
    assert run(tmp_path, frame, "entropy --window 100 --threshold 0.9 --remove mean")["clusters"].to_list() == [20]


def test_the_summary_says_why_two_series_have_no_residuals(tmp_path):
    pl.DataFrame({"x": [1, 3, 2, 5], "y": [2, 1, 4, 4]}).write_csv(tmp_path / "two.csv")
    result = CliRunner().invoke(comove, ["pairs", str(tmp_path / "two.csv"), "--threshold", "0.5", "--remove", "mean"])
    assert "2 series sat out as the series to remove has a gap, or fewer than three make the mean" in result.stderr
