import numpy as np
import pandas as pd
import polars as pl
import pytest

from comove import DiscordMonitor, InputError, find_discords
from tests.discords import oracle


@pytest.mark.parametrize(
    "settings",
    [{}, {"noise_floor": 0}, {"normalize": False}, {"min_deviation": 1.5}, {"epsilon": 0.15}],
    ids=str,
)
@pytest.mark.parametrize(("steps", "length"), [(45, 20), (300, 5), (700, 23)])
def test_top_discords_equal_brute_force(settings, steps, length):
    block = oracle.awkward_block(steps, seed=steps)
    found = find_discords(block, length, top=4, **settings)
    metric = {name: value for name, value in settings.items() if name != "epsilon"}
    rows = list(zip(found.start, found.distance, found.neighbor, strict=True))
    for series, values in enumerate(block.T):
        own = [row for row, name in zip(rows, found.series, strict=True) if name == series]
        distances = oracle.distance_matrix(values, length, **metric)
        oracle.assert_are_discords(own, distances, 0, len(distances), length, 4, settings.get("epsilon", 0))


@pytest.mark.parametrize("window", [None, 150])
@pytest.mark.parametrize(("factor", "offset"), [(1e90, 0), (1e-90, 0), (1, 1e12)])
def test_scale_and_offset_change_nothing(window, factor, offset):
    values = np.random.default_rng(1).integers(-50, 51, 400).cumsum().astype(float)
    plain = find_discords(values, 12, top=2, window=window)
    moved = find_discords(values * factor + offset, 12, top=2, window=window)
    np.testing.assert_array_equal([moved.start, moved.neighbor], [plain.start, plain.neighbor])
    np.testing.assert_allclose(moved.distance, plain.distance, rtol=1e-9)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("comove.discords.find._BATCH_VALUES", 100)


def test_sliding_rows_are_each_monitors_changes_in_time_order():
    block = oracle.awkward_block(400, seed=2)
    found = find_discords(block, 10, window=100)
    assert found.time[0] == 99 and (np.diff(found.time) >= 0).all()
    rows = np.column_stack([found.time, found.start, found.distance, found.neighbor])
    for series, values in enumerate(block.T):
        np.testing.assert_array_equal(rows[found.series == series], DiscordMonitor(10, 100).update(values))


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_give_names_and_times(library):
    days = np.arange("2020-01-01", "2021-01-01", dtype="M8[D]").astype("M8[us]")
    wave = np.sin(np.arange(len(days)) * np.pi / 7)
    wave[200] = 5
    found = find_discords(library.DataFrame({"day": days, "empty": wave * np.nan, "wave": wave}), 14)
    assert list(found.series) == ["wave"] and 186 < found.start[0] <= 200
    assert (found.start_time[0], found.time[0]) == (days[found.start[0]], days[-1])


def test_too_few_steps_are_refused():
    with pytest.raises(InputError, match="at least 200 steps"):
        find_discords(np.zeros(150), 100)
    with pytest.raises(InputError, match="needs 151 steps"):
        find_discords(np.zeros(150), 10, window=151)
