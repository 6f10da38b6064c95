"""What every filter is asked, and what it gives."""

from typing import NamedTuple, Protocol

from comove.base.arrays import Ints
from comove.kernels.pairs.verify import Verified
from comove.windows.keys import NO_KEYS


class Request(NamedTuple):
    """`room` says whether a sum may be kept for each pair. By default, the filter has the machine to itself.

    Until a pair has been found, `strongest` is the greatest strength so far, and any pair that beats it is of interest.
    """

    room: bool | None = None
    strongest: float | None = None


class Proposal(NamedTuple):
    """What a filter found: sorted candidates, and its strongest pairs even if they fell short.

    `settled` has those whose r the filter already knows in float64.
    """

    keys: Ints
    closest: Ints = NO_KEYS
    settled: Verified | None = None


class Filter(Protocol):
    def propose(self, request: Request) -> Proposal:
        """For the windows' current evaluation."""
