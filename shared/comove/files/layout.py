"""What a user can say about a file that the file does not say itself."""

from dataclasses import dataclass

from comove.steps import Aggregate


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Each field is the command-line option of the same name."""

    time: str | None = None
    stream: str | None = None
    value: str | None = None
    ignore: tuple[str, ...] = ()
    step: str | None = None
    aggregate: Aggregate = "last"
    time_format: str | None = None
    time_unit: str | None = None
    zone: str | None = None
    separator: str | None = None
    decimal_comma: bool = False
    skip_rows: int = 0
    header: bool | None = None
    encoding: str = "utf-8-sig"
