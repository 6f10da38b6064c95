"""The error for bad input, and the checks that several analyses share."""

from collections.abc import Collection
from functools import cache
from numbers import Integral
from pathlib import Path

import psutil


class InputError(ValueError):
    """The data or a setting cannot be used. The message says what to change."""


def require_count(name: str, value: int, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def require_threshold(threshold: float) -> None:
    if not 0 < threshold <= 1:
        raise InputError(f"threshold must be above 0 and at most 1, not {threshold!r}")


@cache
def memory_limit() -> int:
    """The machine's memory, or the container's limit if that is lower."""
    container = Path("/sys/fs/cgroup/memory.max")
    limit = container.read_text().strip() if container.exists() else "max"
    total = psutil.virtual_memory().total
    return total if limit == "max" else min(total, int(limit))


def require_memory(what: str, size: int) -> None:
    """Refuse at once what would otherwise end with the process being killed."""
    total = memory_limit()
    if size > total:
        raise InputError(f"{what} would need {size / 1e9:,.1f} GB; this machine has {total / 1e9:,.1f} GB")
