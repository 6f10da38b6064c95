"""Protobuf messages, with their classes built from the registry's schemas."""

import base64
import io
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from importlib import import_module
from typing import Any

from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

from comove.base.errors import InputError
from comove.tables.steps import SECOND
from comove_services.config.paths import Mark
from comove_services.config.ticks import TickFormat
from comove_services.decoding.field_tree import FieldTree
from comove_services.decoding.scalars import Instant
from comove_services.decoding.schema_registry import HEADER_BYTES, Registered

Convert = Callable[[Any], Any]

_SERIALIZED = "serialized"
# Files that the libraries hold as modules, and that need not be registered.
_LIBRARY_FILE = re.compile(r"(google/(?:protobuf|type|api|rpc)/\w+)\.proto")
_WELL_KNOWN: dict[str, Convert] = {
    "google.protobuf.Timestamp": lambda time: Instant(time.seconds * SECOND + time.nanos),
    "google.type.Money": lambda money: money.units + Decimal(money.nanos).scaleb(-9),
    "google.type.Decimal": lambda number: number.value or 0.0,
    "confluent.type.Decimal": lambda number: float(f"{int.from_bytes(number.value, signed=True)}e{-number.scale}"),
}


class Protobuf(Registered):
    schema_type = "PROTOBUF"

    def __init__(self, form: TickFormat, tree: FieldTree) -> None:
        super().__init__(form)
        self._tree = tree
        self._files: dict[bytes, Any] = {}
        self._readers: dict[bytes, tuple[Convert, Convert]] = {}

    def schema(self, message: bytes) -> Schema:
        return self.client.get_schema(int.from_bytes(message[1:HEADER_BYTES]), fmt=_SERIALIZED)

    def record(self, message: bytes) -> Any:
        deserialize, convert = self._reader(message)
        return convert(deserialize(message))

    def whole_record(self, message: bytes) -> Any:
        return json_format.MessageToDict(
            self._reader(message)[0](message),
            always_print_fields_with_no_presence=True,
            preserving_proto_field_name=True,
        )

    def _reader(self, message: bytes) -> tuple[Convert, Convert]:
        """After the id comes the place of the message's type in its file: a zero byte for the first."""
        if reader := self._readers.get(message[: HEADER_BYTES + 1]):
            return reader
        place = SchemaId(self.schema_type)
        header = message[: place.from_bytes(io.BytesIO(message)).tell()]
        if header not in self._readers:
            if (key := header[:HEADER_BYTES]) not in self._files:
                self._files[key] = self._load("schema.proto", self.schema(message), descriptor_pool.DescriptorPool())
            first, *nested = place.message_indexes or [0]
            file = self._files[key]
            kind = file.message_types_by_name[
                FileDescriptorProto.FromString(file.serialized_pb).message_type[first].name
            ]
            for index in nested:
                kind = kind.nested_types[index]
            # Given the client, the deserializer would search the schema for this class again for every message.
            deserialize = ProtobufDeserializer(message_factory.GetMessageClass(kind))
            self._readers[header] = deserialize, _message_converter(kind, self._tree)
        return self._readers[header]

    def _load(self, name: str, schema: Schema | None, pool: Any) -> Any:
        """Add a file and its imports to `pool`. One without a schema is well known, and comes with the libraries."""
        try:
            return pool.FindFileByName(name)
        except KeyError:
            file = _registered_file(name, schema) if schema else _library_file(name)
        references = {reference.name: reference for reference in (schema and schema.references) or []}
        for imported in file.dependency:
            found = references.get(imported)
            version = found and self.client.get_version(found.subject, found.version, True, _SERIALIZED)
            self._load(imported, version.schema if version else None, pool)
        return pool.AddSerializedFile(file.SerializeToString())


def _library_file(name: str) -> FileDescriptorProto:
    """Empty if it is unknown. That does for a file of options, and a type that is lacking is named in a dead letter."""
    if found := _LIBRARY_FILE.fullmatch(name):
        with suppress(ImportError):
            import_module(found[1].replace("/", ".") + "_pb2")
    try:
        return FileDescriptorProto.FromString(descriptor_pool.Default().FindFileByName(name).serialized_pb)
    except KeyError:
        return FileDescriptorProto(name=name)


def _registered_file(name: str, schema: Schema) -> FileDescriptorProto:
    try:
        file = FileDescriptorProto.FromString(base64.b64decode(schema.schema_str or "", validate=True))
    except (ValueError, DecodeError):
        raise InputError("the schema registry must serve Protobuf schemas with format=serialized") from None
    file.name = name
    return file


def _message_converter(kind: Any, tree: FieldTree) -> Convert:
    """A message -> a dict of the fields that `tree` reads. A zero is a value, and only an unset optional is null."""
    if not tree.children and kind.full_name in _WELL_KNOWN:
        return _WELL_KNOWN[kind.full_name]
    if not tree.children and kind.file.name == "google/protobuf/wrappers.proto":
        return lambda wrapper: wrapper.value
    fields = [
        (field.name, field.has_presence, _field_converter(field, inner))
        for field in kind.fields
        if (inner := tree.children.get(field.name) or tree.children.get(Mark.ALL))
    ]
    return lambda message: {
        name: None if optional and not message.HasField(name) else convert(getattr(message, name))
        for name, optional, convert in fields
    }


def _field_converter(field: Any, tree: FieldTree) -> Convert:
    if not field.is_repeated:
        return _item_converter(field, tree)
    is_map = field.message_type and field.message_type.GetOptions().map_entry
    item = field.message_type.fields_by_name["value"] if is_map else field
    convert = _item_converter(item, _merged(list(tree.children.values())))
    if is_map:
        return lambda entries: {str(key): convert(value) for key, value in entries.items()}
    return lambda items: list(map(convert, items))


def _merged(trees: list[FieldTree]) -> FieldTree:
    """All that is read of any of a collection's items."""
    merged = FieldTree()
    for step in {step for tree in trees for step in tree.children}:
        merged.children[step] = _merged([tree.children[step] for tree in trees if step in tree.children])
    return merged


def _item_converter(field: Any, tree: FieldTree) -> Convert:
    if field.message_type:
        return _message_converter(field.message_type, tree)
    if field.enum_type:
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number, number)
    return lambda value: value
