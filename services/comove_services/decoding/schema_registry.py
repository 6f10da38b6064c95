"""Messages whose first five bytes name their schema in a registry.

No message is set aside for a failure of the registry, and its address and credentials appear in no error.
"""

import logging
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any

import msgspec
from confluent_kafka.schema_registry import RegisteredSchema, Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from comove.base.errors import InputError
from comove_services.config.ticks import TickFormat
from comove_services.decoding.encodings import Encoding
from comove_services.decoding.scalars import Fault, Faults
from comove_services.decoding.stream_names import labels_text
from comove_services.protocol.stage import Unreachable

HEADER_BYTES = 5
_SCHEMA_NOT_FOUND, _REFERENCE_NOT_FOUND = 40403, (40401, 40402)
# A node may not have heard yet of a schema that another has just registered. These are the pauses between tries.
_LAG_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.5, 2.0)
# So that junk cannot stall a pipeline, only this many ids are waited for in vain in this many seconds.
_MOST_UNKNOWN, _UNKNOWN_FOR = 4, 600.0
# The client would wait for ever. The Kafka loop does the patient retrying.
_DEFAULTS = {"timeout": 5, "max.retries": 1, "retries.wait.ms": 200}
_NUMERIC = ("timeout", "retries", "capacity", ".ms", ".sec")
_NOT_FRAMED = Fault("does not start with a zero byte and a schema id, as a registry's serializers write them")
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
    """The deserializers call it too, so this is the one place that can tell its failures from a message's."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self._given_up: dict[int, float] = {}

    def get_schema(self, schema_id: int, *arguments: Any, **options: Any) -> Schema:
        try:
            with _asking(by_id=True):
                return super().get_schema(schema_id, *arguments, **options)
        except _UnknownSchema:
            now = time.monotonic()
            self._given_up = {number: at for number, at in self._given_up.items() if now < at + _UNKNOWN_FOR}
            if schema_id in self._given_up or len(self._given_up) >= _MOST_UNKNOWN:
                raise
        for pause in _LAG_PAUSES:
            time.sleep(pause)
            with suppress(_UnknownSchema), _asking(by_id=True):
                return super().get_schema(schema_id, *arguments, **options)
        self._given_up[schema_id] = now
        raise _UnknownSchema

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


class Registered(Encoding):
    """`schema_type` is the registry's name for the encoding."""

    schema_type: str

    def __init__(self, form: TickFormat) -> None:
        self.client = _connect(form)
        self._checked: set[bytes] = set()
        # Forgotten with each group of messages, because the id may have been registered since.
        self._unusable: dict[bytes, Fault] = {}

    @abstractmethod
    def record(self, message: bytes) -> Any:
        """As dicts and lists, with at least what the mapping reads."""

    def whole_record(self, message: bytes) -> Any:
        return self.record(message)

    def schema(self, message: bytes) -> Schema:
        return self.client.get_schema(int.from_bytes(message[1:HEADER_BYTES]))

    def decode(self, messages: Sequence[bytes]) -> tuple[list[Any], Faults]:
        self._unusable.clear()
        nodes = [self._read(message, self.record) for message in messages]
        return nodes, {index: node for index, node in enumerate(nodes) if type(node) is Fault}

    def keys(self, keys: list[bytes | None]) -> list[Any]:
        framed: dict[bytes | None, Any] = {
            key: self._read(key, self.whole_record) for key in set(keys) if key and key.startswith(b"\0")
        }
        texts = {key: labels_text(found) if type(found) is dict else found for key, found in framed.items()}
        return [texts.get(key, plain) for key, plain in zip(keys, super().keys(keys), strict=True)]

    def as_json(self, message: bytes) -> bytes:
        record = self._read(message, lambda framed: _to_json(self.whole_record(framed)))
        return record if isinstance(record, bytes) else message

    def _read(self, message: bytes, read: Callable[[bytes], Any]) -> Any:
        header = message[:HEADER_BYTES]
        if header not in self._checked and (fault := self._unusable.get(header) or self._check(header)):
            self._unusable[header] = fault
            return fault
        try:
            return read(message)
        except InputError:
            raise
        except Exception as error:  # Corrupt bytes raise anything from EOFError to OverflowError.
            return Fault(f"does not fit schema {int.from_bytes(header[1:])}: {str(error) or type(error).__name__}")

    def _check(self, header: bytes) -> Fault | None:
        if len(header) < HEADER_BYTES or header[0]:
            return _NOT_FRAMED
        number = int.from_bytes(header[1:])
        try:
            # A registry's ids are signed, and it answers a larger one as it would a wrong address.
            found = self.schema(header).schema_type or "AVRO" if number < 1 << 31 else None
        except _UnknownSchema:
            found = None
        if found is None:
            return Fault(f"has schema id {number}, which the registry does not know")
        if found != self.schema_type:
            return Fault(f"has schema id {number}, which is {found}: check ticks.encoding")
        self._checked.add(header)
        return None
