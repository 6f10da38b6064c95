"""Messages whose first bytes, or a header, name their schema in a registry.

No message is set aside for a failure of the registry, and its address and credentials appear in no error.
"""

import logging
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from io import BytesIO
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from confluent_kafka.schema_registry import RegisteredSchema, Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.serde import SchemaId

from comove.base.errors import InputError
from comove_services.config.ticks import TickFormat
from comove_services.decoding.encodings import FRAME_BYTES, VALUE_HEADER, Encoding, with_frame
from comove_services.decoding.scalars import Fault, Faults
from comove_services.decoding.stream_names import labels_text
from comove_services.protocol.stage import Batch, Unreachable

_SCHEMA_NOT_FOUND, _REFERENCE_NOT_FOUND = 40403, (40401, 40402)
# A node may not have heard yet of a schema that another has just registered. These are the pauses between tries.
_LAG_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.5, 2.0)
# So that junk cannot stall a pipeline, only this many ids are waited for in vain in this many seconds.
_MOST_UNKNOWN, _UNKNOWN_FOR = 4, 600.0
# The client would wait for ever. The Kafka loop does the patient retrying.
_DEFAULTS = {"timeout": 5, "max.retries": 1, "retries.wait.ms": 200}
_NUMERIC = ("timeout", "retries", "capacity", ".ms", ".sec")
_NOT_FRAMED = Fault("does not start with a zero byte and a schema id, and has none in a header")
_to_json = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode

for _library in ("httpx", "httpx2"):
    logging.getLogger(_library).setLevel(logging.WARNING)  # It logs each URL, with any password in it.


class _UnknownSchema(Exception):
    pass


@contextmanager
def _asking(by_id: bool) -> Iterator[None]:
    try:
        yield
    except SchemaRegistryError as error:
        status = error.http_status_code
        if by_id and error.error_code == _SCHEMA_NOT_FOUND:
            raise _UnknownSchema from None
        if not by_id and error.error_code in _REFERENCE_NOT_FOUND:
            raise Unreachable("the schema registry does not have a schema that another refers to") from None
        if status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
            raise Unreachable(f"the schema registry failed with HTTP {status}") from None
        suspect = "credentials" if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN) else "url"
        raise InputError(f"the schema registry answered HTTP {status}: check its {suspect} in ticks.registry") from None
    except Exception as error:
        raise Unreachable(f"cannot reach the schema registry: {type(error).__name__}") from None


class _Client(SchemaRegistryClient):
    """Tells the registry's failures from a message's."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self._given_up: dict[int | UUID, float] = {}

    def find(self, name: int | UUID, form: str | None) -> Schema | None:
        # A registry's ids are signed, and it answers a larger one as it would a wrong address.
        if isinstance(name, int) and name >= 1 << 31:
            return None
        now = time.monotonic()
        self._given_up = {other: at for other, at in self._given_up.items() if now < at + _UNKNOWN_FOR}
        is_patient = name not in self._given_up and len(self._given_up) < _MOST_UNKNOWN
        for pause in (0, *_LAG_PAUSES) if is_patient else (0,):
            time.sleep(pause)
            with suppress(_UnknownSchema), _asking(by_id=True):
                return (
                    self.get_schema(name, fmt=form)
                    if isinstance(name, int)
                    else self.get_schema_by_guid(str(name), form)
                )
        if is_patient:
            self._given_up[name] = now
        return None

    def get_version(self, *arguments: Any, **options: Any) -> RegisteredSchema:
        with _asking(by_id=False):
            return super().get_version(*arguments, **options)


def _connect(form: TickFormat) -> _Client:
    settings = _DEFAULTS | form.registry_settings()
    if "url" not in settings:
        raise InputError(f"reading {form.encoding} needs a schema registry: set ticks.registry or COMOVE_REGISTRY_URL")
    if not all(url.strip().startswith(("http://", "https://")) for url in str(settings["url"]).split(",")):
        raise InputError("the schema registry's url must start with http:// or https://")
    for key in settings:
        if key.endswith(_NUMERIC):
            try:
                settings[key] = msgspec.convert(settings[key], float, strict=False)
            except ValueError:
                raise InputError(f"the schema registry setting {key!r} must be a number") from None
    try:
        return _Client(settings)
    except Exception as error:
        # These name settings. Others, such as a URL parser's, may quote a value.
        harmless = isinstance(error, OSError) or str(error).startswith(("Unrecognized", "Missing", "basic.", "ssl."))
        cause = error if harmless else type(error).__name__
        raise InputError(f"a schema registry setting is wrong: {cause}") from None


class Reader(NamedTuple):
    """Of one schema's payloads. `records` has at least what the mapping reads, and `whole` is plain dicts and lists."""

    records: Callable[[list[bytes]], list[Any]]
    whole: Callable[[bytes], Any]


