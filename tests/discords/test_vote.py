"""Discords of a whole series with no length."""

import numpy as np
import polars as pl
import pytest

from comove import InputError, find_discords
from tests.discords.test_all_lengths import cycles
from tests.discords.test_command import run

STEPS, AT = 6000, 4000
FAULTS = {
    "spike": (1, lambda stretch: stretch + 1),
    "level shift": (STEPS - AT, lambda stretch: stretch + 1),
    "flat line": (120, lambda stretch: stretch[0]),
    "reversed cycle": (50, lambda stretch: -stretch),
    "slow cycles": (200, lambda stretch: np.sin(np.arange(200) * np.pi / 50)),
    "too smooth": (100, lambda stretch: np.sin(np.arange(100) * np.pi / 25)),
}


def with_fault(name):
    values, (length, change) = cycles(STEPS)[:, 0], FAULTS[name]
    if name == "too smooth":
        values = np.sin(np.arange(STEPS) * np.pi / 25) + np.random.default_rng(0).normal(0, 0.3, STEPS)
    values[AT : AT + length] = change(values[AT : AT + length])
    return values, min(length, 200)


@pytest.mark.parametrize("holes", [0, 0.05])
@pytest.mark.parametrize("name", FAULTS)
def test_each_kind_of_fault_is_the_top_discord(name, holes):
    values, length = with_fault(name)
    missing = np.random.default_rng(1).random(STEPS) < holes
    missing[AT - 3 : AT + 4] = False
    found = find_discords(np.where(missing, np.nan, values))
    assert AT - found.length[0] < found.start[0] < AT + length


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (-1, 1e6)])
def test_units_do_not_matter(scale, offset):
    values, _ = with_fault("reversed cycle")
    plain, scaled = find_discords(values), find_discords(values * scale + offset)
    assert (scaled.start, scaled.length, scaled.neighbor) == (plain.start, plain.length, plain.neighbor)
    own, match = (values[start[0] : start[0] + plain.length[0]] for start in (plain.start, plain.neighbor))
    assert scaled.distance[0] / abs(scale) == pytest.approx(np.linalg.norm(own - own.mean() - match + match.mean()))


def test_several_faults_come_first_and_more_rows_only_add_to_fewer():
    values = cycles(STEPS)[:, 0]
    values[1000] += 2
    values[2000:2050] *= -1
    values[3000:3100] = 0
    values[4000:4020] += 0.3 * (-1) ** np.arange(20)
    found = find_discords(values, top=12)
    assert sorted(np.round(found.start[:4], -3)) == [1000, 2000, 3000, 4000]
    assert found.start[:3].tolist() == find_discords(values, top=3).start.tolist()
    order = np.argsort(found.start)
    assert len(found) == 12 and (np.diff(found.start[order]) >= found.length[order][:-1]).all()


def test_dull_series_score_low_and_an_empty_one_has_no_row():
    steps = np.arange(STEPS)
    block = np.column_stack([with_fault("spike")[0], np.sin(steps / 7.3), steps, 0 * steps, np.nan * steps])
    found = find_discords(block)
    assert found.series.tolist() == [0, 1, 2, 3] and found.score[0] > 4 * found.score[1:].max()
    assert np.isfinite(found.distance).all()


def test_the_command_needs_no_option_and_passes_over_a_long_gap(tmp_path):
    values = cycles(STEPS)[:, 0] + 50 * (np.arange(STEPS) >= 3000)
    values[AT] += 1
    times = np.datetime64("2024-01-01", "ms") + 1000 * (np.arange(STEPS) + 50_000 * (np.arange(STEPS) >= 3000))
    (frame := pl.DataFrame({"time": times, "pump": values})).write_csv(tmp_path / "pump.csv")
    written, _ = run(tmp_path / "pump.csv")
    assert written.columns == ["series", "start", "start_time", "distance", "neighbor", "length", "score"]
    assert AT - written["length"][0] < written["start"][0] <= AT
    assert written["score"].to_numpy() == pytest.approx(find_discords(frame).score)


def test_bad_use_is_refused():
    with pytest.raises(InputError, match="at least 24 steps"):
        find_discords(np.arange(20.0))
    for settings in ({"window": 100}, {"normalize": False}):
        with pytest.raises(InputError, match="needs a length"):
            find_discords(np.arange(200.0), **settings)
