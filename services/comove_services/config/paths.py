"""How a config points into a message: paths such as `data[*].bids[0]`, and templates such as `{name}.{tags.*}`."""

import re
from enum import Enum
from typing import TypeAlias

from comove.base.errors import InputError


class Mark(Enum):
    EACH = "[*]"
    ALL = "*"
    KEY = "$key"
    TOPIC = "$topic"
    TIMESTAMP = "$timestamp"
    FIELD = "$field"

    __hash__ = object.__hash__  # Paths are keys in every batch, and Enum hashes in Python.


Step: TypeAlias = str | int | Mark
Path: TypeAlias = tuple[Step, ...]

_BESIDE_THE_MESSAGE = {mark.value: mark for mark in (Mark.KEY, Mark.TOPIC, Mark.TIMESTAMP, Mark.FIELD)}
_BARE = r"""[^.\[\]{}"'*$][^.\[\]{}"'*]*"""
_QUOTED = r""""[^"]*"|'[^']*'"""
_STEP = re.compile(rf"(?:^(?!\.)|(?<=.)\.)(?:(?P<bare>{_BARE})|(?P<quoted>{_QUOTED})|\*$)|\[(?P<place>\d{{1,3}}|\*)\]")
_PLACEHOLDER = re.compile(rf"""\{{((?:{_QUOTED}|[^{{}}"'])*)\}}""")


def parse_path(text: str) -> Path:
    if text in _BESIDE_THE_MESSAGE:
        return (_BESIDE_THE_MESSAGE[text],)
    steps: list[Step] = []
    at = 0
    while found := _STEP.match(text, at):
        at = found.end()
        if found["place"]:
            steps.append(Mark.EACH if found["place"] == "*" else int(found["place"]))
        else:
            steps.append(found["quoted"][1:-1] if found["quoted"] else found["bare"] or Mark.ALL)
    if not steps or at < len(text):
        raise InputError(
            f"{text!r} is not a path. Examples: price, quote.bid, bids[0], data[*].price, fields.*, "
            f'tags."host.name", {", ".join(_BESIDE_THE_MESSAGE)}'
        )
    return tuple(steps)


def parse_template(text: str) -> list[str | Path]:
    """Literal text and paths. Without braces it is one path, so that a field's name is never taken for a constant."""
    pieces = _PLACEHOLDER.split(text)
    if len(pieces) == 1:
        return [parse_path(text)]
    if set("".join(pieces[::2])) & set("{}"):
        raise InputError(f"the braces in {text!r} do not pair up")
    return [parse_path(piece) if index % 2 else piece for index, piece in enumerate(pieces) if index % 2 or piece]


def spelled(path: Path) -> str:
    def one(step: Step) -> str:
        if isinstance(step, str):
            return f".{step}" if re.fullmatch(_BARE, step) else f'."{step}"'
        return f"[{step}]" if isinstance(step, int) else ".*" if step is Mark.ALL else step.value

    return "".join(map(one, path)).removeprefix(".")


def in_message(path: Path) -> bool:
    return path[0] not in _BESIDE_THE_MESSAGE.values()


def array_of(path: Path) -> Path:
    """The path as far as its last `[*]`."""
    return path[: len(path) - path[::-1].index(Mark.EACH)] if Mark.EACH in path else ()
