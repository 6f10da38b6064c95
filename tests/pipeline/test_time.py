"""When steps close, and which ticks are set aside."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

from comove_services.admin.explain import explain
from comove_services.config.pipeline import parse_config
from comove_services.config.ticks import TICKS
from comove_services.protocol import messages
from comove_services.stages import decoder
from comove_services.stages.catalog import DECODER, NORMALIZER
from comove_services.stages.normalizer import stage
from tests.pipeline.simulation import START, Simulation, step_of, tick

YEARS = 1e8 * 2
WEEKEND = 2 * 86_400
FIXED = 'step = "1s"\nlateness = "2s"'


def pipeline(partitions=1, top='step = "1s"', window=10, transform="none"):
    monitor = f'[[correlation]]\nname = "m"\nwindow = {window}\nthreshold = 0.9\ntransform = "{transform}"'
    return Simulation(parse_config(f"{top}\nkafka.shards = 2\nkafka.partitions = 1\n{monitor}"), partitions)


def finish(simulation):
    for partition in range(simulation.tick_partitions):
        simulation.send(partition, messages.END_OF_REPLAY)
    simulation.settle()


def reasons(simulation):
    return [letter["reason"] for letter in simulation.public(messages.DEAD_LETTERS)]


def summary(simulation):
    saved = {s.name: [simulation._load(c).header for c in chunks.values()] for s, chunks in simulation.saved.items()}
    return "\n".join(explain(simulation.config, saved))


def test_a_missing_row_is_matched_by_time():
    simulation, walk = pipeline(window=40), np.random.default_rng(0).standard_normal(40)
    values = np.column_stack([walk, walk])
    values[20, 1] = np.nan
    simulation.send_table("AB", values)
    simulation.settle()
    [alert] = simulation.public(messages.PAIR_ALERTS)
    assert alert["correlation"] == pytest.approx(np.corrcoef(walk, np.where(np.arange(40) == 20, walk[19], walk))[0, 1])


def test_one_walk_on_alternate_ticks_needs_a_longer_step():
    walk, found = np.random.default_rng(0).standard_normal(2100).cumsum(), {}
    for step in ("1s", "20s"):
        simulation = found[step] = pipeline(top=f'step = "{step}"', window=100, transform="diff")
        simulation.send(
            0, *(tick("AB"[second % 2], second, walk[second]) for second in range(300 if step == "1s" else 2100))
        )
        finish(simulation)
    assert not found["1s"].public(messages.PAIR_ALERTS)
    assert "50.0% of values were carried" in summary(found["1s"]).replace("49.9", "50.0")
    assert found["20s"].public(messages.PAIR_ALERTS)[0]["correlation"] > 0.9


def test_wobbling_about_the_threshold_forms_once():
    x, noise = np.tile([1.0, 1, -1, -1], 10), np.tile([1.0, -1, 1, -1], 10)
    r = np.repeat([0.91, 0.89] * 5, 4)
    simulation = Simulation(
        parse_config('step="1s"\n[[correlation]]\nname="m"\nwindow=4\nevery=4\nthreshold=0.9\ntransform="none"')
    )
    simulation.send_table("xy", np.column_stack([x, r * x + np.sqrt(1 - r * r) * noise]))
    simulation.settle()
    assert [alert["type"] for alert in simulation.public(messages.PAIR_ALERTS)] == ["pair.formed"]


@pytest.mark.parametrize(("top", "seconds", "closed"), [(FIXED, 30, 27), ('step = "1s"', 140, 138)])
def test_a_partition_with_no_ticks_does_not_stop_time(top, seconds, closed):
    simulation = pipeline(partitions=2, top=top)
    for second in range(seconds):
        simulation.send(0, tick("a", second, 1))
        simulation.wait(1)
        if second == 5:
            assert not simulation.steps()
    assert list(simulation.steps()) == list(range(closed))


@pytest.mark.parametrize("shares", [1, 2])
def test_a_partition_with_a_backlog_is_never_idle(monkeypatch, shares):
    monkeypatch.setattr(stage, "_FULL_TICKS", 50)
    monkeypatch.setattr(decoder, "_MOST_AHEAD", 50)
    config = pipeline().config
    simulation = Simulation(replace(config, kafka=replace(config.kafka, partitions=shares)), 2)
    for partition, name in enumerate("ab"):
        simulation.send(partition, *(tick(name, second, second) for second in range(200)))
    [worker] = simulation.workers[DECODER]
    for _ in range(100):
        worker.stage.readers[1].full = True
        worker.read(most=20)
        simulation.now += 1
        simulation.confirm()
        simulation.work(DECODER)
        simulation.normalizer.read(most=1)
        assert not list(simulation.normalizer.stage.work())
    assert simulation.normalizer.stage.decoded[TICKS, 0] < 200, "the partition that is ahead was not paused"
    finish(simulation)
    assert simulation.steps() == {second: {"a": second, "b": second} for second in range(200)}


def test_after_a_silence_the_first_partition_to_speak_does_not_run_off():
    simulation = pipeline(partitions=2)
    simulation.wait(30)
    for partition, name in enumerate("ab"):
        simulation.send(partition, *(tick(name, second, 1) for second in range(100)))
        simulation.wait(2)
    assert not reasons(simulation)


@pytest.mark.parametrize(("top", "silence"), [(FIXED, 40), ('step = "1s"', 130)])
def test_silence_closes_the_last_step_and_invents_none(top, silence):
    simulation = pipeline(top=top)
    simulation.send(0, tick("a", 0, 1), tick("a", 1.2, 2))
    simulation.wait(silence)
    simulation.send(0, tick("a", 2, 3))
    simulation.wait(silence)
    assert simulation.steps() == {0: {"a": 1}, 1: {"a": 2}, 2: {"a": 3}}


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("position", [0, 50, 99, 100])
def test_a_tick_years_ahead_is_alone_set_aside(live, position):
    simulation = pipeline(partitions=2)
    simulation.now = START / 1000 if live else simulation.now
    for second in range(101):
        if second == position:
            simulation.send(0, tick("a", YEARS, 9))
        if second < 100:
            simulation.send(0, tick("a", second, 1))
            simulation.send(1, tick("b", second, 1))
        simulation.wait(1 if live else 0)
        if live and second == position:
            simulation.rebalance(NORMALIZER)
    finish(simulation)
    assert reasons(simulation) == ["ahead"]
    assert simulation.steps() == {second: {"a": 1, "b": 1} for second in range(100)}


def test_a_silence_within_a_long_step_makes_nothing_late():
    simulation = pipeline(top='step = "1m"\nlateness = "2s"')
    minute = -START // 1000 % 60
    simulation.send(0, tick("a", minute + 10, 1))
    simulation.wait(30)
    simulation.send(0, tick("a", minute + 40, 2))
    simulation.wait(20)
    assert not simulation.steps()
    simulation.wait(4)
    assert simulation.steps() == {minute: {"a": 2}}


def test_an_absent_broker_makes_nothing_late():
    simulation = pipeline(partitions=2)
    simulation.send(0, tick("a", 0, 1))
    simulation.send(1, tick("b", 0, 1))
    simulation.wait(1)
    simulation.wait(50, connected=False)
    for partition, name in enumerate("ab"):
        simulation.wait(3)
        simulation.send(partition, *(tick(name, second / 2, 2) for second in range(1, 100)))
    finish(simulation)
    assert not reasons(simulation)
    assert simulation.steps()[0] == {"a": 2, "b": 2}


def test_a_slow_stream_is_named_with_a_step_that_suits_it():
    simulation = pipeline(window=100)
    values = np.random.default_rng(0).standard_normal((200, 3))
    values[np.arange(200) % 60 > 0, 2] = np.nan
    simulation.send_table(["a", "b", "slow"], values)
    simulation.settle()
    assert "only every 60 steps ('slow'). Try step = \"1m\"" in summary(simulation)


def test_streams_that_fall_silent_break_their_pairs_and_raise_no_entropy_alert():
    shape = 'name="m"\nwindow=30\nthreshold=0.9\ntransform="none"\n'
    simulation = Simulation(
        parse_config(f'step="1s"\nkafka.shards=2\nkafka.partitions=1\n[[correlation]]\n{shape}[[entropy]]\n{shape}')
    )
    values = np.random.default_rng(0).standard_normal((300, 10)).repeat(2, axis=1)
    values[180:230, :10] = np.nan
    simulation.send_table([f"s{column:02}" for column in range(20)], values)
    simulation.settle()
    broken = [alert for alert in simulation.public(messages.PAIR_ALERTS) if alert["type"] == "pair.broken"]
    assert [alert["reason"] for alert in broken] == ["sat-out"] * 5
    assert not simulation.public(messages.ENTROPY_ALERTS)


def test_a_weekend_has_no_steps():
    simulation, walk = pipeline(partitions=2), np.random.default_rng(0).standard_normal(12)
    seconds = [*range(9), WEEKEND, WEEKEND + 1, WEEKEND + 2]
    for partition, name in enumerate("ab"):
        simulation.send(partition, *(tick(name, second, value) for second, value in zip(seconds, walk, strict=True)))
    finish(simulation)
    assert list(simulation.steps()) == seconds
    assert [step_of(alert) for alert in simulation.public(messages.PAIR_ALERTS)] == [WEEKEND]


@pytest.mark.parametrize("ts", [START // 1000, START * 1000, START * 10**6, 10**30])
def test_the_wrong_time_unit_is_named(ts):
    simulation = pipeline()
    simulation.send(0, json.dumps({"stream": "a", "ts": ts, "value": 1}).encode())
    simulation.settle()
    assert reasons(simulation) == ["time-unit"]
    assert "ticks.time_unit" in summary(simulation)


def test_a_tick_for_a_closed_step_is_a_counted_dead_letter():
    simulation = pipeline(top=FIXED)
    simulation.send(0, *(tick("a", second, 1) for second in range(70)))
    simulation.settle()
    simulation.send(0, tick("a", 66.5, 5), tick("a", 67.5, 6))
    finish(simulation)
    [letter] = simulation.public(messages.DEAD_LETTERS)
    assert (letter["reason"], json.loads(letter["payload"])) == ("late", json.loads(tick("a", 66.5, 5)))
    assert "1 set aside as late" in summary(simulation)
    assert simulation.steps()[67] == {"a": 6}


@pytest.mark.parametrize(("aggregate", "expected"), [("last", 4), ("mean", 3.75), ("sum", 15)])
@pytest.mark.parametrize("full", [0, 10**6])
def test_a_steps_value(aggregate, expected, full, monkeypatch):
    monkeypatch.setattr(stage, "_FULL_TICKS", full)
    simulation = pipeline(partitions=2, top=f'step = "1s"\naggregate = "{aggregate}"')
    simulation.now = START / 1000
    simulation.send(1, tick("a", 0.5, 2), tick("a", 0.5, 4), tick("a", 0.1, 8))
    simulation.wait(1)
    simulation.rebalance(NORMALIZER)
    simulation.send(0, tick("a", 0.5, 1))
    finish(simulation)
    assert simulation.steps() == {0: {"a": expected}}


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (b"", "malformed"),
        (None, "malformed"),
        (b"\xff\xfe", "malformed"),
        (b'{"stream": "\xff", "ts": 1, "value": 1}', "malformed"),
        (b'{"x":' + b"[" * 900, "malformed"),
        (b'{"stream": "a", "ts": 1}', "malformed"),
        (b'{"stream": "", "ts": 1, "value": 1}', "malformed"),
        (b'{"stream": "a", "ts": "yesterday", "value": 1}', "malformed"),
        (b'{"stream": "a", "ts": 1, "value": NaN}', "malformed"),
        (b'{"stream": "a", "ts": 1, "value": true}', "malformed"),
        (b'{"stream": "a", "ts": 1e308, "value": 1}', "time-unit"),
        (b"[%s, 7]" % tick("a", 0, 1), "malformed"),
        (b" " * 2000 + tick("a", 0, 1), "too-large"),
        (tick("n" * 30, 0, 1), "name-too-long"),
        (tick("third", 0, 1), "too-many-streams"),
    ],
)
def test_a_bad_message_stops_nothing(message, reason):
    simulation = pipeline(top='step = "1s"\nlimits = {streams = 2, name_bytes = 20, message_bytes = 1000}')
    spelled = b'{"stream": "b", "ts": "2023-11-14T23:13:20.5+01:00", "value": 2, "extra": {}}'
    simulation.send(0, tick("a", 0, 1), spelled, message, b"[%s,%s]" % (tick("a", 1, 3), tick("b", 1, 4)))
    finish(simulation)
    assert reasons(simulation) == [reason]
    assert simulation.steps() == {0: {"a": 1, "b": 2}, 1: {"a": 3, "b": 4}}


def test_fields_and_unit_can_be_configured():
    simulation = pipeline(top='step = "100ms"\nticks = {stream = "s", time = "t", value = "p", time_unit = "s"}')
    simulation.send(0, b'{"s": "a", "t": 1700000000.1, "p": 5}')
    finish(simulation)
    assert simulation.steps() == {0.1: {"a": 5}}


def test_a_partition_with_nothing_but_heartbeats_holds_nothing_back():
    simulation = pipeline(partitions=2, top=FIXED + '\nticks.unless = {type = "heartbeat"}')
    for second in range(30):
        simulation.send(1, b'{"type": "heartbeat"}')
        if second == 1:
            assert "None of the 1 messages held a tick" in summary(simulation)
        if second:
            simulation.send(0, tick("a", second, second))
        simulation.wait(1)
    assert max(simulation.steps()) >= 25
    assert not reasons(simulation)
