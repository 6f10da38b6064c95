"""A transform for each stream gives the results of streams that were transformed beforehand."""

import numpy as np
import pytest

from comove import InputError
from comove_services.config.pipeline import parse_config
from comove_services.protocol import messages
from comove_services.runners.kafka.stored_config import reconciled, stored_settings
from tests.pipeline.simulation import Simulation, step_of

TABLE = '{ "*_total" = "rate", "walk*" = "diff" }'
MONITORS = """
[[correlation]]
name = "c"
window = 30
threshold = 0.8
transform = {0}
remove = "walk0"
streams = ["!*7*"]
[[discord]]
name = "d"
transform = {0}
[[discord]]
name = "e"
length = 8
window = 80
transform = {0}
[[entropy]]
name = "f"
window = 20
threshold = 0.7
transform = {0}
"""


def configured(monitors):
    return parse_config(f'step = "1s"\nkafka = {{shards = 3, partitions = 2}}\n{monitors}')


def results(transform, names, values, moves, monitors=MONITORS):
    simulation = Simulation(configured(monitors.format(transform)), 2)
    simulation.send_table(names, values)
    simulation.struggle(moves)
    simulation.settle()
    found = [each for each in simulation.public(*messages.ALERTS, messages.ENTROPY) if step_of(each) > 100]
    return sorted(found, key=lambda each: (each["ts"], each["monitor"], each.get("id", "")))


def metrics():
    """Names, the values that are to be compared, and the raw ones. Whole numbers, so that both are exact."""
    random = np.random.default_rng(0)
    levels = random.integers(100, 200, (420, 24)).astype(float)
    levels[250:330, 1:] += 6 * random.integers(0, 100, (80, 1))
    levels[200, 3:6] += 900
    names = [("gauge{}", "hits{}_total", "walk{}")[number % 3].format(number // 3) for number in range(24)]
    raw = np.where(np.arange(24) % 3 > 0, levels.cumsum(axis=0), levels)
    raw[300:, 4] -= raw[299, 4]  # The counter starts again.
    return names, levels, raw


def test_every_kind_of_monitor(cramped):
    names, levels, raw = metrics()
    expected, found = results('"none"', names, levels, 0), results(TABLE, names, raw, 250)
    assert {each["monitor"] for each in expected if "type" in each} == set("cdef")
    assert [each.get("id") for each in found] == [each.get("id") for each in expected]
    for key in ("correlation", "distance", "entropy"):
        assert [each.get(key) or 0 for each in found] == pytest.approx([each.get(key) or 0 for each in expected])
    paired = {each[side] for each in found if each["monitor"] == "c" for side in "ab"}
    assert not any("7" in name for name in paired)


def test_a_spread_between_a_gauge_and_a_rate():
    rate = np.random.default_rng(0).integers(100, 200, 200).astype(float)
    levels = np.column_stack([rate + np.arange(200) % 3 + 40 * (np.arange(200) == 150), rate])
    raw, names = np.column_stack([levels[:, 0], rate.cumsum()]), ["gauge", "hits_total"]
    monitor = '[[correlation]]\nname = "c"\nwindow = 30\nthreshold = 0.8\ntransform = {}\n[correlation.spread]'
    found = results('{ "*_total" = "rate" }', names, raw, 0, monitor)
    assert [(each["type"], step_of(each)) for each in found] == [("spread.diverged", 150), ("spread.returned", 151)]
    with pytest.raises(InputError, match="give all streams returns, or none"):
        configured(monitor.format('{ "a*" = "returns" }'))


def test_the_order_of_patterns_counts():
    [monitor] = configured('[[discord]]\nname = "d"\ntransform = { "a*b*" = "diff", "*b*c*" = "rate" }').discord
    assert list(map(monitor.transform_of, ["abc", "bc", "c"])) == ["diff", "rate", "none"]
    stored = stored_settings(configured(MONITORS.format(TABLE)))
    with pytest.raises(InputError, match="transform of correlation 'c'"):
        reconciled(stored, configured(MONITORS.format('{ "walk*" = "diff", "*_total" = "rate" }')))
    with pytest.raises(InputError, match=r'put "\*" last'):
        configured(MONITORS.format('{ "*" = "diff", "*_total" = "rate" }'))
