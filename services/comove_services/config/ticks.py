"""The `[ticks]` section of a config: which topics hold ticks, and where a message keeps their fields."""

from collections.abc import Iterator
from datetime import date
from functools import cached_property
from typing import Any, Literal, NamedTuple

from comove.base.errors import InputError
from comove_services.config.paths import Mark, Path, array_of, in_message, parse_path, parse_template, spelled
from comove_services.config.sections import Section, client_settings

# Starts the name of a tick topic that does not have the pipeline's prefix.
OUTSIDE = "outside:"
TICKS = "ticks"

FIELD: Path = (Mark.FIELD,)


class Condition(NamedTuple):
    path: Path
    texts: frozenset[str]
    wanted: bool


class FieldMapping:
    """`values` has each value's path by its `$field`. `array` is the path of what holds one time and its values."""

    def __init__(
        self,
        stream: str,
        time: str,
        value: str | list[str] | dict[str, str],
        where: dict[str, Any],
        unless: dict[str, Any],
    ) -> None:
        self.template = parse_template(stream)
        self.name_paths = [part for part in dict.fromkeys(self.template) if isinstance(part, tuple) and part != FIELD]
        self.time = parse_path(time)
        self.values = _named(value)
        self.value_paths = list(self.values.values())
        self.conditions = [*_conditions(where, True), *_conditions(unless, False)]
        self.paths = [*self.name_paths, self.time, *self.value_paths, *(test.path for test in self.conditions)]
        self.array = array_of(self.value_paths[0])
        self.takes_map = self.value_paths[0][-1] is Mark.ALL
        self._check_roles()
        self._check_structure()

    def _check_roles(self) -> None:
        _allow("stream", self.name_paths, Mark.KEY, Mark.TOPIC, Mark.ALL)
        _allow("time", [self.time], Mark.TIMESTAMP)
        _allow("value", self.value_paths, *([Mark.ALL] if len(self.values) == 1 else []))
        _allow("where and unless", [test.path for test in self.conditions], Mark.KEY, Mark.TOPIC)
        if self.template.count(FIELD) > 1:
            raise InputError("stream may hold {$field} only once")
        if (self.takes_map or len(self.values) > 1) and FIELD not in self.template:
            raise InputError("several values would be merged into one stream: add {$field} to stream")
        used = [*self.name_paths, self.time, *self.value_paths]
        if repeated := [path for path in used if used.count(path) > 1]:
            raise InputError(f"stream, time and each value must differ, but `{spelled(repeated[0])}` is used twice")

    def _check_structure(self) -> None:
        for path in self.paths:
            array = array_of(path)
            if array != self.array[: len(array)] or (path in self.value_paths and array != self.array):
                raise InputError(
                    f"`{spelled(path)}` and `{spelled(self.value_paths[0])}` are not in the same array. "
                    "Every [*] must be on the way to every value"
                )
        kinds: dict[Path, str] = {}
        for path in filter(in_message, self.paths):
            for depth, step in enumerate(path):
                kind = "with [*]" if step is Mark.EACH else "by position" if isinstance(step, int) else "as an object"
                if (other := kinds.setdefault(path[:depth], kind)) != kind:
                    raise InputError(f"`{spelled(path[:depth]) or 'the message'}` is read both {other} and {kind}")

    @property
    def flat_keys(self) -> dict[str, str] | None:
        """The keys of the stream, time and value, if a message is nothing but those three."""
        if len(self.paths) != 3 or self.template != self.paths[:1]:
            return None
        keys = [path[0] for path in self.paths if len(path) == 1 and isinstance(path[0], str)]
        return dict(zip(("stream", "time", "value"), keys, strict=True)) if len(keys) == 3 else None


def keys_under(whole_map: Path, paths: list[Path]) -> frozenset[str]:
    """The keys of a map that these paths read, and that its `*` therefore leaves out."""
    depth = len(whole_map) - 1
    steps = [path[depth] for path in paths if path[:depth] == whole_map[:-1] and len(path) > depth]
    return frozenset(step for step in steps if isinstance(step, str))


def _allow(setting: str, paths: list[Path], *marks: Mark) -> None:
    for path in paths:
        if isinstance(path[-1], Mark) and path[-1] not in (Mark.EACH, *marks):
            raise InputError(f"`{spelled(path)}` cannot be used like this in {setting}")


def _named(value: str | list[str] | dict[str, str]) -> dict[str, Path]:
    if not value:
        raise InputError("value names no field")
    if isinstance(value, dict):
        return {name: parse_path(text) for name, text in value.items()}
    paths = [parse_path(text) for text in ([value] if isinstance(value, str) else value)]
    shared = max(depth for depth in range(min(map(len, paths))) if len({path[:depth] for path in paths}) == 1)
    return {spelled(path[shared:]).strip('"'): path for path in paths}


def _conditions(table: dict[str, Any], wanted: bool, above: Path = ()) -> Iterator[Condition]:
    """TOML reads an unquoted `arg.channel` as nested tables."""
    for key, value in table.items():
        path = above + parse_path(key)
        if isinstance(value, dict):
            yield from _conditions(value, wanted, path)
            continue
        choices = value if isinstance(value, list) else [value]
        if not choices or not all(isinstance(choice, str | int | float | date) for choice in choices):
            raise InputError(f"compare `{spelled(path)}` with a string, a number, true or false, or a list of them")
        texts = (str(choice).lower() if isinstance(choice, bool) else str(choice) for choice in choices)
        yield Condition(path, frozenset(texts), wanted)


class TickFormat(Section, kw_only=True):
    topic: str | list[str] | None = None
    encoding: Literal["json", "avro", "protobuf", "otlp", "otlp-json"] = "json"
    stream: str = "stream"
    time: str = "ts"
    value: str | list[str] | dict[str, str] = "value"
    time_unit: Literal["s", "ms", "us", "ns"] = "ms"
    where: dict[str, Any] = {}
    unless: dict[str, Any] = {}
    registry: str | dict[str, Any] = {}

    def __post_init__(self) -> None:
        if self.is_otlp:
            for key in set(self.__struct_fields__) - {"topic", "encoding", "time_unit"}:
                if getattr(self, key) != getattr(TickFormat(), key):
                    raise InputError(f"OTLP names its own streams, times and values: leave {key} out")
            self.time_unit = "ns"
        if self.mapping.time == (Mark.TIMESTAMP,) and self.time_unit != "ms":
            raise InputError("$timestamp is in milliseconds: leave time_unit out")
        if self.registry and self.encoding == "json":
            raise InputError('a registry is for encoding = "avro" or "protobuf". JSON needs none, even under a schema')

    def __repr__(self) -> str:
        return f"TickFormat(topic={self.topic!r}, encoding={self.encoding!r})"  # `registry` holds secrets.

    @cached_property
    def mapping(self) -> FieldMapping:
        if self.is_otlp:
            return FieldMapping("points[*].stream", "points[*].ts", "points[*].value", {}, {})
        return FieldMapping(self.stream, self.time, self.value, self.where, self.unless)

    @property
    def is_otlp(self) -> bool:
        return self.encoding.startswith("otlp")

    @property
    def is_flat_json(self) -> bool:
        return self.encoding == "json" and self.mapping.flat_keys is not None

    def registry_settings(self) -> dict[str, Any]:
        table = {"url": self.registry} if isinstance(self.registry, str) else self.registry
        return client_settings(table, "COMOVE_REGISTRY_")
