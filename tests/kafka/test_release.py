"""A pipeline that the release left in mid-run goes on, under today's services, to the release's own results."""

import math
import re
import urllib.request
from operator import itemgetter

import pytest
from confluent_kafka import Producer

from tests.broker import free_port
from tests.release import FIXTURES, recorded
from tests.release.topics import load_topics

pytestmark = pytest.mark.xdist_group("broker")

# At these times the release called a jump to the far side of the range a return. Today the spread stays diverged.
FALSE_RETURNS = {("stock.05", "stock.09"): 1709567948000, ("stock.02", "stock.06"): 1709567966000}


def without_false_returns(messages):
    for message in messages:
        kind = message.get("type", "")
        if kind == "digest" and message["ts"] >= min(FALSE_RETURNS.values()):
            yield message | {"counts": {name: n for name, n in message["counts"].items() if "spread" not in name}}
        elif "spread" not in kind or message["ts"] < FALSE_RETURNS.get((message["a"], message["b"]), math.inf):
            yield message


def in_order(messages):
    fields = ("monitor", "ts", "type", "a", "b", "stream", "reason")
    return sorted(without_false_returns(messages), key=lambda message: [str(message.get(field)) for field in fields])


def assert_includes(found, released, where):
    """Equal, but for rounding and for fields that have been added since."""
    if isinstance(released, dict):
        assert released.keys() <= found.keys(), where
        for field, value in released.items():
            assert_includes(found[field], value, f"{where}.{field}")
    elif isinstance(released, list):
        assert len(found) == len(released), where
        for index, (one, other) in enumerate(zip(found, released, strict=True)):
            assert_includes(one, other, f"{where}[{index}]")
    else:
        assert found == (pytest.approx(released, 1e-6, 1e-6) if isinstance(released, float) else released), where


def test_a_released_pipeline_resumes_with_no_result_lost_or_repeated(broker, deploy):
    run = recorded("run.json.xz")
    load_topics(broker.bootstrap, recorded("topics.json.xz"))
    # The upgrade step that keeps the release's alerts.
    config = (FIXTURES / "pipeline.toml").read_text().replace("[[correlation]]\n", "[[correlation]]\nsupport = false\n")
    deployment = deploy("", top=config, **run["kafka"])
    ports = {service: free_port() for service in run["metrics"]}
    for service, port in ports.items():
        deployment.start(service, "--listen", port)
    producer = Producer({"bootstrap.servers": broker.bootstrap})
    for partition, text in run["remaining_ticks"]:
        producer.produce(f"{run['kafka']['prefix']}.ticks", text, partition=partition)
    assert producer.flush(60) == 0
    deployment.wait_until_finished(run["steps"])

    for topic, undisturbed in run["results"].items():
        assert_includes(in_order(deployment.read(topic)), in_order(undisturbed), topic)
    formed = [alert for alert in run["results"]["alerts.correlation"] if alert["type"] == "pair.formed"]
    opening = itemgetter("monitor", "ts", "a", "b")
    # Pairs that formed in the backfill are stored too, though they raised no alert.
    assert set(map(opening, deployment.read("pairs"))) >= set(map(opening, formed))
    for service, names in run["metrics"].items():
        text = urllib.request.urlopen(f"http://127.0.0.1:{ports[service]}/metrics", timeout=30).read().decode()
        assert set(names) <= set(re.findall(r"^\w+", text, re.MULTILINE)), service
