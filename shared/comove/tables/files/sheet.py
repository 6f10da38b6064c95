"""What every kind of file is, once it is open."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import polars as pl

from comove.base.arrays import Floats

SAMPLE_CELLS = 50_000


class Sheet(Protocol):
    """Columns of cells. `texts` are those that are mostly not numbers, and `rows` is a guess."""

    names: list[str]
    has_header: bool
    texts: list[int]
    rows: int

    def sample(self, column: int) -> pl.Series:
        """The column's first cells."""

    def pieces(self, labels: Sequence[int], numbers: Sequence[int]) -> Iterator[tuple[list[pl.Series], Floats]]:
        """Some rows at a time, from the start: the cells of `labels`, and the values of `numbers`."""
