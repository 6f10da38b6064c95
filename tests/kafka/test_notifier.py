"""Incidents on their way from ticks to a real Alertmanager and a webhook."""

import asyncio
import json
import subprocess
import time
import urllib.request
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions
from prometheus_client import CollectorRegistry

from comove_services.admin.status import status_lines
from comove_services.admin.tail import committed_messages
from comove_services.notifier.receivers import Metrics, receivers_for
from comove_services.protocol import messages
from comove_services.runners.kafka.topics import prepare
from comove_services.stages.catalog import services_for
from tests.broker import free_port
from tests.deploy.programs import program
from tests.kafka.deployment import IMPATIENT, wait_for
from tests.kafka.in_process import publish, running
from tests.pipeline.simulation import tick

pytestmark = pytest.mark.xdist_group("broker")

MONITOR = '[[correlation]]\nname = "c"\nwindow = 200\nthreshold = 0.99\ntransform = "none"\n'


@contextmanager
def alertmanager(folder, port, pager):
    route = {"receiver": "pager", "group_by": ["incident"], "group_wait": "0s", "group_interval": "1s"}
    config = {"route": route, "receivers": [{"name": "pager", "webhook_configs": [{"url": pager}]}]}
    folder.mkdir()
    (folder / "config.yml").write_text(json.dumps(config))
    options = f"--config.file=config.yml --storage.path=. --web.listen-address=127.0.0.1:{port}"
    with subprocess.Popen(
        [program("prometheus-alertmanager"), *options.split(), "--cluster.listen-address="], cwd=folder
    ) as process:
        try:
            yield
        finally:
            process.kill()


def get(url):
    try:
        return urllib.request.urlopen(url, timeout=10).read().decode()
    except OSError:
        return ""


def committed(deployment):
    group = deployment.cluster.group("notifier")
    answer = deployment.cluster.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
    return max((place.offset for place in answer[group].result().topic_partitions), default=0)


def test_an_incident_fires_and_resolves_through_the_deaths_of_the_notifier_and_alertmanager(deploy, hook, tmp_path):
    port = free_port()
    sections = f"""{MONITOR}
        [incidents]
        by = ["host.name"]
        dashboard = "https://comove.example.com/"
        [[notify]]
        alertmanager = "http://127.0.0.1:{port}"
        min_firing = "1s"
    """
    deployment = deploy(sections, top='step = "1m"\nlateness = "0s"', client=IMPATIENT, shards=1, partitions=1)
    secret = {"COMOVE_NOTIFY_WEBHOOK": f"{hook.url}/sesame"}

    def send(minutes, hosts):
        ticks = [tick(f"cpu{{host.name={host}}}", 60 * minute, minute % 7) for minute in minutes for host in hosts]
        publish(deployment, deployment.config.topic("ticks"), [*ticks, messages.END_OF_REPLAY])

    def paged():
        return [alert for page in hook.taken("/pager") for alert in page["alerts"]]

    def wait(condition):
        return wait_for(condition, 60, deployment.log.read_text)

    with ExitStack() as stack:
        for service in services_for(deployment.config):
            stack.enter_context(running(deployment, service))
        notifier = deployment.start("notifier", **secret)
        with alertmanager(tmp_path / "first", port, f"{hook.url}/pager"):
            prepare(deployment.cluster)
            send(range(20), "ab")
            send(range(20, 30), "a")
            [alert], [opened] = wait(paged), deployment.read(messages.INCIDENTS)
            wait(lambda: committed(deployment))
            notifier.kill()
            assert json.loads(get(f"http://127.0.0.1:{port}/api/v2/alerts"))[0]["status"]["state"] == "active"
        own = {"alertname": "ComoveIncident", "pipeline": deployment.config.kafka.prefix, "severity": "critical"}
        assert (alert["status"], alert["labels"]) == (
            "firing",
            own | {"host_name": "b", "incident": opened["incident"]},
        )
        assert alert["annotations"]["summary"].startswith("No value has come from host.name=b (1 stream) since 2023")
        assert alert["generatorURL"] == f"https://comove.example.com/#/incident/{opened['incident']}"

        # The new notifier is past the message, and the new Alertmanager knows nothing.
        hook.away.add("/sesame")
        notifier = deployment.start("notifier", "--listen", metrics := free_port(), **secret)
        with alertmanager(tmp_path / "second", port, f"{hook.url}/pager"):
            wait(lambda: len(paged()) == 2)
            send(range(30, 40), "ab")
            wait(lambda: len(paged()) == 3)
        assert [(each["status"], each["labels"]) for each in paged()[1:]] == [
            ("firing", alert["labels"]),
            ("resolved", alert["labels"]),
        ]
        assert committed(deployment) == 1, "the webhook has yet to take the second message"
        wait(lambda: "comove_notifications_pending 1" in get(f"http://127.0.0.1:{metrics}/metrics"))
        hook.away.clear()
        wait(lambda: committed(deployment) > 1)
    assert [body["type"] for body in hook.taken("/sesame")] == ["incident.opened", "incident.resolved"]
    assert hook.taken("/sesame")[0] == opened | {"pipeline": own["pipeline"], "url": alert["generatorURL"]}
    notifier.terminate()
    assert notifier.wait(30) == 0
    assert "status 503" in deployment.log.read_text()
    assert "sesame" not in deployment.log.read_text()


