"""Runs one feed through the release twice: to its end, and stopping each service at a different step."""

import json
import lzma
import re
import sys
import tempfile
import urllib.request
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource

from tests.broker import free_port, running_broker
from tests.kafka.deployment import Deployment, wait_for

FOLDER = Path(sys.argv[1])
KAFKA = {"shards": 2, "partitions": 2}
RESULTS = ["alerts.correlation", "alerts.discord", "alerts.entropy", "digest", "watch", "entropy", "dead-letters"]
STEPS, BACKFILLED, UNREAD_UNTIL = 400, 40, 290
# The feed ends as the session closes.
START = int(np.datetime64("2024-03-04T16:00", "ms").astype(int)) - 1000 * STEPS
# Each service stops once the ticks before this step are in the topic.
STOPS = {
    "digest": 240,
    "verifier": 250,
    "grid-partitioner": 260,
    "entropy-monitor": 260,
    "sketcher": 270,
    "discord-monitor": 270,
    "normalizer": 280,
}


def market():
    random, step = np.random.default_rng(0), np.arange(STEPS)[:, None]
    factors = random.standard_normal((STEPS, 4))[:, np.arange(16) % 4]
    moves = factors + (0.5 + 0.4 * np.sin(step / 20 + random.uniform(0, 6, 16))) * random.standard_normal((STEPS, 16))
    moves[:, 14:] = np.roll(moves[:, 14:], 1, axis=0)
    # Too soon after the restart for an entropy monitor that has lost its baseline to alert.
    moves[272:290] += 6 * random.standard_normal((18, 1))
    pumps = 10 + np.sin(step * 2 * np.pi / 10 + np.arange(3)) + 0.03 * random.standard_normal((STEPS, 3))
    for pump, start in enumerate((150, 266, 330)):
        pumps[start : start + 5, pump] = 10 + random.standard_normal(5)
    values = np.column_stack([1000 + moves.cumsum(axis=0), pumps]).round(2)
    values[:300, 13] = np.nan
    return [f"stock.{number:02}" for number in range(16)] + [f"pump.{number}" for number in range(3)], values


NAMES, VALUES = market()


def tick(stream, step, value):
    return {"stream": stream, "ts": START + 1000 * step, "value": value}


def messages(first, stop):
    """(partition, text) of the feed's messages for those steps."""
    for step in range(first, stop):
        ticks = [tick(name, step, value) for name, value in zip(NAMES, VALUES[step], strict=True) if value > 0]
        yield from ((partition, json.dumps(ticks[partition::2])) for partition in range(2))
        strays = {
            BACKFILLED: json.dumps(tick("stock.00", BACKFILLED - 1, 1.0)),
            100: "{oops",
            200: json.dumps(tick("stock.00", 50, 1.0)),
            # The normalizer stops before enough ticks have followed this one to refuse it.
            STOPS["normalizer"] - 2: json.dumps(tick("stock.00", 86_400, 1.0)),
            STEPS - 1: json.dumps(tick("stock.00", STEPS, 1.0)),
        }
        if step in strays:
            yield 0, strays[step]
    if stop == STEPS:
        yield from ((partition, '{"comove":"end-of-replay"}') for partition in range(2))


class Run:
    def __init__(self, deployment, bootstrap):
        self.deployment, self.ports = deployment, {service: free_port() for service in STOPS}
        self.producer = Producer({"bootstrap.servers": bootstrap})
        history = pl.DataFrame(VALUES[:BACKFILLED], schema=NAMES).drop("stock.13")
        times = pl.from_epoch(pl.Series("time", START + 1000 * np.arange(BACKFILLED)), "ms")
        history.with_columns(times).write_parquet(path := deployment.folder / "history.parquet")
        deployment.command("backfill", path)
        for service, port in self.ports.items():
            deployment.start(service, "--listen", port)

    def send(self, first, stop):
        for partition, text in messages(first, stop):
            self.producer.produce(self.deployment.config.topic("ticks"), text, partition=partition)
        self.producer.flush()

    def metrics(self, service):
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{self.ports[service]}/metrics").read().decode()
        except OSError:
            return ""

    def metric(self, service, name):
        return [float(value) for value in re.findall(rf"^comove_{name}{{.*}} (.*)", self.metrics(service), re.M)]

    def advance(self, first, stop):
        """Sends those steps, and waits for the running services to come within an evaluation of them."""
        self.send(first, stop)
        for service in self.ports:
            wait_for(lambda service=service: min(self.metric(service, "step"), default=-1) >= stop - 7)

    def stop(self, service):
        (process,) = self.deployment.replicas.pop(service)
        del self.ports[service]
        process.terminate()
        assert process.wait(60) == 0


