"""Producers that flush, and clocks that are wrong, on a real broker at default settings."""

import numpy as np
import pytest

from comove_services.config.ticks import TICKS
from comove_services.protocol import messages
from comove_services.runners.kafka.topics import prepare
from comove_services.stages.catalog import NORMALIZER
from tests.kafka.deployment import wait_for
from tests.kafka.test_end_to_end import PLAIN
from tests.pipeline.simulation import tick
from tests.pipeline.test_watermark import HOUR, producer

pytestmark = pytest.mark.xdist_group("broker")


def test_flushing_hosts_a_fast_clock_and_wrong_dates_make_no_tick_late(deploy):
    deployment, random = deploy(PLAIN, partitions=4), np.random.default_rng(0)
    prepare(deployment.cluster)
    feed = [
        each
        for host in range(40)
        for each in producer(random, [f"h{host}"], 400, 4, period=10, jitter=2, skew=30 * (host == 7))
    ]
    feed.append((200, 1, [b"[%s]" % b",".join(tick(f"h{host}", 8 * HOUR, 9) for host in range(40))]))
    feed.sort(key=lambda arrival: arrival[0])
    publisher, topic = deployment.cluster.producer(), deployment.config.topic(TICKS)
    deployment.start(NORMALIZER.name)
    for part, closed in zip(np.array_split(np.arange(len(feed)), 4), (10, 110, 210, 310), strict=True):
        for _, partition, sent in (feed[index] for index in part):
            for message in sent:
                publisher.produce(topic, message, partition=partition)
        publisher.flush()
        wait_for(lambda closed=closed: deployment.closed_steps() >= closed, 60, deployment.explain)
        if closed == 120:
            deployment.stop()
            deployment.start(NORMALIZER.name)
    for partition in range(4):
        publisher.produce(topic, messages.END_OF_REPLAY, partition=partition)
    publisher.flush()
    wait_for(lambda: deployment.closed_steps() == 430, 60, deployment.explain)
    assert [letter["reason"] for letter in deployment.read(messages.DEAD_LETTERS)] == ["ahead"] * 40
