"""Find the time series that move together, and the ones that do something new."""

from comove.discords import DiscordMonitor, find_discords
from comove.errors import InputError
from comove.pairs.find import FoundPairs, find_pairs
from comove.pairs.monitor import PairMonitor, Pairs
from comove.threads import set_threads

__all__ = [
    "DiscordMonitor",
    "FoundPairs",
    "InputError",
    "PairMonitor",
    "Pairs",
    "find_discords",
    "find_pairs",
    "set_threads",
]
