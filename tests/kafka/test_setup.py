import threading

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import NewTopic

from comove import InputError
from comove_services.runtime.kafka.cluster import with_deadline
from comove_services.runtime.kafka.setup import prepare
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


def test_a_transaction_call_that_never_returns_is_left_behind_and_fenced(deploy):
    deployment = deploy(PLAIN)
    prepare(deployment.cluster)
    stuck, released = deployment.cluster.producer("stuck"), threading.Event()
    stuck.init_transactions(30)
    stuck.begin_transaction()
    stuck.produce(deployment.config.topic("entropy"), b"{}")
    stuck.flush(10)
    with pytest.raises(KafkaException, match="did not come back"):
        with_deadline(released.wait, 0.1)
    deployment.cluster.producer("stuck").init_transactions(30)
    with pytest.raises(KafkaException, match="fenced"):
        with_deadline(lambda: stuck.commit_transaction(10), 30)
    released.set()
    assert not deployment.read("entropy")
