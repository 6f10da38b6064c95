"""What every filter gives."""

from typing import NamedTuple

from comove.base.arrays import Ints
from comove.kernels.pairs.verify import Verified
from comove.windows.keys import NO_KEYS


class Proposal(NamedTuple):
    """What a filter found: sorted candidates, and its strongest pairs even if they fell short.

    `settled` has those whose r the filter already knows in float64.
    """

    keys: Ints
    closest: Ints = NO_KEYS
    settled: Verified | None = None
