"""Avro records, each read with the schema that it was written with."""

import json
from collections.abc import Callable
from io import BytesIO
from itertools import repeat
from operator import itemgetter
from typing import Any

import fastavro
from confluent_kafka.schema_registry import Schema
from fastavro.read import LOGICAL_READERS
from fastavro.repository import AbstractSchemaRepository, SchemaRepositoryError
from fastavro.schema import load_schema

from comove_services.config.ticks import TickFormat
from comove_services.decoding.scalars import Instant
from comove_services.decoding.schema_registry import Reader, Registered

# Making a datetime takes as long as reading the rest of a record, so ticks have these types under other names.
_INSTANTS = {f"{local}timestamp-{unit}": f"comove-{unit}" for local in ("", "local-") for unit in ("millis", "micros")}
LOGICAL_READERS["long-comove-millis"] = lambda count, *_: Instant(count * 10**6)
LOGICAL_READERS["long-comove-micros"] = lambda count, *_: Instant(count * 10**3)


class _Schemas(AbstractSchemaRepository):
    def __init__(self, texts: dict[str, str], renamed: dict[str, str]) -> None:
        self._texts, self._renamed = texts, renamed

    def load(self, name: str) -> Any:
        if name not in self._texts:
            raise SchemaRepositoryError(f"it lacks the type {name}")
        return json.loads(self._texts[name], object_hook=self._rename)

    def _rename(self, part: dict[str, Any]) -> Any:
        if part.get("type") != "long" or (other := self._renamed.get(str(part.get("logicalType")))) is None:
            return part
        if not other and "name" not in part:
            return "long"
        return part | {"logicalType": other}


class Avro(Registered):
    schema_type = "AVRO"

    def __init__(self, form: TickFormat) -> None:
        super().__init__(form)
        # In the config's own unit, a time is best left a number, unless `*` would then take it for a value.
        own = "" if form.mapping.takes_map else {"ms": "comove-millis", "us": "comove-micros"}.get(form.time_unit)
        self._renamed = {kind: "" if other == own else other for kind, other in _INSTANTS.items()}

    def reader(self, schema: Schema, place: list[int]) -> Reader:
        texts = {"": schema.schema_str or ""} | self._referred(schema)
        fast, whole = (_read_with(load_schema("", repo=_Schemas(texts, renamed))) for renamed in (self._renamed, {}))
        return Reader(fast, lambda payload: whole([payload])[0])

    def _referred(self, schema: Schema) -> dict[str, str]:
        texts: dict[str, str] = {}
        for reference in schema.references or ():
            found = self.client.get_version(reference.subject, reference.version, True).schema
            text = texts[reference.name or ""] = found.schema_str or ""
            if isinstance(named := json.loads(text), dict) and "namespace" in named:
                texts[f"{named['namespace']}.{named.get('name')}"] = text
            texts |= self._referred(found)
        return texts


def _read_with(schema: Any) -> Callable[[list[bytes]], list[Any]]:
    if isinstance(schema, dict) and schema["type"] == "record":
        return lambda payloads: list(map(fastavro.schemaless_reader, map(BytesIO, payloads), repeat(schema)))
    # fastavro would parse any other schema again for each message.
    read = _read_with(
        fastavro.parse_schema({"type": "record", "name": "comove.Whole", "fields": [{"name": "all", "type": schema}]})
    )
    return lambda payloads: list(map(itemgetter("all"), read(payloads)))
