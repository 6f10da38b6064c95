"""`comove init`, and files of captured messages."""

import gzip
import json
import tomllib

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from comove import InputError
from comove.base.units import SECOND
from comove.tables.steps import Ticks, parse_duration
from comove_cli.main import comove
from comove_services.admin.suggest.formats import format_of
from comove_services.admin.suggest.series import findings_in
from comove_services.protocol.stage import Batch, Source
from tests.pipeline import test_otlp as otlp
from tests.pipeline.feeds import Reading
from tests.pipeline.simulation import START

SECONDS = START // 1000


def invoke(*arguments):
    return CliRunner().invoke(comove, list(map(str, arguments)), catch_exceptions=False)


def servers(steps=150):
    """By step and host: a CPU gauge, a counter of requests that drives it on web1 only, and a constant."""
    random = np.random.default_rng(0)
    requests = random.integers(50, 500, (steps, 3))
    cpu = random.uniform(5, 50, (steps, 3))
    cpu[:, 1] = requests[:, 1] / 10 + random.normal(size=steps)
    return [
        [(f"web{host}", cpu[step, host], int(total[host])) for host in range(3)]
        for step, total in enumerate(requests.cumsum(axis=0))
    ]


def telegraf_lines():
    for step, hosts in enumerate(servers()):
        for host, cpu, requests in hosts:
            fields = {"cpu": cpu, "requests": requests, "cores": 8}
            yield json.dumps(
                {"fields": fields, "name": "app", "tags": {"host": host}, "timestamp": SECONDS + 10 * step}
            )


def otlp_lines():
    for step, hosts in enumerate(servers()):
        time = (SECONDS + 15 * step) * SECOND + 7_000_000 * (step % 3)
        for host, cpu, requests in hosts:
            gauge = otlp.metric("cpu", "gauge", otlp.point(time=time, asDouble=cpu))
            count = otlp.point(time=time, asInt=requests)
            counter = otlp.metric("requests", "sum", count, isMonotonic=True, aggregationTemporality=2)
            text = otlp.request("otlp-json", gauge, counter, resource={"host.name": host})
            yield json.dumps(json.loads(text))


@pytest.mark.parametrize(
    ("lines", "step", "counters", "pair"),
    [
        (telegraf_lines, "10s", "app.*.requests", ["app.host=web1.cpu", "app.host=web1.requests"]),
        (otlp_lines, "15s", "*_total*", ["cpu{host.name=web1}", "requests_total{host.name=web1}"]),
    ],
)
def test_a_gauge_pairs_with_a_counters_rate_with_no_edit(tmp_path, lines, step, counters, pair):
    (file := tmp_path / "sample.jsonl").write_text("\n".join(lines()))
    said = invoke("init", file, "--output", path := tmp_path / "comove.toml").stderr
    config = tomllib.loads(path.read_text())
    assert (config["step"], config["correlation"][0]["transform"]) == (step, {counters: "rate", "*": "none"})
    assert config["incidents"]["by"] in (["host"], ["host.name"])
    alerts = [json.loads(line) for line in invoke("run", file, "--config", path).stdout.splitlines()]
    assert [[alert["a"], alert["b"]] for alert in alerts if alert["type"] == "pair.formed"] == [pair]
    assert f"it raises {len(alerts)} alert" in said
    with pytest.raises(InputError, match="exists"):
        invoke("init", file, "--output", path)


def test_a_table_of_closes(tmp_path):
    days = np.busday_offset("2020-01-06", np.arange(200))
    prices = 100 * np.exp(0.01 * np.random.default_rng(0).standard_normal((200, 25)).cumsum(axis=0))
    pl.DataFrame(prices).with_columns(date=days).write_csv(file := tmp_path / "closes.csv")
    config = tomllib.loads(invoke("init", file, "--output", "-", "--zone", "America/New_York").stdout)
    assert (config["step"], config["zone"], "ticks" in config) == ("1d", "America/New_York", False)
    assert [config[kind][0]["transform"] for kind in ("correlation", "discord", "entropy")] == ["returns"] * 3


@pytest.mark.parametrize(
    ("message", "name"),
    [
        (lambda n: {"stream": f"s{n % 2}", "ts": SECONDS + n, "value": n}, "s1"),
        (lambda n: [{"stream": f"s{n % 2}", "ts": (SECONDS + n) * 10**6, "value": n}], "s1"),
        (lambda n: {"e": "trade", "s": f"s{n % 2}", "t": n, "p": str(n), "q": "1", "T": START + 1000 * n}, "s1"),
        (lambda n: {"metrics": [{"name": "m", "fields": {"f": n}, "timestamp": SECONDS + n}]}, "m..f"),
        (lambda n: {"id": n, "sym": f"s{n % 2}", "side": "ab"[n > 5], "px": n, "size": 3, "at": SECONDS + n}, "s1"),
        (lambda n: {"sensor_id": n % 2, "when": f"2023-11-14T22:13:{20 + n}Z", "read": {"t": n, "rh": n}}, "1.t"),
        (lambda n: {"site": "x", "rows": [{"tag": f"s{n % 2}", "v": n, "ns": (SECONDS + n) * 10**9}]}, "s1"),
    ],
)
def test_the_mapping_reads_the_sample(message, name):
    messages = [json.dumps(message(number)).encode() for number in range(20)]
    keys = format_of(Batch(Source("ticks", 0), messages, int), None).keys
    ticks, letters = Reading(**keys).of(*messages)
    assert not letters
    assert (name, (SECONDS + 1) * SECOND, 1) in ticks


