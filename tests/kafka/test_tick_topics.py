"""What may happen to a topic that belongs to someone else."""

import uuid
from itertools import count

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions
from structlog.testing import capture_logs

from comove import InputError
from comove_services.admin.replay import Publisher
from comove_services.admin.status import status_lines
from comove_services.runners.kafka import task, tick_topics
from comove_services.stages.decoder import DecoderStage
from tests.kafka.deployment import wait_for
from tests.kafka.in_process import create, delete, publish, reasons, running, topic_names
from tests.kafka.test_end_to_end import PLAIN
from tests.pipeline.simulation import tick

pytestmark = pytest.mark.xdist_group("broker")


@pytest.fixture
def reading(deploy):
    """A deployment that reads these topics, under the test's one prefix."""
    prefix = f"test-{uuid.uuid4().hex[:8]}"
    return lambda *topics: deploy(
        f"{PLAIN}[ticks]\ntopic = {list(topics)}\n",
        top='step = "1s"\nlateness = "2s"\nidle = "5m"',
        prefix=prefix,
        shards=1,
        partitions=1,
    )


@pytest.fixture
def topic():
    return f"trades-{uuid.uuid4().hex[:8]}"


def ticks(seconds, stream="a"):
    return [tick(stream, second, 1) for second in seconds]


def expire(deployment, topic, before):
    for outcome in deployment.cluster.admin.delete_records([TopicPartition(topic, 0, before)]).values():
        outcome.result()


def test_a_mistyped_topic_is_an_error_and_nothing_is_created(reading, topic):
    deployment = reading(topic + "z")
    create(deployment, topic)
    complaint = f"the tick topic {topic}z does not exist: did you mean {topic}?"
    with running(deployment) as normalizer:
        assert str(normalizer.outcome.exception(60)) == complaint
    with pytest.raises(InputError, match="does not exist"):
        Publisher(deployment.cluster)
    assert complaint in deployment.command("up", check=False).stderr
    assert complaint in reasons(deployment)[0]
    assert not [name for name in topic_names(deployment) if name.startswith((topic + "z", deployment.config.topic("")))]


def test_no_tick_is_late_when_the_topic_gains_partitions(reading, topic, monkeypatch):
    monkeypatch.setattr(task, "_CHECK_TICK_TOPICS_EVERY", 3600)
    deployment = reading(topic)
    create(deployment, topic, 8)

    def send(seconds, partitions):
        producer = deployment.cluster.producer()
        for second in seconds:
            for stream in range(16):
                producer.produce(topic, tick(f"s{stream}", second, 1), partition=stream % partitions)
            producer.flush()

    send(range(10), 8)
    with running(deployment) as normalizer:
        normalizer.wait_for_messages(160)
        deployment.cluster.admin.create_partitions([NewPartitions(topic, 16)])[topic].result()
        wait_for(lambda: len(deployment.cluster.tick_sources()) == 16)
        send(range(10, 50), 16)
        normalizer.wait_for_messages(800)
        normalizer.wait_for(lambda: normalizer.metric("step") >= 40)
    assert deployment.read("dead-letters") == []


@pytest.mark.parametrize("new", [3, 30])
def test_a_recreated_topic_is_read_from_its_start(reading, topic, new):
    deployment = reading(topic)
    create(deployment, topic)
    publish(deployment, topic, ticks(range(10)))
    with running(deployment) as normalizer:
        normalizer.wait_for_messages(10)
    delete(deployment, topic)
    create(deployment, topic)
    publish(deployment, topic, ticks(range(10, 10 + new)))
    assert f"; {new} messages to read" in next(status_lines(deployment.cluster))
    with running(deployment) as normalizer:
        normalizer.wait_for_messages(10 + new)
        if new == 3:  # Again, while it runs.
            delete(deployment, topic)
            create(deployment, topic)
            publish(deployment, topic, ticks(range(13, 20)))
            normalizer.wait_for_messages(20)
    assert any(f"{topic} was found recreated" in line for line in status_lines(deployment.cluster))
    assert deployment.read("dead-letters") == []


