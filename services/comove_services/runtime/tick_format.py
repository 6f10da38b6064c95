"""The `[ticks]` section of a config: which topics hold ticks, and how their messages are read."""

from functools import cached_property
from typing import Any, Literal

from comove.errors import InputError
from comove_services.normalizer.paths import Mark
from comove_services.normalizer.recipe import Recipe
from comove_services.runtime.sections import Section, client_settings


class TickFormat(Section, kw_only=True):
    topic: str | list[str] | None = None
    encoding: Literal["json", "avro", "protobuf"] = "json"
    stream: str = "stream"
    time: str = "ts"
    value: str | list[str] | dict[str, str] = "value"
    time_unit: Literal["s", "ms", "us", "ns"] = "ms"
    where: dict[str, Any] = {}
    unless: dict[str, Any] = {}
    registry: str | dict[str, Any] = {}

    def __post_init__(self) -> None:
        if self.recipe.time == (Mark.TIMESTAMP,) and self.time_unit != "ms":
            raise InputError("$timestamp is in milliseconds: leave time_unit out")
        if self.registry and self.encoding == "json":
            raise InputError('a registry is for encoding = "avro" or "protobuf"')

    def __repr__(self) -> str:
        return f"TickFormat(topic={self.topic!r}, encoding={self.encoding!r})"  # `registry` holds secrets.

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe(self.stream, self.time, self.value, self.where, self.unless)

    @property
    def is_flat_json(self) -> bool:
        return self.encoding == "json" and self.recipe.flat_keys is not None

    def registry_settings(self) -> dict[str, Any]:
        table = {"url": self.registry} if isinstance(self.registry, str) else self.registry
        return client_settings(table, "COMOVE_REGISTRY_")
