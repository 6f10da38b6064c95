"""What a watch reports."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from comove.base.arrays import Floats

Kind: TypeAlias = Literal["spike", "shape", "level", "flat"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class DiscordAlert:
    """The subsequence that ends at `step` stood out. Steps count from the first one fed, which is 0.

    A `score` of 1 is just enough for an alert at the default sensitivity, and 100 is the most.
    """

    series: int
    step: int
    start: int
    neighbor: int
    distance: float
    baseline: float
    values: Floats
    neighbor_values: Floats
    score: float
    kind: Kind
