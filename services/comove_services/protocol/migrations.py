"""Blocks that an earlier release stored, in today's format. They are upgraded as they are read."""

from typing import TypeVar

from comove.base.arrays import Array
from comove.windows.gaps import as_elapsed
from comove_services.protocol.headers import StepsHeader

Header = TypeVar("Header")


def upgraded(header: Header, arrays: dict[str, Array], version: int) -> tuple[Header, dict[str, Array]]:
    if version == 1 and isinstance(header, StepsHeader):
        arrays["elapsed"] = as_elapsed(len(arrays["times"]), opens=arrays.pop("opens"))
    return header, arrays
