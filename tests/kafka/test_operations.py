"""Onlookers, deleted topics, strict brokers, and what `status` makes of them."""

import json
import time
from contextlib import ExitStack

import pytest
from click.testing import CliRunner
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ConfigResource,
    ResourcePatternType,
    ResourceType,
)
from numpy.random import default_rng
from structlog.testing import capture_logs

from comove import InputError
from comove_cli.commands.replay import replay
from comove_cli.commands.run import run
from comove_cli.commands.status import status
from comove_cli.commands.tail import tail
from comove_services.admin import status as status_module
from comove_services.decoding.parser import Parser
from comove_services.protocol import messages
from comove_services.protocol.blocks import Block
from comove_services.protocol.headers import Checkpoint, Report
from comove_services.protocol.stage import Output, Source, Unreachable
from comove_services.runners.kafka import task, topics
from comove_services.runners.kafka.membership import Membership
from comove_services.runners.kafka.stored import read_to_end, sole_checkpoint, state_outputs
from comove_services.runners.kafka.stored_config import STATEFUL
from comove_services.runners.kafka.topics import prepare
from comove_services.runners.kafka.transactions import Transactions
from comove_services.stages.catalog import NORMALIZER, SKETCHER, services_for
from tests.broker import free_port
from tests.kafka.deployment import wait_for
from tests.kafka.in_process import delete, publish, reasons, running, topic_names
from tests.kafka.test_end_to_end import PLAIN, as_file, fetch
from tests.pipeline.simulation import START, tick

pytestmark = pytest.mark.xdist_group("broker")


def invoke(command, deployment, *options):
    return CliRunner().invoke(command, ["--config", str(deployment.path), *options], catch_exceptions=False)


def test_onlookers_with_a_draft_config_write_nothing(deploy):
    production, port = deploy(PLAIN), free_port()
    prefix = production.config.kafka.prefix
    draft = deploy(PLAIN + PLAIN.replace('"m"', '"draft"'), prefix=prefix)
    draft.start("gateway", "--listen", port)
    wait_for(lambda: "waiting for a service" in draft.log.read_text())
    assert invoke(tail, draft, "--no-follow").stdout == ""
    assert invoke(status, draft).exit_code == 1
    assert not [name for name in topic_names(draft) if name.startswith(prefix)]

    prepare(production.cluster)
    before = production.cluster.ends(state := production.cluster.sources(messages.STATE))
    wait_for(lambda: fetch(port, "/readyz"), explain=draft.log.read_text)
    invoke(status, draft)
    assert production.cluster.ends(state) == before
    prepare(production.cluster)


@pytest.mark.parametrize("name", ["pairs", "steps"])
def test_a_deleted_topic_that_held_state_is_refused(deploy, name):
    deployment = deploy(PLAIN, shards=1, partitions=1)
    prepare(deployment.cluster)
    delete(deployment, topic := deployment.config.topic(name))
    complaint = f"topic {topic} has been deleted.*stop the services and delete .*another kafka.prefix"
    with pytest.raises(InputError, match=complaint):
        prepare(deployment.cluster)
    assert topic not in topic_names(deployment)
    assert f"topic {topic} has been deleted" in reasons(deployment)[0]
    topics.create_topics(deployment.cluster, [name])
    with pytest.raises(InputError, match=complaint):
        prepare(deployment.cluster)
    for each in STATEFUL:
        delete(deployment, deployment.config.topic(each))
    prepare(deployment.cluster)


def test_open_pairs_without_their_state_are_refused_but_a_deleted_alert_topic_is_not(deploy):
    deployment = deploy(PLAIN, shards=1, partitions=1)
    prepare(deployment.cluster)
    delete(deployment, deployment.config.topic(messages.PAIR_ALERTS))
    prepare(deployment.cluster)
    publish(deployment, deployment.config.topic(messages.PAIRS), [b"{}"])
    delete(deployment, deployment.config.topic(messages.STATE))
    with pytest.raises(InputError, match="has lost the pipeline's state"):
        prepare(deployment.cluster)


def test_tail_passes_over_stray_messages_and_counts_them(deploy):
    deployment = deploy(PLAIN)
    prepare(deployment.cluster)
    alert = messages.encode(messages.PairAlert("id", "pair.formed", "m", START, "a", "b", 1.0, False))
    strays = [b"hello", b"\xff\xfe", b"[]", b'{"type": "pair.formed"}', alert[:-1]]
    publish(deployment, deployment.config.topic(messages.PAIR_ALERTS), [*strays, alert])
    result = invoke(tail, deployment, "--no-follow")
    assert (json.loads(result.stdout), result.exit_code) == (json.loads(alert), 0)
    assert "Passed over 5 messages" in result.stderr


