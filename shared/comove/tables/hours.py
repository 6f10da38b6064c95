"""Trading hours: which times count, and which steps begin a session."""

import re
from dataclasses import dataclass
from datetime import time
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np

from comove.base.arrays import Flags, Ints
from comove.base.errors import InputError
from comove.base.units import DAY, SECOND
from comove.tables.steps import format_duration, on_the_clock

CLOSED = -1
_WEEK = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_WEEKDAY_OF_EPOCH = 3
_SPAN = re.compile(r"\s*(\d\d?:\d\d(?::\d\d)?)\s*-\s*(\d\d?:\d\d(?::\d\d)?)\s*")


@dataclass(frozen=True)
class Hours:
    """`spans` such as "09:00-11:30,12:30-15:30", by the clocks of `zone`. A span may run past midnight.

    It includes its open and not its close. `days`, such as "mon-fri" or "sun-thu", are those on which spans open.

    >>> hours = Hours("09:30-16:00", "America/New_York")
    >>> times = np.array(["2024-03-08T14:00", "2024-03-11T14:00", "2024-03-11T15:00"], "datetime64[ns]")
    >>> (hours.sessions(times.view(np.int64)) != CLOSED).tolist()
    [False, True, True]
    """

    spans: str
    zone: str
    days: str = "mon-sun"

    def __post_init__(self) -> None:
        require_zone(self.zone)
        _ = self._bounds, self._trades

    @cached_property
    def _bounds(self) -> tuple[Ints, Ints]:
        """Each span's open, from midnight, and its length."""
        try:
            ends = sorted([_since_midnight(end) for end in _ends(span)] for span in self.spans.split(","))
        except ValueError:
            raise InputError(f"hours must be like 09:30-16:00 or 09:00-11:30,12:30-15:30, not {self.spans!r}") from None
        opens, closes = np.array(ends).T
        lengths = (closes - opens - 1) % DAY + 1
        if (opens + lengths > np.append(opens[1:], opens[0] + DAY)).any():
            raise InputError(f"the hours {self.spans!r} overlap")
        return opens, lengths

    @cached_property
    def _trades(self) -> Flags:
        trades = np.zeros(7, np.bool_)
        for run in self.days.lower().split(","):
            ends = [day.strip() for day in run.split("-", 1)]
            if not set(ends) <= set(_WEEK):
                raise InputError(f"days must be like mon-fri or mon,wed,fri, not {self.days!r}")
            first, last = _WEEK.index(ends[0]), _WEEK.index(ends[-1])
            trades[(first + np.arange((last - first) % 7 + 1)) % 7] = True
        return trades

    def require_step(self, step: int) -> None:
        """With one step to a session, every change would span a close."""
        if 2 * step > self._bounds[1].min():
            raise InputError(f"a step of {format_duration(step)} is too long for the hours {self.spans}: two must fit")

    def open_time(self, step: int) -> tuple[int, int]:
        """How long a trading day lasts, in whole steps' worth of nanoseconds, and how many a week has."""
        opens, lengths = self._bounds
        return int((-(-(opens + lengths) // step) - opens // step).sum()) * step, int(self._trades.sum())

    def sessions(self, times: Ints, local: bool = False) -> Ints:
        """A number for each time's session, or CLOSED. `local` times are already those of the zone's clocks."""
        opens, lengths = self._bounds
        day, clock = np.divmod((times if local else on_the_clock(times, self.zone)) - opens[0], DAY)
        span = np.searchsorted(opens, clock + opens[0], "right") - 1
        is_open = (clock + opens[0] - opens[span] < lengths[span]) & self._trades[(day + _WEEKDAY_OF_EPOCH) % 7]
        return np.where(is_open, (day + (1 << 20)) * len(opens) + span, CLOSED)

    def of_steps(self, starts: Ints, step: int, local: bool = False) -> Ints:
        """The sessions of steps that have a tick within the hours. Such a step may start before the open."""
        sessions = self.sessions(starts, local)
        return np.where(sessions == CLOSED, self.sessions(starts + step - 1, local), sessions)


def opening(sessions: Ints, before: int = CLOSED) -> Flags:
    """Which steps begin a session. `before` is the session of the step before these."""
    return np.diff(sessions, prepend=before).astype(np.bool_)


def require_zone(zone: str) -> None:
    try:
        ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise InputError(f"the time zone must be a name such as America/New_York or UTC, not {zone!r}") from None


def hours_for(spans: str, zone: str | None, days: str | None, is_absolute: bool, own_zone: str | None) -> Hours:
    """The hours for some times. Those of a wall clock need no zone, and nor do those that name their own."""
    if is_absolute and not zone and (own_zone or "UTC") == "UTC":
        raise InputError("the times are in UTC or have offsets, so the hours need a zone, such as --zone Europe/London")
    return Hours(spans, zone or own_zone or "UTC", days or Hours.days)


def _ends(span: str) -> tuple[str, ...]:
    if not (match := _SPAN.fullmatch(span)):
        raise ValueError(span)
    return match.groups()


def _since_midnight(text: str) -> int:
    clock = time(*map(int, text.split(":"))) if text != "24:00" else time()  # type: ignore[arg-type]
    return (3600 * clock.hour + 60 * clock.minute + clock.second) * SECOND
