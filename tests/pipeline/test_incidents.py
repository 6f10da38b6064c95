import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from comove import InputError
from comove_services import api
from comove_services.config.incidents import labels_in
from comove_services.config.pipeline import parse_config
from comove_services.protocol import messages
from comove_services.stages.catalog import DIGEST, DISCORD_MONITOR, NORMALIZER, VERIFIER
from comove_services.stages.digest import tallies
from tests.kafka.deployment import comove, json_lines
from tests.pipeline.simulation import START, Simulation, step_of

BY_HOST = '[incidents]\nby = ["host"]\n'
DISCORDS = '[[discord]]\nname = "d"\nwindow = 256\n'
PAIRS = '[[correlation]]\nname = "c"\nwindow = 32\nevery = 4\nthreshold = 0.9\ntransform = "none"\n'
ENTROPY = PAIRS.replace("correlation", "entropy").replace('"c"', '"e"')
NAMES = [f"m{metric},host={host}" for host in "abc" for metric in range(8)]


def configured(text, shards=2):
    return parse_config(f'step = "1s"\n[kafka]\nshards = {shards}\npartitions = 2\n{text}')


def fleet():
    """Host a has a fault that grows, b falls silent for a while, and c's metrics stop moving together."""
    random = np.random.default_rng(0)
    values = random.standard_normal((900, 24))
    values[:750, 16:] = 0.1 * values[:750, 16:] + random.uniform(-3, 3, (750, 1))
    values[400, :2] += 13
    values[406, :6] += np.arange(6, 0, -1) * 20
    values[500:650, 8:16] = np.nan
    return values


def story(simulation):
    found = simulation.public(messages.INCIDENTS)
    return [(step_of(each), each["type"][9:], *each["labels"].values(), each["severity"]) for each in found]


def settled(text, values, names=NAMES):
    simulation = Simulation(configured(text, shards=1))
    simulation.send_table(names, values)
    simulation.settle()
    return simulation


@pytest.fixture(scope="module")
def calm():
    return settled(BY_HOST + DISCORDS + PAIRS, fleet())


def test_each_fault_is_one_incident_that_names_its_streams(calm):
    assert [event[:3] for event in story(calm)[:5]] == [
        (400, "opened", "a"),
        (406, "updated", "a"),
        (pytest.approx(424, abs=3), "resolved", "a"),
        (559, "opened", "b"),
        (653, "resolved", "b"),
    ]
    assert [event[3] for event in story(calm)[:4]] == ["warning", "critical", "critical", "critical"]
    opened, grown, over, silent, back, split, _ = calm.public(messages.INCIDENTS)
    assert opened["incident"] == grown["incident"] == over["incident"] != silent["incident"]
    assert set(opened["streams"][:2]) == set(NAMES[:2])
    assert set(grown["streams"][:6]) == set(NAMES[:6])
    assert (silent["started"], silent["streams"], silent["causes"]) == (START + 499_000, NAMES[8:16], ["silence"])
    assert silent["summary"] == "No value has come from host=b (8 streams) since 2023-11-14 22:21:39 UTC."
    assert back["summary"] == "Values come again from host=b, 3 minutes after the incident began."
    assert (split["causes"], split["monitors"], split["labels"]) == (["pairs"], ["c"], {"host": "c"})
    assert sorted(calm.public(messages.INCIDENTS)[-1]["streams"]) == NAMES[16:]


@pytest.mark.parametrize("seed", range(2))
def test_crashes_and_shards_change_no_message(calm, cramped, seed):
    simulation = Simulation(configured(BY_HOST + DISCORDS + PAIRS, shards=2 + seed), seed=seed)
    simulation.send_table(NAMES, fleet())
    simulation.struggle(400)
    simulation.settle()
    assert simulation.public(messages.INCIDENTS) == calm.public(messages.INCIDENTS)


def test_python_and_the_command_give_the_same_messages(calm, tmp_path):
    times = (START + 1000 * np.arange(900)).astype("M8[ms]")
    frame, text = pl.DataFrame(fleet(), NAMES).with_columns(time=times), f'step = "1s"\n{BY_HOST}{DISCORDS}{PAIRS}'
    results = api.run(frame, text, topics=["digest"])
    assert results.incidents == calm.public(messages.INCIDENTS)
    assert results.topics == {"digest": calm.public(messages.DIGEST)}
    assert "3 incidents in 3 groups" in results.summary
    frame.write_parquet(tmp_path / "a.parquet")
    (tmp_path / "c.toml").write_text(text)
    assert results.alerts == json_lines(comove("run", tmp_path / "a.parquet", "--config", tmp_path / "c.toml").stdout)
    long = frame.to_pandas().melt("time", var_name="who").dropna()
    assert api.run(long, tmp_path / "c.toml", stream="who").incidents == results.incidents


