"""Avro records, each read with the schema that it was written with."""

from typing import Any

from confluent_kafka.schema_registry.avro import AvroDeserializer

from comove_services.normalizer.registry import Registered
from comove_services.runtime.tick_format import TickFormat


class Avro(Registered):
    schema_type = "AVRO"

    def __init__(self, form: TickFormat) -> None:
        super().__init__(form)
        self._deserialize = AvroDeserializer(self.client)

    def record(self, message: bytes) -> Any:
        return self._deserialize(message)
