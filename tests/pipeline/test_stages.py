import json
from collections import ChainMap
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import comove
from comove_services.config.pipeline import parse_config
from comove_services.config.ticks import TICKS
from comove_services.protocol import blocks, headers, messages
from comove_services.protocol.schemas import schemas
from comove_services.stages.catalog import NORMALIZER, VERIFIER
from tests.pipeline import scenario
from tests.pipeline.simulation import Simulation, step_of, tick


def configured(method="exact", shards=3, partitions=2):
    kafka = f'step = "1s"\n[kafka]\nshards = {shards}\npartitions = {partitions}\n'
    return parse_config(kafka + scenario.MONITORS.format(method=method))


@pytest.fixture(scope="module")
def calm():
    simulation = Simulation(configured(shards=1, partitions=1))
    simulation.send(0, b"not json")
    simulation.send_table(*scenario.market(0))
    simulation.settle()
    return simulation


def test_pair_alerts_equal_the_oracle(calm):
    alerts = calm.public(messages.PAIR_ALERTS)
    for name, expected in scenario.expected_pairs(calm.config, *scenario.market(0)).items():
        assert scenario.as_events(alerts, name) == expected
    assert {alert.get("reason") for alert in alerts} == {None, "fell", "sat-out"}
    assert all(alert["initial"] == (step_of(alert) == {"fast": 24, "odd": 39}[alert["monitor"]]) for alert in alerts)


def test_the_curve_and_the_discords_equal_the_librarys(calm):
    names, values = scenario.market(0)
    points = comove.entropy.EntropyMonitor(len(names), 16, 2, threshold=0.85, transform="diff").update(values)
    curve = [(step_of(point), point["entropy"]) for point in calm.public(messages.ENTROPY) if point["monitor"] == "all"]
    assert curve == [(point.step, point.entropy) for point in points]
    assert calm.public(messages.ENTROPY_ALERTS)
    watched = [name for name in names if name.startswith("s1")]
    found = comove.discords.DiscordWatch(len(watched), 8, 60).update(values[:, [names.index(n) for n in watched]])
    alerts = sorted(
        (step_of(alert), alert["stream"], alert["distance"]) for alert in calm.public(messages.DISCORD_ALERTS)
    )
    assert alerts
    assert alerts == sorted((alert.step, watched[alert.series], alert.distance) for alert in found)


@pytest.mark.parametrize("seed", range(4))
def test_crashes_and_rebalances_change_nothing(calm, cramped, seed):
    simulation = Simulation(configured(shards=2 + seed % 3, partitions=1 + seed), tick_partitions=3, seed=seed)
    simulation.send_table(*scenario.market(0))
    simulation.struggle(700)
    simulation.settle()
    assert scenario.by_id(simulation.public(*messages.ALERTS)) == scenario.by_id(calm.public(*messages.ALERTS))
    for curve in (messages.ENTROPY, messages.WATCH):
        assert sorted(map(str, simulation.public(curve))) == sorted(map(str, calm.public(curve)))
    assert dict(ChainMap(*simulation.open_pairs.values())) == calm.open_pairs[0]
    for topic in (messages.DIGEST, messages.INCIDENTS):
        assert simulation.public(topic) == calm.public(topic)
    assert not simulation.public(messages.DEAD_LETTERS)
    simulation.trim()
    assert simulation.logs[messages.STEPS, 0].first > 0


def test_sketch_alerts_stay_true_through_crashes(calm, cramped):
    simulation = Simulation(configured("sketch"), seed=9)
    simulation.send_table(*scenario.market(0))
    simulation.struggle(500)
    simulation.settle()
    alerts = simulation.public(messages.PAIR_ALERTS)
    for monitor in simulation.config.correlation:
        scenario.assert_true_and_alternating(alerts, monitor, *scenario.market(0))
    exact = {alert["id"] for alert in calm.public(messages.PAIR_ALERTS) if alert["type"] == "pair.formed"}
    assert len(exact & set(scenario.by_id(alerts))) >= 0.999 * len(exact)


