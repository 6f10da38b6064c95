"""Backfills, start times, and monitors that come and go."""

from collections import ChainMap

import pytest

from comove import InputError
from comove_services.config.pipeline import parse_config
from comove_services.protocol import messages
from comove_services.runners.kafka.stored_config import reconciled, stored_settings
from comove_services.stages.catalog import SERVICES
from tests.pipeline import scenario
from tests.pipeline.simulation import START, Simulation, step_of, tick
from tests.pipeline.test_time import finish, pipeline, summary

NAMES, VALUES = scenario.market(0)
FAST, ODD, SHAPES, ALL, SOME = (section + "\n" for section in scenario.MONITORS.format(method="exact").split("\n\n"))
EVERYTHING = FAST + ODD + SHAPES + ALL + SOME


def configured(monitors, top=""):
    return parse_config(f'step = "1s"\n{top}\nkafka.shards = 3\nkafka.partitions = 2\n{monitors}')


def run(simulation, first, last):
    simulation.send_table(NAMES, VALUES[first:last], first=first)
    simulation.settle()
    simulation.trim()


def open_pairs(simulation):
    return dict(ChainMap(*simulation.open_pairs.values()))


def alerts_of(simulation, monitor=None, since=0):
    alerts = [alert for alert in simulation.public(*messages.ALERTS) if step_of(alert) >= since]
    return scenario.by_id([alert for alert in alerts if monitor in (None, alert["monitor"])])


@pytest.fixture(scope="module")
def whole():
    simulation = Simulation(configured(EVERYTHING))
    run(simulation, 0, 420)
    return simulation


@pytest.mark.parametrize("overlap", [0, 50])
def test_a_backfill_and_then_ticks_give_the_later_part_of_a_whole_run(whole, cramped, overlap):
    simulation = Simulation(configured(EVERYTHING), tick_partitions=2, seed=overlap)
    simulation.send_table(NAMES, VALUES[200 - overlap :], first=200 - overlap)
    simulation.backfill(NAMES, VALUES[:200])
    simulation.struggle(500)
    simulation.settle()
    assert {alert["type"].split(".")[0] for alert in alerts_of(simulation).values()} == {"pair", "discord", "entropy"}
    assert alerts_of(simulation) == alerts_of(whole, since=200)
    assert open_pairs(simulation) == open_pairs(whole)
    assert not simulation.public(messages.DEAD_LETTERS)
    assert ("passed over" in summary(simulation)) == bool(overlap)
    later = [digest for digest in whole.public(messages.DIGEST) if step_of(digest) >= 210]
    assert [digest for digest in simulation.public(messages.DIGEST) if step_of(digest) >= 210] == later


def test_a_backfill_reaches_a_running_pipeline_whose_first_step_is_still_open(whole):
    simulation = Simulation(configured(EVERYTHING))
    simulation.send_table(NAMES, VALUES[200:201], end=False, first=200)
    simulation.settle()
    simulation.backfill(NAMES, VALUES[:200])
    simulation.settle()
    assert open_pairs(simulation)
    assert not simulation.public(*messages.ALERTS, messages.DIGEST)
    run(simulation, 201, 420)
    assert alerts_of(simulation) == alerts_of(whole, since=200)


@pytest.mark.parametrize(
    "top", ["start = 2023-11-14T22:13:25Z", 'start = "2023-11-14 17:13:25"\nzone = "America/New_York"']
)
def test_ticks_before_the_start_are_passed_over(top):
    simulation = pipeline(top=f'step = "1s"\n{top}')
    simulation.send(0, *(tick("a", second, second) for second in range(8)))
    finish(simulation)
    assert sorted(simulation.steps()) == [5, 6, 7]
    assert not simulation.public(messages.DEAD_LETTERS)
    assert "5 were passed over" in summary(simulation)


@pytest.mark.parametrize("before", [FAST, SHAPES, FAST + SOME], ids=["pairs", "discords", "entropy"])
def test_added_monitors_start_from_the_stored_steps_and_disturb_no_other(whole, cramped, before):
    simulation = Simulation(configured(before), seed=len(before))
    for first in range(0, 200, 20):
        run(simulation, first, first + 20)
    stored_from = min(block.header.first_step for block in simulation.stored_steps())
    assert stored_from > 0
    simulation.reconfigure(configured(EVERYTHING))
    simulation.send_table(NAMES, VALUES[200:], first=200)
    simulation.struggle(300)
    simulation.settle()
    for monitor in configured(before).monitors:
        assert alerts_of(simulation, monitor.name) == alerts_of(whole, monitor.name)
    added = list(alerts_of(simulation, "odd").values())
    first = min(map(step_of, added))
    assert first < 210, "it waited for a window of new steps"
    digests = [digest for digest in simulation.public(messages.DIGEST) if digest["monitor"] == "odd"]
    assert all(alert["initial"] == (alert["ts"] == digests[0]["ts"]) for alert in added)
    assert sum(digest["counts"].get("pair.formed", 0) for digest in digests) == sum("reason" not in a for a in added)
    scenario.assert_true_and_alternating(added, simulation.config.correlation[1], NAMES, VALUES)
    curves = [
        {(p["ts"], p["entropy"]) for p in s.public(messages.ENTROPY) if step_of(p) > 220} for s in (simulation, whole)
    ]
    assert curves[0] == curves[1]
    assert alerts_of(simulation, "shapes", since=270) == alerts_of(whole, "shapes", since=270)
    assert step_of(simulation.public(messages.DIGEST)[-1]) > 410


