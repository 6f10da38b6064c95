"""OpenTelemetry metrics, as the collector's Kafka exporter writes them -> a point for each stream and time."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from msgspec import Raw, Struct, field
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.metrics.v1 import metrics_pb2

from comove.base.labels import metric_name
from comove_services.decoding.encodings import Encoding
from comove_services.decoding.scalars import Fault, Faults

_KINDS = ("gauge", "sum", "histogram", "exponential_histogram", "summary")
_CUMULATIVE = (metrics_pb2.AGGREGATION_TEMPORALITY_CUMULATIVE, "AGGREGATION_TEMPORALITY_CUMULATIVE")
_NO_VALUE = metrics_pb2.DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK
_MOST_POINTS, _MOST_NAMES = 500_000, 1 << 20
_TOO_MANY = Fault(f"holds more than {_MOST_POINTS:,} points: send smaller batches", "too-large")

# Attributes, as they were written. They repeat, so they are decoded only the first time.
Written = bytes | tuple[bytes, ...]


class Otlp(Encoding):
    """In Protobuf. A message becomes `points`, each with comove's own keys."""

    _advice = 'cannot be read as OTLP metrics in Protobuf; if it is JSON, set ticks.encoding = "otlp-json"'

    def __init__(self) -> None:
        self._name = lru_cache(_MOST_NAMES)(self._new_name)

    def decode(self, messages: Sequence[bytes]) -> tuple[list[Any], Faults]:
        nodes = list(map(self._node, messages))
        return nodes, {index: node for index, node in enumerate(nodes) if type(node) is Fault}

    def as_json(self, message: bytes) -> bytes:
        try:
            return json_format.MessageToJson(self._request(message), indent=None).encode()
        except (DecodeError, ValueError):
            return message

    def _request(self, message: bytes) -> Any:
        return metrics_pb2.MetricsData.FromString(message)

    def _written(self, attributes: Any) -> Written:
        return tuple(map(KeyValue.SerializeToString, attributes))

    def _attributes(self, written: Any) -> Iterable[KeyValue]:
        return map(KeyValue.FromString, written)

    def _node(self, message: bytes) -> Any:
        points: list[Any] = []
        try:
            for resource in self._request(message).resource_metrics:
                source = self._written(resource.resource.attributes)
                for scope in resource.scope_metrics:
                    origin = source, scope.scope.name, scope.scope.version
                    for metric in scope.metrics:
                        if kind := metric.WhichOneof("data"):
                            if len(points) + len(getattr(metric, kind).data_points) > _MOST_POINTS:
                                return _TOO_MANY
                            points += self._points(metric.name, kind, getattr(metric, kind), origin)
        except (DecodeError, json_format.ParseError, ValueError, RecursionError) as error:
            return Fault(f"{self._advice} ({error})")
        return {"points": points}

    def _points(self, name: str, kind: str, data: Any, origin: tuple[Written, str, str]) -> Iterator[dict[str, Any]]:
        if kind == "sum" and data.is_monotonic and data.aggregation_temporality in _CUMULATIVE:
            name = name.removesuffix("_total") + "_total"
        for point in data.data_points:
            if point.flags & _NO_VALUE:
                continue
            labels, time = self._written(point.attributes), point.time_unix_nano or None
            if kind not in ("gauge", "sum"):
                yield {"stream": self._name(name + "_count", labels, origin), "ts": time, "value": point.count}
                if kind == "summary" or point.HasField("sum"):
                    yield {"stream": self._name(name + "_sum", labels, origin), "ts": time, "value": point.sum or 0}
            elif number := point.WhichOneof("value"):
                yield {"stream": self._name(name, labels, origin), "ts": time, "value": getattr(point, number)}

    def _new_name(self, name: str, labels: Written, origin: tuple[Written, str, str]) -> str:
        source, own = (_texts(self._attributes(written)) for written in (origin[0], labels))
        return metric_name(name, _source_labels(source, *origin[1:]) | own)


def _source_labels(resource: dict[str, str], scope: str, version: str) -> dict[str, str]:
    """What the collector scraped gets back the labels that it has in Prometheus."""
    if "prometheusreceiver" in scope:
        scope = version = ""
    elif "service.instance.id" not in resource or resource.keys().isdisjoint({"url.scheme", "http.scheme"}):
        # An upgrade of the library that sends a metric must not rename it.
        return {key: text for key, text in resource.items() if not key.startswith("telemetry.")}
    job = "/".join(filter(None, map(resource.get, ("service.namespace", "service.name"))))
    instance = resource.get("service.instance.id", "")
    return {"job": job, "instance": instance, "otel_scope_name": scope, "otel_scope_version": version}


def _texts(attributes: Iterable[KeyValue]) -> dict[str, str]:
    values = ((attribute.key, _plain(attribute.value)) for attribute in attributes)
    return {key: value if isinstance(value, str) else msgspec.json.encode(value).decode() for key, value in values}


def _plain(value: Any) -> Any:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return list(map(_plain, value.array_value.values))
        case "kvlist_value":
            return dict(sorted(_texts(value.kvlist_value.values).items()))
    return getattr(value, kind) if kind else ""


# Filling the message classes from JSON is done in Python, a field at a time. These stand in for them, and are as fast.
class _Part(Struct, rename="camel", gc=False):
    def HasField(self, name: str) -> bool:
        return getattr(self, name) is not None

    def WhichOneof(self, group: str) -> str | None:
        return next(filter(self.HasField, _KINDS if group == "data" else ("as_double", "as_int")), None)


class _Point(_Part):
    attributes: Raw = Raw(b"[]")
    time_unix_nano: int = 0
    as_double: float | None = None
    as_int: int | None = None
    count: int = 0
    sum: float | None = None
    flags: int = 0


class _Data(_Part):
    data_points: list[_Point] = []
    aggregation_temporality: int | str = 0
    is_monotonic: bool = False


class _Metric(_Part):
    name: str = ""
    gauge: _Data | None = None
    sum: _Data | None = None
    histogram: _Data | None = None
    exponential_histogram: _Data | None = None
    summary: _Data | None = None


class _Source(_Part):
    name: str = ""
    version: str = ""
    attributes: Raw = Raw(b"[]")


class _Scope(_Part):
    scope: _Source = field(default_factory=_Source)
    metrics: list[_Metric] = []


class _Resource(_Part):
    resource: _Source = field(default_factory=_Source)
    scope_metrics: list[_Scope] = []


class _Request(_Part):
    resource_metrics: list[_Resource]


class OtlpJson(Otlp):
    _advice = 'cannot be read as OTLP metrics in JSON; if it is Protobuf, set ticks.encoding = "otlp"'
    _decoder = msgspec.json.Decoder(_Request, strict=False)

    def as_json(self, message: bytes) -> bytes:
        return message

    def _request(self, message: bytes) -> Any:
        return self._decoder.decode(message)

    def _written(self, attributes: Any) -> Written:
        return bytes(attributes)

    def _attributes(self, written: Any) -> Iterable[KeyValue]:
        listed = msgspec.json.decode(written, type=list[dict[str, Any]] | None) or []
        return (json_format.ParseDict(each, KeyValue(), ignore_unknown_fields=True) for each in listed)
