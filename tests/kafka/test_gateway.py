import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from msgspec.structs import replace

from comove_services.config.ticks import TICKS
from comove_services.gateway.service import KafkaPipeline
from comove_services.protocol import messages
from comove_services.protocol.stage import Source
from comove_services.runners.kafka.stored import read_to_end
from comove_services.runners.kafka.topics import prepare
from tests.broker import free_port
from tests.gateway.pages import card, chart
from tests.kafka.deployment import wait_for
from tests.kafka.test_end_to_end import fetch
from tests.pipeline.simulation import pair_record, tick

pytestmark = pytest.mark.xdist_group("broker")

SHAPE = 'name = "m"\nwindow = 20\nthreshold = 0.9\ntransform = "none"\n'
PAIR = messages.OpenPair(messages.PAIR_VERSION, "m", 0, "a", "b", 1.0)


def store(deployment, producer, pair):
    partition, key, value = pair_record(deployment.config, pair)
    producer.produce(deployment.config.topic(messages.PAIRS), value, key, partition)


def ready_gateway(deployment):
    deployment.start("gateway", "--listen", port := free_port())
    wait_for(lambda: fetch(port, "/readyz"), 60, deployment.log.read_text)
    return port


def pairs_at(port):
    return [(pair["a"], pair["b"]) for pair in json.loads(fetch(port, "/api/pairs"))["pairs"]]


def test_a_notifications_link_through_catching_up_a_restart_and_an_outage(broker, deploy, hook, page):
    port, monitors = free_port(), f"[[correlation]]\n{SHAPE}[[entropy]]\n{SHAPE}"
    linked = f'[incidents]\ndashboard = "http://127.0.0.1:{port}"\n[[notify]]\nwebhook = "{hook.url}/hook"\n'
    deployment = deploy(monitors + linked, top='step = "1s"\nidle = "1s"\nlateness = "0s"')
    deployment.start("gateway", "--listen", port)
    wait_for(lambda: fetch(port, "/healthz"), explain=deployment.log.read_text)
    page.goto(f"http://127.0.0.1:{port}/")
    page.locator("#state", has_text="catching up").wait_for()
    deployment.start_all()
    deployment.start("notifier")
    wait_for(lambda: fetch(port, "/readyz"), explain=deployment.log.read_text)
    page.get_by_text("No alerts yet").wait_for()

    aborted = deployment.cluster.producer("aborting")
    aborted.init_transactions()
    aborted.begin_transaction()
    ghost = messages.OpenPair(messages.PAIR_VERSION, "m", 0, "ghost", "phantom", 1.0)
    store(deployment, aborted, ghost)
    aborted.flush()
    aborted.abort_transaction()

    # a ~ b at first. From step 150 all move as one, and ten times as far.
    values, names = np.random.default_rng(0).standard_normal((180, 8)), "abcdefgh"
    values[:40, 1], values[150:] = values[:40, 0], values[150:] / 10 + 10 * values[150:, :1]
    with deployment.cluster.producer() as producer:
        for second, row in enumerate(values):
            for name, value in zip(names, row, strict=True):
                producer.produce(deployment.config.topic(TICKS), tick(name, second, value), partition=0)
    card(page, "Latest alerts").locator(".row").first.wait_for()
    deployment.wait_until_finished(180)
    [notification, *_] = wait_for(lambda: hook.taken("/hook"), explain=deployment.explain)
    page.goto(re.search(r"http://[^ \"|>]+#/incident/\w+", json.dumps(notification))[0])
    [line] = chart(card(page, "Streams most involved"))["data"]
    assert line["y"][-1] in values[-1]
    card(page, "Changed most").locator(".sparkline").first.wait_for()
    assert json.loads(fetch(port, "/api/series?monitor=m&stream=d"))["d"]["values"] == values[160:, 3].tolist()

    period = "--from", "2023-11-14T22:15:50", "--to", "2023-11-14T22:16"
    assert "of 8 series, over 30 steps, against the 150 before" in deployment.command("changes", *period).stderr
    assert "\nb,1.0,0,40\n" in deployment.command("search", "--like", "a", "--to", "2023-11-14T22:13:59").stdout

    def state():
        paths = "pairs", "alerts", "entropy", "incidents", "network?monitor=m"
        return [json.loads(fetch(port, f"/api/{path}")) for path in paths]

    before = state()
    assert before[0]["total"] == 28
    killed = deployment.replicas["gateway"].pop()
    killed.kill()
    killed.wait()
    page.locator("#warning", has_text="does not answer").wait_for()
    revived = deployment.start("gateway", "--listen", port)
    wait_for(lambda: fetch(port, "/readyz"), explain=deployment.log.read_text)
    assert state() == before
    assert (
        KafkaPipeline(deployment.cluster).messages_with(messages.ALERTS, before[1][-1]["id"])[0].b == before[1][-1]["b"]
    )

    broker.kill()
    try:
        page.locator("#warning", has_text="cannot reach Kafka").wait_for()
        assert not fetch(port, "/readyz") and json.loads(fetch(port, "/api/summary"))["ready"] is False
        page.goto(f"http://127.0.0.1:{port}/#/stream?name=d")
        card(page, "Values").get_by_text("cannot reach Kafka").wait_for()
    finally:
        broker.start()
    assert chart(card(page, "Values"))["data"][0]["y"] == values[:, 3].tolist()
    with deployment.cluster.producer() as producer:
        store(deployment, producer, replace(PAIR, b="later"))
    wait_for(lambda: fetch(port, "/readyz") and ("a", "later") in pairs_at(port), 60, deployment.log.read_text)
    revived.terminate()
    assert revived.wait(30) == 0


