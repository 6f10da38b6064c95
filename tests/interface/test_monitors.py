"""A monitor that is fed frames goes by their names."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import comove
from comove.discords import DiscordWatch
from tests.samples import grouped

VALUES = grouped(np.random.default_rng(0), 90, 6, groups=2)
FRAME = pd.DataFrame(VALUES, pd.date_range("2024-01-01", periods=90, name="date"), list("fbcdea"))
MONITORS = {
    "pairs": lambda: comove.PairMonitor(6, 20, 10, threshold=0.6),
    "entropy": lambda: comove.EntropyMonitor(6, 20, 10, threshold=0.6),
    "outliers": lambda: comove.OutlierMonitor(6, 20, 10, top=2),
    "discords": lambda: DiscordWatch(6, 4, 20, margin=0.0),
}
FORMS = {
    "pandas": lambda frame: [frame],
    "newest first": lambda frame: [frame[::-1]],
    "Polars": lambda frame: [pl.from_pandas(frame.reset_index(drop=True))],
    "dated Polars": lambda frame: [pl.from_pandas(frame.reset_index())],
    "long": lambda frame: [frame.reset_index().melt("date", var_name="symbol")],
    "rows": lambda frame: [row for _, row in frame.iterrows()],
    "mappings": lambda frame: frame.to_dict("records"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", MONITORS)
def test_columns_may_come_in_any_order_or_not_at_all(kind, form):
    values, monitor = VALUES.copy(), MONITORS[kind]()
    values[60:, 2] = np.nan
    blocks = FRAME[:30], *FORMS[form](FRAME.iloc[30:60, ::-1]), *FORMS[form](FRAME[60:].drop(columns="c"))
    found, by_position = [each for block in blocks for each in monitor.update(block)], MONITORS[kind]()
    assert found
    assert repr(found) == repr([each for block in np.split(values, 3) for each in by_position.update(block)])
    assert monitor.names.tolist() == list("fbcdea")


def test_a_block_that_does_not_fit_is_refused_and_changes_nothing():
    monitor = MONITORS["pairs"]()
    with pytest.raises(comove.InputError, match="all 6 series, but has 5"):
        monitor.update(FRAME.iloc[:, 1:])
    monitor.update(FRAME[:1])
    with pytest.raises(comove.InputError, match="did not have z"):
        monitor.update(FRAME.rename(columns={"a": "z"}))
    with pytest.raises(comove.InputError, match="same name"):
        monitor.update(FRAME[["a", "a"]])
    assert repr(monitor.update(FRAME[1:])) == repr(MONITORS["pairs"]().update(VALUES))


def test_a_monitor_that_has_grown_takes_new_names():
    monitor = comove.EntropyMonitor(5, 20, threshold=0.6)
    monitor.update(FRAME.iloc[:30, 1:])
    monitor.grow(6)
    assert monitor.update(FRAME[30:])[-1].series == 6
    assert monitor.names.tolist() == list("bcdeaf")


def test_an_entropy_alert_has_times_and_names():
    values = np.random.default_rng(0).standard_normal((400, 6))
    values[300:, :4] += 10 * values[300:, [5]]
    frame = pd.DataFrame(values, pd.date_range("2024-01-01", periods=400), list("uvwxyz"))
    alert = comove.find_entropy(frame, 0.8, window=40).alerts[0]
    assert (alert.time, alert.since_time) == (frame.index[alert.step], frame.index[alert.since])
    [change] = alert.changes
    assert list(change.names) == frame.columns[change.members].tolist()
    assert {name for part in change.part_names for name in part} == {*change.names}
    live, *_ = [point.alert for point in comove.EntropyMonitor(6, 40, threshold=0.8).update(frame) if point.alert]
    assert live.changes[0].names == change.names
