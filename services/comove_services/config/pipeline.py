"""A pipeline's TOML file."""

import os
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, field

from comove.base.errors import InputError
from comove.base.units import DAY, NANOSECONDS, SECOND
from comove.tables.hours import Hours
from comove.tables.lengths import StepSize, with_steps
from comove.tables.steps import Aggregate, parse_duration
from comove_services.config.incidents import Incidents, Notify, receivers_in_environment
from comove_services.config.monitors import Correlation, Discord, Entropy, Monitor
from comove_services.config.sections import Limits, Name, Section, client_settings
from comove_services.config.ticks import OUTSIDE, TICKS, TickFormat

Count = Annotated[int, Meta(ge=1, le=256)]

# A day of long steps would be nothing to look back on.
_FEWEST_STEPS_KEPT = 1000


class Kafka(Section, kw_only=True):
    bootstrap: str = "localhost:9092"
    prefix: Name = "comove"
    shards: Count = 8
    partitions: Count = 8
    replication: int = -1
    client: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"Kafka(prefix={self.prefix!r})"  # `client` holds secrets.

    def client_settings(self) -> dict[str, Any]:
        """librdkafka settings. `COMOVE_KAFKA_SASL_PASSWORD` sets `sasl.password`, and overrides the file."""
        return {"bootstrap.servers": self.bootstrap} | client_settings(self.client, "COMOVE_KAFKA_")


class Config(Section, kw_only=True):
    step: str
    lateness: str = "auto"
    idle: str | None = None
    max_jump: str | None = None
    history: str | None = None
    aggregate: Aggregate = "last"
    start: Any = "earliest"
    hours: str | None = None
    zone: str | None = None
    days: str | None = None
    retired: list[Name] = []
    kafka: Kafka = field(default_factory=Kafka)
    ticks: TickFormat | Annotated[list[TickFormat], Meta(min_length=1)] = field(default_factory=TickFormat)
    limits: Limits = field(default_factory=Limits)
    correlation: list[Correlation] = []
    discord: list[Discord] = []
    entropy: list[Entropy] = []
    incidents: Incidents = field(default_factory=Incidents)
    notify: list[Notify] = []

    def __post_init__(self) -> None:
        if self.step_ns % NANOSECONDS["ms"]:
            raise InputError(f"step must be a whole number of milliseconds, not {self.step!r}")
        _ = self.lateness_ns, self.idle_ns, self.max_jump_ns, self.tick_formats, self.trading_hours, self.start_ns
        _ = self.history_ns
        if not self.monitors:
            raise InputError("there is no monitor: add a [[correlation]], [[discord]] or [[entropy]] section")
        for monitors in (self.correlation, self.discord, self.entropy):
            monitors.sort(key=lambda monitor: monitor.name)
            names = [monitor.name for monitor in monitors]
            if repeated := [name for name in names if names.count(name) > 1]:
                raise InputError(f"two monitors of one kind are named {repeated[0]!r}")
            if both := set(names) & set(self.retired):
                raise InputError(f"monitor {min(both)!r} is retired: take its section out, or give it a new name")

    @cached_property
    def step_ns(self) -> int:
        return parse_duration("step", self.step)

    @cached_property
    def lateness_ns(self) -> int | None:
        """None if it is learnt from the feed."""
        return None if self.lateness == "auto" else parse_duration("lateness", self.lateness, allow_zero=True)

    @cached_property
    def idle_ns(self) -> int:
        return parse_duration("idle", "10s" if self.idle is None else self.idle)

    @cached_property
    def max_jump_ns(self) -> int:
        if self.max_jump is None:
            return max(60 * SECOND, 20 * self.step_ns, 2 * (self.lateness_ns or 0))
        return parse_duration("max_jump", self.max_jump)

    @cached_property
    def history_ns(self) -> int:
        if self.history is None:
            return max(DAY, _FEWEST_STEPS_KEPT * self.step_ns)
        return parse_duration("history", self.history, allow_zero=True)

    @cached_property
    def trading_hours(self) -> Hours | None:
        if self.hours and not self.zone:
            raise InputError('hours need a zone, such as zone = "America/New_York"')
        hours = Hours(self.hours or "00:00-24:00", self.zone or "UTC", self.days or "mon-sun")
        if not self.hours and self.days:
            raise InputError('days need hours, such as hours = "09:30-16:00"')
        if not self.hours:
            return None
        hours.require_step(self.step_ns)
        return hours

    @cached_property
    def start_ns(self) -> int | None:
        """The time to start from, if `start` is one. Without an offset, it is in `zone`."""
        if self.start in ("earliest", "latest"):
            return None
        try:
            start = datetime.fromisoformat(self.start.isoformat() if isinstance(self.start, date) else self.start)
        except (TypeError, ValueError):
            raise InputError(
                f'start must be "earliest", "latest" or a time such as 2025-03-03T09:30:00Z, not {self.start!r}'
            ) from None
        start = start if start.tzinfo else start.replace(tzinfo=ZoneInfo(self.zone or "UTC"))
        return (start - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) * NANOSECONDS["us"]

    @property
    def monitors(self) -> list[Monitor]:
        return [*self.correlation, *self.discord, *self.entropy]

    @property
    def receivers(self) -> list[Notify]:
        return self.notify + receivers_in_environment()

    @cached_property
    def tick_formats(self) -> dict[str, TickFormat]:
        """By the name that sources have for its topic. That starts with `OUTSIDE`, unless it is `TICKS`."""
        formats: dict[str, TickFormat] = {}
        for form in self.ticks if isinstance(self.ticks, list) else [self.ticks]:
            for topic in form.topic if isinstance(form.topic, list) else [form.topic]:
                name = TICKS if topic in (None, self.topic(TICKS)) else f"{OUTSIDE}{topic}"
                if name in formats:
                    raise InputError(f"topic {self.topic(name)} is listed twice under ticks")
                formats[name] = form
        if not formats:
            raise InputError("ticks.topic lists no topic")
        return formats

    def topic(self, name: str) -> str:
        return name.removeprefix(OUTSIDE) if name.startswith(OUTSIDE) else f"{self.kafka.prefix}.{name}"


