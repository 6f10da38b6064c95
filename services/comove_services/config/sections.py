"""What the parts of a config share."""

import os
from typing import Annotated, Any

from msgspec import Meta, Struct

Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.\-]*$", max_length=100)]


class Section(Struct, kw_only=True, forbid_unknown_fields=True, dict=True):
    pass


class Limits(Section, kw_only=True):
    streams: Annotated[int, Meta(ge=1, le=100_000_000)] = 2_000_000
    name_bytes: Annotated[int, Meta(ge=1, le=65_536)] = 1024
    message_bytes: Annotated[int, Meta(ge=1)] = 16 << 20
    history_bytes: Annotated[int, Meta(ge=0)] = 10**9


def client_settings(table: dict[str, Any], prefix: str) -> dict[str, Any]:
    """A client's dotted settings. The variable `<prefix>SASL_PASSWORD` sets `sasl.password`, and overrides `table`."""
    environment = {
        name.removeprefix(prefix).lower().replace("_", "."): value
        for name, value in os.environ.items()
        if name.startswith(prefix)
    }
    return _dotted(table) | environment


def _dotted(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads an unquoted `sasl.username` as nested tables."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