class Registered(Encoding):
    """`schema_type` is the registry's name for the encoding, and `schema_format` the form to ask for its schemas in."""

    schema_type: str
    schema_format: str | None = None

    def __init__(self, form: TickFormat) -> None:
        self.client = _connect(form)
        self._readers: dict[bytes, Reader] = {}
        # Forgotten with each group of messages, because the id may have been registered since.
        self._unusable: dict[bytes, Fault] = {}

    @abstractmethod
    def reader(self, schema: Schema, place: list[int]) -> Reader:
        """`place` is that of a Protobuf message's type in its file."""

    def framed(self, batch: Batch) -> Batch:
        found = list(map(batch.headers, range(len(batch.values))))
        if not any(found):
            return batch
        return batch._replace(values=list(map(with_frame, batch.values, found, repeat(VALUE_HEADER))))

    def decode(self, messages: Sequence[bytes]) -> tuple[list[Any], Faults]:
        self._unusable.clear()
        frame = self._frame(messages[0])
        if frame in self._readers and all(map(bytes.startswith, messages, repeat(frame))):
            with suppress(Exception):
                return self._readers[frame].records(list(map(itemgetter(slice(len(frame), None)), messages))), {}
        groups, nodes = defaultdict(list), list[Any](messages)
        for index, message in enumerate(messages):
            groups[self._frame(message)].append(index)
        for frame, indices in groups.items():
            for index, node in zip(indices, self._records(frame, [messages[at] for at in indices]), strict=True):
                nodes[index] = node
        return nodes, {index: node for index, node in enumerate(nodes) if type(node) is Fault}

    def _records(self, frame: bytes, messages: list[bytes]) -> list[Any]:
        if isinstance(reader := self._reader(frame), Fault):
            return [reader] * len(messages)
        try:
            return reader.records([message[len(frame) :] for message in messages])
        except Exception as error:  # Corrupt bytes raise anything from EOFError to OverflowError.
            if len(messages) == 1:
                return [_unfit(frame, error)]
        return [self._records(frame, [message])[0] for message in messages]

    def key(self, key: bytes) -> Any:
        if key[:1] not in FRAME_BYTES:
            return super().key(key)
        return labels_text(found) if type(found := self._whole(key)) is dict else found

    def as_json(self, message: bytes) -> bytes:
        with suppress(ValueError, TypeError, RecursionError):
            return message if type(record := self._whole(message)) is Fault else _to_json(record)
        return message

    def _whole(self, message: bytes) -> Any:
        if isinstance(reader := self._reader(frame := self._frame(message)), Fault):
            return reader
        try:
            return reader.whole(message[len(frame) :])
        except Exception as error:
            return _unfit(frame, error)

    def _frame(self, message: bytes) -> bytes:
        """What comes before the payload. In Protobuf the id is followed by a place: a zero byte for the first."""
        end = FRAME_BYTES.get(message[:1], 0)
        if self.schema_type == "PROTOBUF" and message[end : end + 1] == b"\0":
            return message[: end + 1]
        if self.schema_type == "PROTOBUF":
            with suppress(Exception):  # Which is met again, and reported, in looking for a reader.
                end = SchemaId(self.schema_type).from_bytes(BytesIO(message)).tell()
        return message[:end]

    def _reader(self, frame: bytes) -> Reader | Fault:
        if known := self._readers.get(frame) or self._unusable.get(named := frame[: FRAME_BYTES.get(frame[:1], 0)]):
            return known
        if isinstance(schema := self._schema(named), Fault):
            self._unusable[named] = schema
            return schema
        try:
            (place := SchemaId(self.schema_type)).from_bytes(BytesIO(frame))
            return self._readers.setdefault(frame, self.reader(schema, place.message_indexes or [0]))
        except InputError:
            raise
        except Exception as error:
            return _unfit(frame, error)

    def _schema(self, frame: bytes) -> Schema | Fault:
        if len(frame) != FRAME_BYTES.get(frame[:1]):
            return _NOT_FRAMED
        if (schema := self.client.find(name := _id_in(frame), self.schema_format)) is None:
            return Fault(f"has schema id {name}, which the registry does not know")
        if (found := schema.schema_type or "AVRO") != self.schema_type:
            return Fault(f"has schema id {name}, which is {found}: check ticks.encoding")
        return schema


def _id_in(frame: bytes) -> int | UUID:
    name = frame[1 : FRAME_BYTES[frame[:1]]]
    return UUID(bytes=name) if frame[0] else int.from_bytes(name)


def _unfit(frame: bytes, error: Exception) -> Fault:
    return Fault(f"does not fit schema {_id_in(frame)}: {str(error) or type(error).__name__}")