def _with_steps(keys: dict[str, Any]) -> dict[str, Any]:
    """With numbers of steps for the monitors' lengths that are durations."""

    def step_size() -> StepSize:
        step = parse_duration("step", str(keys.get("step", "")))
        hours = Hours(str(keys.get("hours", "00:00-24:00")), "UTC", str(keys.get("days", Hours.days)))
        return StepSize(step, *hours.open_time(step)) if "hours" in keys else StepSize(step)

    def converted(section: Any) -> Any:
        if isinstance(section, list):
            return list(map(converted, section))
        if isinstance(section, dict):
            return with_steps({key: converted(value) for key, value in section.items()}, step_size)
        return section

    return keys | {kind: converted(keys[kind]) for kind in ("correlation", "discord", "entropy") if kind in keys}


def parse_config(text: str | Mapping[str, Any]) -> Config:
    try:
        keys = msgspec.toml.decode(text) if isinstance(text, str) else dict(text)
        return msgspec.convert(_with_steps(keys), Config, builtin_types=(datetime, date) * isinstance(text, str))
    except msgspec.DecodeError as error:
        message = str(error).replace("`$.", "`").replace("Object missing", "missing").replace("Object contains ", "")
        if "`transform`" in message:
            message += (
                '. Levels that trend correlate by chance, so choose: "returns", "log-returns", "diff", "rate" or "none"'
            )
        raise InputError(message) from None


def load_config(path: str) -> Config:
    try:
        return parse_config(Path(path).read_text("utf-8-sig"))
    except (OSError, UnicodeError, InputError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def as_config(config: str | os.PathLike[str] | Mapping[str, Any]) -> Config:
    """A path, TOML text or its tables. Any config has more than one line."""
    if isinstance(config, os.PathLike) or (isinstance(config, str) and "\n" not in config):
        return load_config(os.fspath(config))
    return parse_config(config)
