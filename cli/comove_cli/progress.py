"""What goes to standard error while a command works."""

import functools
import sys
from typing import Any

import click
from numba.core import event
from tqdm import tqdm


def note(text: str) -> None:
    click.echo(text, err=True)


def bar(total: int, unit: str) -> "tqdm[Any]":
    """A progress bar that shows only on a terminal, and only once the work has proved slow."""
    return tqdm(total=total, unit=f" {unit}", disable=None, delay=0.5, leave=False, file=sys.stderr)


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