def test_a_summary_gives_the_labels_that_its_streams_share_once():
    names = [f"m{number // 2}{{cpu={number % 2},host=a,job=node}}" for number in range(8)]
    values = fleet()[:420, :8]
    values[400, :3] += [90, 20, 10]
    opened = api.run(pl.DataFrame(values, names), f'step = "1s"\n{BY_HOST}{DISCORDS}').incidents[0]
    assert opened["summary"].endswith("unusual: m0{cpu=0}, m0{cpu=1} and m1{cpu=0} jumped (job=node).")
    assert opened["streams"][:3] == names[:3]


def test_history_raises_none_and_what_follows_is_unchanged(calm):
    simulation = Simulation(configured(BY_HOST + DISCORDS + PAIRS))
    simulation.backfill(NAMES, fleet()[:450])
    simulation.send_table(NAMES, fleet()[450:], first=450)
    simulation.settle()
    assert simulation.public(messages.INCIDENTS) == calm.public(messages.INCIDENTS)[3:]


@pytest.mark.parametrize("retired", [False, True])
@pytest.mark.parametrize("added", [DISCORDS, PAIRS, ENTROPY], ids=["discords", "pairs", "entropy"])
def test_the_first_monitor_of_its_kind_starts_from_its_window_and_raises_nothing_for_the_past(added, retired):
    values, kept = fleet()[:480, 16:], BY_HOST + (PAIRS if added is DISCORDS else DISCORDS)
    values[150:220], values[[200, 470], 0] = np.random.default_rng(1).standard_normal((70, 8)), [50, -90]
    simulation = Simulation(configured(kept + added.replace('name = "', 'name = "old') * retired, shards=1))
    for first, last, text in (0, 20, kept), (20, 400, kept + added), (400, 480, kept + added):
        simulation.send_table(NAMES[16:], values[first:last], first=first)
        simulation.settle()
        simulation.reconfigure(configured(text, shards=1))
    [name] = {each.name for each in simulation.config.monitors} - {each.name for each in configured(kept).monitors}
    found = [each for each in simulation.public(*messages.ALERTS, messages.ENTROPY) if each["monitor"] == name]
    assert 399 <= min(map(step_of, found)) <= (470 if added is DISCORDS else 403)


def test_when_every_source_stops_one_incident_says_since_when():
    simulation = Simulation(configured(BY_HOST + PAIRS))
    simulation.now = START / 1000 + 100
    simulation.send_table(NAMES, fleet()[:100], end=False)
    simulation.wait(55)
    assert not story(simulation)
    for _ in range(2):
        simulation.wait(12)
        for service in (NORMALIZER, DIGEST):
            simulation.rebalance(service)
    [opened] = simulation.public(messages.INCIDENTS)
    assert (opened["labels"], opened["severity"], opened["started"]) == ({}, "critical", START + 100_500)
    assert opened["summary"] == "No tick has come from any source since 2023-11-14 22:15:00 UTC."
    simulation.send_table(NAMES, fleet()[180:200], first=180)
    simulation.settle()
    assert [event[1] for event in story(simulation)] == ["opened", "resolved"]


