"""What a user can say about a file that the file does not say itself."""

from collections.abc import Callable
from dataclasses import dataclass, field

from comove.tables.steps import Aggregate


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Each field is the command-line option of the same name, but for `report`.

    That is given one line on how the file was read, if anything was inferred or left out.
    """

    time: str | None = None
    stream: str | None = None
    value: str | None = None
    ignore: tuple[str, ...] = ()
    series_in: str | None = None
    step: str | None = None
    aggregate: Aggregate = "last"
    hours: str | None = None
    days: str | None = None
    zone: str | None = None
    time_format: str | None = None
    time_unit: str | None = None
    sheet: str | None = None
    separator: str | None = None
    decimal_comma: bool | None = None
    skip_rows: int | None = None
    header: bool | None = None
    encoding: str | None = None
    report: Callable[[str], object] = field(default=len, compare=False, repr=False)
