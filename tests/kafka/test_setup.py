import signal
import threading
from contextlib import closing

import pytest
from confluent_kafka.admin import NewTopic

from comove import InputError
from comove_services.runners.kafka import membership, serving, transactions
from comove_services.runners.kafka.health import Health
from comove_services.runners.kafka.topics import prepare
from comove_services.stages.catalog import DECODER, NORMALIZER
from tests.kafka.deployment import wait_for
from tests.kafka.test_end_to_end import PLAIN

pytestmark = pytest.mark.xdist_group("broker")


def test_a_config_that_conflicts_with_stored_state_stops_the_service(deploy):
    first = deploy(PLAIN)
    prefix = first.config.kafka.prefix
    prepare(first.cluster)
    prepare(
        deploy(
            PLAIN.replace("0.9", "0.8") + 'method = "sketch"\ngrid = {cell_bits = 8, grids = 40, differing_bits = 150}',
            prefix=prefix,
        ).cluster
    )
    with pytest.raises(InputError, match="step is 1m in the config, but 1s in the stored state"):
        prepare(deploy(PLAIN, prefix=prefix, top='step = "60s"').cluster)
    with pytest.raises(InputError, match=r"3 partitions, not 4: set kafka\.shards = 3"):
        prepare(deploy(PLAIN, prefix=prefix, shards=4).cluster)
    stopped = deploy(PLAIN.replace("10", "11"), prefix=prefix).command("serve", "sketcher", check=False)
    assert stopped.returncode == 1
    assert "window of correlation 'm' is 11 in the config, but 10 in the stored state" in stopped.stderr


@pytest.mark.parametrize(
    ("topic", "partitions", "fix"), [("steps", 3, "retention.ms=-1"), ("pairs", 2, "cleanup.policy=compact")]
)
def test_a_topic_that_would_lose_state_is_refused(deploy, topic, partitions, fix):
    deployment = deploy(PLAIN)
    for outcome in deployment.cluster.admin.create_topics(
        [NewTopic(deployment.config.topic(topic), partitions)]
    ).values():
        outcome.result()
    with pytest.raises(InputError, match=f"--add-config {fix}"):
        prepare(deployment.cluster)


@pytest.mark.parametrize(
    ("client", "message"), [({"isolation.level": "read_uncommitted"}, "leave it out"), ({"nonsense": 1}, "nonsense")]
)
def test_client_settings_are_checked(deploy, client, message):
    with pytest.raises(InputError, match=message):
        deploy(PLAIN, client=client)


class StuckProducer:
    """A real producer with librdkafka's hang, which strikes only if the broker dies at the right moment."""

    def __init__(self, producer, released):
        self._producer, self._released = producer, released

    def __getattr__(self, name):
        return getattr(self._producer, name)

    def send_offsets_to_transaction(self, *_):
        self._released.wait()


def test_a_service_gets_past_a_commit_that_never_returns(deploy, monkeypatch):
    deployment, stop, health = deploy(PLAIN), threading.Event(), Health()
    prepare(cluster := deployment.cluster)
    with cluster.producer() as producer:
        producer.produce(deployment.config.topic("ticks"), b"not a tick")
    stuck, real = {"normalizer.0": StuckProducer(cluster.producer("normalizer.0"), stop)}, cluster.producer
    monkeypatch.setattr(cluster, "producer", lambda name=None, **more: stuck.pop(name, None) or real(name, **more))
    monkeypatch.setattr(transactions, "_OFFSETS_DEADLINE", 1.0)
    (service := threading.Thread(target=serving.serve, args=(cluster, NORMALIZER, health, stop))).start()
    try:
        wait_for(lambda: any(saved.totals()["messages_total"] for saved in deployment.checkpoints(NORMALIZER)), 60)
    finally:
        stop.set()
        service.join()
    assert not stuck
    assert len(deployment.read("dead-letters")) == 1


def test_a_service_stops_at_a_signal_that_reaches_another_thread(deploy):
    """As one may that is sent while the process is frozen."""
    stop, cluster = threading.Event(), deploy(PLAIN).cluster
    before = signal.signal(signal.SIGUSR1, lambda *_: stop.set())
    threading.Timer(0.5, lambda: signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)).start()
    (rescue := threading.Timer(60, stop.set)).start()
    try:
        serving.serve(cluster, NORMALIZER, Health(), stop)
        assert rescue.is_alive() and not rescue.finished.is_set()
    finally:
        rescue.cancel()
        signal.signal(signal.SIGUSR1, before)


def test_a_replica_that_is_computing_holds_up_no_rebalance(deploy, monkeypatch):
    monkeypatch.setattr(membership, "_BUSY_AFTER", 0.1)
    prepare(cluster := deploy(PLAIN).cluster)
    with closing(membership.Membership(cluster, DECODER)) as busy:
        wait_for(lambda: busy.poll() or busy.partitions)
        with closing(membership.Membership(cluster, DECODER)) as other:
            wait_for(lambda: other.poll() or other.partitions, 25)
            assert busy.partitions == [0, 1]
            wait_for(lambda: busy.poll() or sorted(other.partitions + (busy.partitions or [])) == [0, 1])
