"""What every filter is asked, and what it gives."""

from typing import NamedTuple, Protocol

from comove.base.arrays import Ints
from comove.kernels.pairs.verify import Verified
from comove.pairs.filters.settings import Method
from comove.windows.keys import NO_KEYS


class Cycle(NamedTuple):
    """One pass over a core of `length` steps, and the evaluations that follow its pairs. Each has a new `number`.

    The pass allows for series that have `share` of their sum of squares outside the core. A product is one of the
    means of each `block` steps. The pass's phases are cut into so many `pieces`, and it ends `lead` evaluations later.
    """

    number: int
    length: int
    share: float
    block: int = 1
    pieces: tuple[int, ...] = (1, 1, 1)
    lead: int = 0


class Request(NamedTuple):
    """The filter runs on the window, or once in each `cycle` on a core.

    `sums` says whether a sum is to be kept for each pair. By default, it is if there is room.

    Until a pair has been found, `strongest` is the greatest strength so far, and any pair that beats it is of interest.
    """

    method: Method
    cycle: Cycle | None = None
    sums: bool | None = None
    strongest: float | None = None


class Proposal(NamedTuple):
    """What a filter found: sorted candidates, and its strongest pairs even if they fell short.

    `settled` has those whose r the filter already knows in float64. If it `adds`, the earlier candidates still stand.
    """

    keys: Ints
    closest: Ints = NO_KEYS
    settled: Verified | None = None
    adds: bool = False


NOTHING_NEW = Proposal(NO_KEYS, adds=True)


class Filter(Protocol):
    def propose(self, request: Request) -> Proposal:
        """For the windows' current evaluation."""
