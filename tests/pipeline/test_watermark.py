"""Real feeds at default settings: producers that flush, clocks that are wrong, and streams that stop."""

import json
from collections import defaultdict

import numpy as np
import pytest

from comove.tables.steps import Ticks
from comove_services.config.pipeline import parse_config
from comove_services.protocol import messages
from comove_services.runners.local import LocalPipeline
from comove_services.stages.catalog import DECODER, NORMALIZER, services_for
from comove_services.stages.normalizer import stage
from tests.pipeline.simulation import START, Simulation, tick
from tests.pipeline.test_time import finish, pipeline, reasons, summary

HOUR, YEAR = 3600, 365 * 86_400


def normalizer(partitions=1, top='step = "1s"', live=True):
    simulation = pipeline(partitions, top)
    simulation.workers = {service: simulation.workers[service] for service in (DECODER, NORMALIZER)}
    if live:
        simulation.now = START / 1000
        simulation.rebalance(NORMALIZER)
    return simulation


def play(simulation, arrivals, restarts=(), live=True):
    """`arrivals` are (second, partition, messages). Gives the second at which each step was closed."""
    due, closed = defaultdict(list), {}
    for second, partition, sent in sorted(arrivals, key=lambda arrival: arrival[0]):
        due[int(np.ceil(2 * second))].append((partition, sent))
    for half in range(max(due) + 1):
        for partition, sent in due[half]:
            simulation.send(partition, *sent)
        if live:
            simulation.wait(0.5)
            closed |= dict.fromkeys(range(len(closed), simulation.normalizer.stage._writer.next_step), half / 2)
        if half / 2 in restarts:
            simulation.settle()
            simulation.rebalance(NORMALIZER)
            simulation.rebalance(DECODER, replicas=2)
    return closed


def producer(random, streams, seconds, partitions, period=1.0, jitter=0.0, skew=0.0, keyed=True, value=lambda *_: 1):
    """It samples every second, and flushes every `period` or up to `jitter` later."""
    at, sent, own = random.uniform(0, period), 0, int(random.integers(partitions))
    while sent < seconds:
        taken = range(sent, sent := min(seconds, int(at) + 1))
        ticks = [tick(name, second + skew, value(name, second)) for second in taken for name in streams]
        yield at, own if keyed else int(random.integers(partitions)), ticks
        at += period + random.uniform(0, jitter)


def punctual(streams, seconds, partitions=1, first=0, skew=0):
    return [
        (second, number % partitions, [tick(name, second + skew, 1)])
        for second in range(first, seconds)
        for number, name in enumerate(streams)
    ]


@pytest.mark.parametrize(("hosts", "partitions", "keyed"), [(40, 8, True), (40, 8, False), (2, 1, True), (2, 8, True)])
@pytest.mark.parametrize("period", [10, 30])
def test_hosts_that_flush_now_and_then_lose_no_tick(hosts, partitions, keyed, period):
    simulation, random = normalizer(partitions), np.random.default_rng(period)
    feed = [each for n in range(hosts) for each in producer(random, [f"h{n}"], 480, partitions, period, 2, keyed=keyed)]
    closed = play(simulation, feed)
    assert not reasons(simulation)
    assert closed[350] < 350 + 3.5 * (period + 2)


