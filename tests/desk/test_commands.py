import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import comove
from comove_cli import main
from tests.samples import grouped

NAMES = ["SPY", "XLE", "XLF", "a", "b", "c", "d"]
FRAME = pd.DataFrame(grouped(np.random.default_rng(0), 60, 7, 2), pd.date_range("2024", periods=60, name="date"), NAMES)


@pytest.fixture
def run(tmp_path):
    def run(line, frame=FRAME):
        frame.to_parquet(path := tmp_path / "a.parquet")
        result = CliRunner().invoke(main.comove, [*line.split(), str(path)], catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return pd.read_csv(io.StringIO(result.stdout))

    return run


@pytest.mark.parametrize(
    ("line", "call"),
    [
        (
            "pairs --threshold 0.1 --window 30 --against XL* --against a --measure spearman",
            lambda: comove.find_pairs(FRAME, 0.1, window=30, against=["XLE", "XLF", "a"], measure="spearman"),
        ),
        (
            "pairs --top 2 --remove SPY --remove XLE --max-lag 3d --min-lag 2d",
            lambda: comove.find_pairs(FRAME, top=2, remove=["SPY", "XLE"], max_lag=3, min_lag=2),
        ),
        ("matrix --window 30d --every 7 --against SPY", lambda: comove.find_matrix(FRAME, 30, every=7, against="SPY")),
        ("search --like a --remove SPY --remove mean", lambda: comove.find_similar(FRAME, "a", remove=["SPY", "mean"])),
    ],
)
def test_a_command_gives_what_its_function_does(run, line, call):
    found, expected = (frame.drop(columns="time", errors="ignore") for frame in (run(line), call().to_pandas()))
    assert len(found) > 3
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-8)


def test_a_watched_pair_follows_its_series_strongest(run):
    plain = run("pairs --top 1")
    weak = next(name for name in NAMES[1:] if name != plain.b[0])
    found = run(f"pairs --top 1 --watch {weak} SPY --watch SPY {plain.b[0]}")
    assert found.loc[1, ["a", "b"]].tolist() == ["SPY", weak]
    assert found.drop(1).to_numpy().tolist() == plain.to_numpy().tolist()


def test_a_week_is_labelled_by_its_end_on_request(run):
    start, end = (run(f"pairs --top 1 --step 1w --window 4 {more}") for more in ("", "--label end"))
    assert (start.time[0][:10], end.time[0][:10]) == ("2024-01-22", "2024-01-29")
    assert start.drop(columns="time").equals(end.drop(columns="time"))


def test_an_end_is_the_next_start_when_the_clocks_change():
    frame = FRAME.set_index(pd.date_range("2024-03-09 22:30", periods=60, freq="h", tz="America/New_York"))
    for step in ("1d", "1h"):
        starts, ends = (comove.as_table(frame, step=step, label=label).times for label in ("start", "end"))
        assert ends[:-1].tolist() == starts[1:].tolist()
    found = comove.find_matrix(comove.as_table(frame, label="end"), 2).to_pandas()
    assert found.time.iloc[-1] == frame.index[-1] + pd.Timedelta("1h")
    with pytest.raises(comove.InputError, match="how long a step is"):
        comove.as_table(np.eye(3), label="end")
