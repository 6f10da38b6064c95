"""What goes to standard error while a command works."""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar

import click
from numba.core import event
from tqdm import tqdm

from comove.tables.table import Table


class _OfWindow(Protocol):
    @property
    def step(self) -> int: ...


Result = TypeVar("Result", bound=_OfWindow)


def note(*lines: str) -> None:
    click.echo("\n".join(lines), err=True)


def bar(total: int, unit: str) -> "tqdm[Any]":
    """A progress bar that shows only on a terminal, and only once the work has proved slow."""
    return tqdm(total=total, unit=f" {unit}", disable=None, delay=0.5, leave=False, file=sys.stderr)


def followed(table: Table, stream: Callable[..., Iterator[Result]]) -> Iterator[Result]:
    """What a monitor's `stream` makes of a table, block by block, under a progress bar."""
    with bar(len(table.times), "steps") as progress:
        for values, elapsed in table.blocks():
            for result in stream(values, elapsed=elapsed):
                yield result
                progress.update(result.step + 1 - progress.n)


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, _: Any) -> None:
        if not self.announced:
            self.announced = True
            note("Compiling kernels for this machine. Later runs skip this.")

    def on_end(self, _: Any) -> None:
        pass


@functools.cache
def announce_compiling() -> None:
    event.register("numba:compile", _Announcer())
