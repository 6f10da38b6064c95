"""Columns of what paths found -> text, numbers and times. A column of one type is converted in a single call."""

import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

import msgspec
import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.base.units import NANOSECONDS
from comove_services.protocol.messages import Refusal


@dataclass(frozen=True)
class Fault:
    """Stands in for what could not be read. `problem` follows the field's name in a dead letter."""

    problem: str
    reason: Refusal = "malformed"


class Instant(msgspec.Struct, gc=False):
    nanoseconds: int


Faults: TypeAlias = dict[int, Fault]
Scalar: TypeAlias = int | float | str | bool | None

MISSING = Fault("is missing")
NULL = Fault("is null")
_NOT_TEXT = Fault("is neither text nor a number")
_NOT_A_NUMBER = Fault("is not a number")
_NOT_A_TIME = Fault("is neither an epoch time nor RFC 3339")

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
# The years 1685 to 2255, which leaves room to add durations without overflow.
_FARTHEST = 9 * 10**18
# Read in a unit 1,000 times too small, the years from 2001 on fall here.
EARLY_1970 = range(10**15, 10**16)
_FLOATS, _INTS, _DATETIMES = list[float], list[int], list[datetime]
_MSGPACK_NUMBERS: dict[int, np.dtype[Any]] = {0xCB: np.dtype(">f8"), 0xCE: np.dtype(">u4"), 0xCF: np.dtype(">u8")}
to_msgpack = msgspec.msgpack.Encoder().encode
_decode_scalar = msgspec.json.Decoder(Scalar).decode


def packed(numbers: Sequence[Any], code: str) -> Array:
    # Faster than NumPy's own conversion, and it refuses a float where a whole number belongs.
    return np.frombuffer(struct.Struct(f"{len(numbers)}{code}").pack(*numbers), code)


def msgpack_header(count: int) -> int:
    """The bytes that come before the items of so long a list."""
    return 1 if count < 16 else 3 if count < 1 << 16 else 5


def _uniform(column: list[Any]) -> Array | None:
    """The column as an array, if it is all floats or all large whole numbers of one width.

    MessagePack writes each as a type byte and a fixed width, which checks and packs in a quarter of `packed`'s time.
    """
    count = len(column)
    if not count or type(column[0]) not in (int, float):
        return None
    try:
        data = to_msgpack(column)
    except (TypeError, ValueError, OverflowError):
        return None
    start = msgpack_header(count)
    dtype = _MSGPACK_NUMBERS.get(data[start])
    if dtype is None or data[start :: dtype.itemsize + 1] != data[start : start + 1] * count:
        return None
    return np.ndarray(count, dtype, data, start + 1, (dtype.itemsize + 1,))


def _opened(item: Any) -> Any:
    if type(item) is not msgspec.Raw:
        return item
    try:
        return _decode_scalar(item)
    except ValueError as error:
        return Fault(f"cannot be read: {error}")


def text_of(item: Any) -> str | Fault:
    item = _opened(item)
    if isinstance(item, str | Fault):
        return item
    if type(item) is Instant and abs(item.nanoseconds) < _FARTHEST:
        return str(_EPOCH + item.nanoseconds // 1000 * _MICROSECOND)
    if isinstance(item, bool):
        return str(item).lower()
    if isinstance(item, int | float | Decimal | UUID | date):
        return str(item)
    return NULL if item is None else _NOT_TEXT


def all_text(column: list[Any]) -> bool:
    try:
        "".join(column)
    except TypeError:
        return False
    return True


def numbers(column: list[Any]) -> tuple[Floats, Faults]:
    """NaN stands for a null, and for a fault."""
    if (uniform := _uniform(column)) is not None:
        return uniform.astype(np.float64), {}
    with suppress(ValueError):
        return packed(msgspec.convert(column, _FLOATS, strict=False), "d"), {}
    found = [item if type(item) is float else _number_of(item) for item in column]
    faults = {index: item for index, item in enumerate(found) if type(item) is Fault}
    return packed([math.nan if type(item) is Fault else item for item in found], "d"), faults


def _number_of(item: Any) -> float | Fault:
    item = _opened(item)
    if item is None or type(item) is Fault:
        return item or math.nan
    try:
        return msgspec.convert(item, float, strict=False)
    except ValueError:
        return _NOT_A_NUMBER


def nanoseconds(column: list[Any], unit_name: str) -> tuple[Ints, Faults]:
    unit = NANOSECONDS[unit_name]
    epochs = _uniform(column)
    if column and type(column[0]) is Instant:
        with suppress(AttributeError, struct.error):
            if _all_within(exact := packed([item.nanoseconds for item in column], "q"), _FARTHEST):
                return exact, {}
    if epochs is None:
        with suppress(ValueError, struct.error):
            epochs = packed(msgspec.convert(column, _INTS, strict=False), "q")
    if epochs is not None and _all_within(epochs, _FARTHEST // unit):
        whole = epochs.astype(np.int64)
        if epochs.dtype.kind != "f":
            return whole * unit, {}
        return whole * unit + np.rint((epochs - whole) * unit / 1000).astype(np.int64) * 1000, {}
    with suppress(ValueError):
        column = msgspec.convert(column, _DATETIMES)
    found = [_time_of(item, unit_name) for item in column]
    faults = {index: item for index, item in enumerate(found) if type(item) is Fault}
    return packed([0 if type(item) is Fault else item for item in found] if faults else found, "q"), faults


def _all_within(epochs: Array, limit: int) -> bool:
    # By position, which costs a short column far less than `min` and `max` do.
    return len(epochs) > 0 and -limit < epochs.item(epochs.argmin()) and epochs.item(epochs.argmax()) < limit


def _time_of(item: Any, unit_name: str) -> int | Fault:
    if type(item) is not datetime:
        item = _opened(item)
        if item is None or type(item) is Fault:
            return item or NULL
        if type(item) is date:
            item = datetime(item.year, item.month, item.day)
        elif type(item) is Instant:
            return _in_range(item.nanoseconds)
        else:
            try:
                if not (isinstance(item, str) and ":" in item):
                    return _from_epoch(msgspec.convert(item, int | float, strict=False), unit_name)
                item = msgspec.convert(item, datetime)
            except (ValueError, OverflowError):
                return _NOT_A_TIME
    return _in_range(((item if item.tzinfo else item.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND * 1000)


def _in_range(time: int) -> int | Fault:
    return time if -_FARTHEST < time < _FARTHEST else Fault("is not in the years 1685 to 2255", "time-unit")


def _from_epoch(epoch: float, unit_name: str) -> int | Fault:
    unit = NANOSECONDS[unit_name]
    # To the microsecond, so that 1700000000.1 is not read as a hair less.
    time = int(epoch) * unit + round((epoch - int(epoch)) * unit / 1000) * 1000
    if -_FARTHEST < time < _FARTHEST:
        return time
    return Fault(f"is not in the years 1685 to 2255 when read in {unit_name}; {unit_advice(epoch)}", "time-unit")


def unit_advice(epoch: float) -> str:
    """Units are a thousand apart, so at most one puts a time after 2001 and within range."""
    fitting = [name for name in ("s", "ms", "us", "ns") if 10**18 <= epoch * NANOSECONDS[name] < _FARTHEST]
    return f'set ticks.time_unit to "{fitting[0]}"' if fitting else "check ticks.time_unit"