@pytest.mark.parametrize("top", ['step = "1s"', 'step = "1s"\nlateness = "2s"'])
@pytest.mark.parametrize("quiet", [0, 15, 50])
def test_one_fast_clock_makes_no_other_tick_late(top, quiet):
    simulation, good = normalizer(3, top), punctual("abcd", 260, 2)
    good = [(max(at, 200 + quiet) if at >= 200 else at, *rest) for at, *rest in good]
    fast = [(at, 2 * bool(quiet), sent) for at, _, sent in punctual("z", 260, first=180, skew=30)]
    closed = play(simulation, good + fast)
    assert not reasons(simulation)
    assert quiet or closed[240] <= 244, "nor does it hold them up"


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("ahead", [8 * HOUR, YEAR])
@pytest.mark.parametrize("streams", ["a", "abcd", [f"new{n}" for n in range(40)]], ids=len)
def test_a_message_of_forty_wrong_dates_is_set_aside(live, ahead, streams):
    for old in (False, True):
        simulation = normalizer(2, live=not old)
        wrong = [tick(streams[n % len(streams)], ahead + 150 + n // len(streams), 9) for n in range(40)]
        play(simulation, [*punctual("abcd", 200, 2), (150.2, 0, [b"[%s]" % b",".join(wrong)])], [170], live)
        finish(simulation)
        assert reasons(simulation) == ["ahead"] * 40
        assert simulation.steps() == {second: dict.fromkeys("abcd", 1) for second in range(200)}


@pytest.mark.parametrize("streams", ["a", "abc"])
def test_a_tick_stamped_now_does_not_end_a_catch_up(streams):
    simulation = normalizer(live=False)
    now = simulation.now - START / 1000
    play(simulation, [*punctual(streams, 400), (200.2, 0, [tick("a", now, 9)])], live=False)
    simulation.catch_up(201 * len(streams) + 1)
    finish(simulation)
    assert "late" not in reasons(simulation)
    assert list(simulation.steps())[:400] == list(range(400))


@pytest.mark.parametrize(("old", "start"), [(False, 0), (False, 150), (True, 150)])
def test_clocks_that_jump_ahead_and_are_put_right(old, start):
    simulation = normalizer(2, live=not old)
    wrong = punctual("abc", 400, 2, first=start, skew=8 * HOUR)
    feed = punctual("abc", start, 2) + wrong + punctual("abc", 600, 2, first=400) + punctual("z", 600)
    play(simulation, feed, restarts=[300])
    finish(simulation)
    steps = simulation.steps()
    assert all(steps[second] == dict.fromkeys("abcz", 1) for second in range(402, 600))


def test_a_replay_that_is_sent_twice_is_late_and_not_a_clock_put_back():
    simulation = normalizer(live=False)
    seconds = [*range(100), *range(HOUR, HOUR + 100)]
    for _ in range(2):
        for second in seconds:
            simulation.send(0, tick("a", second, 1), tick("b", second, 1))
            simulation.settle()
        finish(simulation)
    assert reasons(simulation) == ["late"] * 400


def test_status_says_how_late_a_backlog_was_and_what_would_have_kept_it():
    away = [(max(at, 500) if at >= 200 else at, *rest) for at, *rest in punctual("z", 520)]
    simulation = normalizer()
    play(simulation, punctual("abc", 520) + away)
    assert set(reasons(simulation)) == {"late"}
    advice = summary(simulation).partition("s behind. ")[2].partition(" would have kept them")[0]
    assert advice in [f'lateness = "{seconds}s"' for seconds in range(299, 304)]
    patient = normalizer(top=f'step = "1s"\n{advice}')
    play(patient, punctual("abc", 520) + away)
    assert not reasons(patient)


@pytest.mark.parametrize("crowded", [False, True])
def test_the_rest_go_on_when_most_streams_stop(crowded, monkeypatch):
    monkeypatch.setattr(stage, "_FULL_TICKS", 50 if crowded else 10**6)
    simulation = normalizer(live=not crowded)
    play(simulation, punctual("abc", 200) + punctual("z", 400), live=not crowded)
    simulation.catch_up(20)
    simulation.settle()
    assert max(simulation.steps()) >= 395
    assert not reasons(simulation)


@pytest.mark.parametrize(
    ("step", "staggered", "keyed", "most"),
    [(1, False, True, 2), (1, True, False, 2), (15, False, True, 10), (15, True, True, 2)],
)
def test_a_punctual_feed_is_no_slower_than_two_seconds_of_lateness(step, staggered, keyed, most):
    """That closes a step 2 s after its end, or if no tick comes then, when the partitions go idle."""
    simulation, random, first = normalizer(2, f'step = "{step}s"'), np.random.default_rng(0), -START // 1000 % step
    times = [(first + step * (n + staggered * k / 30), k) for n in range(600 // step) for k in range(30)]
    feed = [(at, k % 2 if keyed else int(random.integers(2)), [tick(f"s{k}", at, 1)]) for at, k in times]
    closed = play(simulation, feed)
    waits = [at - first - step * (number + 1) for number, at in closed.items() if step * number > 480]
    assert waits
    assert max(waits) <= most
    assert not reasons(simulation)


def test_a_feed_that_stops_is_reported_but_not_outside_its_hours():
    for top, silent in (("", True), ('hours = "17:00-17:15"\nzone = "America/New_York"', False)):
        simulation = normalizer(top=f'step = "1s"\n{top}')
        play(simulation, punctual("ab", 100))
        simulation.wait(50)
        assert "silent:" not in summary(simulation)
        simulation.wait(30)
        assert ("no tick has come since 2023-11-14 22:1" in summary(simulation)) == silent


def test_the_sum_of_no_ticks_is_zero():
    simulation = normalizer(top='step = "1s"\naggregate = "sum"')
    play(simulation, [*punctual("b", 5), (1, 0, [tick("a", 1, 500)]), (4, 0, [tick("a", 4, 20)])], restarts=[2])
    finish(simulation)
    assert [values.get("a") for values in simulation.steps().values()] == [None, 500, 0, 0, 20]


@pytest.mark.parametrize("overlap", [0, 25])
@pytest.mark.parametrize("ticks_of_history", [50, 51, 41])
def test_live_ticks_complete_the_step_that_a_backfill_ends_in(overlap, ticks_of_history):
    simulation = normalizer(top='step = "10s"\naggregate = "sum"', live=False)
    history = np.where(np.arange(80).reshape(40, 2) < ticks_of_history, 1.0, np.nan)
    simulation.backfill(["a", "b"], history)
    simulation.wait(20)
    simulation.send(0, *(tick("ab"[n % 2], n // 2, 1) for n in range(ticks_of_history - overlap, 80)))
    finish(simulation)
    assert simulation.steps() == {second: {"a": 10, "b": 10} for second in (0, 10, 20, 30)}
    assert not reasons(simulation)


def test_days_follow_the_zone_and_a_pipeline_keeps_its_grid():
    simulation, midnight = normalizer(top='step = "1d"\nzone = "America/New_York"', live=False), 6 * HOUR + 2800
    simulation.send(0, *(tick("a", midnight + second, second) for second in (-1, 0, 86_399)))
    finish(simulation)
    simulation.reconfigure(pipeline(top='step = "1d"\nzone = "Asia/Tokyo"').config, [NORMALIZER])
    simulation.send(0, tick("a", midnight + 86_400, 5))
    finish(simulation)
    assert simulation.steps() == {midnight - 86_400: {"a": -1}, midnight: {"a": 86_399}, midnight + 86_400: {"a": 5}}


@pytest.mark.parametrize("seed", range(12))
def test_no_well_behaved_tick_is_late_and_the_alerts_are_those_of_a_run(seed):
    random, seconds = np.random.default_rng(seed), 420
    monitor = '[[correlation]]\nname = "m"\nwindow = 20\nevery = 7\nthreshold = 0.8\ntransform = "none"'
    config = parse_config(f'step = "1s"\nkafka.shards = 1\nkafka.partitions = 1\n{monitor}')
    partitions, hosts = int(random.integers(1, 5)), int(random.integers(3, 7))
    simulation, keyed = Simulation(config, partitions + seed % 2), random.random() < 0.5
    simulation.now = START / 1000 + (seed % 3 == 0) * 1e8
    values = random.standard_normal((seconds, 1)) + 0.6 * random.standard_normal((seconds, 2 * hosts))
    feed = []
    for host in range(hosts):
        period, jitter = random.choice([1, 5, 10, 20]), random.choice([0, 0.5, 2])
        skew = random.choice([-20, -3, 3, 30]) if host == 0 else random.uniform(-0.5, 0.5)
        streams, value = [str(2 * host), str(2 * host + 1)], lambda name, second: values[second, int(name)]
        feed += producer(random, streams, seconds, partitions, period, jitter, float(skew), keyed, value)
    good = sorted((json.loads(each) for *_, sent in feed for each in sent), key=lambda each: each["ts"])
    for at in random.uniform(70, seconds - 50, 4):
        wrong = [tick("0", at + random.choice([-YEAR, YEAR, 8 * HOUR]), 99)] * int(random.choice([1, 40]))
        feed.append((at, feed[0][1], wrong))
    play(simulation, feed, restarts=random.integers(seconds, size=4).tolist())
    finish(simulation)
    assert all(json.loads(letter["payload"])["value"] == 99 for letter in simulation.public(messages.DEAD_LETTERS))
    streams, times, values = (np.array([each[key] for each in good]) for key in ("stream", "ts", "value"))
    run, names = LocalPipeline(config, services_for(config)), np.arange(2 * hosts).astype(str).astype(object)
    outputs = [*run.run(names, Ticks.of(streams.astype(int), times * 10**6, values)), *run.finish()]
    expected = [json.loads(each.value) for some in outputs for each in some if each.topic == messages.PAIR_ALERTS]
    assert len(expected) > 10
    assert sorted(simulation.public(messages.PAIR_ALERTS), key=str) == sorted(expected, key=str)
