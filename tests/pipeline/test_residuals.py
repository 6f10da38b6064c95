"""Removing a factor and watching pairs, over shards, against the library on one array."""

import numpy as np
import polars as pl
import pytest

import comove
from comove_services.protocol import messages
from tests.pipeline.simulation import Simulation, step_of
from tests.pipeline.test_time import summary
from tests.pipeline.test_warm_start import NAMES, VALUES, configured

FRAME = pl.DataFrame(VALUES[:200], schema=NAMES)
WATCHED = [("s7", "s1"), ("s1", "s13"), ("s2", "s0"), ("s4", "s5")]


def simulated(monitors, seed=0):
    simulation = Simulation(configured(monitors), seed=seed)
    simulation.send_table(NAMES, VALUES[:200])
    simulation.struggle(250)
    simulation.settle()
    return simulation


@pytest.mark.parametrize(
    ("shared", "method", "own"),
    [
        ({"remove": "mean"}, "exact", {}),
        ({"remove": "mean"}, "sketch", {"max_lag": 1}),
        ({"remove": "s10"}, "dft", {}),
        ({"remove": "s9"}, "sketch", {}),
        ({}, "sketch", {"max_lag": 2}),
        ({"remove": ["s9", "mean", "s10"]}, "sketch", {"max_lag": 1}),
        ({"remove": ["s9", "s10"], "measure": "spearman"}, "auto", {"against": ["s1*", "s2", "s3"]}),
        ({"measure": "spearman"}, "auto", {"against": "s?", "max_lag": 1}),
    ],
)
def test_alerts_and_watched_pairs_are_the_librarys(cramped, shared, method, own):
    options = {"window": 24, "every": 5, "transform": "diff"} | shared
    keys, own_keys = ("".join(f"{key} = {value!r}\n" for key, value in each.items()) for each in (options, own))
    simulation = simulated(
        f'[[correlation]]\nname = "m"\nthreshold = 0.8\nrelease = 0.8\nmethod = "{method}"\nrecall = 0.99999\n'
        f"{own_keys}watch = {list(map(list, WATCHED))}\n{keys}"
        f'[[entropy]]\nname = "e"\nthreshold = 0.8\n{keys}'
    )
    found = comove.find_pairs(FRAME, 0.8, method="exact", watch=WATCHED, **own, **options)
    supported = comove.find_pairs(FRAME, 0.8, support=True, release=0.8, **own, **options)
    expected = {
        (time, *sorted(pair)): r for time, *pair, r in zip(found.time, found.a, found.b, found.correlation, strict=True)
    }
    held = {(time, *sorted(pair)) for time, *pair in zip(supported.time, supported.a, supported.b, strict=True)}
    formed, opened = {}, set()
    for (time, *pair), r in expected.items():
        was_open = (time - 5, *pair) in opened
        if was_open or (time, *pair) in held:
            opened.add((time, *pair))
            formed |= {} if was_open else {(time, *pair): r}
    alerts = [alert for alert in simulation.public(messages.PAIR_ALERTS) if alert["type"] == "pair.formed"]
    assert len(formed) > 30 and len(opened) < len(expected)
    assert {(step_of(alert), alert["a"], alert["b"]): alert["correlation"] for alert in alerts} == pytest.approx(formed)

    points = {(step_of(point), point["a"], point["b"]): point for point in simulation.public(messages.WATCH)}
    assert len(points) == len(simulation.public(messages.WATCH)) == len(found.watched)
    for row in pl.DataFrame({key: list(column) for key, column in found.watched.to_dict().items()}).iter_rows(
        named=True
    ):
        point = points[row["time"], row["a"], row["b"]]
        assert point["correlation"] == (
            None if np.isnan(row["correlation"]) else pytest.approx(row["correlation"], abs=1e-8)
        )
        assert point["correlation"] is None or point.get("lag") == row.get("lag")

    curve = comove.find_entropy(FRAME, 0.8, **options).entropy
    assert [point["entropy"] for point in simulation.public(messages.ENTROPY)] == [
        None if np.isnan(bits) else bits for bits in curve
    ]


def test_the_factor_need_not_be_one_of_the_monitors_streams():
    monitor = '[[correlation]]\nname = "m"\nwindow = 24\nevery = 5\nthreshold = 0.7\ntransform = "diff"\n'
    wide, narrow, lost = (
        simulated(f'{monitor}streams = {streams}\nremove = "{remove}"')
        for streams, remove in ((["s1*", "s2"], "s2"), (["s1*"], "s2"), (["s1*"], "typo"))
    )
    assert (
        sorted(map(str, narrow.public(messages.PAIR_ALERTS)))
        == sorted(map(str, wide.public(messages.PAIR_ALERTS)))
        != []
    )
    assert not lost.public(messages.PAIR_ALERTS)
    assert "as the series to remove has a gap" in summary(lost)
