"""Searching names by words."""

import re
from collections.abc import Callable

_MOST_WORDS = 8


def words_in(text: str) -> tuple[str, ...]:
    """A pair may be pasted as it is printed."""
    return tuple(text.casefold().replace("~", " ").split()[:_MOST_WORDS])


def holds_all(words: tuple[str, ...]) -> Callable[[str], bool]:
    """A test of a name. A word in double quotes must not be part of a longer one, as web1 is of web10."""
    parts = [word[1:-1] if re.fullmatch('".+"', word) else word for word in words]
    whole = [re.compile(rf"(?<![^\W_]){re.escape(part)}(?![^\W_])") for part in parts if f'"{part}"' in words]

    def holds(name: str) -> bool:
        folded = name.casefold()
        return all(map(folded.__contains__, parts)) and all(pattern.search(folded) for pattern in whole)

    return holds if words else bool