def test_a_short_incident_that_grows_critical_pages_once_alertmanager_is_back(deploy, hook, tmp_path):
    port = free_port()
    deployment = deploy(
        f'{MONITOR}[[notify]]\nalertmanager = "http://127.0.0.1:{port}/api/v2/alerts"\nmin_firing = "1s"'
    )
    now = int(1000 * time.time())
    events = [("opened", "warning"), ("updated", "critical"), ("resolved", "critical")]
    labels = {"severity": "mine", "9": "x"}
    incidents = [messages.Incident(k, f"incident.{k}", "i", now, now, labels, level, "", [], []) for k, level in events]

    async def deliver():
        [receiver] = receivers_for(deployment.config, Metrics(CollectorRegistry()))
        deliveries = asyncio.gather(*map(receiver.deliver, incidents))
        await asyncio.sleep(0.1)
        with alertmanager(tmp_path / "late", port, f"{hook.url}/pager"):
            await deliveries
            wait_for(lambda: hook.posts and hook.taken("/pager")[-1]["status"] == "resolved", 30)

    asyncio.run(deliver())
    fired = [each["labels"] for page in hook.taken("/pager") for each in page["alerts"] if each["status"] == "firing"]
    assert (fired[-1]["severity"], fired[-1]["exported_severity"], fired[-1]["_9"]) == ("critical", "mine", "x")


def message(name):
    return messages.encode(messages.Incident(name, "incident.opened", name, 0, 0, {}, "warning", "", [], []))


def test_only_committed_news_is_delivered_with_the_client_settings_of_any_service(
    broker, authority, deploy, hook, tmp_path
):
    (folder := tmp_path / "authorities").mkdir()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    subprocess.run([program("openssl"), "rehash", folder], check=True)
    client = {"security.protocol": "sasl_ssl", "ssl.ca.location": str(folder), "sasl.mechanism": "OAUTHBEARER"}
    client |= {"enable.sasl.oauthbearer.unsecure.jwt": True, "sasl.oauthbearer.config": "principal=comove"}
    sections = f'{MONITOR}[[notify]]\nwebhook = "{hook.url}/"'
    deployment = deploy(sections, f"SASL_SSL://127.0.0.1:{broker.secure_port}", client=client)
    prepare(deployment.cluster)
    producer, now = deployment.cluster.producer("test"), int(1000 * time.time())
    producer.init_transactions(30)
    for value, age, end in [
        (message("yesterday's"), 86_400_000, producer.commit_transaction),
        (message("first"), 0, producer.commit_transaction),
        (message("rolled back"), 0, producer.abort_transaction),
        (b"stray", 0, producer.commit_transaction),
        (message("second"), 0, producer.commit_transaction),
    ]:
        producer.begin_transaction()
        producer.produce(deployment.config.topic(messages.INCIDENTS), value, timestamp=now - age)
        producer.flush(30)
        end(30)
    deployment.start("notifier")
    wait_for(lambda: committed(deployment) == 9, 60, deployment.log.read_text)
    assert [body["id"] for body in hook.taken("/")] == ["first", "second"]
    assert "notifier: 1 running." in status_lines(deployment.cluster)


@pytest.mark.parametrize("follow", [False, True])
def test_tail_shows_the_incidents_first(deploy, follow):
    deployment = deploy(MONITOR)
    prepare(deployment.cluster)
    alert = messages.encode(messages.PairAlert("alert", "pair.formed", "c", 0, "a", "b", 1.0, False))
    publish(deployment, deployment.config.topic(messages.PAIR_ALERTS), [alert])
    publish(deployment, deployment.config.topic(messages.INCIDENTS), [message("one"), message("two")])
    batches = committed_messages(deployment.cluster, [messages.PAIR_ALERTS, messages.INCIDENTS], False, follow, print)
    with closing(batches):
        assert list(islice(chain.from_iterable(batches), 3)) == [message("one"), message("two"), alert]
