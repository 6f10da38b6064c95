"""A stand-in for a schema registry: as much of its HTTP API as confluent-kafka's serializers use, on loopback."""

import base64
import json
import re
import threading
import uuid
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    header_schema_id_serializer,
    topic_record_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format


def _settings(in_headers):
    naming = {"subject.name.strategy": topic_record_subject_name_strategy}
    return naming | {"schema.id.serializer": header_schema_id_serializer} if in_headers else naming


def _serialized(serializer, record, in_headers):
    message = serializer(record, SerializationContext("topic", MessageField.VALUE, headers := []))
    return (message, headers) if in_headers else message


class Registry(ThreadingHTTPServer):
    """`failure` is a status to answer everything with, and `login` a `user:password` to require.

    `lag` has, by the first part of a path, how many look-ups are still to find nothing.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas, self.subjects, self.requests = [], {}, 0
        self.failure = self.login = None
        self.serializes, self.lag = True, Counter()
        self.client = SchemaRegistryClient({"url": self.url})

    def avro(self, schema, in_headers=False):
        """A function from a record to its message. `schema` is a dict, or a `Schema` with references.

        With the id `in_headers`, the function gives the message and its headers.
        """
        serializer = AvroSerializer(
            self.client, json.dumps(schema) if isinstance(schema, dict) else schema, conf=_settings(in_headers)
        )
        return lambda record: _serialized(serializer, record, in_headers)

    def protobuf(self, kind, in_headers=False):
        serializer = ProtobufSerializer(kind, self.client, _settings(in_headers))
        return lambda record: _serialized(serializer, kind(**record), in_headers)

    def answer(self, path, query, body):
        if self.lag[kind := path.split("/")[1]]:
            self.lag[kind] -= 1
            return 404, {"error_code": 40403 if kind == "schemas" else 40401, "message": "Not found"}
        if found := re.fullmatch(r"/schemas/guids/(.+)", path):
            path = f"/schemas/ids/{uuid.UUID(found[1]).int}"
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            if not 1 <= int(found[1]) <= len(self.schemas):
                return 404, {"error_code": 40403, "message": "Schema not found"}
            return 200, self._served(int(found[1]), query)
        if found := re.fullmatch(r"/subjects/([^/]+)(?:/versions(?:/(\d+))?)?", path):
            subject = unquote(found[1])
            versions = self.subjects.setdefault(subject, [])
            if body:
                body = {key: body[key] for key in ("schema", "schemaType", "references") if body.get(key)}
                self.schemas += [body] * (body not in self.schemas)
                number = self.schemas.index(body) + 1
                versions += [number] * (number not in versions)
            else:
                number = versions[int(found[2]) - 1]
            return 200, self._served(number, query) | {
                "id": number,
                "subject": subject,
                "version": versions.index(number) + 1,
            }
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _served(self, number, query):
        """Like Confluent's, it does not name the type of an Avro schema, and gives Protobuf as text unless asked."""
        schema = self.schemas[number - 1] | {"guid": str(uuid.UUID(int=number))}
        if schema.get("schemaType") != "PROTOBUF":
            return {key: value for key, value in schema.items() if key != "schemaType"}
        serialized = self.serializes and query.get("format") == ["serialized"]
        return schema if serialized else schema | {"schema": 'syntax = "proto3";'}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, url = self.server, urlsplit(self.path)
        registry.requests += 1
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        offered = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if status := registry.failure or (401 if registry.login and offered != registry.login else None):
            answer = {"error_code": status, "message": f"no luck for {offered} at {registry.url}"}
        else:
            status, answer = registry.answer(url.path, parse_qs(url.query), body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def running_registry():
    with Registry() as registry:
        threading.Thread(target=registry.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()


def message_classes(*files):
    """Classes by name, from file descriptors in Protobuf's text format, so that no compiler is needed."""
    pool, known = descriptor_pool.DescriptorPool(), set()

    def add(file):
        for name in set(file.dependency) - known:
            add(
                descriptor_pb2.FileDescriptorProto.FromString(
                    descriptor_pool.Default().FindFileByName(name).serialized_pb
                )
            )
        known.add(file.name)
        pool.Add(file)

    for text in files:
        add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
