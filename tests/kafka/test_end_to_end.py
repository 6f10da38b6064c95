import signal
import urllib.request

import numpy as np
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

from comove.tables.files.read import read_table
from comove.tables.sheets.layout import Layout
from comove_services.admin.trim import trim
from comove_services.protocol import messages
from comove_services.stages.catalog import SERVICES, VERIFIER
from tests.broker import free_port
from tests.deploy.test_monitoring import metrics_used
from tests.kafka.deployment import IMPATIENT, json_lines, wait_for
from tests.kafka.faults import TOP, Faults
from tests.pipeline import scenario
from tests.pipeline.simulation import START, tick

pytestmark = pytest.mark.xdist_group("broker")

PLAIN = '[[correlation]]\nname = "m"\nwindow = 10\nthreshold = 0.9\ntransform = "none"\n'
DESK = """
[[correlation]]
name = "desk"
window = 30
every = 5
threshold = 0.7
transform = "diff"
against = ["s1?", "s7"]
remove = ["s1", "s2"]
measure = "spearman"
watch = [["s4", "s10"], ["s5", "s11"], ["s16", "s22"]]
drift = { entry = 1.5, exit = 0.5 }
"""


def as_file(folder, names, values):
    path = folder / "market.parquet"
    times = pl.from_epoch(pl.Series("time", START + 1000 * np.arange(len(values))), "ms")
    pl.DataFrame(values, schema=names).with_columns(times).write_parquet(path)
    return path


def fetch(port, path):
    try:
        return urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=10).read().decode()
    except OSError:
        return ""


def test_a_day_of_exchange_ticks_with_two_verifiers(data, deploy):
    monitors = "".join(
        f'[[correlation]]\nname="{method}"\nwindow=60\nthreshold=0.9\ntransform="none"\nmethod="{method}"\n'
        for method in ("exact", "sketch")
    )
    deployment = deploy(monitors, top='step = "1m"', shards=2)
    file = [data / "nse_ticks/ticks_long_2021-06-04.parquet", "--stream", "symbol", "--value", "ltp"]
    up = deployment.start("up", "--replicas", "verifier", 2, "--listen", 0, "--metrics", port := free_port())
    wait_for(lambda: "verifier: 2 running" in deployment.command("status", check=False).stdout)
    deployment.command("replay", *file)
    expected = json_lines(deployment.command("run", *file).stdout)
    table = read_table(str(file[0]), Layout(stream="symbol", value="ltp", step="1m"))
    deployment.wait_until_finished(len(table.values))
    alerts = json_lines(deployment.command("tail", "--no-follow").stdout)
    exact = [scenario.by_id([alert for alert in found if alert["monitor"] == "exact"]) for found in (alerts, expected)]
    assert len(exact[0]) >= 100
    assert exact[0] == exact[1]
    rows = {time: row for row, time in enumerate(table.times.astype("M8[ms]").astype(int).tolist())}
    assert len(alerts) >= 200
    scenario.assert_true_and_alternating(alerts, deployment.config.correlation[1], table.names, table.values, rows)
    restored = [
        line["partitions"]
        for line in json_lines(deployment.log.read_text())
        if line["service"] == "verifier" and line["event"] == "restored"
    ]
    assert sorted(restored[-2:]) == [[0], [1]]
    families = list(text_string_to_metric_families(fetch(port, "/metrics")))
    samples = {(each.name, *sorted(each.labels.values())): each.value for one in families for each in one.samples}
    assert samples["comove_up", "1", "verifier"] == samples["comove_ready", "0", "gateway"] == 1
    assert samples["comove_ticks_late_total", "", "0", "0", "normalizer"] == 0
    assert all(len(family.documentation.split()) > 1 for family in families)
    assert {name for name in metrics_used() if "notif" not in name} <= {name for name, *_ in samples}
    up.terminate()
    assert up.wait(60) == 0


def test_a_desks_options_give_the_same_alerts_as_in_process(deploy, tmp_path):
    deployment, (names, values) = deploy(DESK, shards=2), scenario.market(1)
    file, expected = as_file(tmp_path, names, values), {}
    deployment.start("up", "--listen", 0)
    deployment.command("replay", file)
    for topic in (messages.PAIR_ALERTS, messages.INCIDENTS):
        expected[topic] = json_lines(deployment.command("run", file, "--topic", topic).stdout)
    deployment.wait_until_finished(len(values))
    assert {alert["type"] for alert in expected[messages.PAIR_ALERTS]} >= {"pair.formed", "drift.diverged"}
    for topic, published in expected.items():
        assert scenario.by_id(deployment.read(topic)) == scenario.by_id(published) != scenario.by_id([])


