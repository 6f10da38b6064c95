"""The part of a message that a mapping reads, as a tree: its typed JSON decoders, and taking columns out of it."""

from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from itertools import repeat
from operator import attrgetter, or_
from typing import Any

import msgspec
from msgspec import Raw

from comove_services.config.paths import Mark, Path, Step, in_message
from comove_services.config.ticks import FieldMapping
from comove_services.decoding.scalars import MISSING, Scalar

_Take = Callable[[list[Any]], list[Any]]
# Twice as fast as `attrgetter`, for the three keys that most formats have.
_TAKE: dict[str, _Take] = {
    "k0": lambda nodes: [node.k0 for node in nodes],
    "k1": lambda nodes: [node.k1 for node in nodes],
    "k2": lambda nodes: [node.k2 for node in nodes],
}


class FieldTree:
    """`attribute` is where the decoded parent holds it, and `leaves` are the types that it is expected to have."""

    def __init__(self, attribute: str = "root") -> None:
        self.children: dict[Step, FieldTree] = {}
        self.leaves: set[Any] = set()
        self.attribute = attribute
        self._take: _Take = _TAKE.get(attribute, lambda nodes: list(map(attrgetter(attribute), nodes)))

    @classmethod
    def of(cls, mapping: FieldMapping) -> "FieldTree":
        root = cls()
        for path in filter(in_message, mapping.paths):
            root._grow(path)
        for path in filter(in_message, mapping.name_paths):
            root.at(path).leaves.add(Raw if path[-1] is Mark.ALL else Scalar)
        for path in mapping.value_paths:
            root.at(path).leaves.add(Scalar if mapping.takes_map else float | None)
        for path in filter(in_message, [mapping.time, *(test.path for test in mapping.conditions)]):
            root.at(path).leaves.add(Scalar)
        return root

    def _grow(self, path: Path) -> None:
        if path:
            step = path[0]
            if step not in self.children:
                self.children[step] = FieldTree(f"p{step}" if isinstance(step, int) else f"k{len(self.children)}")
            self.children[step]._grow(path[1:])

    def at(self, path: Path) -> "FieldTree":
        return reduce(lambda tree, step: tree.children[step], path, self)

    @property
    def is_array(self) -> bool:
        return any(step is Mark.EACH or isinstance(step, int) for step in self.children)

    def json_type(self, forgiving: bool) -> Any:
        """Any valid JSON fits the `forgiving` type, whose leaves are left as they were written."""
        if not self.children:
            return Raw if forgiving else next(iter(self.leaves)) if len(self.leaves) == 1 else Scalar
        if (entries := self.children.get(Mark.ALL)) and len(self.children) == 1 and entries.leaves == {Raw}:
            return Raw  # Labels repeat, so they are looked up as they were written.
        others = [Scalar, dict[str, Raw] if self.is_array else list[Raw]] if forgiving or self.leaves else [None]
        return reduce(or_, others, self.container(forgiving))

    def container(self, forgiving: bool) -> Any:
        if Mark.EACH in self.children:
            return list[self.children[Mark.EACH].json_type(forgiving)]  # type: ignore[misc]
        if Mark.ALL in self.children:
            deep = forgiving or any(child.children for child in self.children.values())
            return dict[str, Raw] if deep else dict[str, Scalar]
        fields = {child.attribute: child.json_type(forgiving) for child in self.children.values()}
        if self.is_array:
            last = max(step for step in self.children if isinstance(step, int))
            fields = {f"p{place}": fields.get(f"p{place}", Raw) for place in range(last + 1)}
        return msgspec.defstruct(
            "Part",
            [(attribute, kind, MISSING) for attribute, kind in fields.items()],
            rename={child.attribute: step for step, child in self.children.items() if isinstance(step, str)},
            array_like=self.is_array,
            gc=False,
        )

    def column(self, nodes: list[Any], path: Path) -> list[Any]:
        """What each node holds at a path without `[*]` or `*`. Nodes are structs, or plain dicts and lists."""
        tree = self
        for step in path:
            tree = tree.children[step]
            try:
                nodes = tree._take(nodes)
            except AttributeError:
                nodes = _children(nodes, step, tree.attribute)
        return nodes


def _children(nodes: list[Any], step: Step, attribute: str) -> list[Any]:
    try:
        return list(map(dict.get, nodes, repeat(step), repeat(MISSING)))
    except TypeError:
        return [_child(node, step, attribute) for node in nodes]


def _child(node: Any, step: Step, attribute: str) -> Any:
    if type(node) is Raw:
        with suppress(ValueError, RecursionError):
            node = msgspec.json.decode(node, type=dict[str, Raw] | list[Raw] | None)
    if type(node) is dict:
        return node.get(step, MISSING)
    if type(node) is list:
        return node[step] if isinstance(step, int) and step < len(node) else MISSING
    return None if node is None else getattr(node, attribute, MISSING)