def test_messages_that_expire_unread_are_logged_counted_and_shown(reading, topic):
    deployment = reading(topic)
    create(deployment, topic)
    producer = deployment.cluster.producer("upstream")
    producer.init_transactions()
    producer.begin_transaction()
    for value in ticks(range(5)):
        producer.produce(topic, value)
    producer.commit_transaction()
    with running(deployment) as normalizer:
        normalizer.wait_for_messages(5)
        normalizer.wait_for(lambda: "; 0 messages to read" in next(status_lines(deployment.cluster)))
    expire(deployment, topic, 6)  # All were read, and the commit marker is no message.
    assert reasons(deployment) == []

    publish(deployment, topic, ticks(range(5, 15)))
    expire(deployment, topic, 13)
    assert reasons(deployment)[0].startswith(f"7 messages of {topic} expired unread")
    for logged in (["7 messages expired unread"], []):
        with capture_logs() as logs, running(deployment) as normalizer:
            normalizer.wait_for_messages(8)
            normalizer.wait_for(lambda: normalizer.metric("messages_expired_total"))
            assert normalizer.metric("messages_expired_total") == 7
        assert [line["event"] for line in logs if "expired" in line["event"]] == logged
    assert "expired unread" in reasons(deployment)[0]
    assert f"In all, 7 messages of {topic} expired unread." in status_lines(deployment.cluster)


def test_messages_that_expire_under_a_running_normalizer_are_counted(reading, topic, monkeypatch):
    deployment, starts, build = reading(topic), count(), DecoderStage.__init__
    create(deployment, topic)
    publish(deployment, topic, ticks(range(5)))
    with running(deployment) as normalizer:
        normalizer.wait_for_messages(5)
    publish(deployment, topic, ticks(range(5, 15)))

    def expire_once_restored(*arguments):
        build(*arguments)
        if next(starts) == 0:
            expire(deployment, topic, 9)

    monkeypatch.setattr(DecoderStage, "__init__", expire_once_restored)
    with running(deployment) as normalizer:
        normalizer.wait_for_messages(11)
        normalizer.wait_for(lambda: normalizer.metric("messages_expired_total"))
        assert normalizer.metric("messages_expired_total") == 4


def test_a_second_pipeline_is_refused_but_a_pipeline_may_change_its_topics(reading, topic, monkeypatch):
    old, new = reading(f"{topic}.old"), reading(f"{topic}.new")
    for name, seconds in (("old", range(5)), ("new", range(5, 12))):
        create(old, f"{topic}.{name}")
        publish(old, f"{topic}.{name}", ticks(seconds))
    with running(old) as first:
        first.wait_for_messages(5)
        with monkeypatch.context() as patch:
            patch.setattr(tick_topics, "_HANDOVER_SECONDS", 0.5)
            with running(new) as second:
                assert f"is reading {topic}.old, not {topic}.new: give this" in str(second.outcome.exception(60))
        assert reasons(new) == [f"the normalizer has another config, and reads {topic}.old."]
        # As Kubernetes does it: the old replica is stopped once the new one is ready.
        with running(new) as second:
            second.wait_for(lambda: second.health.ready)
            first.stop.set()
            second.wait_for_messages(12)


def test_of_two_pipelines_that_start_together_one_is_refused(reading, topic, monkeypatch):
    monkeypatch.setattr(tick_topics, "_HANDOVER_SECONDS", 0.5)
    one, other = reading(f"{topic}.1"), reading(f"{topic}.2")
    create(one, f"{topic}.1")
    create(one, f"{topic}.2")
    with running(one) as first, running(other) as second:
        [refused] = wait_for(lambda: [each for each in (first, second) if each.outcome.done()], 90)
        assert "its own kafka.prefix" in str(refused.outcome.exception())
