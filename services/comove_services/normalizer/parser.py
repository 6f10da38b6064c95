"""Messages -> columns of ticks. It knows nothing of steps, so parsers could run side by side before the aligner."""

import struct
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from comove.arrays import Array, Flags, Floats, Ints
from comove.steps import NANOSECONDS
from comove_services.normalizer.roster import NAME_TOO_LONG, TOO_MANY_STREAMS
from comove_services.runtime.messages import END_OF_REPLAY, DeadLetter, Refusal, encode
from comove_services.runtime.sections import Limits
from comove_services.runtime.stage import Batch
from comove_services.runtime.tick_format import TickFormat

_PAYLOAD_BYTES = 1000
# Messages are decoded this much at a time, so that their objects stay in cache until they have been used.
_GROUP_BYTES = 48_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The years 1685 to 2255, which leaves room to add durations without overflow.
_FARTHEST = 9e18


class Parsed(NamedTuple):
    """`times` are in nanoseconds. `ends_replay` says that the batch's last message was the end marker."""

    streams: Array
    times: Ints
    values: Floats
    refused: list[DeadLetter]
    ends_replay: bool = False


def tick_type(form: TickFormat) -> Any:
    name = Annotated[str, msgspec.Meta(min_length=1)]
    rename = {"stream": form.stream_field, "time": form.time_field, "value": form.value_field}
    fields: Any = [("time", int | float | datetime), ("value", float), ("stream", name)]
    return msgspec.defstruct("Tick", fields, rename=rename, gc=False)


class Parser:
    """`ids_of` gives streams' ids, with a negative code for one that is refused."""

    def __init__(
        self, topic: str, form: TickFormat, limits: Limits, ids_of: Callable[[list[str]], Sequence[int]]
    ) -> None:
        self._topic = topic
        self._tick = tick = tick_type(form)
        self._ids_of = ids_of
        self._decode = msgspec.json.Decoder(tick | list[tick]).decode  # type: ignore[valid-type]
        self._decode_tick = msgspec.json.Decoder(tick).decode
        self._split = msgspec.json.Decoder(list[msgspec.Raw]).decode
        self._unit = NANOSECONDS[form.time_unit]
        self._longest = limits.message_bytes
        self._wrong_unit = f"the time is not in the years 1685 to 2255; is ticks.time_unit {form.time_unit!r}?"
        self._limits: dict[int, tuple[Refusal, str]] = {
            NAME_TOO_LONG: ("name-too-long", f"limits.name_bytes is {limits.name_bytes:,}"),
            TOO_MANY_STREAMS: ("too-many-streams", f"limits.streams is {limits.streams:,}"),
        }

    def parse(self, batch: Batch) -> Parsed:
        refused: list[DeadLetter] = []
        count = len(batch.values)
        size = max(1, _GROUP_BYTES // max(50, len(batch.values[0] or b"")))
        groups = [
            self._columns(self._ticks(batch, range(start, min(start + size, count)), refused), batch, refused)
            for start in range(0, count, size)
        ]
        streams, times, values = (np.concatenate(column) for column in zip(*groups, strict=True))
        return Parsed(streams, times, values, refused, batch.values[-1] == END_OF_REPLAY)

    def _ticks(self, batch: Batch, indices: range, refused: list[DeadLetter]) -> list[Any]:
        messages: Any = batch.values[indices.start : indices.stop]
        try:
            if max(map(len, messages)) > self._longest:
                raise ValueError
            decoded = list(map(self._decode, messages))
        except (ValueError, TypeError, RecursionError):
            decoded = [self._salvage(batch, index, refused) for index in indices]
        if list not in set(map(type, decoded)):
            return decoded
        return list(chain.from_iterable(ticks if type(ticks) is list else (ticks,) for ticks in decoded))

    def _salvage(self, batch: Batch, index: int, refused: list[DeadLetter]) -> Any:
        """What is good in a message. One bad tick does not spoil its array."""
        message, place = batch.values[index] or b"", (self._topic, batch.source.partition, batch.offset(index))
        if len(message) > self._longest:
            detail = f"limits.message_bytes is {self._longest:,}"
            refused.append(DeadLetter("too-large", detail, *place, _shown(message)))
            return []
        try:
            parts = [bytes(part) for part in self._split(message)]
        except (ValueError, RecursionError):
            parts = [] if message == END_OF_REPLAY else [message]
        good = []
        for part in parts:
            try:
                good.append(self._decode_tick(part))
            except (ValueError, RecursionError) as error:
                refused.append(DeadLetter("malformed", str(error)[:_PAYLOAD_BYTES], *place, _shown(part)))
        return good

    def _columns(self, ticks: list[Any], batch: Batch, refused: list[DeadLetter]) -> tuple[Array, Ints, Floats]:
        streams = _packed(self._ids_of([tick.stream for tick in ticks]), "i")
        values = _packed([tick.value for tick in ticks], "d")
        times, usable = self._nanoseconds([tick.time for tick in ticks])
        usable &= streams >= 0
        if usable.all():
            return streams, times, values
        for index in np.flatnonzero(~usable):
            reason, detail = self._limits.get(int(streams[index]), ("time-unit", self._wrong_unit))
            refused.append(
                DeadLetter(reason, detail, self._topic, batch.source.partition, None, _shown(encode(ticks[index])))
            )
        return streams[usable], times[usable], values[usable]

    def _nanoseconds(self, times: list[Any]) -> tuple[Ints, Flags]:
        try:
            whole, farthest = _packed(times, "q"), int(_FARTHEST) // self._unit
            return whole * self._unit, (whole < farthest) & (whole > -farthest)
        except struct.error:
            exact = [self._one_time(time) for time in times]
            usable = np.array([abs(time) < _FARTHEST for time in exact], np.bool_)
            return np.array([time if abs(time) < _FARTHEST else 0 for time in exact], np.int64), usable

    def _one_time(self, time: float | datetime) -> int:
        if isinstance(time, datetime):
            return ((time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH) // timedelta(microseconds=1) * 1000
        # To the microsecond, so that 1700000000.1 is not read as a hair less.
        return int(time) * self._unit + round((time - int(time)) * self._unit / 1000) * 1000

    def shown(self, name: str, time: int, value: float) -> str:
        """A parsed tick, spelled as a message again."""
        whole, part = divmod(time, self._unit)
        return _shown(encode(self._tick(whole + part / self._unit if part else whole, value, name)))


def _packed(numbers: Sequence[Any], code: str) -> Array:
    # Twice as fast as NumPy's own conversion, and it refuses a float where a whole number belongs.
    return np.frombuffer(struct.Struct(f"{len(numbers)}{code}").pack(*numbers), code)


def _shown(payload: bytes) -> str:
    return payload[:_PAYLOAD_BYTES].decode(errors="replace")
