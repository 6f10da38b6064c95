"""Parameters of the two filters that can be tuned. `comove.tune` finds them."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from comove.base.arguments import checked
from comove.base.errors import InputError, require_choice, require_count
from comove.kernels.pairs.sign_grid import BITS

Vectors: TypeAlias = Literal["signs", "sparse"]
Variant: TypeAlias = Literal["auto", "basic-window", "pointwise"]

MOST_CELL_BITS = 20


def _require_within(name: str, value: int, least: int, most: int) -> None:
    require_count(name, value, least)
    if value > most:
        raise InputError(f"{name} must be at most {most:,}, not {value!r}")


@checked
@dataclass(frozen=True, kw_only=True)
class GridParameters:
    """A sign grid for `method="sketch"`, in place of the one that `recall` implies.

    Two series are a candidate if all `cell_bits` bits of any one of `grids` grids agree, and their signatures
    differ in at most `differing_bits` bits.

    >>> GridParameters(cell_bits=12, grids=40, differing_bits=100).grids
    40
    """

    cell_bits: int
    grids: int
    differing_bits: int

    def __post_init__(self) -> None:
        _require_within("cell_bits", self.cell_bits, 1, MOST_CELL_BITS)
        _require_within("grids", self.grids, 1, 1000)
        _require_within("differing_bits", self.differing_bits, 0, BITS // 2)


@checked
@dataclass(frozen=True, kw_only=True)
class StatStreamParameters:
    """For `method="statstream"`.

    A sketch of `sketch_size` coordinates is split into groups of `group_size`. A group votes for a pair that lies
    within `distance_factor` times the threshold's distance, and a candidate needs `vote_share` of the groups.
    Left unset, the share is the largest that gives `recall` on any data. Once it is set, `recall` is not used.

    >>> StatStreamParameters(sketch_size=60, group_size=2, distance_factor=0.9, vote_share=0.3).groups
    30

    These are N, g, c and f in Cole, Shasha and Zhao, "Fast window correlations over uncooperative time series"
    (2005). `vectors="sparse"` is from Achlioptas, "Database-friendly random projections" (2001).
    """

    sketch_size: int = 120
    group_size: int = 3
    distance_factor: float = 1.6
    vote_share: float | None = None
    vectors: Vectors = "signs"
    variant: Variant = "auto"
    basic_window: int | None = None

    def __post_init__(self) -> None:
        _require_within("sketch_size", self.sketch_size, 1, 10_000)
        _require_within("group_size", self.group_size, 1, 3)
        require_choice("vectors", self.vectors, get_args(Vectors))
        require_choice("variant", self.variant, get_args(Variant))
        if self.basic_window is not None:
            require_count("basic_window", self.basic_window, 1)
        if self.sketch_size % self.group_size:
            raise InputError(f"sketch_size must be a multiple of group_size, {self.group_size}, not {self.sketch_size}")
        if not 0 < self.distance_factor < math.inf:
            raise InputError(f"distance_factor must be above 0, not {self.distance_factor!r}")
        if self.vote_share is None and self.distance_factor <= 1:
            raise InputError("a distance_factor of 1 or less guarantees no recall: set vote_share too, or tune both")
        if self.vote_share is not None and not 0 < self.vote_share <= 1:
            raise InputError(f"vote_share must be above 0 and at most 1, not {self.vote_share!r}")

    @property
    def groups(self) -> int:
        return self.sketch_size // self.group_size
