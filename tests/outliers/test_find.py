import io

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import comove
from comove_cli import main
from tests import oracles, samples
from tests.outliers import oracle


@pytest.mark.parametrize("seed", range(18))
def test_every_window_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    series, sign = [6, 40, 700][seed % 3], ["positive", "both", "negative"][seed // 3 % 3]
    shape = {"window": int(random.integers(8, 40)), "every": int(random.integers(1 + series // 100, 12))}
    shape["transform"] = ["none", "diff"][seed % 2]
    top, neighbors = int(random.choice([1, 5, 50])), int(random.integers(1, 5))
    values = samples.roughened(random, samples.grouped(random, 70, series, walk=seed % 4 < 2))
    comove.set_threads(1 + seed % 2)
    monitor = comove.OutlierMonitor(series, top=top, neighbors=neighbors, sign=sign, **shape)
    found = [outliers for block in samples.in_blocks(random, values) for outliers in monitor.update(block)]
    for outliers, (step, window) in zip(found, oracles.windows(values, **shape), strict=True):
        assert outliers.step == step
        oracle.assert_true(outliers, window, top, neighbors, sign)


def test_series_that_float32_cannot_tell_apart_are_ranked():
    random = np.random.default_rng(0)
    values = random.standard_normal((50, 1)) + 1e-4 * random.standard_normal((50, 300))
    expected = np.argsort(-oracle.distances(values).min(axis=1))[:5]
    assert comove.find_outliers(values, 5).series.tolist() == expected.tolist()


def test_twins_hide_each_other_from_the_nearest_but_not_from_the_second():
    x, y, z = np.random.default_rng(0).standard_normal((3, 40, 1))
    values = np.hstack([x.repeat(2000, axis=1), y, y, x + 0.3 * z])
    assert comove.find_outliers(values, 1).series.tolist() == [2002]
    assert comove.find_outliers(values, 3, neighbors=2).series.tolist() == [2000, 2001, 2002]


@pytest.mark.parametrize("fault", ["noise", "shuffled"])
def test_a_rogue_sensor_is_found_among_the_servers(data, fault):
    values = (
        pl.read_parquet(data / "google_cluster_cpu/cpu_10days_wide.parquet").drop("minute").to_numpy().astype(float)
    )
    random = np.random.default_rng(0)
    for rogue in random.choice(values.shape[1], 5, replace=False):
        planted, healthy = values.copy(), values[:, rogue]
        planted[:, rogue] = {
            "noise": random.normal(healthy.mean(), healthy.std(), len(healthy)),
            "shuffled": random.permutation(healthy),
        }[fault]
        found = comove.find_outliers(planted, 5)
        oracle.assert_true(found, planted, 5)
        assert found.series[0] == rogue


def test_the_command(tmp_path):
    x, y, z = np.random.default_rng(0).standard_normal((3, 30))
    days = np.datetime64("2020-01-01") + np.arange(30)
    frame = pl.DataFrame({"day": days, "x": x, "near": x + 0.1 * y, "rogue": z, "flat": 0 * x})
    frame.write_csv(tmp_path / "cpu.csv")
    arguments = ["outliers", str(tmp_path / "cpu.csv"), "--top", "1", "--window", "20", "--every", "10"]
    result = CliRunner().invoke(main.comove, arguments, catch_exceptions=False)
    listed, expected = pl.read_csv(io.StringIO(result.stdout)), comove.find_outliers(frame, 1, window=20, every=10)
    assert listed.columns == list(expected.to_dict())
    assert [time[:10] for time in listed["time"]] == ["2020-01-20", "2020-01-30"]
    assert listed["series"].to_list() == expected.series.tolist() == ["rogue", "rogue"]
    np.testing.assert_allclose(listed["distance"], expected.distance)
    assert "The farthest is 'rogue', in 2 of them" in result.stderr
    assert "sat out as constant" in result.stderr


@pytest.mark.parametrize(
    ("series", "settings", "message"),
    [(1, {}, "two series"), (3, {"top": 0}, "top"), (3, {"neighbors": 3}, "at most 2"), (3, {"window": 11}, "only 10")],
)
def test_refusals(series, settings, message):
    with pytest.raises(comove.InputError, match=message):
        comove.find_outliers(np.ones((10, series)), **settings)
