"""What a user can say about a file or a frame, and what is said back about how it was read."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

_EXAMPLES, _LONGEST = 4, 40


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Each field is the command-line option of the same name; `start` and `end` are `--from` and `--to`.

    `report` is given one line on how a file was read, if anything was inferred or left out.
    """

    time: str | None = None
    stream: str | None = None
    value: str | None = None
    ignore: tuple[str, ...] = ()
    select: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    start: str | None = None
    end: str | None = None
    series_in: str | None = None
    step: str | None = None
    aggregate: Literal["last", "mean", "sum"] = "last"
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

    def selects(self, name: str) -> bool:
        """Whether a series matches one of the patterns, if there are any, and none that starts with `!`."""
        if not self.select or name in self.select:
            return True
        wanted = [pattern for pattern in self.select if not pattern.startswith("!")] or ["*"]
        barred = [pattern[1:] for pattern in self.select if pattern.startswith("!")]
        return any(fnmatchcase(name, each) for each in wanted) and not any(fnmatchcase(name, each) for each in barred)


class Notes:
    """Phrases for one line. One that is said twice, as for each file of a folder, appears once."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def say(self, phrase: str) -> None:
        self._counts[phrase.replace("{", "{{").replace("}", "}}")] = 1

    def count(self, phrase: str, count: int) -> None:
        """`phrase` has `{count}` for the total, and may have `{s}` for a plural's ending."""
        if count:
            self._counts[phrase] += int(count)

    def __str__(self) -> str:
        return "; ".join(text.format(count=f"{n:,}", s="s" * (n != 1)) for text, n in self._counts.items())


def quoted(text: str) -> str:
    return repr(text if len(text) <= _LONGEST else text[:_LONGEST] + "...")


def listed(names: Sequence[str], most: int = _EXAMPLES) -> str:
    return ", ".join(map(quoted, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
