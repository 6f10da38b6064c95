"""Checking a public function's arguments against its signature, so that a bad setting is always an `InputError`."""

import difflib
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

import numpy as np

from comove.base.errors import InputError, unwrapped

Checked = TypeVar("Checked", bound=Callable[..., Any])

_KINDS: dict[Any, tuple[str, Callable[[Any], bool]]] = {
    int: ("a whole number", lambda value: isinstance(value, Integral) and not isinstance(value, bool | np.timedelta64)),
    float: ("a number", lambda value: isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)),
    bool: ("True or False", lambda value: isinstance(value, Integral | np.bool_) and value in (0, 1)),
    str: ("text", lambda value: isinstance(value, str)),
    Path: ("a path", lambda value: isinstance(value, os.PathLike)),
    Sequence: ("a list", lambda value: isinstance(value, Iterable) and not isinstance(value, str)),
    Callable: ("a function", callable),
    NoneType: ("None", lambda value: value is None),
    Any: ("anything", lambda _: True),
}


def checked(target: Checked) -> Checked:
    """For a function, or for a class's constructor. What `**options` takes is left to wherever it is passed."""
    if isinstance(target, type):
        target.__init__ = checked(target.__init__)  # type: ignore[misc]
        return cast(Checked, target)
    parameters = list(inspect.signature(target).parameters.values())
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    kinds = {each.name: _kinds_of(Any if each.annotation is each.empty else each.annotation) for each in named}
    in_order = [each.name for each in named if each.kind != each.KEYWORD_ONLY]
    required = [each.name for each in named if each.default is each.empty]
    more_values = any(each.kind == each.VAR_POSITIONAL for each in parameters)
    more_names = any(each.kind == each.VAR_KEYWORD for each in parameters)

    @functools.wraps(target)
    def call(*values: Any, **options: Any) -> Any:
        given = dict(zip(in_order, values, strict=False))
        if len(values) > len(in_order) and not more_values:
            raise InputError(f"settings after {in_order[-1]} must be named, and {values[len(in_order)]!r} is not")
        for name in options:
            if name in given or not (name in kinds or more_names):
                raise _unknown(name, kinds.keys() - given.keys())
        given |= options
        for name, value in given.items():
            if name in kinds and not any(fits(value) for _, fits in kinds[name]):
                raise InputError(f"{name} must be {' or '.join(words for words, _ in kinds[name])}, not {value!r}")
        if missing := [name for name in required if name not in given]:
            raise InputError(f"{missing[0]} is required")
        try:
            return target(*values, **options)
        except SystemError as error:
            raise unwrapped(error) from None

    return cast(Checked, call)


def _kinds_of(annotation: Any) -> list[tuple[str, Callable[[Any], bool]]]:
    origin = get_origin(annotation) or annotation
    if origin in (Union, UnionType):
        return [kind for each in get_args(annotation) for kind in _kinds_of(each)]
    if origin is Literal:
        return [(f"one of {', '.join(get_args(annotation))}", _KINDS[str][1])]
    origin = NoneType if origin is None else origin
    return [_KINDS.get(origin) or (f"a {origin.__name__}", lambda value: isinstance(value, origin))]


def _unknown(name: str, known: set[str]) -> InputError:
    close = difflib.get_close_matches(name, sorted(known), 1)
    return InputError(f"there is no setting {name!r}" + (f"; did you mean {close[0]}?" if close else ""))
