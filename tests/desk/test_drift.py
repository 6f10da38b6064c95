"""A watched pair that breaks from its own past."""

import json

import jsonschema
import numpy as np
import pytest

from comove import InputError, find_pairs
from comove.pairs.drift import Drift, DriftSettings
from comove_cli.common.sentences import in_words
from comove_services.config.pipeline import parse_config
from comove_services.protocol import messages
from comove_services.protocol.schemas import schemas
from tests.pipeline.simulation import Simulation, step_of

NAMES = ["fund", "hedge", "short", "index", "steady", "twin"]
MONITOR = """
[[correlation]]
name = "hedges"
window = 80
every = 4
threshold = 0.95
transform = "diff"
watch = [["hedge", "fund"], ["fund", "hedge"], ["short", "index"], ["steady", "twin"], ["twin", "never"]]
drift = {}
"""


def levels():
    """A hedge at 0.6 fails from step 400 to 490, and one at -0.6 for good from step 600."""
    changes, steps = np.random.default_rng(0).standard_normal((950, 6)), np.arange(950)
    r = np.column_stack([np.where((steps >= 400) & (steps < 490), 0, 0.6), -0.6 * (steps < 600), np.full(950, 0.5)])
    changes[:, 1::2] = r * changes[:, ::2] + np.sqrt(1 - r**2) * changes[:, 1::2]
    return changes.cumsum(axis=0)


def simulated(shards, seed=None):
    simulation = Simulation(
        parse_config(f'step = "1s"\nkafka.shards = {shards}\nkafka.partitions = 2\n{MONITOR}'), seed=seed or 0
    )
    simulation.send_table(NAMES, levels())
    if seed:
        simulation.struggle(150)
    simulation.settle()
    return simulation


def drifts(simulation):
    alerts = [alert for alert in simulation.public(messages.PAIR_ALERTS) if alert["type"].startswith("drift.")]
    return sorted(alerts, key=lambda alert: alert["ts"])


@pytest.fixture(scope="module")
def undisturbed():
    return simulated(1)


def test_a_hedge_far_below_the_threshold_breaks_and_opens_an_incident(undisturbed):
    alerts = drifts(undisturbed)
    assert [(alert["type"], alert["a"], alert["b"]) for alert in alerts] == [
        ("drift.diverged", "fund", "hedge"),
        ("drift.returned", "fund", "hedge"),
        ("drift.diverged", "index", "short"),
        ("drift.expired", "index", "short"),
    ]
    assert (
        400 < step_of(alerts[0]) < 490 < step_of(alerts[1]) < 640
        and 600 < step_of(alerts[2]) == step_of(alerts[3]) - 240
    )
    assert [alert["usual"] for alert in alerts] == pytest.approx([0.6, 0.6, -0.6, -0.6], abs=0.1)
    for alert in alerts:
        columns = levels()[step_of(alert) - 80 : step_of(alert) + 1, [NAMES.index(alert[side]) for side in "ab"]]
        assert alert["correlation"] == pytest.approx(np.corrcoef(np.diff(columns, axis=0).T)[0, 1])
        jsonschema.Draft202012Validator(schemas()["alerts.correlation.json"]).validate(alert)
    assert "fund ~ hedge  r = +0." in in_words(json.dumps(alerts[0]).encode())
    opened = [each for each in undisturbed.public(messages.INCIDENTS) if each["type"] == "incident.opened"]
    assert [(each["ts"], each["streams"]) for each in opened] == [
        (each["ts"], [each["a"], each["b"]]) for each in alerts[::2]
    ]
    assert sum(each["counts"].get("drift.diverged", 0) for each in undisturbed.public(messages.DIGEST)) == 2


def test_shards_and_restarts_change_nothing(undisturbed):
    disturbed = simulated(3, seed=1)
    assert drifts(disturbed) == drifts(undisturbed)
    assert disturbed.public(messages.INCIDENTS) == undisturbed.public(messages.INCIDENTS)


@pytest.mark.parametrize("r", [0, 0.5, -0.9, 1])
def test_a_steady_pair_seldom_diverges_at_any_level(r):
    x, noise = np.random.default_rng(0).standard_normal((2, 12_000))
    curve = find_pairs(np.column_stack([x, r * x + np.sqrt(1 - r * r) * noise]), 1, window=60, watch=[(0, 1)]).watched
    drift, settings = Drift(), DriftSettings(window=60, entry=3, exit=1, timeout=120)
    events = [drift.update(settings, step, each) for step, each in enumerate(curve.correlation.tolist())]
    assert events.count("diverged") <= 3


@pytest.mark.parametrize(
    ("old", "new", "message"), [("watch =", "#", "watch list"), ("{}", "{ exit = 4 }", "exit < entry")]
)
def test_bad_settings_are_refused(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_config(f'step = "1s"\n{MONITOR.replace(old, new)}')