@pytest.mark.parametrize(("message", "advice"), [(b"\0\0\0\0\1abc", "--registry"), (b'{"a": "b"}', "by hand")])
def test_messages_without_ticks_are_refused(message, advice):
    with pytest.raises(InputError, match=advice):
        format_of(Batch(Source("ticks", 0), [message], int), None)


def findings(series):
    names = np.array(list(series), object)
    ticks = Ticks.joined(
        [
            Ticks.of(np.full(len(at), stream), (at * SECOND).astype(np.int64), 1.0 * values)
            for stream, (at, values) in enumerate(series.values())
        ]
    )
    return findings_in(names, ticks.select(np.argsort(ticks.times, kind="stable")))


@pytest.mark.parametrize(("periods", "step"), [([7], "7s"), ([10, 60], "1m"), ([0.1], "100ms"), ([None], "30s")])
def test_the_step(periods, step):
    random = np.random.default_rng(0)
    times = [
        period * (np.arange(300) + random.uniform(0, 0.02, 300)) if period else random.exponential(1.5, 300).cumsum()
        for period in periods * 5
    ]
    found = findings({f"s{number}": (at, random.normal(size=300)) for number, at in enumerate(times)})
    assert found.step == parse_duration("step", step)


@pytest.mark.parametrize(("moves", "step"), [([-1, 0, 1], "1m"), ([-1, 1], "1s")])
def test_quotes_that_repeat_their_price_get_a_step_in_which_returns_correlate(moves, step):
    prices = 1000 + np.random.default_rng(0).choice(moves, (5, 2000)).cumsum(axis=1)
    found = findings({f"s{number}": (np.arange(2000), each) for number, each in enumerate(prices)})
    assert (found.others, found.step) == ("returns", parse_duration("step", step))


def test_counters_are_told_by_family():
    random, at = np.random.default_rng(0), np.arange(100)
    rising, noise = random.integers(1, 9, 100).cumsum(), random.uniform(size=100)
    series = {"sent{a=1}": np.append(rising[:60], rising[:40]), "sent{a=2}": 0 * at, "odd[1]": rising, "odd[2]": noise}
    series |= {"disk{a=1}": rising, "disk{a=2}": noise, "mem_total": noise, "hits_total{a=1}": 0 * at}
    found = findings({name: (at, values) for name, values in series.items()})
    assert (found.counters, found.counter_streams) == (["hits_total{*", "odd[[]1]", "sent{*"], 4)


@pytest.fixture
def config(tmp_path):
    monitor = '[[correlation]]\nname = "m"\nwindow = 4\nthreshold = 0.9\ntransform = "none"\nsupport = false\n'
    formats = '[[ticks]]\n[[ticks]]\ntopic = "t"\nencoding = "avro"\nstream = "s"\ntime = "T"\nvalue = "p"\n'
    (path := tmp_path / "comove.toml").write_text(f'step = "1s"\n{formats}{monitor}')
    return path


LINES = [json.dumps({"s": name, "T": START + 1000 * n, "p": n * n}) for name in ("é", "b", "c") for n in range(6)]


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("a.jsonl", lambda text: text.encode()),
        ("a.JSONL", lambda text: text.replace("\n", "\r\n\r\n").encode("utf-16")),
        ("a.ndjson.gz", lambda text: gzip.compress(text.encode("utf-8-sig") + b"\n")),
    ],
)
def test_captured_messages_are_read_in_time_order_however_they_were_saved(tmp_path, config, name, saved):
    (file := tmp_path / name).write_bytes(saved("\n".join([*LINES, "{"])))
    done = invoke("run", file, "--config", config, "--select", "!c", "--from", "2023-11-14T22:13:21")
    [alert] = map(json.loads, done.stdout.splitlines())
    assert (alert["a"], alert["b"], alert["ts"]) == ("b", "é", START + 4000)
    assert "1 tick set aside, the first on line" in done.stderr
    shown = invoke("preview", file, "--config", config, "--count", 2).stdout.splitlines()
    assert (shown[0], shown[-1]) == ("line 1", "  -> é  2023-11-14T22:13:21.000Z  1.0")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("\n", "is empty"),
        ('\n{"s": "a"}', r"has no tick that the config's \[ticks\] reads \(line 2: "),
        (f'{{"s": "a", "T": {SECONDS}, "p": 1}}', 'set ticks.time_unit to "s"'),
        ("x" * (18 << 20), "line 1 of .* is longer than limits.message_bytes"),
        ("\n" * (8 << 20), "millions of blank lines"),
    ],
    ids=range(5),
)
def test_a_file_without_ticks_is_refused(tmp_path, config, text, complaint):
    (file := tmp_path / "a.jsonl").write_text(text)
    with pytest.raises(InputError, match=complaint):
        invoke("run", file, "--config", config)
