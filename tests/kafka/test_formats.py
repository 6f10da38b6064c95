"""Other people's topics, through a real broker."""

import json
import threading
import tomllib
import uuid

import numpy as np
import pytest
from click.testing import CliRunner
from confluent_kafka.admin import NewTopic

from comove import InputError
from comove.tables.steps import Ticks
from comove_cli.commands.init import init
from comove_cli.commands.preview import preview
from comove_services.admin.replay import Publisher
from comove_services.config.pipeline import parse_config
from comove_services.config.ticks import OUTSIDE
from comove_services.protocol import messages
from comove_services.runners.kafka.topics import create_topics
from tests.broker.registry import running_registry
from tests.kafka.deployment import wait_for
from tests.pipeline import scenario
from tests.pipeline.feeds import AVRO_TRADE, MONITOR, feeds
from tests.pipeline.simulation import START, tick

pytestmark = pytest.mark.xdist_group("broker")


@pytest.fixture
def registry():
    with running_registry() as running:
        yield running


@pytest.fixture
def theirs():
    """A prefix for topics that are not comove's."""
    return f"theirs-{uuid.uuid4().hex[:8]}"


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value)


def ticks_section(**settings):
    return "[[ticks]]\n" + "".join(f"{key} = {toml(value)}\n" for key, value in settings.items())


def produce(deployment, topic, records, partition=0):
    """`records` are key, value and Kafka's timestamp."""
    producer = deployment.cluster.producer()
    for key, value, stamp in records:
        producer.produce(topic, value, key, partition, timestamp=stamp)
    assert producer.flush(30) == 0


def make_topics(deployment, *topics, partitions=2):
    """With no retention, since the timestamps are old."""
    wanted = [NewTopic(topic, partitions, config={"retention.ms": "-1"}) for topic in topics]
    for outcome in deployment.cluster.admin.create_topics(wanted).values():
        outcome.result()
    create_topics(deployment.cluster, [OUTSIDE + topic for topic in topics])  # Waits for their leaders.


def test_every_format_gives_the_alerts_of_comoves_own(deploy, registry, theirs):
    known, steps = feeds(registry), 120
    sections = "".join(
        ticks_section(topic=f"{theirs}.{name}", **feed.settings)
        + f'[[correlation]]\nname = "{name}"\nstreams = ["{name}.*"]\n'
        + 'window = 24\nevery = 4\nthreshold = 0.8\ntransform = "diff"\nmethod = "exact"\n'
        for name, feed in known.items()
    )
    deployment = deploy(sections, top='step = "1s"\nidle = "5m"', shards=1, partitions=1)
    make_topics(deployment, *(f"{theirs}.{name}" for name in known))
    values = scenario.market(1, steps, series=24)[1]
    values[40, 1] = 0  # Protobuf leaves it off the wire.
    table = [{(f"h{n // 3}", f"f{n % 3}"): v for n, v in enumerate(row) if not np.isnan(v)} for row in values.tolist()]
    for name, feed in known.items():
        for partition in range(2):
            stamped = [(START + 1000 * step, table[step]) for step in range(partition, steps, 2)]
            records = [(*pair, stamp) for stamp, row in stamped for pair in feed.messages(stamp, row)]
            produce(deployment, f"{theirs}.{name}", [*records, (None, messages.END_OF_REPLAY, START)], partition)

    registry.failure = 503
    deployment.start_all()
    wait_for(lambda: "the schema registry failed with HTTP 503" in deployment.log.read_text())
    registry.failure = None
    deployment.wait_until_finished(steps)

    found = {name: [] for name in known}
    for alert in deployment.read(messages.PAIR_ALERTS):
        pair = [alert[member].partition(".")[2].removeprefix("host=") for member in "ab"]
        found[alert["monitor"]].append((alert["ts"], *pair, alert["type"], alert["correlation"]))
    assert len(found["own"]) >= 20
    assert {name: sorted(alerts) for name, alerts in found.items()} == dict.fromkeys(known, sorted(found["own"]))
    assert not deployment.read(messages.DEAD_LETTERS)
    assert registry.url not in deployment.log.read_text()


@pytest.mark.parametrize("encoding", ["avro", "protobuf"])
def test_init_reads_a_topic_through_its_registry(broker, deploy, registry, theirs, encoding):
    deployment, feed = deploy(MONITOR), feeds(registry)[encoding]
    make_topics(deployment, theirs)
    prices = 100 + np.random.default_rng(0).standard_normal((400, 1)).cumsum(axis=0) * [1, 2] / 10
    rows = [(START + 5000 * step, {("x", "a"): a, ("x", "b"): b}) for step, (a, b) in enumerate(prices.tolist())]
    produce(deployment, theirs, [(*pair, stamp) for stamp, row in rows for pair in feed.messages(stamp, row)])
    options = ["--topic", theirs, "--bootstrap", broker.bootstrap, "--output", "-"]
    with pytest.raises(InputError, match="--registry"):
        CliRunner().invoke(init, options, catch_exceptions=False)
    text = CliRunner().invoke(init, [*options, "--registry", registry.url], catch_exceptions=False).stdout
    written = tomllib.loads(text)
    assert written["ticks"] == feed.settings | {"topic": theirs, "stream": "symbol"}
    assert (written["step"], written["correlation"][0]["transform"]) == ("5s", "returns")
    assert parse_config(text).start_ns == pytest.approx(10**6 * (START + 5000 * 100), abs=30e9)
    assert "400 steps of 2 streams" in text and "1 pair.formed" in text


