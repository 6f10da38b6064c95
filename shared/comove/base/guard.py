"""Keeps a monitor from giving wrong results after a call that was cut short, or from two calls at once."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from comove.base.errors import InputError, unwrapped

Method = TypeVar("Method", bound=Callable[..., Any])

_FINISHED = object()


class Guard:
    """A monitor keeps one as `_guard`, and marks its public methods `@changes_state` or `@reads_state`.

    A call takes a token, and gives it back only if it leaves the state whole. Unlike a lock, that is safe wherever
    Ctrl-C strikes, and lets a monitor be copied and pickled.
    """

    def __init__(self) -> None:
        self.changes = 0
        self._token = [None]
        self._stopped_by: str | None = None

    def call(self, changes: bool, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        try:
            self._token.pop()
        except IndexError:
            raise RuntimeError(
                f"this monitor was stopped halfway by {self._stopped_by}, so its state is lost: make a new one"
                if self._stopped_by
                else "this monitor is in the middle of another call: use it from one thread at a time"
            ) from None
        try:
            result = function(*arguments, **options)
        except BaseException as error:
            if changes and not _is_refusal(error):
                self._stopped_by = type(unwrapped(error)).__name__
            else:
                self._token.append(None)
            if isinstance(error, SystemError):
                raise unwrapped(error) from None
            raise
        self.changes += changes
        self._token.append(None)
        return result

    def iterate(self, results: Iterator[Any]) -> Iterator[Any]:
        """Between two results the state is whole. But the rest of their block no longer fits once it has changed."""

        def advance(expected: int | None) -> tuple[Any, int]:
            if expected not in (None, self.changes):
                raise InputError("this monitor has taken other steps since this stream's last window")
            return next(results, _FINISHED), self.changes + 1

        result, expected = self.call(True, advance, (None,), {})
        while result is not _FINISHED:
            yield result
            result, expected = self.call(True, advance, (expected,), {})


def _is_refusal(error: BaseException) -> bool:
    """Bad input is refused before anything changes, and a call with the wrong arguments never starts."""
    never_started = error.__traceback__ is not None and error.__traceback__.tb_next is None
    return isinstance(error, InputError) or (isinstance(error, TypeError) and never_started)


def _guarded(method: Method, changes: bool) -> Method:
    def call(*arguments: Any, **options: Any) -> Any:
        return arguments[0]._guard.call(changes, method, arguments, options)

    def iterate(*arguments: Any, **options: Any) -> Any:
        return arguments[0]._guard.iterate(method(*arguments, **options))

    return cast(Method, functools.wraps(method)(iterate if inspect.isgeneratorfunction(method) else call))


def changes_state(method: Method) -> Method:
    return _guarded(method, True)


def reads_state(method: Method) -> Method:
    return _guarded(method, False)
