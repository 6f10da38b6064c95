"""Durations as lengths, and settings that are wrong."""

import contextlib
import inspect
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import comove
from comove.discords import DiscordWatch
from comove.pairs.filters.settings import PairSettings
from comove.tables.lengths import steps_of
from comove_cli import main
from comove_services.config.pipeline import parse_config
from tests.samples import grouped

VALUES = grouped(np.random.default_rng(0), 120, 5, groups=2)
MINUTES = pd.date_range("2024-03-04", "2024-03-23", freq="min", inclusive="left", tz="America/New_York")
MARKET = MINUTES[MINUTES.day_of_week < 5].to_series().between_time("09:30", "15:59").index


@pytest.mark.parametrize(
    ("times", "options", "expected"),
    [
        (MINUTES, {}, {"2h": 120, "1d": 1440, "1w": 10080, timedelta(minutes=5): 5, np.timedelta64(1, "h"): 60}),
        (MINUTES, {"hours": "09:30-16:00", "days": "mon-fri"}, {"2h": 120, "1d": 390, "1w": 1950}),
        (MARKET, {}, {"2h": 120, "1d": 390, "1w": 1950}),
        (MINUTES, {"step": "1h"}, {"1d": 24}),
        (pd.bdate_range("2024-01-01", periods=50), {}, {"20d": 20, "4w": 20}),
        (pd.date_range("2024-01-01", periods=50, freq="W"), {}, {"4w": 4, "14d": 2}),
    ],
)
def test_a_day_is_as_long_as_the_feed_runs(times, options, expected):
    table = comove.as_table(pd.DataFrame(np.random.default_rng(0).random((len(times), 2)), times), **options)
    assert {length: steps_of(table, window=length)[0] for length in expected} == expected


@pytest.mark.parametrize(
    "line",
    [
        "pairs --threshold 0.5 --window {30} --every {6} --max-lag {2} --max-gap {1}",
        "pairs --threshold 0.5 --min-overlap {30}",
        "entropy --threshold 0.5 --window {30} --every {6}",
        "outliers --window {30} --every {6}",
        "discords --length {6} --window {30} --max-gap {1}",
        "search --like 0 --max-shift {2}",
        "clusters --count 2 --max-gap {2} --min-overlap {30}",
    ],
)
def test_a_command_takes_durations(tmp_path, line):
    pd.DataFrame(VALUES, pd.date_range("2024", periods=120, freq="10min", name="time")).to_parquet(
        tmp_path / "a.parquet"
    )
    outputs = [
        CliRunner().invoke(main.comove, [*line.format(*lengths).split(), str(tmp_path / "a.parquet")]).stdout
        for lengths in (range(31), [f"{10 * steps}m" for steps in range(31)])
    ]
    assert outputs[0] == outputs[1] != ""


def test_a_config_takes_durations():
    text = """step = "5m"
    {}
    [[correlation]]
    name = "a"
    window = "1d"
    every = "30m"
    threshold = 0.9
    transform = "none"
    spread = {{ timeout = "2h" }}
    [[discord]]
    name = "b"
    length = "1h"
    window = "1w"
    """
    for hours, day, week in (("", 288, 2016), ('hours = "09:30-16:00"\nzone = "UTC"\ndays = "mon-fri"', 78, 390)):
        config = parse_config(text.format(hours))
        [pairs], [discord] = config.correlation, config.discord
        assert (pairs.window, pairs.every, pairs.spread.timeout, discord.length, discord.window) == (
            day,
            6,
            24,
            12,
            week,
        )
    with pytest.raises(comove.InputError, match="every must be a whole number of steps of 5m"):
        parse_config(text.format("").replace("30m", "7m"))


def test_a_duration_needs_a_step():
    with pytest.raises(comove.InputError, match="a duration needs dates"):
        comove.find_pairs(VALUES, 0.5, window="1d")


# What is called, with good settings, and where its `**options` go.
CALLS = [
    (comove.find_pairs, {"data": VALUES, "threshold": 0.5}, PairSettings),
    (comove.find_pairs, {"data": VALUES, "threshold": 0.5, "window": 100}, PairSettings),
    (comove.find_clusters, {"data": VALUES, "threshold": 0.5}, None),
    (comove.find_entropy, {"data": VALUES, "threshold": 0.5, "window": 118}, comove.EntropyMonitor),
    (comove.find_outliers, {"data": VALUES}, comove.OutlierMonitor),
    (comove.find_discords, {"data": VALUES, "length": 8}, comove.DiscordMonitor),
    (comove.find_similar, {"data": VALUES, "like": 0}, None),
    (comove.find_changes, {"data": VALUES, "start": 100}, None),
    (comove.pursue, {"data": VALUES, "like": 0}, None),
    (comove.find_cointegration, {"data": VALUES}, None),
    (comove.PairMonitor, {"series": 5, "window": 20, "threshold": 0.5}, PairSettings),
    (comove.EntropyMonitor, {"series": 5, "window": 20, "threshold": 0.5}, None),
    (comove.OutlierMonitor, {"series": 5, "window": 20}, None),
    (comove.DiscordMonitor, {"length": 5, "window": 20}, None),
    (DiscordWatch, {"series": 5}, None),
]


@pytest.mark.filterwarnings("ignore::comove.LeftOutWarning")
@pytest.mark.parametrize(("call", "good", "passed_to"), CALLS, ids=[call.__name__ for call, *_ in CALLS])
def test_a_bad_setting_raises_nothing_but_input_error(call, good, passed_to):
    names = {name for each in (call, passed_to) if each for name in inspect.signature(each).parameters} - {"options"}
    for name in [*sorted(names), "widnow"]:
        with pytest.raises(comove.InputError):
            call(**good | {name: object()})
        for value in ("x", "", -1, 0, 2.5, np.nan, 10**30, None, [], [None], ["x"], [[1, 2, 3]], {"a": 1}, np.ones(2)):
            try:
                with contextlib.suppress(comove.InputError):
                    call(**good | {name: value})
            except Exception as error:
                pytest.fail(f"{name}={value!r} raised {error!r}")