def previewed(deployment, *options):
    result = CliRunner().invoke(
        preview, ["--config", str(deployment.path), *options], catch_exceptions=False, color=True
    )
    assert result.exit_code == 0, result.output
    return result.stdout


def test_preview_explains_each_message_and_writes_nothing(deploy, registry, theirs):
    known = feeds(registry)
    plain, empty, absent, binary = (f"{theirs}.{name}" for name in ("plain", "empty", "absent", "binary"))
    deployment = deploy(
        MONITOR
        + ticks_section(topic=[plain, empty, absent], unless={"type": "ping"})
        + ticks_section(topic=binary, **known["protobuf"].settings)
    )
    make_topics(deployment, plain, empty, binary)
    values = [
        b"[%s,%s]" % (tick("a", 0, 1.5), tick("a", 0, 2)),
        b'{"stream": "b", "ts": 1700000000, "value": 1}',
        b'{"stream": "c", "ts": 1700000000000}',
        b'{"type": "ping"}',
        tick("\x1b[2J\u202e", 0, 1),
        b"\x1b]0;title\x07",
        tick("unwanted", 0, 1),
    ]
    produce(deployment, plain, [(b"\x1b[31m", value, START) for value in values], partition=1)
    produce(deployment, binary, [(*known["protobuf"].messages(START, {("h", "f"): 0})[0], START)])
    admin, topics = deployment.cluster.admin, [OUTSIDE + topic for topic in (plain, empty, binary)]

    def traces():
        ours = sorted(topic for topic in admin.list_topics(timeout=10).topics if topic.startswith((theirs, prefix)))
        groups = [group for group in admin.list_consumer_groups().result().valid if group.group_id.startswith(prefix)]
        return ours, groups, deployment.cluster.ends(s for topic in topics for s in deployment.cluster.sources(topic))

    prefix = deployment.config.kafka.prefix
    before, text = traces(), previewed(deployment, "--count", "6", "--wait", "200")
    assert traces() == before  # A committed offset would show as a group.
    assert all(line.isprintable() for line in text.split("\n"))
    for expected in [
        f"{plain}, partition 1, offset 0, key \\x1b[31m\n  {values[0].decode()}\n",
        "]\n  -> a  2023-11-14T22:13:20.000Z  1.5\n",
        "two ticks at one time",
        'set aside as time-unit: b  1970-01-20T16:13:20.000Z  1.0 is in early 1970; set ticks.time_unit to "s"',
        "set aside as malformed: `value` is missing",
        '{"type": "ping"}\n  -> passed over',
        "-> \\x1b[2J\\u202e  2023",
        f"{empty}: no message to read\n{absent}: there is no such topic",
        '"price":0.0}\n  -> protobuf.h.f  2023-11-14T22:13:20.000Z  0.0',
    ]:
        assert expected in text
    assert "unwanted" not in text


def test_a_schemas_id_comes_through_kafkas_headers(deploy, registry, theirs):
    deployment = deploy(MONITOR + ticks_section(topic=theirs, **feeds(registry)["avro"].settings))
    make_topics(deployment, theirs)
    message, headers = registry.avro(AVRO_TRADE, in_headers=True)({"symbol": "a", "at": START, "price": 1.5})
    producer = deployment.cluster.producer()
    producer.produce(theirs, message, headers=headers)
    assert producer.flush(30) == 0
    text = previewed(deployment)
    assert '{"symbol":"a",' in text
    assert "-> avro.a " in text


def test_preview_can_wait_for_new_messages_but_not_for_ever(deploy, theirs):
    deployment = deploy(MONITOR + ticks_section(topic=theirs))
    make_topics(deployment, theirs)
    produce(deployment, theirs, [(None, tick("old", 0, 1), START)])
    assert previewed(deployment, "--new", "--wait", "1") == f"{theirs}: no new message within 1 s\n"
    done = threading.Event()

    def keep_sending():
        while not done.wait(0.2):
            produce(deployment, theirs, [(None, tick("fresh", 0, 1), START)])

    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        text = previewed(deployment, "--new", "--count", "1", "--wait", "60")
    finally:
        done.set()
        sender.join()
    assert (text.count("-> fresh"), text.count("-> old")) == (1, 0)


def test_replay_goes_to_the_first_topic_whose_format_it_can_spell(deploy, theirs):
    nested = MONITOR + ticks_section(topic=f"{theirs}.nested", value="quote.bid")
    with pytest.raises(InputError, match=r"\[\[ticks\]\].*comove backfill"):
        Publisher(deploy(nested).cluster)
    deployment = deploy(
        nested + ticks_section(topic=theirs, stream="s", time="t", value='"p.q"', time_unit="s"), partitions=1
    )
    make_topics(deployment, theirs, partitions=1)
    publisher = Publisher(deployment.cluster)
    pieces = [
        (np.array([name], object), Ticks.of(np.zeros(1), np.array([START + ms]) * 10**6, np.ones(1)))
        for name, ms in (("a", 0), ("b", 500))
    ]
    assert sum(publisher.replay(pieces, speed=10)) == 2
    assert deployment.read(OUTSIDE + theirs) == [
        {"s": "a", "t": 1_700_000_000, "p.q": 1},
        {"s": "b", "t": 1_700_000_000.5, "p.q": 1},
        json.loads(messages.END_OF_REPLAY),
    ]
    assert publisher.latest_time() == (START + 500) * 10**6
    assert not deployment.cluster.sources(f"{OUTSIDE}{theirs}.nested")
