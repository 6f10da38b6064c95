"""The `statstream` filter."""

from comove.pairs.filters.parameters import StatStreamParameters
from comove.pairs.filters.proposal import Proposal
from comove.pairs.filters.settings import PairSettings
from comove.pairs.filters.statstream.sketches import StructuredSketcher
from comove.pairs.filters.statstream.vectors import StructuredVectors
from comove.pairs.filters.statstream.voting import ballot_for, vote
from comove.windows.window import Window


class StatStreamFilter:
    """Sketch StatStream.

    >>> import comove
    >>> found = comove.find_pairs([[1, 8, 0], [2, 6, 5], [3, 4, 1], [4, 2, 2]], 0.9, method="statstream")
    >>> found.a.tolist(), found.b.tolist()
    ([0], [1])

    Cole, Shasha and Zhao, "Fast window correlations over uncooperative time series" (2005).
    """

    def __init__(self, settings: PairSettings, window: Window) -> None:
        parameters = settings.statstream or StatStreamParameters()
        vectors = StructuredVectors.of(settings, parameters)
        self._window = window
        self._sketcher = StructuredSketcher(window, vectors, convolve=parameters.variant == "pointwise")
        self._group_size = parameters.group_size
        self._ballot = ballot_for(settings, parameters)

    def propose(self) -> Proposal:
        active = self._window.active()
        return vote(self._sketcher.sketches()[active], active, self._group_size, self._ballot)
