"""Messages -> columns of ticks. It keeps no state, so parsers could run side by side in front of the aligner."""

from datetime import UTC, datetime, timedelta
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from comove.arrays import Floats, Ints
from comove.steps import NANOSECONDS
from comove_services.runtime.config import Config, TickFormat
from comove_services.runtime.messages import END_OF_REPLAY, DeadLetter, encode
from comove_services.runtime.stage import Batch

PAYLOAD_BYTES = 1000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The years 1685 to 2255, which leaves room to add durations without overflow.
_FARTHEST = 9e18
_STREAM, _TIME, _VALUE = map(attrgetter, ("stream", "time", "value"))


class Parsed(NamedTuple):
    """`times` are in nanoseconds. `ends_replay` says that the batch's last message was the end marker."""

    names: list[str]
    times: Ints
    values: Floats
    refused: list[DeadLetter]
    ends_replay: bool = False


def tick_type(form: TickFormat) -> Any:
    fields = [
        ("stream", Annotated[str, msgspec.Meta(min_length=1)]),
        ("time", int | float | datetime),
        ("value", float),
    ]
    rename = {"stream": form.stream_field, "time": form.time_field, "value": form.value_field}
    return msgspec.defstruct("Tick", fields, rename=rename, gc=False)


class Parser:
    def __init__(self, config: Config) -> None:
        tick = tick_type(config.ticks)
        self._decode = msgspec.json.Decoder(tick | list[tick]).decode  # type: ignore[valid-type]
        self._decode_tick = msgspec.json.Decoder(tick).decode
        self._split = msgspec.json.Decoder(list[msgspec.Raw]).decode
        self._unit_name = config.ticks.time_unit
        self._unit = NANOSECONDS[config.ticks.time_unit]
        self._longest = config.limits.message_bytes

    def parse(self, batch: Batch) -> Parsed:
        refused: list[DeadLetter] = []
        values: Any = batch.values
        try:
            if max(map(len, values)) > self._longest:
                raise ValueError
            ticks = list(map(self._decode, values))
        except (ValueError, TypeError, RecursionError):
            ticks = [self._salvage(batch, index, refused) for index in range(len(values))]
        if list in set(map(type, ticks)):
            ticks = list(chain.from_iterable(tick if type(tick) is list else (tick,) for tick in ticks))
        times, usable = self._nanoseconds(list(map(_TIME, ticks)))
        if not usable.all():
            detail = f"the time is not within the years 1685 to 2255; is ticks.time_unit = {self._unit_name!r} right?"
            refused += [
                DeadLetter("time-unit", detail, batch.source.partition, None, _shown(encode(ticks[index])))
                for index in np.flatnonzero(~usable)
            ]
            ticks, times = [ticks[index] for index in np.flatnonzero(usable)], times[usable]
        numbers = np.fromiter(map(_VALUE, ticks), np.float64, len(ticks))
        return Parsed(list(map(_STREAM, ticks)), times, numbers, refused, values[-1] == END_OF_REPLAY)

    def _salvage(self, batch: Batch, index: int, refused: list[DeadLetter]) -> Any:
        """What is good in a message. One bad tick does not spoil its array."""
        message, place = batch.values[index] or b"", (batch.source.partition, batch.offset(index))
        if len(message) > self._longest:
            detail = f"{len(message):,} bytes is more than limits.message_bytes, {self._longest:,}"
            refused.append(DeadLetter("too-large", detail, *place, _shown(message)))
            return []
        try:
            return [] if message == END_OF_REPLAY else self._decode(message)
        except (ValueError, RecursionError):
            good = []
            try:
                parts = [bytes(part) for part in self._split(message)]
            except (ValueError, RecursionError):
                parts = [message]
            for part in parts:
                try:
                    good.append(self._decode_tick(part) if part is not message else self._decode(part))
                except (ValueError, RecursionError) as error:
                    refused.append(DeadLetter("malformed", str(error)[:PAYLOAD_BYTES], *place, _shown(part)))
            return good

    def _nanoseconds(self, times: list[Any]) -> tuple[Ints, Any]:
        if set(map(type, times)) <= {int}:
            try:
                whole = np.array(times, np.int64)
                return whole * self._unit, np.abs(whole.astype(np.float64)) * self._unit < _FARTHEST
            except OverflowError:
                pass
        exact = [self._one_time(time) for time in times]
        usable = np.array([abs(time) < _FARTHEST for time in exact], np.bool_)
        return np.array([time if fits else 0 for time, fits in zip(exact, usable, strict=True)], np.int64), usable

    def _one_time(self, time: float | datetime) -> int:
        if isinstance(time, datetime):
            return ((time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH) // timedelta(microseconds=1) * 1000
        # To the microsecond, so that 1700000000.1 is not read as a hair less.
        return int(time) * self._unit + round((time - int(time)) * self._unit / 1000) * 1000


def _shown(payload: bytes) -> str:
    return payload[:PAYLOAD_BYTES].decode(errors="replace")
