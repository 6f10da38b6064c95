import json
from collections import defaultdict
from itertools import combinations

import jsonschema
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from comove import InputError
from comove_cli.common.sentences import in_words
from comove_cli.main import comove
from comove_services.config.pipeline import parse_config
from comove_services.protocol import messages
from comove_services.protocol.schemas import schemas
from comove_services.runners.kafka.stored_config import stored_settings
from comove_services.stages.catalog import VERIFIER
from comove_services.stages.verifier import partition, spreads
from tests import oracles
from tests.pipeline import scenario
from tests.pipeline.simulation import Simulation, step_of, tick

MONITORS = """
[[correlation]]
name = "changes"
window = 24
every = 5
threshold = 0.8
transform = "diff"
method = "exact"
spread = { entry = 2.5, timeout = 70 }

[[correlation]]
name = "returns"
window = 30
every = 2
threshold = 0.8
transform = "returns"
method = "exact"
spread = {}
"""
ONE_PAIR = """
step = "1s"
kafka = { shards = 1, partitions = 1 }

[[correlation]]
name = "m"
window = 100
threshold = 0.9
transform = "diff"
"""
MARKET = scenario.market(0, steps=300, series=30)


def configured(shards, partitions):
    return parse_config(f'step = "1s"\n[kafka]\nshards = {shards}\npartitions = {partitions}\n{MONITORS}')


def settled(config, names, values):
    simulation = Simulation(config)
    simulation.send_table(names, values)
    simulation.settle()
    return simulation


def spread_alerts(simulation):
    return [alert for alert in simulation.public(messages.PAIR_ALERTS) if alert["type"].startswith("spread.")]


@pytest.fixture(scope="module")
def calm():
    return settled(configured(1, 1), *MARKET)


