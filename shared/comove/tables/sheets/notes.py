"""What was inferred about a file, or left out of it."""

from collections import Counter
from collections.abc import Sequence

_EXAMPLES = 4
_LONGEST = 40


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