def undisturbed(run):
    for first in range(BACKFILLED, STEPS, 20):
        run.advance(first, first + 20)
    run.deployment.wait_until_finished(STEPS)
    documented = re.findall(r"`(\w+)`", Path("docs/operations.md").read_text())
    metrics = {}
    for service in STOPS:
        names = set(re.findall(r"^comove_(\w+)", run.metrics(service), re.M))
        metrics[service] = sorted(f"comove_{name}" for name in names if name in documented or name.startswith("ticks_"))
    results = {topic: run.deployment.read(topic) for topic in RESULTS}
    # The others are prose, or hold the prefix.
    results["dead-letters"] = [
        {field: letter[field] for field in ("reason", "partition", "payload")} for letter in results["dead-letters"]
    ]
    return results, metrics


def interrupted(run, consumer, admin):
    for first in range(BACKFILLED, STOPS["normalizer"], 10):
        run.advance(first, first + 10)
        for service, stop in STOPS.items():
            if stop == first + 10 and service != "normalizer":
                run.stop(service)
    topic = run.deployment.config.topic
    # The normalizer trims once a minute.
    wait_for(lambda: consumer.get_watermark_offsets(TopicPartition(topic("steps"), 0))[0])
    assert run.metric("normalizer", "ticks_held")[0] > 0
    assert run.metric("normalizer", "ticks_open")[0] > 0
    run.stop("normalizer")
    # As retention would: the ticks that have been read cannot be read again.
    admin_calls = admin.delete_records([TopicPartition(topic("ticks"), partition, -1) for partition in range(2)])
    for call in admin_calls.values():
        call.result()
    run.send(STOPS["normalizer"], UNREAD_UNTIL)


def dump_partition(consumer, topic, partition):
    start, end = consumer.get_watermark_offsets(TopicPartition(topic, partition))
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
    records = []
    while not (message := consumer.poll(30)).error():
        key, value = (None if part is None else part.decode("latin-1") for part in (message.key(), message.value()))
        records.append([message.offset(), key, value])
    return {"start": start, "end": end, "records": records}


def dump_topics(consumer, admin, prefix):
    topics = {}
    for name, topic in sorted(admin.list_topics().topics.items()):
        if name.startswith(f"{prefix}."):
            (described,) = admin.describe_configs([ConfigResource("topic", name)]).values()
            topics[name] = {
                "config": {key: entry.value for key, entry in described.result().items() if not entry.is_default},
                "partitions": [dump_partition(consumer, name, partition) for partition in sorted(topic.partitions)],
            }
    return topics


def save(name, content):
    (FOLDER / f"{name}.json.xz").write_bytes(lzma.compress(json.dumps(content).encode()))


with running_broker() as broker, tempfile.TemporaryDirectory() as scratch:
    config, client = (FOLDER / "pipeline.toml").read_text(), {"bootstrap.servers": broker.bootstrap}
    with Deployment(scratch, broker.bootstrap, "", config, **KAFKA) as deployment:
        results, metrics = undisturbed(Run(deployment, broker.bootstrap))
    kafka, admin = KAFKA | {"prefix": "released"}, AdminClient(client)
    reader = {"group.id": "dump", "enable.partition.eof": True, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
    with (
        Deployment(scratch, broker.bootstrap, "", config, **kafka) as deployment,
        closing(Consumer(client | reader)) as consumer,
    ):
        interrupted(Run(deployment, broker.bootstrap), consumer, admin)
        save("topics", dump_topics(consumer, admin, kafka["prefix"]))
    ticks = list(messages(UNREAD_UNTIL, STEPS))
    save("run", {"kafka": kafka, "steps": STEPS, "remaining_ticks": ticks, "results": results, "metrics": metrics})