def expected_alerts(monitor, a, b, both_reported, open_at):
    """(step, type, hedge ratio, z) for one pair, whose state at each evaluation is in `open_at`."""
    rule, fit, state, since, alerts = monitor.spread_settings, None, None, 0, []
    for step, is_open in open_at.items():
        at = max((at for at in range(step - monitor.every + 1, step + 1) if both_reported[at]), default=None)
        z = (a[at] - fit[0] * b[at] - fit[1]) / fit[2] if state and at else np.nan
        is_back = -rule.entry < z * state <= rule.exit if state in (-1, 1) else False
        if state in (-1, 1):
            if not (is_back or step - since >= rule.timeout):
                continue
            alerts.append((step, "spread.returned" if is_back else "spread.expired", fit[0], z))
            state = None
        elif abs(z) >= rule.entry:
            alerts.append((step, "spread.diverged", fit[0], z))
            state, since = np.sign(z), step
            continue
        if is_open and (state != "usual" or step - since >= monitor.window // 4):
            x, y = b[step + 1 - monitor.window : step + 1], a[step + 1 - monitor.window : step + 1]
            line = np.polyfit(x, y, 1)
            fit, state, since = (*line, np.std(y - np.polyval(line, x))), "usual", step
        elif not is_open and state == "usual":
            state, since = "orphaned", step
        elif state == "orphaned" and step - since >= rule.timeout:
            state = None
    return alerts


def test_alerts_equal_the_oracle(calm):
    names, values = MARKET
    found, toggles = defaultdict(list), set()
    for alert in calm.public(messages.PAIR_ALERTS):
        pair = alert["monitor"], alert["a"], alert["b"]
        if alert["type"].startswith("pair."):
            toggles.add((*pair, step_of(alert)))
        else:
            found[pair].append((step_of(alert), alert["type"], alert["hedge_ratio"], alert["z"] or np.nan))
    for monitor in calm.config.correlation:
        levels = oracles.prepared(values, max_gap=monitor.gap).T
        levels = dict(zip(names, np.log(levels) if monitor.transform == "returns" else levels, strict=True))
        steps = range(monitor.window, len(values), monitor.every)
        for a, b in combinations(sorted(names), 2):
            open_at = np.cumsum([(monitor.name, a, b, step) in toggles for step in steps]) % 2
            both = ~np.isnan(values[:, [names.index(a), names.index(b)]]).any(axis=1)
            expected = expected_alerts(monitor, levels[a], levels[b], both, dict(zip(steps, open_at, strict=True)))
            alerts = found[monitor.name, a, b]
            assert [alert[:2] for alert in alerts] == [alert[:2] for alert in expected]
            np.testing.assert_allclose([x[2:] for x in alerts], [x[2:] for x in expected], atol=1e-6)
            assert all((alert[1] == "spread.diverged") == (index % 2 == 0) for index, alert in enumerate(alerts))
    kinds = {(alert["type"], alert["z"] is None) for alert in spread_alerts(calm)}
    assert len(kinds) == 4


@pytest.mark.parametrize(("shards", "partitions"), [(1, 1), (2, 3)])
def test_crashes_rebalances_and_shards_change_nothing(calm, monkeypatch, shards, partitions):
    monkeypatch.setattr(partition, "ALERTS_PER_YIELD", 3)
    monkeypatch.setattr(spreads, "ALERTS_PER_YIELD", 2)
    simulation = Simulation(configured(shards, partitions), tick_partitions=2, seed=shards)
    simulation.send_table(*MARKET)
    simulation.struggle(400)
    simulation.settle()
    assert scenario.by_id(simulation.public(*messages.ALERTS)) == scenario.by_id(calm.public(*messages.ALERTS))


def twins(steps=400):
    random = np.random.default_rng(1)
    walk = 100 + random.standard_normal(steps).cumsum()
    return np.column_stack([2 * walk + random.uniform(-0.3, 0.3, steps), walk])


def test_a_spread_keeps_its_hedge_ratio_past_the_break():
    values = twins()
    values[200:260, 0] += 40
    alerts = settled(parse_config(ONE_PAIR + "spread={}"), ["a", "b"], values).public(messages.PAIR_ALERTS)
    assert [alert["type"] for alert in alerts[:4]] == [
        "pair.formed",
        "pair.broken",
        "spread.diverged",
        "spread.returned",
    ]
    _, broken, diverged, returned = alerts[:4]
    assert step_of(broken) == step_of(diverged) == 200
    assert 260 <= step_of(returned) < 265
    assert diverged["hedge_ratio"] == returned["hedge_ratio"] == pytest.approx(2, abs=0.02)
    assert "spread.diverged  m: a ~ b  z = +" in in_words(json.dumps(diverged).encode())


@pytest.mark.parametrize("every", [1, 4])
@pytest.mark.parametrize("halted", [0, 1])
@pytest.mark.parametrize("transform", ["diff", "returns"])
def test_a_halted_leg_raises_no_alert_while_the_market_moves(transform, halted, every):
    values = twins()
    values[202:] *= 1.05
    values[200:209, halted] = np.nan
    config = parse_config(ONE_PAIR.replace("diff", transform) + f"every={every}\nspread={{}}")
    assert not [alert for alert in spread_alerts(settled(config, ["a", "b"], values)) if step_of(alert) < 220]


def test_a_halted_leg_ends_no_divergence():
    values = twins()
    values[200:260, 0] += 40
    values[210:215, 0] = np.nan
    values[210:215, 1] = values[209, 1] + 20
    diverged, returned = spread_alerts(settled(parse_config(ONE_PAIR + "spread={}"), ["a", "b"], values))[:2]
    assert step_of(diverged) == 200
    assert step_of(returned) >= 260


def test_a_leg_that_misses_every_evaluation_is_judged_at_its_last_step():
    values = twins()
    values[200:, 0] += 40
    values[152::4, 0] = np.nan
    diverged = spread_alerts(settled(parse_config(ONE_PAIR + "every=4\nspread={}"), ["a", "b"], values))[0]
    assert (diverged["type"], step_of(diverged)) == ("spread.diverged", 204)


def test_a_bad_print_on_the_far_side_is_no_return():
    values = twins()
    values[200:260, 0] -= 2
    values[220, 0] *= 1.05
    diverged, returned = spread_alerts(settled(parse_config(ONE_PAIR + "spread={}"), ["a", "b"], values))[:2]
    assert (step_of(diverged), returned["type"]) == (200, "spread.returned")
    assert step_of(returned) >= 260
    assert abs(returned["z"]) < 3


def test_a_silent_stream_keeps_its_slot_until_its_spread_expires():
    values = np.column_stack([twins(1200), np.random.default_rng(0).random((1200, 10))])
    values[200:, 0] += 40
    values[201:, 0] = np.nan
    for newcomer in range(2, 12):
        values[: 100 * newcomer, newcomer] = np.nan
    simulation = Simulation(parse_config(ONE_PAIR + "every=7\nspread.timeout=900"))
    for step, row in enumerate(values):
        simulation.send(
            0, *(tick(name, step, x) for name, x in zip("abcdefghijkl", row.tolist(), strict=True) if x == x)
        )
        if step % 50 == 0:
            simulation.settle()
        if step % 500 == 0:
            simulation.rebalance(VERIFIER)
    diverged, expired = spread_alerts(simulation)
    assert (expired["type"], expired["a"], expired["b"], expired["z"]) == ("spread.expired", "a", "b", None)
    assert step_of(expired) - step_of(diverged) == 903
    assert "has no value" in in_words(json.dumps(expired).encode())
    assert not any(block.arrays for block in simulation.workers[VERIFIER][0].stage.checkpoints().values())


def test_a_burst_loses_nothing_when_the_verifier_dies_at_every_yield(monkeypatch):
    monkeypatch.setattr(spreads, "ALERTS_PER_YIELD", 10)
    values = twins(102)[:, 1:].repeat(12, axis=1)
    values[101] += np.arange(12)
    simulation = Simulation(parse_config(ONE_PAIR + "spread={}\n"))
    simulation.send_table([f"s{n}" for n in range(12)], values)
    del simulation.workers[VERIFIER]
    simulation.settle()
    counts = set()
    for _ in range(20):
        simulation.rebalance(VERIFIER)
        for worker in simulation.workers[VERIFIER]:
            worker.read(most=100)
            worker.outputs += next(worker.stage.work(), [])
            simulation.commit(VERIFIER, worker)
        counts.add(len(scenario.by_id(spread_alerts(simulation))))
    assert counts == {*range(0, 66, 10), 66}


def test_they_are_off_unless_asked_for():
    simulation = settled(parse_config(ONE_PAIR), ["a", "b"], twins() + np.outer(np.arange(400) > 200, [40, 0]))
    stage = simulation.workers[VERIFIER][0].stage
    assert simulation.public(messages.PAIR_ALERTS)
    assert not spread_alerts(simulation)
    assert not stage._windows.by_number[0].kept["m"].levels
    assert not any(block.arrays for block in stage.checkpoints().values())


def test_alerts_conform_to_the_topics_schema(calm):
    validator = jsonschema.Draft202012Validator(schemas()["alerts.correlation.json"])
    for alert in {(alert["type"], alert["z"] is None): alert for alert in spread_alerts(calm)}.values():
        validator.validate(alert)
        assert not validator.is_valid(alert | {"type": "pair.formed"})


def test_only_the_levels_may_change_under_stored_state():
    off, on, wider, longer = (
        stored_settings(parse_config(ONE_PAIR + spread))
        for spread in ("", "spread={}", "spread.entry=4", "spread.timeout=9")
    )
    assert off != on == wider != longer


@pytest.mark.parametrize("setting", ["entry=0.2", "exit=-1", "entry=nan", "timeout=0", "width=3"])
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=setting.split("=")[0]):
        parse_config(f"{ONE_PAIR}spread.{setting}")


def test_comove_run_prints_them(tmp_path):
    a, b = twins().T
    a[200:260] += 40
    times = np.datetime64("2024-01-01", "ms") + 1000 * np.arange(len(a))
    pl.DataFrame({"time": times, "a": a, "b": b}).write_csv(tmp_path / "prices.csv")
    (tmp_path / "comove.toml").write_text(ONE_PAIR + "spread={}")
    arguments = ["run", str(tmp_path / "prices.csv"), "--config", str(tmp_path / "comove.toml")]
    lines = CliRunner().invoke(comove, arguments, catch_exceptions=False).stdout.splitlines()
    assert [json.loads(line)["type"] for line in lines][2:4] == ["spread.diverged", "spread.returned"]
