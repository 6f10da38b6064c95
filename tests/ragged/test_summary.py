"""What users are told about series that are left out, and about levels."""

import warnings

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import comove
from comove.tables.wandering import suitable_transform
from comove_cli import main

REASONS = "as empty: none", "as listed late: late", "for having ended early: ended", "too long to fill: paused"


@pytest.fixture
def frame():
    names = ["a", "b", "c", "none", "late", "ended", "paused"]
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((100, 7)), columns=names)
    frame.loc[:, "none"] = frame.loc[:89, "late"] = frame.loc[10:, "ended"] = frame.loc[5:94, "paused"] = np.nan
    return frame.set_index(pd.date_range("2024-01-01", periods=100, name="date"))


def run(frame, folder, line):
    frame.to_csv(folder / "series.csv")
    result = CliRunner().invoke(main.comove, [*line.split(), str(folder / "series.csv")], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


@pytest.mark.parametrize(
    "line",
    [
        "pairs --threshold 0.5",
        "pairs --threshold 0.5 --window 50",
        "clusters --threshold 0.5",
        "search --like a",
        "cointegration",
        "outliers",
        "pursuit --like a",
        "entropy --threshold 0.5 --window 50",
        "index -o {}/a.index",
    ],
)
def test_a_series_that_is_left_out_gets_its_true_reason(frame, tmp_path, line):
    said = run(frame, tmp_path, line.format(tmp_path)).stderr.replace(" (1 of them in every window)", "")
    assert all(reason in said for reason in REASONS)
    assert "Warning" not in said


@pytest.mark.parametrize(
    "call",
    [
        lambda frame: comove.find_pairs(frame, 0.5),
        lambda frame: comove.find_clusters(frame, 0.5),
        lambda frame: comove.find_similar(frame, "a"),
        lambda frame: comove.find_entropy(frame, 0.5, window=100),
        lambda frame: comove.find_cointegration(frame),
        lambda frame: comove.find_outliers(frame),
        lambda frame: comove.pursue(frame, "a"),
    ],
)
def test_python_warns_when_many_are_left_out(frame, call):
    with pytest.warns(comove.LeftOutWarning, match="4 of 7 series took no part") as caught:
        call(frame)
    assert all(reason in str(caught[0].message) for reason in REASONS)
    assert caught[0].filename == __file__
    warnings.simplefilter("error")
    call(frame.assign(**{f"more{n}": frame["b"] ** n for n in range(2, 40)}))


def test_an_empty_first_cell_costs_one_step(tmp_path):
    aa = np.array([3, 5, 4, 9, 8, 12, 6, 11.0])
    frame = pd.DataFrame({"aa": aa, "bb": [np.nan, *2 * aa[1:]]}, pd.bdate_range("2024-03-11", periods=8, name="date"))
    result = run(frame, tmp_path, "pairs --threshold 0.01")
    assert result.stdout == "time,a,b,correlation,overlap\n2024-03-20,aa,bb,1.0,7\n"
    assert "No series sat out" in result.stderr
    assert "needs 8 shared steps" in run(frame, tmp_path, "pairs --threshold 0.01 --min-overlap 8").stderr


def test_a_series_with_no_match_has_an_empty_one(frame, tmp_path):
    frame[["late"]].to_csv(tmp_path / "other.csv")
    line = f"clusters --threshold 0.9 --min-overlap 10 --match {tmp_path}/other.csv"
    rows = {row.split(",")[0]: row.split(",")[2:] for row in run(frame, tmp_path, line).stdout.splitlines()}
    assert (rows["late"], rows["ended"]) == (["late", "1.0", "10"], ["", "", "0"])


@pytest.mark.parametrize("line", ["pairs --threshold 0.9", "clusters --count 2", "search --like a", "outliers"])
def test_levels_that_wander_are_pointed_out(tmp_path, line):
    changes = pd.DataFrame(np.random.default_rng(0).standard_normal((200, 4)), columns=list("abcd"))
    changes.index = pd.date_range("2024-01-01", periods=200, name="date")
    walks = changes.cumsum()
    for levels, better in ((walks, "diff"), (100 + walks, "returns"), (changes.abs().cumsum(), "rate")):
        assert f"by chance. --transform {better} " in run(levels, tmp_path, line).stderr
    assert "by chance" not in run(changes, tmp_path, line).stderr
    assert "by chance" not in run(walks, tmp_path, f"{line} --transform diff").stderr


def test_a_short_walk_is_seldom_taken_for_a_level():
    changes = np.random.default_rng(0).standard_normal((300, 90, 1))
    assert sum(suitable_transform(each.cumsum(axis=0)) == "none" for each in changes) <= 6
    assert {suitable_transform(each) for each in changes} == {"none"}