def test_slots_are_reused_when_streams_come_and_go():
    simulation = Simulation(configured())
    for second in range(1500):
        simulation.send(0, *(tick(f"s{second // 10 + n}", second, second * n % 7) for n in range(3)))
        if second % 50 == 0:
            simulation.settle()
    registry = simulation._load(simulation.saved[NORMALIZER][0]).header.state["names"]
    assert sum(map(len, registry)) < 50


def test_a_burst_loses_nothing_when_the_verifier_dies_within_it():
    config = parse_config(
        'step="1s"\nkafka.shards=1\n[[correlation]]\nname="m"\nwindow=4\nthreshold=0.9\ntransform="none"'
    )
    simulation = Simulation(config)
    simulation.send_table([f"s{n}" for n in range(200)], np.tile([[1.0], [2], [4], [3]], 200))
    del simulation.workers[VERIFIER]
    simulation.settle()
    for _ in range(2):
        simulation.rebalance(VERIFIER)
        [worker] = simulation.workers[VERIFIER]
        worker.read(most=100)
        worker.outputs += next(worker.stage.work())
        simulation.commit(VERIFIER, worker)
    assert 0 < len(simulation.public(messages.PAIR_ALERTS)) < 19_900
    simulation.rebalance(VERIFIER)
    simulation.settle()
    assert len(scenario.by_id(simulation.public(messages.PAIR_ALERTS))) == 19_900


def test_schema_files_are_current_and_real_messages_conform(calm):
    files = {path.name: json.loads(path.read_text()) for path in (Path(__file__).parents[2] / "schemas").iterdir()}
    assert files == json.loads(json.dumps(schemas()))
    sketched = Simulation(configured("sketch"))
    sketched.backfill(*scenario.market(0, steps=60))
    sketched.settle()
    samples = {
        TICKS: [tick("a", 0, 1.5), b"[%s]" % tick("a", 0, 1)],
        messages.BACKFILL: sketched.logs[messages.BACKFILL, 0].values,
        "ticks.end-of-replay": [messages.END_OF_REPLAY],
    }
    samples[messages.STATE] = [chunks[0] for saved in calm.saved.values() for chunks in saved.values()]
    for output in calm.committed + sketched.committed:
        samples.setdefault(output.topic, []).append(output.value)
    assert {f"{topic}.json" for topic in samples} == set(files) - {"state.config.json"}
    for topic, values in samples.items():
        validator = jsonschema.Draft202012Validator(files[f"{topic}.json"])
        for value in filter(None, values[:: 1 + len(values) // 60]):
            text = value[20 : 20 + int.from_bytes(value[16:20], "little")] if value.startswith(b"CMV") else value
            validator.validate(json.loads(text))


@pytest.mark.parametrize("damage", [(b"<f8", b"|O8"), (b"[2]", b"[9]"), (b"header", b"heeder"), (b"CMV\2", b"CMV\1")])
def test_a_damaged_block_is_a_clear_error(damage):
    [chunk] = blocks.to_chunks(blocks.Block(headers.StepsHeader(0), {"values": np.ones(2)}))
    with pytest.raises(comove.InputError, match="damaged block at offset 7"):
        blocks.Assembler(headers.StepsHeader).add(chunk.replace(*damage), 7)


@pytest.mark.parametrize("time", [2**70, "soon", [1]])
def test_a_damaged_block_of_format_1_is_a_clear_error(time):
    header = headers.Checkpoint([], 5, state={"progress": {"open_from": time, "live_from": 0}})
    [chunk] = blocks.to_chunks(blocks.Block(header, {"seen": np.ones((1, 2), int)}))
    with pytest.raises(comove.InputError, match="damaged block"):
        blocks.Assembler(headers.Checkpoint).add(chunk.replace(b"CMV\2", b"CMV\1"), 7)


def test_a_later_format_is_refused():
    [chunk] = blocks.to_chunks(blocks.Block(headers.StepsHeader(0)))
    with pytest.raises(comove.InputError, match="format 9"):
        blocks.Assembler(headers.StepsHeader).add(chunk[:3] + b"\x09" + chunk[4:], 0)
