"""Avro and Protobuf, written by confluent-kafka's serializers."""

import base64
import json
import logging
import random
import sys
import traceback
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from google.protobuf import descriptor_pb2, text_format

from comove import InputError
from comove_services.config.pipeline import parse_config
from comove_services.decoding import schema_registry
from comove_services.protocol.messages import END_OF_REPLAY, PAIR_ALERTS
from comove_services.protocol.stage import Unreachable
from tests.broker.registry import message_classes, running_registry
from tests.pipeline.feeds import AVRO_TRADE, EPOCH, MONITOR, PROTOBUF_TRADE, Reading, feeds
from tests.pipeline.simulation import Simulation

T = 1_700_000_000_000
NS = T * 10**6
WHEN = EPOCH + timedelta(milliseconds=T)
QUOTES = message_classes(
    'name: "side.proto" syntax: "proto3" message_type {name: "Side" field {name: "price" number: 1 type: TYPE_DOUBLE}}',
    """
    name: "quote.proto" package: "feed" syntax: "proto3"
    dependency: ["side.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
    dependency: ["google/type/money.proto", "confluent/type/decimal.proto"]
    message_type {name: "Unrelated"}
    message_type {
      name: "Book"
      field {name: "quotes" number: 1 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: "Quote"}
      nested_type {
        name: "Quote"
        field {name: "id" number: 1 type: TYPE_INT64}
        field {name: "at" number: 2 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp"}
        field {name: "size" number: 3 type: TYPE_SINT64}
        field {name: "bid" number: 4 type: TYPE_MESSAGE type_name: ".Side"}
        field {name: "last" number: 5 type: TYPE_DOUBLE oneof_index: 0 proto3_optional: true}
        field {name: "boxed" number: 6 type: TYPE_MESSAGE type_name: ".google.protobuf.DoubleValue"}
        field {name: "kind" number: 7 type: TYPE_ENUM type_name: "Kind"}
        field {name: "labels" number: 8 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: "LabelsEntry"}
        field {name: "fee" number: 9 type: TYPE_MESSAGE type_name: ".google.type.Money"}
        field {name: "exact" number: 10 type: TYPE_MESSAGE type_name: ".confluent.type.Decimal"}
        oneof_decl {name: "_last"}
        enum_type {name: "Kind" value {name: "FIRM" number: 0} value {name: "TEST" number: 1}}
        nested_type {
          name: "LabelsEntry" options {map_entry: true}
          field {name: "key" number: 1 type: TYPE_STRING} field {name: "value" number: 2 type: TYPE_STRING}
        }
      }
    }
    """,
)


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(schema_registry, "_LAG_PAUSES", (0, 0))
    with running_registry() as running:
        yield running


@pytest.fixture(params=["avro", "protobuf"])
def feed(request, registry):
    """The settings, and a good message that means `[(<encoding>.a.x, NS, 0)]`."""
    settings, messages = feeds(registry)[request.param]
    return settings, messages(T, {("a", "x"): 0.0})[0][1]


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def test_avro_schemas_may_change_from_message_to_message(registry):
    cents = logical("bytes", "decimal", precision=9, scale=2)
    written = [
        (logical("long", "timestamp-micros"), WHEN + timedelta(microseconds=7), cents, Decimal("-12.34")),
        (logical("long", "local-timestamp-millis"), datetime(2023, 11, 14, 22, 13, 20), ["null", "long"], 0),
        (logical("int", "date"), date(2023, 11, 14), ["null", "double", "string"], "1.5"),
        (["null", "long"], T, ["null", "double"], None),
        (["null", "long"], None, "double", 1.0),
        ("long", T, "boolean", True),
    ]
    messages = [
        registry.avro(record("R", stream="string", ts=times, value=values))({"stream": "a", "ts": ts, "value": value})
        for times, ts, values, value in written
    ]
    messages.append(registry.avro(record("R", stream="string", ts="long"))({"stream": "a", "ts": T}))
    ticks, letters = Reading(encoding="avro", registry=registry.url).of(*messages)
    assert ticks == [("a", NS + 7000, -12.34), ("a", NS, 0), ("a", NS - 80_000 * 10**9, 1.5)]
    assert [letter.detail for letter in letters] == ["`ts` is null", "`value` is not a number", "`value` is missing"]
    assert json.loads(letters[2].payload) == {"stream": "a", "ts": T}


