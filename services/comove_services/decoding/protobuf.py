"""Protobuf messages, with their classes built from the registry's schemas."""

import base64
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from importlib import import_module
from operator import attrgetter
from typing import Any

import msgspec
from confluent_kafka.schema_registry import Schema
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

from comove.base.errors import InputError
from comove.base.units import SECOND
from comove_services.config.paths import Mark
from comove_services.config.ticks import TickFormat
from comove_services.decoding.field_tree import FieldTree
from comove_services.decoding.scalars import Instant
from comove_services.decoding.schema_registry import Reader, Registered

Convert = Callable[[list[Any]], list[Any]]

_SERIALIZED = "serialized"
# Files that the libraries hold as modules, and that need not be registered.
_LIBRARY_FILE = re.compile(r"(google/(?:protobuf|type|api|rpc)/\w+)\.proto")
# By the name of the type, or of its file.
_NUMBERS: dict[str, Callable[[Any], Any]] = {
    "google/protobuf/wrappers.proto": attrgetter("value"),
    "google.type.Money": lambda money: money.units + Decimal(money.nanos).scaleb(-9),
    "google.type.Decimal": lambda number: number.value or 0.0,
    "confluent.type.Decimal": lambda number: float(f"{int.from_bytes(number.value, signed=True)}e{-number.scale}"),
}


class Protobuf(Registered):
    schema_type, schema_format = "PROTOBUF", _SERIALIZED

    def __init__(self, form: TickFormat, tree: FieldTree) -> None:
        super().__init__(form)
        self._tree = tree
        self._files: dict[Schema, Any] = {}

    def reader(self, schema: Schema, place: list[int]) -> Reader:
        if schema not in self._files:
            self._files[schema] = self._load("schema.proto", schema, descriptor_pool.DescriptorPool())
        file = self._files[schema]
        kind = file.message_types_by_name[
            FileDescriptorProto.FromString(file.serialized_pb).message_type[place[0]].name
        ]
        for index in place[1:]:
            kind = kind.nested_types[index]
        parse, convert = message_factory.GetMessageClass(kind).FromString, _message_converter(kind, self._tree)
        parse_all = _batch_parser(kind)
        spelling: dict[str, Any] = {"always_print_fields_with_no_presence": True, "preserving_proto_field_name": True}
        return Reader(
            lambda payloads: convert(parse_all(payloads)),
            lambda payload: json_format.MessageToDict(parse(payload), **spelling),
        )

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


def _batch_parser(kind: Any) -> Convert:
    """Payloads -> messages, parsed as one repeated field so that they share their memory."""
    pool, name = kind.file.pool, "Many_" + kind.full_name.replace(".", "_")
    file = FileDescriptorProto(name=f"comove/{name}.proto", package="comove.batches", dependency=[kind.file.name])
    items: dict[str, Any] = {"name": "items", "number": 1, "label": "LABEL_REPEATED"}
    file.message_type.add(name=name).field.add(**items, type="TYPE_MESSAGE", type_name=f".{kind.full_name}")
    file.message_type.add(name=f"Raw{name}").field.add(**items, type="TYPE_BYTES")
    kinds = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
    many, raw = (message_factory.GetMessageClass(kinds[each]) for each in (name, f"Raw{name}"))
    # A repeated field of bytes is written just as one of messages is.
    return lambda payloads: many.FromString(raw(items=payloads).SerializeToString()).items[:]  # type: ignore[attr-defined, call-arg]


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
    """Messages -> nodes with the fields that `tree` reads. A zero is a value, and only an unset optional is null."""
    if not tree.children and kind.full_name == "google.protobuf.Timestamp":
        return lambda times: [Instant(time.seconds * SECOND + time.nanos) for time in times]
    if not tree.children and (number := _NUMBERS.get(kind.full_name) or _NUMBERS.get(kind.file.name)):
        return lambda messages: list(map(number, messages))
    fields = {
        field.name: _field_converter(field, inner)
        for field in kind.fields
        if (inner := tree.children.get(field.name) or tree.children.get(Mark.ALL))
    }
    if not fields:
        return lambda messages: [{} for _ in messages]
    node: Callable[..., Any] = lambda *values: dict(zip(fields, values, strict=True))  # noqa: E731
    if Mark.ALL not in tree.children and not isinstance(tree, _Merged):  # Far faster to make, and to take from.
        node = msgspec.defstruct("Part", [tree.children[name].attribute for name in fields], gc=False)
    return lambda messages: list(map(node, *(convert(messages) for convert in fields.values())))


def _field_converter(field: Any, tree: FieldTree) -> Convert:
    """Messages -> what each has in this field."""
    take, name = attrgetter(field.name), field.name
    is_map = field.is_repeated and field.message_type and field.message_type.GetOptions().map_entry
    item = field.message_type.fields_by_name["value"] if is_map else field
    convert = _item_converter(item, _merged(list(tree.children.values())) if field.is_repeated else tree)

    def single(messages: list[Any]) -> list[Any]:
        values = convert(list(map(take, messages)))
        if not field.has_presence or all(are_set := [message.HasField(name) for message in messages]):
            return values
        return [value if is_set else None for value, is_set in zip(values, are_set, strict=True)]

    def repeated(messages: list[Any]) -> list[Any]:
        if not is_map:
            return [convert(list(items)) for items in map(take, messages)]
        maps = (dict(entries) for entries in map(take, messages))
        return [dict(zip(map(str, entries), convert(list(entries.values())), strict=True)) for entries in maps]

    return repeated if field.is_repeated else single


class _Merged(FieldTree):
    """All that is read of any of a collection's items."""


def _merged(trees: list[FieldTree]) -> FieldTree:
    if len(trees) == 1:
        return trees[0]
    merged = _Merged()
    for step in {step for tree in trees for step in tree.children}:
        merged.children[step] = _merged([tree.children[step] for tree in trees if step in tree.children])
    return merged


def _item_converter(field: Any, tree: FieldTree) -> Convert:
    if field.message_type:
        return _message_converter(field.message_type, tree)
    if field.enum_type:
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda numbers: list(map(names.get, numbers, numbers))
    return lambda values: values
