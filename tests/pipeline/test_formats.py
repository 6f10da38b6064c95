"""JSON messages of other people's shapes."""

import json
import random
import tracemalloc

import pytest

from comove import InputError
from comove_services.config.pipeline import parse_config
from comove_services.decoding import parser
from comove_services.decoding import stream_names as names
from comove_services.protocol.messages import END_OF_REPLAY
from tests.pipeline.feeds import MONITOR, Reading

T = 1_700_000_000_000
TELEGRAF = {"stream": "{name}.{tags.*}.{$field}", "time": "timestamp", "time_unit": "s", "value": "fields.*"}
TRADES = {"stream": "data[*].s", "time": "data[*].T", "value": "data[*].p"}


def metric(tags, **fields):
    return {"name": "cpu", "tags": tags, "fields": fields, "timestamp": T // 1000}


@pytest.mark.parametrize(
    ("settings", "message", "expected"),
    [
        (
            {"stream": "id.name", "time": "at[1]", "value": "book.bids[0][0]"},
            {"id": {"name": "a"}, "at": [0, T], "book": {"bids": [["1.5", "9"], [7, 7]]}},
            {"a": 1.5},
        ),
        (
            {"stream": """{tags."host.name"}/{tags.host.name}/{'{$}'}""", "time": "@timestamp", "value": '"a.b"'},
            {"tags": {"host.name": "x", "host": {"name": 7}}, "{$}": True, "@timestamp": T, "a.b": 0, "a": {"b": 5}},
            {"x/7/true": 0},
        ),
        (
            TELEGRAF,
            metric({"host": "h", "cpu": "0"}, idle=90.5, count=3, text="up", flag=True, none=None, deep={"a": 1}),
            {"cpu.cpu=0,host=h.idle": 90.5, "cpu.cpu=0,host=h.count": 3},
        ),
        (
            {"stream": "{device}.{$field}.now", "value": "*"},
            {"device": 17, "ts": T, "heat": 20, "damp": "0.5"},
            {"17.heat.now": 20, "17.damp.now": 0.5},
        ),
        ({"stream": "{*}"}, {"zone": "b", "ts": T, "value": 1, "rack": 4}, {"rack=4,zone=b": 1}),
        (
            {"stream": "{s}.{$field}", "value": ["quote.bid.price", "quote.ask.price", "quote.last"]},
            {"s": "a", "ts": T, "quote": {"bid": {"price": 1}, "ask": {"price": 2}}},
            {"a.bid.price": 1, "a.ask.price": 2},
        ),
        (
            {"stream": "{s}.{$field}", "value": {"bid": "b", "ask": "a"}},
            {"s": "x", "ts": str(T), "b": "0.001", "a": None},
            {"x.bid": 0.001},
        ),
        (
            {"stream": "{arg.venue}:{events[*].trades[*].s}", "time": "events[*].at", "value": "events[*].trades[*].p"},
            {
                "arg": {"venue": "v"},
                "events": [{"at": T, "trades": []}, {"at": T, "trades": [{"s": "a", "p": 1}, {"s": "b", "p": 2}]}],
            },
            {"v:a": 1, "v:b": 2},
        ),
        (
            {"stream": "[3]", "time": "[1][*][2]", "value": "[1][*][0]", "time_unit": "s"},
            [0, [["5541.2", "0.1", "1700000000.000000"]], "trade", "XBT/USD"],
            {"XBT/USD": 5541.2},
        ),
        (TELEGRAF, [metric({}, a=1), metric(None, b=2)], {"cpu..a": 1, "cpu..b": 2}),
        ({"stream": "{$topic}.{$key}", "time": "$timestamp"}, {"value": 3}, {"topic.key0": 3}),
        ({}, [{"stream": "a", "ts": T, "value": value} for value in (None, "NaN", 1)], {"a": 1}),
    ],
)
def test_a_message_is_read(settings, message, expected):
    assert Reading(**settings).of(message, stamp=T) == ([(name, T * 10**6, v) for name, v in expected.items()], [])


@pytest.mark.parametrize(
    ("unit", "spellings", "nanoseconds"),
    [
        (
            "s",
            [1700000000.1, "1700000000.1", "2023-11-14T23:13:20.1+01:00", "2023-11-14 22:13:20.1"],
            T * 10**6 + 10**8,
        ),
        ("s", [1700000000, "1700000000", 1.7e9], T * 10**6),
        ("ns", [T * 10**6 + 1, str(T * 10**6 + 1)], T * 10**6 + 1),
        ("ms", [-5, "-5", -5.0], -5 * 10**6),
    ],
)
def test_every_spelling_of_a_time_alone_and_among_the_others(unit, spellings, nanoseconds):
    for column in [spellings, *([spelling] * count for spelling in spellings for count in (1, 20))]:
        ticks, letters = Reading(time_unit=unit).of(*({"stream": "a", "ts": ts, "value": 1} for ts in column))
        assert ([time for _, time, _ in ticks], letters) == ([nanoseconds] * len(column), [])


def test_a_very_long_array():
    ticks, _ = Reading().of([{"stream": "a", "ts": T + n, "value": n / 2} for n in range(70_000)])
    assert ticks == [("a", (T + n) * 10**6, n / 2) for n in range(70_000)]


@pytest.mark.parametrize("cache_bytes", [500, 10**6])
def test_labels_give_one_name_in_any_order_and_different_labels_never_do(cache_bytes, monkeypatch):
    monkeypatch.setattr(names, "_CACHE_BYTES", cache_bytes)
    labels = [
        {"a": "1", "b": "2"},
        {"b": "2", "a": "1"},
        {"a": "1,b=2"},
        {"a=1,b": "2"},
        {"a": "1\\", "b": "2"},
        {"a": "1"},
    ]
    found = [name for name, _, _ in Reading(**TELEGRAF).of(*(metric(tags, x=1) for tags in labels * 2))[0]]
    assert found[0] == found[1] == "cpu.a=1,b=2.x"
    assert len(set(found)) == 5
    assert found[:6] == found[6:]


def test_a_template_is_only_looked_up_in_the_message():
    _, [letter] = Reading(stream="{stream.__class__}").of({"stream": "a", "ts": T, "value": 1})
    assert letter.detail == "`stream.__class__` is missing"
    assert Reading(stream="x{stream}").of({"stream": "{ts}%s", "ts": T, "value": 1})[0][0][0] == "x{ts}%s"


@pytest.mark.parametrize(
    "settings",
    [
        {"where": {"arg": {"channel": ["trades", "auctions"]}, "live": True}},
        {"where": {"data[*].kind": 1}},
        {"where": {"$key": "key3"}},
    ],
)
def test_what_is_not_a_tick_is_passed_over_whatever_its_shape(settings):
    trade = {"arg": {"channel": "trades"}, "live": True, "data": [{"s": "a", "T": T, "p": "1", "kind": 1}]}
    others = [{"event": "pong", "data": "hello", "arg": 5}, "pong", {"arg": {"channel": "books"}, "data": [{"p": {}}]}]
    assert Reading(**TRADES, **settings).of(*others, trade, [], END_OF_REPLAY) == ([("a", T * 10**6, 1)], [])


def test_unless_passes_over_only_what_it_names():
    reading = Reading(stream="[0]", time="[1][1]", value="[1][3]", unless={"[1]": "hb"})
    ticks, letters = reading.of([17, "hb"], [17, [1, T, 0.5, 7.25]], [17, "oops"])
    assert (ticks, [letter.offset for letter in letters]) == ([("17", T * 10**6, 7.25)], [2])


def test_a_label_may_both_filter_and_name():
    reading = Reading(**TELEGRAF, where={"tags.cpu": "total"})
    ticks, letters = reading.of(metric({"cpu": "0"}, x=1), metric({"cpu": "total", "host": "h"}, x=2), metric({}, x=3))
    assert (ticks, letters) == ([("cpu.cpu=total,host=h.x", T * 10**6, 2)], [])


@pytest.mark.parametrize(
    ("bad", "detail"),
    [
        (b'{"s":"b","T":1}', "`data[*].p` is missing"),
        (b'{"s":"b","T":1,"p":"dear"}', "`data[*].p` is not a number"),
        (b'{"s":"b","T":1,"p":true}', "`data[*].p` is not a number"),
        (b'{"s":"b","T":1,"p":1e999}', "`data[*].p` cannot be read"),
        (b'{"s":"b","T":true,"p":1}', "`data[*].T` is neither an epoch time nor RFC 3339"),
        (b'{"s":"b","T":"nan","p":1}', "`data[*].T` is neither an epoch time nor RFC 3339"),
        (b'{"s":"b","T":null,"p":1}', "`data[*].T` is null"),
        (b'{"s":"b","T":1700000000000000,"p":1}', 'set ticks.time_unit to "us"'),
        (b'{"s":"","T":1,"p":1}', "`data[*].s` is empty"),
        (b'{"s":["b"],"T":1,"p":1}', "`data[*].s` cannot be read"),
        (b'{"s":"\xff","T":1,"p":1}', "`data[*].s` cannot be read"),
        (b'{"s":"%s","T":1,"p":1}' % (b"b" * 60), "limits.name_bytes is 50"),
        (b"7", "`data[*].s` is missing"),
    ],
)
def test_a_bad_tick_is_named_and_shown_and_spares_its_array(bad, detail):
    good = b'{"s":"a","T":%d,"p":"1"}' % T
    message = b'{"data":[%s,%s,%s]}' % (good, bad, good)
    ticks, letters = Reading({"name_bytes": 50}, **TRADES).of({"data": []}, message, b'[{"data":[]},%s]' % message)
    assert ticks == [("a", T * 10**6, 1)] * 4
    assert [(letter.offset, letter.payload) for letter in letters] == [
        (n, bad.decode(errors="replace")) for n in (1, 2)
    ]
    assert all(detail in letter.detail for letter in letters)


@pytest.mark.parametrize(
    ("settings", "message", "detail"),
    [
        (TRADES, {"trades": []}, "`data` is missing"),
        (TRADES, {"data": {"s": "a"}}, "`data` is not an array"),
        (TRADES | {"time": "at"}, {"data": [{"s": "a", "p": 1}] * 3}, "`at` is missing"),
        (TELEGRAF, metric({}) | {"fields": [1]}, "`fields` is not a map"),
        (TELEGRAF, metric({"a": {"b": 1}}, x=1), "`tags.*` is not a map of labels"),
        ({"stream": "{$field}", "value": ["a", "b"]}, {"ts": T}, "each of `a`, `b` is missing"),
        ({"time": "$timestamp"}, {"stream": "a", "value": 1}, "`$timestamp` is missing"),
    ],
)
def test_a_message_that_cannot_be_read_is_one_letter(settings, message, detail):
    ticks, [letter] = Reading(**settings).of(message)
    assert (ticks, letter.reason, letter.detail, json.loads(letter.payload)) == ([], "malformed", detail, message)


def test_hostile_messages_are_not_multiplied():
    reading = Reading({"message_bytes": 2_000_000}, stream="{name}.{$field}", value="fields.*")
    wide = {"name": "n" * 10**6, "ts": T, "fields": dict.fromkeys(map(str, range(50_000)), 1)}  # 50 GB of names
    deep = b'{"name":' + b"[" * 10**6
    ticks, letters = reading.of(wide, deep, b" " * 2_000_001, {"name": "a", "ts": T, "fields": {"x": 1}})
    assert ticks == [("a.x", T * 10**6, 1)]
    assert [letter.reason for letter in letters] == ["name-too-long"] * 2 + ["malformed", "too-large"]
    _, letters = Reading(stream="$key").of([{"ts": T, "value": 1}] * 50_000, key=lambda _: b"k" * 10**6)
    assert {letter.reason for letter in letters} == {"name-too-long"}
    _, letters = Reading().of([{}] * 5000)
    assert len(letters) == 1000
    assert "4,000 more" in letters[-1].detail


@pytest.mark.parametrize("item", [b"{}", b"[]", b"0", b'{"a":1}'])
@pytest.mark.parametrize(("settings", "around"), [({}, b"[%s]"), (TRADES, b'{"data":[%s]}')])
def test_a_message_of_millions_of_tiny_items_is_refused_undecoded(settings, around, item):
    message, reading = around % ((item + b",") * (15_000_000 // (len(item) + 1)) + item), Reading(**settings)
    tracemalloc.start()
    _, [letter] = reading.of(message)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (letter.reason, letter.detail) == (
        "too-large",
        "the message holds more than 1,677,721 items: send smaller batches",
    )
    assert peak < 1_000_000


def test_large_messages_behind_a_small_one_are_decoded_one_at_a_time(monkeypatch):
    reading, sizes, small = Reading(), [], b'{"stream":"a","ts":%d,"value":1}' % T
    decode = reading.parser.encoding.decode
    monkeypatch.setattr(reading.parser.encoding, "decode", lambda group: sizes.append(len(group)) or decode(group))
    assert len(reading.of(small, *[small + b" " * 2_000_000] * 4)[0]) == 5
    assert sizes == [1] * 5


def slowly(messages):
    """What `test_random_messages` should find."""
    ticks, refused = [], set()
    for offset, message in enumerate(messages):
        for whole in message if isinstance(message, list) else [message]:
            if whole.get("e") != "trade":
                continue
            if not isinstance(whole.get("data", 0), list | None):
                refused.add(offset)
                continue
            for item in whole["data"] or []:
                if item.get("test") is True:
                    continue
                at, values = item.get("T"), item.get("v", 0)
                if whole.get("venue") not in ("x", 4) or at not in (T, str(T + 1)) or not isinstance(values, dict):
                    refused.add(offset)
                    continue
                numbers = {key: float(value) for key, value in values.items() if repr(value) in ("0", "1.5", "'2'")}
                ticks += [(f"{whole['venue']}.{key}.key{offset}", int(at) * 10**6, v) for key, v in numbers.items()]
    return ticks, refused


@pytest.mark.parametrize("seed", range(20))
def test_random_messages(seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(parser, "_GROUP_BYTES", chance.choice([1, 1000, 10**6]))
    oddness = chance.choice([0, 0.01, 0.2])

    def record(**usual):
        fields = {
            key: chance.choice([..., True, "odd", 9.5]) if chance.random() < oddness else value
            for key, value in usual.items()
        }
        return {key: value for key, value in fields.items() if value is not ...}

    def item():
        values = {
            key: chance.choice([0, 1.5, "2", None, "up", False, [3]])
            for key in chance.sample("abc", chance.randrange(4))
        }
        return record(T=chance.choice([T, str(T + 1)]), test=chance.random() < 0.1, v=values)

    def whole():
        items = [item() for _ in range(chance.randrange(4))]
        return record(e=chance.choice(["trade", "trade", "ping"]), venue=chance.choice(["x", 4]), data=items)

    messages = [[whole(), whole()] if chance.random() < 0.1 else whole() for _ in range(100)]
    messages = json.loads(
        json.dumps(messages)
        .replace("9.5", "[[]]")
        .replace('"data": [[]]', '"data": null')
        .replace('"venue": true', '"venue": ""')
        .replace('"venue": "odd"', '"venue": null')
    )
    reading = Reading(
        stream="{venue}.{$field}.{$key}",
        time="data[*].T",
        value="data[*].v.*",
        where={"e": "trade"},
        unless={"data[*].test": True},
    )
    ticks, letters = reading.of(*messages)
    assert (ticks, {letter.offset for letter in letters}) == slowly(messages)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ('value = "fields.*"', r"add \{\$field\} to stream"),
        ('value = ["a", "b"]\nstream = "{s}.{field}"', r"add \{\$field\} to stream"),
        ('value = "a..b"', "not a path"),
        ('value = "a.*.b"', "not a path"),
        ('stream = "$keys"', "not a path"),
        ('stream = "{a}.{b"', "do not pair up"),
        ('time = "$key"', "cannot be used like this in time"),
        ('time = "value"', "used twice"),
        ('time = "data[*].T"', "not in the same array"),
        ('value = "value[*].p"\ntime = "value.t"', r"both as an object and with \[\*\]"),
        ('time = "$timestamp"\ntime_unit = "s"', "leave time_unit out"),
        ("value = []", "names no field"),
        ("where = {e = []}", "compare `e` with"),
        ('registry = "http://127.0.0.1"', "a registry is for"),
    ],
)
def test_a_config_that_cannot_work_is_refused(settings, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_config(f'step = "1s"\n{MONITOR}[ticks]\n{settings}')
