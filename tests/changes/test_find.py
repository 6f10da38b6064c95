import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import comove
from comove_cli import main

FIRST, STEPS = 600, 660


def ordinary():
    """Noise, a cycle, a random walk and a counter, four of each."""
    random = np.random.default_rng(0)
    noise = random.standard_normal((STEPS, 16))
    cycle = 5 * np.sin(np.arange(STEPS) / 9)[:, None] + noise[:, 4:8]
    return np.hstack([noise[:, :4], cycle, noise[:, 8:12].cumsum(0), (9 + noise[:, 12:]).cumsum(0)])


def plant(values, kind, column):
    later, moves = values[FIRST + 10 :, column], np.random.default_rng(1).standard_normal(STEPS - FIRST - 10)
    size = 8 * (values[:FIRST, column].std() if column < 12 else 1)
    if kind == "shift":
        later += size * (1 if column < 12 else 1 + np.arange(len(later)))
    elif kind == "spike":
        later[5 : 6 if column < 12 else None] += 2 * size
    elif kind == "volatility":
        later += size * moves
    else:
        later[:] = later[0] if kind == "flat" else np.nan


@pytest.mark.parametrize(
    ("kind", "column"),
    [(kind, column) for kind in ("shift", "spike", "flat", "gap") for column in (0, 4, 8, 12)] + [("volatility", 0)],
)
def test_what_is_planted_comes_first_and_is_named(kind, column):
    plant(values := ordinary(), kind, column)
    found = comove.find_changes(values, FIRST)
    assert (found.series[0], found.kind[0]) == (column, kind)
    assert found.score[0] > 1.5 * found.score[1]
    assert (found.compared, found.steps, found.baseline) == (16, STEPS - FIRST, FIRST)


def test_a_spike_scores_its_size_over_the_largest_before():
    values = ordinary()[:, :1]
    values[FIRST + 5] = 40
    before, moves = values[:FIRST, 0], np.abs(np.diff(values[:, 0]))
    by_level = (40 - before.mean()) / np.abs(before - before.mean()).max()
    found = comove.find_changes(values, FIRST)
    assert found.score[0] == pytest.approx(max(by_level, moves.max() / moves[: FIRST - 1].max()))
    assert (found.before[0], found.during[0]) == (pytest.approx(before[-30:].mean()), 40)


@pytest.mark.parametrize(("scale", "offset"), [(1e90, 0), (1e-90, 0), (1, 1e9)])
def test_units_do_not_matter(scale, offset):
    plain, moved = (comove.find_changes(each, FIRST) for each in (ordinary(), ordinary() * scale + offset))
    np.testing.assert_allclose(moved.score, plain.score, rtol=1e-4)


def test_constant_new_and_infinite_series():
    values = np.column_stack([np.full(STEPS, 0.3), np.full(STEPS, np.nan), ordinary()[:, 0], np.zeros(STEPS)])
    values[FIRST:, 1], values[[7, FIRST + 1], 2], values[FIRST + 3, 3] = 1, np.inf, 1e-9
    found = comove.find_changes(values, FIRST)
    assert found.series.tolist() == [3, 2, 0]
    assert found.score[0] == 2
    assert found.score[1] < 1.5 and found.score[2] < 0.1


def test_the_command_takes_local_times_and_says_what_is_wrong(tmp_path):
    plant(values := ordinary(), "spike", 1)
    times = pd.date_range("2024-03-04", periods=STEPS, freq="min", tz="UTC", name="time")
    pd.DataFrame(values, times, [f"s{n}" for n in range(16)]).to_csv(tmp_path / "a.csv")

    def run(*options):
        return CliRunner().invoke(main.comove, ["changes", str(tmp_path / "a.csv"), *options])

    done = run("--from", "2024-03-04T19:00", "--to", "2024-03-04T19:29", "--zone", "Asia/Tokyo", "--baseline", "2h")
    assert done.stdout.startswith("series,score,kind,before,during\ns1,")
    assert "over 30 steps, against the 120 before" in done.stderr
    assert "Give --from" in run().stderr
    assert "Give either FILE or --config" in run("--config", "comove.toml").stderr
    assert "the times run from 2024-03-04T00:00" in str(run("--from", "2025").exception)
    assert "start later" in str(run("--from", "2024").exception)


def test_planted_faults_come_first_among_real_server_metrics(data):
    files = sorted((data / "server_machines").glob("*.parquet"))
    servers = [pl.read_parquet(path).drop("incident").to_numpy() for path in files]
    random, first_three = np.random.default_rng(5), []
    for _ in range(30):
        values = np.hstack(
            [each[(at := random.integers(len(each) - 2060)) : at + 2060] for each in servers], dtype=float
        )
        lively = np.flatnonzero((np.diff(values, axis=0) != 0).mean(axis=0) > 0.5)
        shifted, spiked, flat = planted = random.choice(lively, 3, replace=False)
        values[2015:, shifted] += 8 * values[:2000, shifted].std()
        values[2030, spiked] += 20 * values[:2000, spiked].std()
        values[2015:, flat] = values[2015, flat]
        first_three += np.isin(planted, comove.find_changes(values, 2000, top=3).series).tolist()
    assert np.mean(first_three) > 0.8