def configure(cluster, kind, name, settings):
    entries = [ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET) for key, value in settings.items()]
    resource = ConfigResource(kind, name, incremental_configs=entries)
    cluster.admin.incremental_alter_configs([resource])[resource].result()


def test_it_reads_past_a_marker_that_compaction_has_emptied(deploy):
    deployment = deploy(f"[[correlation]]\n{SHAPE}", shards=1, partitions=1)
    prepare(cluster := deployment.cluster)
    topic = deployment.config.topic(messages.PAIRS)
    configure(cluster, "broker", "1", {"log.cleaner.backoff.ms": "100"})
    eager = {"segment.ms": "1", "delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0"}
    configure(cluster, "topic", topic, eager)
    dead = cluster.producer("verifier.0")
    dead.init_transactions()
    dead.begin_transaction()
    store(deployment, dead, replace(PAIR, b="ghost"))
    dead.flush()
    cluster.producer("verifier.0").init_transactions()
    producer = cluster.producer()

    def compacted():
        """Each cleaning needs a new segment to have closed."""
        store(deployment, producer, PAIR)
        producer.flush()
        return next(read_to_end(cluster, [Source(messages.PAIRS, 0)])).offset() > 8

    # The first cleaning removes the aborted record, the second dates its marker, and the third empties it.
    wait_for(compacted, 60)
    assert pairs_at(ready_gateway(deployment)) == [("a", "b")]


def test_it_takes_the_client_settings_that_every_service_takes(broker, authority, deploy, tmp_path, lacking):
    """OAUTHBEARER, a scheme in `bootstrap`, and a folder with a CA that names no key usage, as openssl makes them."""
    if not shutil.which("openssl"):
        lacking("a CA folder needs openssl on PATH")
    full = x509.load_pem_x509_certificate(authority.cert_pem.bytes())
    dates = full.not_valid_before_utc, full.not_valid_after_utc
    plain = (
        x509.CertificateBuilder(full.issuer, full.subject, full.public_key(), full.serial_number, *dates)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(serialization.load_pem_private_key(authority.private_key_pem.bytes(), None), hashes.SHA256())
    )
    (folder := tmp_path / "authorities").mkdir()
    (folder / "ca.pem").write_bytes(plain.public_bytes(serialization.Encoding.PEM))
    subprocess.run(["openssl", "rehash", folder], check=True)
    client = {"security.protocol": "sasl_ssl", "ssl.ca.location": str(folder), "sasl.mechanism": "OAUTHBEARER"}
    client |= {"enable.sasl.oauthbearer.unsecure.jwt": True, "sasl.oauthbearer.config": "principal=comove"}
    deployment = deploy(f"[[correlation]]\n{SHAPE}", f"SASL_SSL://127.0.0.1:{broker.secure_port}", client=client)
    prepare(deployment.cluster)
    with deployment.cluster.producer() as producer:
        store(deployment, producer, PAIR)
    assert pairs_at(ready_gateway(deployment)) == [("a", "b")]


def test_stray_messages_stop_neither_a_verifier_nor_the_gateway(deploy):
    deployment = deploy(
        f"[[correlation]]\n{SHAPE}", top='step = "1s"\nidle = "1s"\nlateness = "0s"', shards=1, partitions=1
    )
    prepare(deployment.cluster)
    topic, values = deployment.config.topic, np.random.default_rng(0).standard_normal(30)
    with deployment.cluster.producer() as producer:
        for name in messages.PAIRS, messages.PAIR_ALERTS:
            for key, value in (b"key", b"hello"), (b'["m","a","c"]', b"{}"), (b"key", None):
                producer.produce(topic(name), value, key)
        store(deployment, producer, PAIR)
        store(deployment, producer, replace(PAIR, b="no such stream"))
        for second, value in enumerate(values):
            for name in "abc":
                producer.produce(topic(TICKS), tick(name, second, value))
    for service in "normalizer", "sketcher", "grid-partitioner":
        deployment.start(service)
    deployment.start("verifier", "--listen", verifier := free_port())
    port = ready_gateway(deployment)
    wait_for(lambda: len(json.loads(fetch(port, "/api/alerts"))) == 2, 120, deployment.log.read_text)
    assert {(alert["a"], alert["b"]) for alert in json.loads(fetch(port, "/api/alerts"))} == {("a", "c"), ("b", "c")}
    for name in messages.PAIRS, messages.PAIR_ALERTS:
        assert f'comove_stray_messages_total{{topic="{name}"}} 3.0' in fetch(port, "/metrics")
    expected = (
        'comove_stray_messages_total{monitor="",partition="0"} 4',
        'comove_open_pairs{monitor="m",partition="0"} 3',
    )
    wait_for(lambda: all(line in fetch(verifier, "/metrics") for line in expected), 20)
