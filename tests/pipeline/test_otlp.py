"""OpenTelemetry metrics, built on the official message classes, in both of their encodings."""

import json
import math

import pytest
from google.protobuf import json_format
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from comove import InputError
from comove_services.config.ticks import TickFormat
from comove_services.decoding import otlp
from comove_services.protocol.messages import END_OF_REPLAY
from tests.pipeline.feeds import Reading

NOW = 1_700_000_000_123_456_789
both = pytest.mark.parametrize("encoding", ["otlp", "otlp-json"])


def attributes(labels):
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue", dict: "arrayValue"}
    return [{"key": key, "value": {kinds[type(value)]: value}} for key, value in labels.items()]


def point(labels=None, time=NOW, **fields):
    return {"attributes": attributes(labels or {}), "timeUnixNano": time, **fields}


def metric(name, kind, *points, **fields):
    return {"name": name, kind: {"dataPoints": list(points), **fields}}


def request(encoding, *metrics, resource=None, scope=None):
    scopes = [{"scope": scope or {}, "metrics": list(metrics)}]
    fields = {"resourceMetrics": [{"resource": {"attributes": attributes(resource or {})}, "scopeMetrics": scopes}]}
    message = json_format.ParseDict(fields, MetricsData())
    if encoding == "otlp":
        return message.SerializeToString()
    return json_format.MessageToJson(message, use_integers_for_enums=True).encode()


def values(encoding, *metrics, **origin):
    ticks, letters = Reading(encoding=encoding).of(request(encoding, *metrics, **origin))
    assert not letters
    assert {time for _, time, _ in ticks} <= {NOW}
    return {name: value for name, _, value in ticks}


@both
def test_each_kind_of_metric(encoding):
    counter = {"isMonotonic": True, "aggregationTemporality": 2}
    assert values(
        encoding,
        metric("cpu", "gauge", point({"core": 1, "busy": True}, asDouble=0.5), point({"core": 2}, asDouble=0)),
        metric("requests", "sum", point(asInt=2**40), **counter),
        metric("errors_total", "sum", point(asInt=0), **counter),
        metric("queue", "sum", point(asInt=-3), aggregationTemporality=2),
        metric("sent", "sum", point(asInt=4), isMonotonic=True, aggregationTemporality=1),
        metric("wait", "histogram", point({"op": "a"}, count=3, sum=0, bucketCounts=[3]), point({"op": "b"}, count=1)),
        metric("size", "exponentialHistogram", point(count=2, sum=7.5)),
        metric("gc", "summary", point()),
        {"name": "empty"},
    ) == {
        "cpu{busy=true,core=1}": 0.5,
        "cpu{core=2}": 0,
        "requests_total": 2**40,
        "errors_total": 0,
        "queue": -3,
        "sent": 4,
        "wait_count{op=a}": 3,
        "wait_sum{op=a}": 0,
        "wait_count{op=b}": 1,
        "size_count": 2,
        "size_sum": 7.5,
        "gc_count": 0,
        "gc_sum": 0,
    }


@both
def test_a_point_without_a_value_is_no_tick(encoding):
    points = point(), point(asDouble=1, flags=1), point(asDouble="NaN"), point({"a": "b"}, asDouble="-Infinity")
    assert values(encoding, metric("m", "gauge", *points)) == {"m{a=b}": -math.inf}


@both
def test_a_resource_tells_its_streams_apart(encoding):
    resource = {"service.name": "api", "host.name": "a,b", "telemetry.sdk.version": "1.2", "zone": "x"}
    resource["ports"] = {"values": [{"intValue": 1}, {"stringValue": "b"}]}
    found = values(encoding, metric("m", "gauge", point({"zone": "y"}, asInt=1)), resource=resource)
    assert list(found) == [r'm{host.name=a\,b,ports=[1\,"b"],service.name=api,zone=y}']


@both
def test_a_scraped_metric_has_the_labels_of_prometheus(encoding):
    resource = {"service.name": "node", "service.instance.id": "a:9100", "server.port": "9100", "url.scheme": "http"}
    up = metric("up", "gauge", point(asInt=1))
    scraper = {"name": "github.com/open-telemetry/opentelemetry-collector-contrib/receiver/prometheusreceiver"}
    assert list(values(encoding, up, resource=resource, scope=scraper)) == ["up{instance=a:9100,job=node}"]
    own = values(encoding, up, resource=resource, scope={"name": "lib"})
    assert list(own) == ["up{instance=a:9100,job=node,otel_scope_name=lib}"]


@both
def test_what_cannot_be_read_is_set_aside_alone(encoding, monkeypatch):
    monkeypatch.setattr(otlp, "_MOST_POINTS", 2)
    other = "otlp" if encoding == "otlp-json" else "otlp-json"
    gauge = metric("m", "gauge", point(asInt=1), point({"a": "b"}, time=0, asInt=2))
    sent = request(other, gauge), request(encoding, gauge), request(encoding, gauge, gauge), END_OF_REPLAY
    ticks, letters = Reading(encoding=encoding).of(*sent)
    assert ticks == [("m", NOW, 1)]
    assert [(letter.offset, letter.reason) for letter in letters] == [
        (0, "malformed"),
        (1, "malformed"),
        (2, "too-large"),
    ]
    assert f'set ticks.encoding = "{other}"' in letters[0].detail
    assert json.loads(letters[1].payload)["resourceMetrics"]


def test_a_mapping_is_refused():
    with pytest.raises(InputError, match="OTLP names its own streams, times and values: leave stream out"):
        TickFormat(encoding="otlp", stream="name")