def test_a_slow_source_is_judged_by_its_own_rhythm_and_a_dead_one_is_forgotten():
    values = np.random.default_rng(0).standard_normal((2100, 3))
    values[np.arange(2100) % 12 > 0, 1] = values[400:, 1] = values[100:, 2] = np.nan
    frame = pl.DataFrame(values, ["host=steady", "host=slow", "host=dead"])
    found = api.run(frame, f'step = "1m"\n{BY_HOST}{PAIRS}').incidents
    assert [(each["ts"] // 60_000, each["labels"]["host"], each["summary"][:12]) for each in found] == [
        (104, "dead", "No value has"),
        (396 + 4 * 12, "slow", "No value has"),
        (1664, "dead", "No more valu"),
        (1920, "slow", "No more valu"),
    ]


def test_streams_that_join_or_come_back_are_no_incident():
    random = np.random.default_rng(1)
    values = random.uniform(-2, 2, (900, 6))[:, np.arange(60) % 6] + 0.1 * random.standard_normal((900, 60))
    values[:400, 20:] = values[700:720, :30] = np.nan
    results = api.run(values, f'step = "1s"\n{DISCORDS}{PAIRS}')
    assert len(results.alerts) > 500
    assert results.incidents == []


@pytest.mark.parametrize("stopped", [VERIFIER, DISCORD_MONITOR], ids=["verifiers", "one discord shard"])
def test_the_digest_stays_small_while_a_service_is_down(monkeypatch, stopped):
    monkeypatch.setattr(tallies, "FULL_BYTES", 20_000)
    config = configured(PAIRS + '[[discord]]\nname = "d"\nlength = 3\nwindow = 12\nmargin = 0.0\n')
    values, runs, sizes = np.random.default_rng(2).standard_normal((600, 12)), [], []
    for is_down in (False, True):
        runs.append(simulation := Simulation(config))
        if is_down:
            simulation.rebalance(stopped, replicas=1 if stopped is VERIFIER else 2)
            simulation.workers[stopped].pop()
        for first in range(0, 600, 50):
            simulation.send_table(NAMES[:12], values[first : first + 50], first=first)
            simulation.settle()
            held = sum(len(blocks) for blocks in simulation.workers[DIGEST][0].stage.readers[1]._blocks.values())
            sizes.append((sum(map(len, simulation.saved[DIGEST][0])), held))
        simulation.rebalance(stopped)
        simulation.settle()
    assert len(runs[1].public(messages.DISCORD_ALERTS)) > 100
    assert sizes[-1] == sizes[-4]
    assert runs[1].public(messages.DIGEST, messages.INCIDENTS) == runs[0].public(messages.DIGEST, messages.INCIDENTS)


@pytest.mark.parametrize("kinds", [["correlation"], ["entropy"], ["correlation", "entropy", "discord"]], ids="+".join)
def test_the_crash_of_march_2020_is_one_incident(data, kinds):
    stocks = pl.read_parquet(data / "us_stocks_daily/adj_close_top500_2000_2024.parquet")
    days = stocks.filter(pl.first().cast(pl.String).is_between(pl.lit("2019"), pl.lit("2021")))[:, :201]
    shape = {"window": 60, "transform": "returns"}
    monitors = {"correlation": shape | {"threshold": 0.9}, "entropy": shape | {"threshold": 0.8}, "discord": {}}
    found = api.run(days, {"step": "1d"} | {kind: [{"name": kind} | monitors[kind]] for kind in kinds}).incidents
    assert len({each["incident"] for each in found}) == 1, json.dumps(found, indent=1)
    opened, resolved = (f"{datetime.fromtimestamp(found[at]['ts'] / 1000, UTC):%F}" for at in (0, -1))
    assert "2020-02-24" <= opened <= "2020-03-12" < "2020-04" < resolved < "2020-06"
    assert found[-1]["monitors"] == sorted(kinds)


@pytest.mark.parametrize(
    ("name", "host"),
    [
        ("cpu.cpu=cpu0,host=web1.example.com.usage_idle", "web1.example.com"),
        ("cpu.host=10.0.0.1,zone=b.usage", "10.0.0.1"),
        ("host=10.0.0.1", "10.0.0.1"),
        ("host=web-1.metric=cpu", "web-1"),
        ("host=web-1/cpu", "web-1"),
        (r"cpu,host=a\,b.c", "a,b.c"),
        ("cpu;dc=x;host=a.b", "a.b"),
        ("http.count{host=a.b:80,vhost=c}", "a.b:80"),
        ('up{vhost="c", host="a,b}"}', "a,b}"),
        ("cpu{host=a}.idle", "a"),
        ("ghost=a", None),
        ("host", None),
    ],
)
def test_labels_are_read_from_the_usual_forms_of_name(name, host):
    assert labels_in(name).get("host") == host


def test_a_regular_expression_gives_labels_and_a_missing_label_is_reported():
    frame = pl.DataFrame(fleet()[450:600, 7:9], ["a-cpu", "b-cpu"])
    assert "no such label" in api.run(frame, f'step = "1s"\n{BY_HOST}{PAIRS}').summary
    [silent] = api.run(frame, f"step = \"1s\"\n{BY_HOST}labels = '^(?P<host>\\w+)-'\n{PAIRS}").incidents
    assert silent["labels"] == {"host": "b"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BY_HOST + 'labels = "("', "not a regular expression"),
        (BY_HOST + 'labels = "(?P<node>.)"', "no named group"),
        ('[incidents]\nlabels = "(?P<node>.)"', "needs incidents.by"),
        ('[incidents]\ndashboard = "javascript:x"', "must be a URL"),
        ("[[notify]]", "either alertmanager or webhook"),
        ('[[notify]]\nwebhook = "hooks.example.com/sesame"', "must be a URL"),
    ],
)
def test_a_wrong_setting_is_named_and_no_url_is_shown(text, message):
    with pytest.raises(InputError, match=message) as refusal:
        configured(f"{text}\n{PAIRS}")
    assert "sesame" not in str(refusal.value)
