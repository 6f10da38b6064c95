"""The `[ticks]` section of a config: which topics hold ticks, and how their messages are read."""

from typing import Literal

from comove.errors import InputError
from comove_services.runtime.sections import Section


class TickFormat(Section, kw_only=True):
    topic: str | list[str] | None = None
    stream_field: str = "stream"
    time_field: str = "ts"
    value_field: str = "value"
    time_unit: Literal["s", "ms", "us", "ns"] = "ms"

    def __post_init__(self) -> None:
        if len({self.stream_field, self.time_field, self.value_field}) < 3:
            raise InputError("stream_field, time_field and value_field must differ")