@pytest.mark.parametrize("order", [1, -1])
def test_services_may_get_the_new_config_one_at_a_time(whole, order):
    simulation, services = Simulation(configured(FAST)), list(SERVICES.values())[::order]
    run(simulation, 0, 100)
    for first, service in zip(range(100, 240, 20), services, strict=True):
        simulation.reconfigure(configured(FAST + ODD), [service])
        simulation.send_table(NAMES, VALUES[first : first + 20], first=first)
        simulation.settle()
    run(simulation, 240, 420)
    assert alerts_of(simulation, "fast") == alerts_of(whole, "fast")
    added = list(alerts_of(simulation, "odd").values())
    assert len(added) > 100
    scenario.assert_true_and_alternating(added, simulation.config.correlation[1], NAMES, VALUES)


def test_a_window_that_only_some_sketchers_send_is_dropped(whole, cramped):
    simulation, sketcher = Simulation(configured(FAST + ODD)), SERVICES["sketcher"]
    run(simulation, 0, 100)
    simulation.rebalance(sketcher, replicas=3)
    new, simulation.config = simulation.workers[sketcher], configured(FAST)
    owned = new[0].stage.checkpoints()
    simulation.workers[sketcher] = [simulation.worker(sketcher, list(owned)), *new[1:]]
    simulation.config = configured(FAST + ODD)
    simulation.send_table(NAMES, VALUES[100:200], first=100)
    simulation.settle()
    assert not alerts_of(simulation, "odd", since=133)  # Earlier ones may have been sent ahead.
    simulation.rebalance(sketcher)
    run(simulation, 200, 420)
    assert alerts_of(simulation, "fast") == alerts_of(whole, "fast")
    added = list(alerts_of(simulation, "odd").values())
    assert alerts_of(simulation, "odd", since=200)
    scenario.assert_true_and_alternating(added, simulation.config.correlation[1], NAMES, VALUES)


@pytest.mark.parametrize("kept", [FAST, SHAPES], ids=["pairs", "discords"])
def test_a_retired_monitors_pairs_break(whole, cramped, kept):
    simulation = Simulation(configured(kept + ODD))
    run(simulation, 0, 200)
    opened = [key for key in open_pairs(simulation) if key.startswith(b'["odd"')]
    simulation.reconfigure(configured(kept, 'retired = ["odd"]'))
    simulation.struggle(50)
    run(simulation, 200, 420)
    retired = [alert for alert in alerts_of(simulation, "odd").values() if alert.get("reason") == "retired"]
    assert len(retired) == len(opened) > 0
    assert not set(opened) & set(open_pairs(simulation))
    [name] = [monitor.name for monitor in simulation.config.monitors]
    assert alerts_of(simulation, name) == alerts_of(whole, name)


def test_a_new_threshold_applies_to_the_stored_window_and_pairs():
    simulation = Simulation(configured(FAST))
    run(simulation, 0, 200)
    before = open_pairs(simulation)
    simulation.reconfigure(configured(FAST.replace("0.85", "0.6")))
    run(simulation, 200, 205)
    formed = [alert for alert in alerts_of(simulation, since=200).values() if alert["type"] == "pair.formed"]
    assert any(abs(alert["correlation"]) < 0.8 and not alert["initial"] for alert in formed)
    assert min(open_pairs(simulation).values()) == min(before.values()) < START + 200_000


def test_a_new_entropy_threshold_warms_up_again():
    monitor = '[[entropy]]\nname = "e"\nwindow = 16\nevery = 2\nthreshold = 0.85\ntransform = "diff"\n'
    alerts = []
    for threshold in ("0.85", "0.86"):
        simulation = Simulation(configured(monitor))
        run(simulation, 0, 240)
        simulation.reconfigure(configured(monitor.replace("0.85", threshold)))
        run(simulation, 240, 280)
        alerts.append(alerts_of(simulation, "e", since=240))
    assert alerts[0] and not alerts[1]


def test_support_can_be_turned_off_on_a_running_pipeline():
    without = configured(FAST.replace("threshold =", "support = false\nthreshold ="))
    assert reconciled(stored_settings(configured(FAST)), without) == stored_settings(without)
    kept, changed = Simulation(configured(FAST)), Simulation(configured(FAST))
    for simulation in (kept, changed):
        run(simulation, 0, 200)
    changed.reconfigure(without)
    for simulation in (kept, changed):
        run(simulation, 200, 255)
    assert set(open_pairs(kept)) < set(open_pairs(changed))


def test_monitors_may_only_come_and_retire():
    stored = reconciled(stored_settings(configured(FAST)), configured(FAST.replace("0.85", "0.9") + SHAPES))
    for config, message in (
        (configured(SHAPES), r'not in the config: put it back, set retired = \["fast"\]'),
        (configured(FAST.replace("24", "25") + SHAPES), "window of correlation 'fast' is 25 in the config, but 24"),
    ):
        with pytest.raises(InputError, match=message):
            reconciled(stored, config)
    stored = reconciled(stored, configured(SHAPES, 'retired = ["fast"]'))
    assert reconciled(stored, configured(SHAPES)) == stored
    with pytest.raises(InputError, match="'fast' has been retired"):
        reconciled(stored, configured(FAST + SHAPES))
