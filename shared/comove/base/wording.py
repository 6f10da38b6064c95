"""Small pieces of the sentences in summaries."""

from datetime import UTC, datetime


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_and(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def utc_text(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def duration_text(milliseconds: int) -> str:
    """In the largest unit that it has two of."""
    units = ("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000)
    unit, size = next((each for each in units if milliseconds >= 2 * each[1]), ("second", 1000))
    return counted(round(milliseconds / size), unit)
