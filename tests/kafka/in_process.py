"""Services on threads of the test's own process, which start far sooner than commands do."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from confluent_kafka.admin import NewTopic

from comove_services.admin.status import UNWELL, status_lines
from comove_services.admin.trim import keep_trimming
from comove_services.runners.kafka.cluster import KafkaCluster
from comove_services.runners.kafka.health import Health
from comove_services.runners.kafka.serving import serve
from comove_services.stages.catalog import NORMALIZER
from tests.kafka.deployment import wait_for


class Running:
    def __init__(self, deployment, service, pool):
        self.health, self.stop = Health(), threading.Event()
        self.outcome = pool.submit(serve, KafkaCluster(deployment.config), service, self.health, self.stop)
        if service is NORMALIZER:
            pool.submit(keep_trimming, KafkaCluster(deployment.config), self.health, self.stop)

    def metric(self, name):
        """0 while it is absent, as a stage's figures are before its first commit and during a restore."""
        samples = (sample for family in self.health.registry.collect() for sample in family.samples)
        return next((sample.value for sample in samples if sample.name == f"comove_{name}"), 0)

    def wait_for(self, condition):
        wait_for(lambda: self.outcome.done() or condition(), 90)
        assert not self.outcome.done(), self.outcome.exception()

    def wait_for_messages(self, count):
        self.wait_for(lambda: self.metric("messages_total") >= count)
        assert self.metric("messages_total") == count


@contextmanager
def running(deployment, service=NORMALIZER):
    with ThreadPoolExecutor() as pool:
        replica = Running(deployment, service, pool)
        try:
            yield replica
        finally:
            replica.stop.set()


def reasons(deployment):
    """Why `status` finds the pipeline unwell, other than for services that the test does not run."""
    lines = status_lines(deployment.cluster)
    return [line.removeprefix(UNWELL) for line in lines if line.startswith(UNWELL) and "not running" not in line]


def topic_names(deployment):
    return set(deployment.cluster.admin.list_topics(timeout=10).topics)


def create(deployment, topic, partitions=1, **settings):
    deployment.cluster.admin.create_topics([NewTopic(topic, partitions, config=settings)])[topic].result()
    wait_for(lambda: topic in topic_names(deployment))


def delete(deployment, topic):
    deployment.cluster.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in topic_names(deployment))


def publish(deployment, topic, values, partition=0):
    producer = deployment.cluster.producer()
    for value in values:
        producer.produce(topic, value, b"key", partition)
    assert producer.flush(30) == 0
