"""A request's parameters. A wrong one is refused with what is wanted."""

import re
from collections.abc import Sequence
from typing import TypeVar

from aiohttp import web

from comove.tables.periods import epoch_milliseconds
from comove_services.config.monitors import Monitor
from comove_services.config.pipeline import Config
from comove_services.gateway.words import words_in
from comove_services.protocol.messages import LATEST_TIME

Choice = TypeVar("Choice", bound=str)
AnyMonitor = TypeVar("AnyMonitor", bound=Monitor)

_MOST_ROWS = 10_000
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,15}")


class Query:
    def __init__(self, request: web.Request, config: Config) -> None:
        self._given, self._zone = request.query, config.zone

    def text(self, name: str) -> str:
        return self._given.get(name, "")

    def number(self, name: str, default: int, least: int = 0, most: int = _MOST_ROWS) -> int:
        text = self._given.get(name, str(default))
        if not (_WHOLE_NUMBER.fullmatch(text) and least <= int(text) <= most):
            raise web.HTTPBadRequest(text=f"{name} must be a whole number from {least} to {most}")
        return int(text)

    @property
    def limit(self) -> int:
        return self.number("limit", 100)

    @property
    def offset(self) -> int:
        return self.number("offset", 0, most=10**10)

    @property
    def words(self) -> tuple[str, ...]:
        return words_in(self.text("q"))

    def streams(self, least: int, most: int) -> tuple[str, ...]:
        if not least <= len(streams := self._given.getall("stream", [])) <= most:
            raise web.HTTPBadRequest(text=f"give stream {'once' if least == most else f'{least} to {most} times'}")
        return tuple(streams)

    def time(self, name: str) -> int | None:
        """Epoch milliseconds, or a date as the commands take it."""
        if not (text := self.text(name)):
            return None
        if _WHOLE_NUMBER.fullmatch(text):
            return self.number(name, 0, -LATEST_TIME, LATEST_TIME)
        return epoch_milliseconds(name, text, self._zone, last=name != "from")

    def required_time(self, name: str) -> int:
        if (time := self.time(name)) is None:
            raise web.HTTPBadRequest(text=f"give {name}, in epoch milliseconds or like 2024-01-31T09:30")
        return time

    @property
    def before(self) -> tuple[int, str]:
        """Where a page starts: after the row whose `ts,id` is given, and no later than `to`."""
        last, (time, _, identity) = self.time("to"), self.text("before").partition(",")
        if time and not _WHOLE_NUMBER.fullmatch(time):
            raise web.HTTPBadRequest(text="before must be the last row's ts and id, with a comma between them")
        end = 1 + (LATEST_TIME if last is None else last), ""
        return min(end, (int(time), identity)) if time else end

    def choice(self, name: str, choices: Sequence[Choice]) -> Choice | None:
        if (text := self.text(name)) and text not in choices:
            raise web.HTTPBadRequest(text=f"{name} must be one of {', '.join(choices)}")
        return next((choice for choice in choices if choice == text), None)

    def monitor(self, monitors: Sequence[AnyMonitor]) -> AnyMonitor:
        for monitor in monitors:
            if monitor.name == self.text("monitor"):
                return monitor
        raise web.HTTPBadRequest(text=f"monitor must be one of {[monitor.name for monitor in monitors]}")