def test_a_refused_optional_setting_is_left_out(deploy, monkeypatch):
    monkeypatch.setitem(topics._EAGER_CLEANING, "segment.ms", "0")
    deployment = deploy(PLAIN)
    with capture_logs() as logs:
        prepare(deployment.cluster)
    pairs = ConfigResource(ResourceType.TOPIC, deployment.config.topic(messages.PAIRS))
    settings = deployment.cluster.admin.describe_configs([pairs])[pairs].result()
    assert (settings["cleanup.policy"].value, settings["min.cleanable.dirty.ratio"].value) == ("compact", "0.1")
    assert (pairs.name, ["segment.ms"]) in [(line["topic"], line["settings"]) for line in logs]


def test_a_user_without_delete_or_describe_configs_is_told_so(broker, authority, deploy, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    client = {"security.protocol": "sasl_ssl", "sasl.mechanism": "PLAIN", "ssl.ca.location": str(tmp_path / "ca.pem")}
    client |= {"sasl.username": "comove", "sasl.password": "open-sesame"}
    deployment = deploy(PLAIN, bootstrap=f"127.0.0.1:{broker.secure_port}", client=client)
    prefix, owner = deployment.config.kafka.prefix, deploy(PLAIN)
    place = ResourceType.TOPIC, prefix, ResourcePatternType.PREFIXED, "User:comove", "*"
    allowed = (AclOperation.CREATE, AclOperation.READ, AclOperation.WRITE)
    bindings = [AclBinding(*place, operation, AclPermissionType.ALLOW) for operation in allowed]
    # With these, it has the manual's least ACLs but for the two.
    for kind, operation in (
        (ResourceType.GROUP, AclOperation.READ),
        (ResourceType.TRANSACTIONAL_ID, AclOperation.WRITE),
    ):
        bindings.append(AclBinding(kind, *place[1:], operation, AclPermissionType.ALLOW))
    for outcome in owner.cluster.admin.create_acls(bindings).values():
        outcome.result()
    with capture_logs() as logs, running(deployment) as normalizer:
        normalizer.wait_for(lambda: normalizer.metric("trim_refused"))
        normalizer.wait_for(lambda: deployment.checkpoints(NORMALIZER)[0].runner.trim_refusal)
        result = invoke(status, deployment)
    for operation in ("Delete", "DescribeConfigs"):
        refusal = f"not allowed the operation {operation} on topic {prefix}."
        assert refusal in result.stdout
        assert refusal in str(logs)
    assert result.stdout.splitlines()[-1].startswith("UNWELL: the internal topics grow without limit")


def commit(deployment, service, partitions, outputs):
    """In one transaction, as the service's only replica."""
    membership = Membership(deployment.cluster, service)
    wait_for(lambda: membership.poll() or membership.partitions)
    Transactions(deployment.cluster, service, partitions, membership.metadata).commit(
        outputs, [(Source(service.divides, 0), 0)]
    )
    membership.close()


def test_an_onlooker_that_stops_within_a_large_checkpoint_gets_the_one_before(deploy):
    deployment = deploy(PLAIN)
    prepare(deployment.cluster)

    def chunks(step, values):
        block = Block(Checkpoint([], step), {"values": default_rng(step).random(values)})
        return state_outputs(NORMALIZER.state_partition, {0: block})

    def step_after(outputs):
        commit(deployment, NORMALIZER, [0], outputs)
        list(read_to_end(deployment.cluster, [Source(messages.STATE, NORMALIZER.state_partition)]))
        return sole_checkpoint(deployment.cluster, NORMALIZER).step

    left_by_compaction, newest = chunks(1, 500_000)[3:], chunks(3, 300_000)
    assert step_after(left_by_compaction + chunks(2, 300_000) + newest[:2]) == 2
    assert step_after(newest[2:]) == 3


def test_a_commit_waits_for_a_quota(broker, deploy):
    deployment = deploy(PLAIN, client={"client.id": "throttled"})
    broker.limit_producers("throttled", 1 << 20)
    prepare(deployment.cluster)
    noise, started = default_rng(0), time.monotonic()
    commit(deployment, NORMALIZER, [0], [Output(messages.STEPS, 0, None, noise.bytes(900_000)) for _ in range(28)])
    assert time.monotonic() > started + 10, "the quota was not in force"
    assert sum(1 for _ in read_to_end(deployment.cluster, [Source(messages.STEPS, 0)])) == 28


def test_a_new_owner_aborts_what_any_of_its_partitions_owners_left_open(deploy):
    deployment = deploy(PLAIN, client={"transaction.timeout.ms": 900_000})
    prepare(deployment.cluster)
    dead = deployment.cluster.producer("sketcher.2")
    dead.init_transactions()
    dead.begin_transaction()
    dead.produce(deployment.config.topic(messages.CELLS), b"abandoned", partition=0)
    dead.flush()
    commit(deployment, SKETCHER, [0, 1, 2], [Output(messages.CELLS, 0, None, b"kept")])
    assert [message.value() for message in read_to_end(deployment.cluster, [Source(messages.CELLS, 0)])] == [b"kept"]


def test_status_tells_an_idle_service_from_a_stuck_one(deploy, monkeypatch):
    deployment = deploy(PLAIN, shards=1, partitions=1)
    monkeypatch.setattr(task, "_COMMIT_WHEN_IDLE_EVERY", 0)
    with ExitStack() as stack:
        normalizer, *_ = replicas = [
            stack.enter_context(running(deployment, s)) for s in services_for(deployment.config)
        ]
        for replica in replicas:
            replica.wait_for(lambda replica=replica: replica.metric("progress_seconds"))
        idle_since = time.time()
        for replica in replicas:
            replica.wait_for(lambda replica=replica: replica.metric("progress_seconds") > idle_since)
        assert invoke(status, deployment).exit_code == 0
        for replica in replicas[1:]:
            replica.stop.set()

        def fail(*_):
            raise Unreachable("the schema registry is away")

        monkeypatch.setattr(Parser, "parse", fail)
        publish(deployment, deployment.config.topic("ticks"), [tick("a", 0, 1)])
        normalizer.wait_for(lambda: normalizer.metric("restarts_total") >= 1)
        stuck_since = time.time()
        normalizer.wait_for(lambda: normalizer.metric("restarts_total") >= 2)
        assert deployment.checkpoints(NORMALIZER)[0].runner.progress_at < stuck_since
    monkeypatch.setattr(status_module, "_STUCK_AFTER", 0)
    member = Membership(deployment.cluster, NORMALIZER)
    wait_for(lambda: member.poll() or member.partitions)
    assert reasons(deployment)[0].startswith("normalizer is stuck: it has made no progress since")
    member.close()


def test_status_is_unwell_when_the_feed_is_silent_or_ticks_are_late(deploy):
    deployment = deploy(PLAIN)
    prepare(deployment.cluster)

    def reasons_with(**figures):
        saved = Checkpoint([], -1, reports=[Report("", {"last_tick_seconds": START / 1000} | figures)])
        commit(deployment, NORMALIZER, [0], state_outputs(NORMALIZER.state_partition, {0: Block(saved)}))
        list(read_to_end(deployment.cluster, [Source(messages.STATE, NORMALIZER.state_partition)]))
        return reasons(deployment)

    assert reasons_with(silent_seconds=0, ticks_late_total=9, ticks_late_recent=0) == []
    assert reasons_with(silent_seconds=600, ticks_late_total=9, ticks_late_recent=2) == [
        "the feed is silent: no tick has come since 2023-11-14 22:13:20 UTC.",
        "2 ticks came too late to count in the last few minutes.",
    ]


def test_a_pattern_that_matches_nothing_is_named_though_another_matches(deploy, tmp_path):
    streams = 'streams = ["cpu.*", "mme.*"]\n'
    deployment = deploy(f'{PLAIN}{streams}[[discord]]\nname = "d"\nlength = 10\nwindow = 100\n{streams}')
    file = as_file(tmp_path, ["cpu.a", "cpu.b", "mem.a"], default_rng(0).normal(size=(3, 3)).cumsum(0))
    with running(deployment) as normalizer:
        invoke(replay, deployment, str(file))
        normalizer.wait_for(lambda: normalizer.metric("streams") == 3)
    for text in (invoke(status, deployment).stdout, invoke(run, deployment, str(file)).stderr):
        assert "correlation 'm': no current stream matches ['mme.*']." in text
        assert "discord 'd': no current stream matches ['mme.*']." in text
