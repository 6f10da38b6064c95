import io
import tomllib

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import comove
from comove_cli.main import comove as command
from comove_services.config.pipeline import parse_config
from tests.samples import grouped

METHODS = ["sketch", "statstream"]
QUICK = {"window": 64, "every": 32, "recall": 0.95, "pairs": 2000}


@pytest.mark.parametrize("method", METHODS)
def test_tuned_parameters_keep_their_promise_on_later_data(method):
    values = grouped(np.random.default_rng(0), 640, 300, groups=12)
    tuned = comove.tune(values[:320], 0.8, method=method, precision=0.1, **QUICK)
    assert tuned.passed
    assert tuned.planted == 0
    assert tuned.recall.mean - tuned.recall.deviation >= 0.95
    assert tuned.measured.recall == pytest.approx(tuned.recall.mean, abs=0.03)
    assert tuned.measured.precision == pytest.approx(tuned.precision.mean, rel=0.2)
    found = comove.find_pairs(values[320:], **tuned.options)
    true = len(comove.find_pairs(values[320:], 0.8, window=64, every=32, method="exact"))
    assert 0.93 * true <= len(found) < true
    assert len(found) >= 0.1 * found.summary.candidates


@pytest.mark.parametrize("method", METHODS)
def test_data_without_pairs_is_tuned_on_planted_ones(method):
    random = np.random.default_rng(1)
    tuned = comove.tune(random.standard_normal((64, 200)), 0.9, method=method, **QUICK)
    assert (tuned.passed, tuned.planted, tuned.measured.recall) == (True, 1000, None)
    assert "made at the threshold" in tuned.section()
    x = random.standard_normal((64, 300))
    values = np.hstack([x, x + 0.45 * random.standard_normal(x.shape)])
    assert len(comove.find_pairs(values, **tuned.options)) >= 0.95 * len(comove.find_pairs(values, 0.9, method="exact"))


def test_the_sample_grows_when_nothing_passes():
    values = grouped(np.random.default_rng(2), 128, 200)
    tuned = comove.tune(values, 0.8, method="statstream", precision=1, **QUICK | {"pairs": 200})
    assert (tuned.passed, tuned.sampled) == (False, 800)
    assert tuned.recall.shortfall(0.95) == 0
    assert "Nothing met both targets" in tuned.section()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "exact"}, "one of sketch, statstream"),
        ({"precision": 2}, "precision must be"),
        ({"pairs": 1}, "at least 100"),
        ({"recall": 1 - 1e-12}, "would need"),
        ({"window": 500}, "only 50"),
        ({"statstream": comove.StatStreamParameters()}, "for method 'statstream'"),
        ({}, "3,000 pairs to measure, and the data gave 10"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(comove.InputError, match=message):
        comove.tune(np.random.default_rng(0).standard_normal((50, 5)), 0.9, **options)


def test_series_that_all_sit_out_give_nothing_to_tune_on():
    with pytest.raises(comove.InputError, match="the data gave 0"):
        comove.tune(np.ones((50, 200)), 0.9)


def run(*arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("method", METHODS)
def test_what_the_command_prints_is_usable_as_it_is(method, tmp_path):
    data, path = grouped(np.random.default_rng(3), 130, 150, walk=True), tmp_path / "walks.parquet"
    pl.DataFrame(data).write_parquet(path)
    flags = [f"--{key}={value}" for key, value in QUICK.items()] + ["--vectors=sparse"] * (method == "statstream")
    printed = run("tune", path, "--threshold=0.8", "--transform=diff", "--method", method, "--name=desk", *flags)
    lines = [line.strip("# ") for line in printed.splitlines()]
    if method == "sketch":
        [section] = parse_config(f'step = "1s"\n{printed}').correlation
        assert section.name == "desk"
        options = {key: value for key, value in section.options().items() if key != "release"}
        found = comove.find_pairs(data, **options)
    else:
        table = tomllib.loads(printed)["statstream"]
        assert table["vectors"] == "sparse"
        [call] = [line for line in lines if line.startswith("comove.find_pairs")]
        found = eval(call, {"comove": comove, "data": data, "table": table})
    [words] = [line.split() for line in lines if line.startswith("comove pairs FILE")]
    listed = pl.read_csv(io.StringIO(run("pairs", path, *words[3:])))
    assert listed["correlation"].to_list() == pytest.approx(found.correlation.tolist())
    assert 0.9 < len(found) / len(comove.find_pairs(data, 0.8, window=64, every=32, transform="diff")) < 1


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('method = "statstream"', "only in Python and `comove pairs`"),
        ("grid = { cell_bits = 9, grids = 9, differing_bits = 90 }", "for method 'sketch'"),
        ('method = "sketch"\ngrid = { cell_bits = 30, grids = 9, differing_bits = 90 }', "at most 20"),
        ('method = "sketch"\ngrid = { cell_bits = 9, grids = 9 }', "differing_bits"),
    ],
)
def test_a_config_refuses_what_a_pipeline_cannot_run(lines, message):
    section = 'name = "a"\nwindow = 9\nthreshold = 0.9\ntransform = "none"'
    with pytest.raises(comove.InputError, match=message):
        parse_config(f'step = "1s"\n[[correlation]]\n{section}\n{lines}')


def test_grid_options_go_together():
    result = CliRunner().invoke(command, ["pairs", "any.csv", "--threshold=0.9", "--method=sketch", "--grids=9"])
    assert result.exit_code == 2
    assert "go together" in result.stderr
