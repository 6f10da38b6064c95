"""What the parts of a config share."""

from typing import Annotated

from msgspec import Meta, Struct


class Section(Struct, kw_only=True, forbid_unknown_fields=True, dict=True):
    pass


class Limits(Section, kw_only=True):
    streams: Annotated[int, Meta(ge=1, le=100_000_000)] = 2_000_000
    name_bytes: Annotated[int, Meta(ge=1, le=65_536)] = 1024
    message_bytes: Annotated[int, Meta(ge=1)] = 16 << 20
