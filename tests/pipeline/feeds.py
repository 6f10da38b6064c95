"""The same ticks as other people's systems would send them.

A feed has the `[[ticks]]` settings that read it, and turns a step's values, by `(host, field)`, into messages.
Every feed's streams are named `<prefix>.<host>.<field>`, apart from Telegraf's label.
"""

import json
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from comove_services.config.pipeline import parse_config
from comove_services.config.sections import Limits
from comove_services.config.ticks import TickFormat
from comove_services.decoding.parser import Parser
from comove_services.decoding.stream_names import NameIds
from comove_services.protocol.stage import Batch, Source
from tests.broker.registry import message_classes

AVRO_TRADE = {
    "type": "record",
    "name": "Trade",
    "fields": [
        {"name": "symbol", "type": "string"},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "price", "type": ["null", "double"]},
    ],
}
PROTOBUF_TRADE = """
name: "trade.proto" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type {
  name: "Trade"
  field {name: "symbol" number: 1 type: TYPE_STRING}
  field {name: "at" number: 2 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp"}
  field {name: "price" number: 3 type: TYPE_DOUBLE}
}
"""
EPOCH = datetime.fromtimestamp(0, UTC)
MONITOR = '[[correlation]]\nname = "m"\nwindow = 10\nthreshold = 0.9\ntransform = "none"\n'


class Reading:
    """A parser with ids of its own."""

    def __init__(self, limits=None, **settings):
        config = msgspec.structs.replace(parse_config(f'step = "1s"\n{MONITOR}'), limits=Limits(**limits or {}))
        self._names = NameIds(config.limits.name_bytes)
        self.parser = Parser("topic", TickFormat(**settings), config.limits, self._names.ids_of)

    def of(self, *messages, key=b"key%d".__mod__, stamp=-1, headers=lambda _: None):
        """The ticks, as name, nanoseconds and value, and the dead letters."""
        values = [message if isinstance(message, bytes) else _json(message) for message in messages]
        parsed = self.parser.parse(Batch(Source("ticks", 0), values, int, key, lambda _: stamp, headers))
        names = map(self._names.by_id.__getitem__, parsed.streams.tolist())
        return list(zip(names, parsed.times.tolist(), parsed.values.tolist(), strict=True)), parsed.refused


class Feed(NamedTuple):
    settings: dict[str, Any]
    messages: Any  # (milliseconds, {(host, field): value}) -> [(key, message)]


def _json(message):
    return json.dumps(message, separators=(",", ":")).encode()


def _metrics(milliseconds, values):
    return [
        {
            "fields": {field: value for (_, field), value in items},
            "name": "telegraf",
            "tags": {"host": host},
            "timestamp": milliseconds // 1000,
        }
        for host, items in groupby(values.items(), lambda item: item[0][0])
    ]


def _trade(symbol, milliseconds, value):
    times = {"E": milliseconds + 3, "T": milliseconds}
    return {"e": "trade", "s": symbol, "t": 12345, "p": repr(value), "q": "0.25", "m": True} | times


def feeds(registry):
    avro, protobuf = registry.avro(AVRO_TRADE), registry.protobuf(message_classes(PROTOBUF_TRADE)("Trade"))

    def each(spell):
        return lambda ms, values: [spell(f"{host}.{field}", ms, value) for (host, field), value in values.items()]

    trades = each(lambda name, ms, value: (None, _json(_trade(name, ms, value))))
    registered = {"time": "at", "value": "price", "registry": registry.url}
    return {
        "own": Feed(
            {}, each(lambda name, ms, value: (None, _json({"stream": f"own.{name}", "ts": ms, "value": value})))
        ),
        "telegraf": Feed(
            {"stream": "{name}.{tags.*}.{$field}", "time": "timestamp", "time_unit": "s", "value": "fields.*"},
            lambda ms, values: [(None, _json(metric)) for metric in _metrics(ms, values)],
        ),
        "batch": Feed(
            {
                "stream": "batch.{metrics[*].tags.host}.{$field}",
                "time": "metrics[*].timestamp",
                "time_unit": "s",
                "value": "metrics[*].fields.*",
            },
            lambda ms, values: [(None, _json({"metrics": _metrics(ms, values)}))],
        ),
        "exchange": Feed(
            {"stream": "exchange.{s}", "time": "T", "value": "p", "where": {"e": "trade"}},
            lambda ms, values: [*trades(ms, values), (None, _json({"e": "heartbeat", "T": "soon"}))],
        ),
        "keyed": Feed(
            {"stream": "keyed.{$key}", "time": "$timestamp", "value": "reading.value"},
            each(lambda name, _, value: (name.encode(), _json({"reading": {"value": value}}))),
        ),
        "avro": Feed(
            {"encoding": "avro", "stream": "avro.{symbol}", **registered},
            each(
                lambda name, ms, value: (
                    None,
                    avro({"symbol": name, "at": EPOCH + timedelta(milliseconds=ms), "price": value}),
                )
            ),
        ),
        "protobuf": Feed(
            {"encoding": "protobuf", "stream": "protobuf.{symbol}", **registered},
            each(
                lambda name, ms, value: (
                    None,
                    protobuf(
                        {"symbol": name, "at": {"seconds": ms // 1000, "nanos": ms % 1000 * 10**6}, "price": value}
                    ),
                )
            ),
        ),
    }
