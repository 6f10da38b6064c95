"""The error for bad input, and the checks that several analyses share."""

import os
from collections.abc import Collection, Iterator
from functools import cache
from importlib import import_module
from numbers import Integral
from pathlib import Path

_LARGEST_COUNT = 10**15


class InputError(ValueError):
    """The data or a setting cannot be used. The message says what to change."""


class LeftOutWarning(UserWarning):
    """Many series took no part in a result. The message says why."""


def unwrapped(error: BaseException) -> BaseException:
    """Ctrl-C takes effect as a kernel returns, where numba may wrap it in a `SystemError` or two."""
    return unwrapped(error.__cause__) if isinstance(error, SystemError) and error.__cause__ else error


def require_count(name: str, value: int, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if value > _LARGEST_COUNT:
        raise InputError(f"{name} can be at most {_LARGEST_COUNT:,}, not {value!r}")


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def require_threshold(threshold: float) -> None:
    if not 0 < threshold <= 1:
        raise InputError(f"threshold must be above 0 and at most 1, not {threshold!r}")


@cache
def memory_limit() -> int:
    """The machine's memory, or the container's limit if that is lower."""
    if not hasattr(os, "sysconf"):  # Windows. Elsewhere, a command would wait for psutil to load.
        return int(import_module("psutil").virtual_memory().total)
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *cgroup_limits(Path("/"))])


def cgroup_limits(root: Path) -> Iterator[int]:
    """Those of this process's memory cgroup and of each one above it, since the lowest binds."""
    for line in _text_if_readable(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # Version 1, or 2.
            top, parts = root / "sys/fs/cgroup" / controllers, Path(group).parts[1:]
            # A container may have its own group mounted as the top, and so lack the start of the path.
            while parts and not os.path.isdir(top.joinpath(*parts)):
                parts = parts[1:]
            for depth in range(len(parts) + 1):
                if (limit := _text_if_readable(top.joinpath(*parts[:depth], name))).isdigit():
                    yield int(limit)


def _text_if_readable(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def require_memory(what: str, size: int) -> None:
    """Refuse at once what would otherwise end with the process being killed."""
    total = memory_limit()
    if size > total:
        raise InputError(f"{what} would need {size / 1e9:,.1f} GB; this machine has {total / 1e9:,.1f} GB")
