"""Avro records, each read with the schema that it was written with."""

from typing import Any

from confluent_kafka.schema_registry.avro import AvroDeserializer

from comove_services.config.ticks import TickFormat
from comove_services.decoding.schema_registry import Registered


class Avro(Registered):
    schema_type = "AVRO"

    def __init__(self, form: TickFormat) -> None:
        super().__init__(form)
        self._deserialize = AvroDeserializer(self.client)

    def record(self, message: bytes) -> Any:
        return self._deserialize(message)
