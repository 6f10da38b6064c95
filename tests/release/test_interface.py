"""The commands, config keys and Python that the release's docs show."""

import inspect
import json
import re
import subprocess
import sys
from operator import attrgetter

import click
import numpy as np
import polars as pl
import pytest

import comove
import comove.discords
from comove_cli import main
from tests.release import FIXTURES, recorded

EXAMPLES = recorded("examples.json")


def numbers_in(text):
    return [float(number) for number in re.findall(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]\d+)?", text)]


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_released_examples_run_unchanged(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in EXAMPLES[page]:
        exec(example["code"], names)
        today, released = numbers_in(capsys.readouterr().out), numbers_in(example["printed"])
        if page == "docs/tuning.md":  # It prints estimates from a random sample, which a better tuner may change.
            assert len(today) == len(released)
        else:
            # In the same order, though results may have gained fields.
            remaining = iter(today)
            assert [number for number in released if pytest.approx(number, 1e-4, 1e-6) not in remaining] == []


@pytest.mark.parametrize(("name", "released"), recorded("commands.json").items())
def test_a_command_keeps_its_options_and_their_choices(name, released):
    command = main.comove.get_command(click.Context(main.comove), name)
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    today = {spelling: each for each in command.params for spelling in each.opts + each.secondary_opts}
    today |= {str(position): argument for position, argument in enumerate(arguments)}
    assert released.keys() <= today.keys()
    for spelling, choices in released.items():
        assert set(choices) <= set(getattr(today[spelling].type, "choices", choices)), spelling


def test_every_config_key_is_accepted(tmp_path):
    walks = np.random.default_rng(0).standard_normal((60, 3)).cumsum(axis=0)
    walks[:, 1] = 2 * walks[:, 0]
    times = np.datetime64("2024-03-04T10:00", "ms") + 1000 * np.arange(60)
    pl.DataFrame(walks, schema=["a", "b", "c"]).with_columns(time=times).write_parquet(path := tmp_path / "a.parquet")
    command = [sys.executable, "-m", "comove_cli", "run", path, "--config", FIXTURES / "every_key.toml"]
    alerts = map(json.loads, subprocess.check_output(command, text=True).splitlines())
    assert {(alert["monitor"], alert["a"], alert["b"]) for alert in alerts if alert["type"] == "pair.formed"} >= {
        ("pairs", "a", "b"),
        ("lagged", "a", "b"),
    }


def test_python_names_keep_their_members_and_parameters():
    for name, released in recorded("python_names.json").items():
        *path, member = name.split(".")
        owner = attrgetter(".".join(path))(comove) if path else comove
        assert hasattr(owner, member) or member in getattr(owner, "__dataclass_fields__", ()), name
        if released:
            signature = inspect.signature(getattr(owner, member))
            today = [parameter for parameter in signature.parameters if parameter != "self"]
            assert today[: len(released["positional"])] == released["positional"], name
            signature.bind_partial(**dict.fromkeys(released["keywords"]))


def test_the_options_that_no_signature_lists(tmp_path):
    values = np.random.default_rng(0).standard_normal((120, 8))
    values[:, 5] = 2 * values[:, 2]
    shared = {"transform": "diff", "max_gap": 2}
    grid = comove.GridParameters(cell_bits=4, grids=40, differing_bits=200)
    statstream = comove.StatStreamParameters(
        sketch_size=60, group_size=2, distance_factor=1.6, vote_share=0.3, vectors="signs", variant="pointwise"
    )
    for options in (
        {"sign": "positive", "max_lag": 1, "watch": [(2, 5)]},
        {"remove": "mean", "method": "exact"},
        {"method": "dwt", "wavelet": "db2"},
        {"method": "sketch", "recall": 0.99, "grid": grid},
        {"method": "statstream", "statstream": statstream},
    ):
        found = comove.find_pairs(values, 0.99, window=64, every=32, **shared, **options)
        assert (found.a.tolist(), found.b.tolist()) == ([2, 2], [5, 5])
        monitor = comove.PairMonitor(8, 64, 32, threshold=0.99, **shared, **options)
        assert [pairs.b.tolist() for pairs in monitor.update(values)] == [[5], [5]]
    searching = {"top": 1, "order": "strongest", "max_shift": 1}
    assert monitor.search(like=2, sure_above=0.8, **searching).series.tolist() == [5]
    comove.build_index(values[:, :5], tmp_path / "a.index")
    (similar,) = comove.SearchIndex(tmp_path / "a.index").search_many(values[:, 5:6], hold_out=[(0, 9)], **searching)
    assert similar.series.tolist() == [2]
    pursuit = comove.pursue(values, like=2, atoms=1, explain=0.9, orthogonal=False, exact=True, **shared)
    assert pursuit.series.tolist() == [5]
    curve = comove.find_entropy(values, 0.99, window=64, sign="positive", remove="mean", **shared)
    assert set(curve.clusters.tolist()) == {7}
    outliers = comove.find_outliers(values, 8, neighbors=1, sign="both", **shared)
    assert set(outliers.series[-2:].tolist()) == {2, 5}

    wave = np.sin(np.arange(300) / 3)
    wave[250:255] = 0
    shapes = {"noise_floor": 2.0, "min_deviation": 0.0, "normalize": True, "max_gap": 2}
    assert 230 < comove.find_discords(wave, 20, epsilon=0.1, **shapes).start[0] < 255
    assert comove.discords.DiscordWatch(1, 20, 100, margin=0.5, **shapes).history == 122
    assert comove.EntropyMonitor(8, 64, threshold=0.9).history > 64
