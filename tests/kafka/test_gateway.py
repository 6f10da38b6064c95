import json
import shutil
import subprocess

import numpy as np
import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from msgspec.structs import replace

from comove_services.config.ticks import TICKS
from comove_services.protocol import messages
from comove_services.protocol.stage import Source
from comove_services.runners.kafka.stored import read_to_end
from comove_services.runners.kafka.topics import prepare
from tests.broker import free_port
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


def test_an_event_arrives_live_and_a_killed_gateway_comes_back_the_same(deploy, page):
    deployment, port = (
        deploy(f"[[correlation]]\n{SHAPE}[[entropy]]\n{SHAPE}", top='step = "1s"\nidle = "1s"\nlateness = "0s"'),
        free_port(),
    )
    deployment.start_all()
    deployment.start("gateway", "--listen", port)
    wait_for(lambda: fetch(port, "/readyz"), explain=deployment.log.read_text)
    page.goto(f"http://127.0.0.1:{port}/")
    page.get_by_text("No alerts yet").wait_for()

    aborted = deployment.cluster.producer("aborting")
    aborted.init_transactions()
    aborted.begin_transaction()
    ghost = messages.OpenPair(messages.PAIR_VERSION, "m", 0, "ghost", "phantom", 1.0)
    store(deployment, aborted, ghost)
    aborted.flush()
    aborted.abort_transaction()

    values = np.random.default_rng(0).standard_normal((90, 4))
    values[:40, 1], values[50:, 3] = values[:40, 0], -values[50:, 2]
    producer = deployment.cluster.producer()
    for second, row in enumerate(values):
        for name, value in zip("abcd", row, strict=True):
            producer.produce(deployment.config.topic(TICKS), tick(name, second, value), partition=0)
    producer.flush()
    page.locator("#alerts tr", has_text="c ~ d").click()
    page.locator("#detail .js-line").nth(1).wait_for()
    assert page.locator("#detail .legendtext").all_text_contents() == ["c", "d"]
    page.locator("#progress", has_text="verifier: 1 running").wait_for()

    deployment.wait_until_finished(90)
    wait_for(lambda: len(json.loads(fetch(port, "/api/entropy"))["m"]) == 71)
    series = json.loads(fetch(port, "/api/series?monitor=m&stream=d"))
    assert series["d"]["values"] == values[70:, 3].tolist()

    def state():
        return [json.loads(fetch(port, f"/api/{path}")) for path in ("pairs", "alerts", "entropy", "network?monitor=m")]

    before = state()
    assert [(pair["a"], pair["b"]) for pair in before[0]["pairs"]] == [("c", "d")]
    killed = deployment.replicas["gateway"].pop()
    killed.kill()
    killed.wait()
    revived = deployment.start("gateway", "--listen", port)
    wait_for(lambda: fetch(port, "/readyz"), explain=deployment.log.read_text)
    assert state() == before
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


def test_it_is_not_ready_while_the_broker_is_away(broker, deploy):
    deployment = deploy(f"[[correlation]]\n{SHAPE}")
    prepare(deployment.cluster)
    port = ready_gateway(deployment)
    broker.kill()
    try:
        wait_for(lambda: not fetch(port, "/readyz"), 20)
        assert json.loads(fetch(port, "/api/summary"))["ready"] is False
    finally:
        broker.start()
    with deployment.cluster.producer() as producer:
        store(deployment, producer, PAIR)
    wait_for(lambda: fetch(port, "/readyz") and pairs_at(port) == [("a", "b")], 60, deployment.log.read_text)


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