def test_faults_in_all_services_change_no_alert(broker, deploy, tmp_path):
    deployment = deploy(scenario.MONITORS.format(method="exact"), top=TOP, client=IMPATIENT)
    names, values = scenario.market(1)
    Faults(deployment, broker, seed=1).run(names, values, count=9)
    expected = json_lines(deployment.command("run", as_file(tmp_path, names, values)).stdout)
    assert {alert["type"].split(".")[0] for alert in expected} == {"pair", "discord", "entropy"}
    assert scenario.by_id(deployment.read()) == scenario.by_id(expected)
    digests = deployment.command("run", tmp_path / "market.parquet", "--topic", "digest").stdout
    assert scenario.by_id(deployment.read(messages.DIGEST)) == scenario.by_id(json_lines(digests))
    assert not deployment.read(messages.DEAD_LETTERS)
    points = [(point["monitor"], point["ts"]) for point in deployment.read(messages.ENTROPY)]
    assert len(points) == len(set(points))


def test_operating_a_pipeline(deploy):
    deployment, port = deploy(PLAIN, top='step = "1s"\nidle = "1s"\nlateness = "0s"\nhistory = "10s"'), free_port()
    assert "No service has run" in deployment.command("status", check=False).stdout
    deployment.start("normalizer", "--listen", port)
    wait_for(lambda: fetch(port, "/readyz"))
    assert fetch(port, "/healthz")
    producer, topic = deployment.cluster.producer(), deployment.config.topic("ticks")

    def publish(*ticks):
        for value in ticks:
            producer.produce(topic, value, partition=0)
        producer.flush()

    publish(b"{oops", *(tick(name, second, second) for second in range(4) for name in "ab"))
    wait_for(lambda: deployment.closed_steps() == 4)
    publish(tick("a", 0, 1))
    wait_for(lambda: 'comove_ticks_late_total{monitor="",partition="0"} 1.0' in fetch(port, "/metrics"))
    assert "comove_watermark_seconds" in fetch(port, "/metrics")
    assert [letter["reason"] for letter in deployment.read(messages.DEAD_LETTERS)] == ["malformed", "late"]
    status = deployment.command("status", check=False)
    assert "the window is 40% full" in status.stdout
    assert "sketcher: NOT RUNNING" in status.stdout
    assert "UNWELL: sketcher, grid-partitioner, verifier, digest are not running." in status.stdout
    assert status.returncode == 1

    for service in ("sketcher", "grid-partitioner", "verifier", "digest"):
        deployment.start(service)
    for hundreds in range(3):
        publish(
            *(tick(name, second, second) for second in range(4 + 100 * hundreds, 104 + 100 * hundreds) for name in "ab")
        )
        deployment.wait_until_finished(104 + 100 * hundreds)
    trim(deployment.cluster)
    consumer = deployment.cluster.consumer()
    assert (
        consumer.get_watermark_offsets(deployment.cluster.partition(deployment.cluster.sources("steps")[0]), 10)[0] > 0
    )
    consumer.close()
    verifier = deployment.replicas[VERIFIER.name].pop()
    verifier.send_signal(signal.SIGTERM)
    assert verifier.wait(60) == 0
    deployment.start(VERIFIER.name)
    publish(*(tick(name, second, 5) for second in range(304, 320) for name in "ab"))
    deployment.wait_until_finished(320)
    assert [alert["type"] for alert in deployment.read()] == ["pair.formed", "pair.broken"]
    assert {line["service"] for line in json_lines(deployment.log.read_text())} <= set(SERVICES)


def test_sasl_over_tls(broker, authority, deploy, tmp_path, monkeypatch):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    client = {"security.protocol": "sasl_ssl", "sasl.mechanism": "PLAIN", "sasl.username": "comove"}
    client |= {"ssl.ca.location": str(tmp_path / "ca.pem"), "debug": "security,conf"}
    monkeypatch.setenv("COMOVE_KAFKA_SASL_PASSWORD", "open-sesame")
    deployment = deploy(PLAIN, bootstrap=f"127.0.0.1:{broker.secure_port}", client=client)
    port = free_port()
    deployment.start("up", "--listen", port, "--metrics", 0)
    deployment.command("replay", as_file(tmp_path, ["a", "b"], np.arange(24.0).reshape(12, 2)))
    deployment.wait_until_finished(12)
    assert [alert["type"] for alert in json_lines(deployment.command("tail", "--no-follow").stdout)] == ["pair.formed"]
    wait_for(lambda: "pair.formed" in fetch(port, "/api/alerts"))
    assert "open-sesame" not in deployment.log.read_text()
    monkeypatch.setenv("COMOVE_KAFKA_SASL_PASSWORD", "mistaken-secret")
    refused = deployment.command("serve", "verifier", check=False)
    assert refused.returncode == 1
    assert "Kafka refused the connection" in refused.stderr
    assert "mistaken-secret" not in refused.stderr