def test_avro_references_arrays_maps_and_keys(registry):
    point = record("Point", ts="long", fields={"type": "map", "values": ["null", "double"]})
    registry.client.register_schema("point", Schema(json.dumps(point)))
    outer = json.dumps(record("Batch", points={"type": "array", "items": "Point"}))
    message = registry.avro(Schema(outer, references=[SchemaReference("Point", "point", 1)]))(
        {"points": [{"ts": T, "fields": {"x": 1.0, "y": None}}, {"ts": T + 1, "fields": {"y": 2.0}}]}
    )
    keys = [registry.avro(record("Key", id="int"))({"id": 5}), b"plain"]
    settings = {"stream": "{$key}.{$field}", "time": "points[*].ts", "value": "points[*].fields.*"}
    ticks, _ = Reading(encoding="avro", registry=registry.url, **settings).of(message, message, key=keys.__getitem__)
    assert ticks == [tick for key in ("id=5", "plain") for tick in [(f"{key}.x", NS, 1), (f"{key}.y", NS + 10**6, 2)]]


def test_protobuf_needs_no_generated_class_and_a_zero_is_a_tick(registry):
    at = {"seconds": T // 1000, "nanos": 1}
    full = {
        "id": 2**62 + 1,
        "at": at,
        "size": -(2**40),
        "bid": {},
        "last": 0.0,
        "boxed": {},
        "labels": {"b": "2", "a": "1"},
    }
    full |= {"fee": {"units": -1, "nanos": -500_000_000}, "exact": {"value": b"\xfb\x2e", "scale": 2}}
    quotes = [full, {"at": at}, {"at": at, "kind": "TEST"}, {"id": 9}]
    fields = ["size", "bid.price", "last", "boxed", "fee", "exact"]
    values = [-(2**40), 0, 0, 0, -1.5, -12.34]
    expected = [(f"{2**62 + 1}.a=1,b=2.{field}", NS + 1, value) for field, value in zip(fields, values, strict=True)]
    for under, messages in {
        "quotes[*].": [registry.protobuf(QUOTES("feed.Book"))({"quotes": quotes})],
        "": map(registry.protobuf(QUOTES("feed.Book.Quote")), quotes),
    }.items():
        ticks, [letter] = Reading(
            encoding="protobuf",
            registry=registry.url,
            stream=f"{{{under}id}}.{{{under}labels.*}}.{{$field}}",
            time=f"{under}at",
            value=[under + field for field in fields],
            where={f"{under}kind": "FIRM"},
        ).of(*messages)
        assert ticks == [*expected, ("0..size", NS + 1, 0)]
        assert (letter.detail, json.loads(letter.payload)["id"]) == (f"`{under}at` is null", "9")


@pytest.mark.parametrize(("transform", "pairs"), [("returns", 1), ("log-returns", 1), ("none", 0)])
@pytest.mark.parametrize("aggregate", ["last", "mean"])
def test_an_absent_protobuf_price_is_no_reading_but_a_gauge_may_be_zero(registry, aggregate, transform, pairs):
    settings, messages = feeds(registry)["protobuf"]
    section = "[ticks]\n" + "".join(f'{key} = "{value}"\n' for key, value in settings.items())
    monitor = MONITOR.replace("none", transform)
    simulation = Simulation(parse_config(f'step = "1s"\naggregate = "{aggregate}"\n{monitor}{section}'))
    for step, price in enumerate((100 + np.random.default_rng(0).normal(size=12)).tolist()):
        sent = messages(T + 1000 * step, {("a", "x"): price, ("b", "x"): 2 * price})
        sent += messages(T + 1000 * step + 500, {("a", "x"): 0}) * (step == 5)
        simulation.send(0, *(message for _, message in sent))
    simulation.send(0, END_OF_REPLAY)
    simulation.settle()
    assert [alert["correlation"] for alert in simulation.public(PAIR_ALERTS)] == [pytest.approx(1)] * pairs


def test_a_protobuf_schema_may_import_files_that_are_not_registered(registry):
    def read(imports, kind):
        file = text_format.Parse(
            f"""name: "price.proto" syntax: "proto3" dependency: {imports} message_type {{name: "Price"
            field {{name: "value" number: 1 type: TYPE_MESSAGE type_name: "{kind}"}}}}""",
            descriptor_pb2.FileDescriptorProto(),
        )
        schema = Schema(base64.b64encode(file.SerializeToString()).decode(), "PROTOBUF")
        header = b"\0" + registry.client.register_schema("price", schema).to_bytes(4) + b"\0"
        reading = Reading(encoding="protobuf", registry=registry.url, stream="$topic", time="$timestamp")
        return reading.of(header + b"\n\6\n\x042.5e", header + b"\n\6\n\x04-2.5", stamp=T)

    imports = ["google/type/decimal.proto", "google/api/field_behavior.proto", "their/options.proto"]
    ticks, [letter] = read(imports, ".google.type.Decimal")
    assert (ticks, letter.detail) == ([("topic", NS, -2.5)], "`value` is not a number")
    ticks, letters = read(["their/types.proto"], ".their.Amount")
    assert not ticks and all("their.Amount" in letter.detail for letter in letters)


@pytest.mark.parametrize("encoding", ["avro", "protobuf"])
def test_a_schemas_id_may_be_in_a_header(registry, encoding):
    # A null comes first, so the Avro payload starts with a zero byte, as a frame does.
    schema = (
        record("R", note=["null", "string"], price="long")
        if encoding == "avro"
        else message_classes(PROTOBUF_TRADE)("Trade")
    )
    framed, headed = (getattr(registry, encoding)(schema, in_headers) for in_headers in (False, True))
    (message, headers), (key, [(_, key_frame)]) = headed({"price": 3}), headed({"price": 7})
    unknown = [("__value_schema_id", b"\1" + b"\7" * 16 + headers[0][1][17:])]
    each = [[("trace", None), *headers, ("__key_schema_id", key_frame)], None, unknown, [("trace", b"1")]]
    reading = Reading(encoding=encoding, registry=registry.url, stream="$key", time="$timestamp", value="price")
    keys = [key, b"b", b"c", b"d"]
    ticks, letters = reading.of(
        message, framed({"price": 4}), message, b"\x08\x03", stamp=T, key=keys.__getitem__, headers=each.__getitem__
    )
    assert [tick[1:] for tick in ticks] == [(NS, 3), (NS, 4)]
    assert "price=7" in ticks[0][0]
    assert "07070707-0707-0707-0707-070707070707, which the registry does not know" in letters[0].detail
    assert "has none in a header" in letters[1].detail


def test_a_union_of_referred_avro_records(registry):
    kinds = {name: record(name, stream="string", ts="long", value="double") | {"namespace": "feed"} for name in "AB"}
    for name, kind in kinds.items():
        registry.client.register_schema(name, Schema(json.dumps(kind)))
    union = Schema('["feed.A", "feed.B"]', references=[SchemaReference(f"feed.{name}", name, 1) for name in kinds])
    frame = registry.client.register_schema("either", union).to_bytes(5)
    payload = registry.avro(kinds["B"])({"stream": "a", "ts": T, "value": 2.0})[5:]
    assert Reading(encoding="avro", registry=registry.url).of(frame + b"\2" + payload) == ([("a", NS, 2)], [])


@pytest.mark.parametrize("frame", [b"\0\0\0\0\x7b", b"\1" + b"{" * 16])
def test_json_under_a_schema_needs_no_registry(frame):
    good, keys = b'{"ts":%d,"value":1}' % T, [frame + b'"a"', b'{"id":5}', b"plain", b"plain"]
    headers = [None, [("__key_schema_id", frame)], None, None]
    ticks, [letter] = Reading(stream="$key").of(
        frame + good,
        good,
        frame + b"[%s]" % good,
        frame + b'{"ts":1}',
        key=keys.__getitem__,
        headers=headers.__getitem__,
    )
    assert ticks == [(name, NS, 1) for name in ("a", "id=5", "plain")]
    assert (letter.detail, letter.payload) == ("`value` is missing", '{"ts":1}')


def test_a_registry_node_that_lags_costs_no_message(registry, feed):
    settings, good = feed
    registry.lag["schemas"] = 2
    assert Reading(**settings).of(good) == ([(f"{settings['encoding']}.a.x", NS, 0)], [])


def test_a_reference_that_a_node_lacks_is_waited_for(registry):
    message = registry.protobuf(QUOTES("feed.Book.Quote"))({"size": 3})
    reading = Reading(encoding="protobuf", registry=registry.url, stream="$topic", time="$timestamp", value="size")
    registry.lag["subjects"] = 1
    with pytest.raises(Unreachable):
        reading.of(message, stamp=T)
    assert reading.of(message, stamp=T) == ([("topic", NS, 3)], [])


def test_only_a_few_unknown_ids_are_waited_for(registry, feed):
    reading, before = Reading(**feed[0]), registry.requests
    for _ in range(2):
        assert len(reading.of(*(number.to_bytes(5) for number in range(100, 120)))[1]) == 20
    assert registry.requests - before == 2 * 20 + 4 * 2


def test_a_bad_message_is_a_dead_letter(registry, feed):
    settings, good = feed
    other = feeds(registry)["avro" if settings["encoding"] == "protobuf" else "protobuf"].messages(T, {("a", "x"): 1})
    bad = {
        b"": "does not start with",
        b'{"stream": "a"}': "does not start with",
        b"\0\0\0\1\0" + good[5:]: "schema id 256, which the registry does not know",
        b"\0\xff\xff\xff\xff" + good[5:]: "which the registry does not know",
        other[0][1]: "check ticks.encoding",
        good[:-1]: "does not fit schema",
        good[:5] + b"\xff" * 20: "does not fit schema",
    }
    before = registry.requests
    ticks, letters = Reading(**settings).of(good, *[*bad] * 50, END_OF_REPLAY, good)
    assert ticks == [(f"{settings['encoding']}.a.x", NS, 0)] * 2
    assert all(detail in letter.detail for detail, letter in zip([*bad.values()] * 50, letters, strict=True))
    assert registry.requests - before <= 6


def test_damaged_messages_stop_nothing(feed):
    settings, good = feed
    chance = random.Random(0)
    damaged = [good[:5] + bytes(chance.choice([b, b, b, chance.randrange(256)]) for b in good[5:]) for _ in range(2000)]
    ticks, letters = Reading(**settings).of(*damaged, good)
    assert ticks[-1] == (f"{settings['encoding']}.a.x", NS, 0)
    assert len(letters) > 500


def test_a_deeply_nested_avro_record_is_a_dead_letter(registry):
    good = registry.avro(record("Node", next=["null", "Node"], value="double"))({"next": None, "value": 1.0})
    reading = Reading(encoding="avro", registry=registry.url, stream="$topic", time="$timestamp")
    ticks, [letter] = reading.of(good[:5] + b"\2" * 10**6, good, stamp=T)
    assert (ticks, letter.offset) == ([("topic", NS, 1)], 0)


def test_an_id_that_was_unknown_may_be_registered_later(registry):
    reading = Reading(encoding="avro", registry=registry.url, stream="symbol", time="at", value="price")
    assert "does not know" in reading.of(b"\0\0\0\0\1junk")[1][0].detail
    assert reading.of(registry.avro(AVRO_TRADE)({"symbol": "a", "at": WHEN, "price": 1.0})) == ([("a", NS, 1)], [])


@pytest.mark.parametrize(("status", "passing"), [(503, True), (429, True), (401, False), (403, False), (404, False)])
def test_a_failing_registry_costs_no_message_and_gives_nothing_away(registry, feed, status, passing, caplog):
    caplog.set_level(logging.INFO)
    settings, good = feed
    registry.login, registry.failure = "user:open-sesame", status
    table = {"url": registry.url.replace("//", f"//{registry.login}@"), "max.retries": 0}
    reading = Reading(**settings | {"registry": table})
    with pytest.raises(InputError, match=f"HTTP {status}") as raised:
        reading.of(good)
    assert isinstance(raised.value, Unreachable) == passing
    registry.failure = None
    assert len(reading.of(good)[0]) == 1
    told = "".join(traceback.format_exception(raised.value)) + caplog.text
    assert "sesame" not in told and "127.0.0.1" not in told


def test_a_registry_that_is_down_is_waited_for(registry, feed):
    settings, good = feed
    registry.shutdown()
    registry.server_close()
    with pytest.raises(Unreachable, match="cannot reach the schema registry"):
        Reading(**settings).of(good)


def test_a_registry_that_has_protobuf_only_as_text_stops_the_service(registry):
    settings, messages = feeds(registry)["protobuf"]
    [(_, good)] = messages(T, {("a", "x"): 1})
    registry.serializes = False
    with pytest.raises(InputError, match="format=serialized"):
        Reading(**settings).of(good)


def test_the_registry_may_come_from_the_environment(registry, feed, monkeypatch):
    settings, good = feed
    registry.login = "user:open-sesame"
    for name, value in {"URL": registry.url, "BASIC_AUTH_USER_INFO": registry.login, "TIMEOUT": "30"}.items():
        monkeypatch.setenv(f"COMOVE_REGISTRY_{name}", value)
    assert len(Reading(**settings | {"registry": {}}).of(good)[0]) == 1


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ("{}", "COMOVE_REGISTRY_URL"),
        ('"user:sesame@127.0.0.1"', "must start with http"),
        ('{url = "http://127.0.0.1", basic.auth.user.info = "sesame"}', "must be in the form of"),
        ('{url = "http://127.0.0.1", password = "sesame"}', "Unrecognized properties: password"),
        ('{url = "http://127.0.0.1", timeout = "sesame"}', "must be a number"),
    ],
)
def test_wrong_settings_are_named_at_the_start_but_not_shown(table, complaint):
    config = parse_config(f'step = "1s"\n{MONITOR}[ticks]\nencoding = "avro"\nregistry = {table}')
    with pytest.raises(InputError, match=complaint) as raised:
        Reading(encoding="avro", registry=config.ticks.registry)
    assert "sesame" not in f"{config!r} {config.ticks} {raised.value}"


def test_the_missing_extra_is_named_at_the_start(monkeypatch):
    monkeypatch.delitem(sys.modules, "comove_services.decoding.avro", raising=False)
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(InputError, match=r"comove\[registry\]"):
        Reading(encoding="avro", registry="http://127.0.0.1")
