"""Find the time series that move together, and the ones that do something new."""

from comove.clusters.find import Clusters, find_clusters
from comove.discords import DiscordMonitor, find_discords
from comove.entropy import EntropyMonitor
from comove.entropy.find import EntropyCurve, find_entropy
from comove.errors import InputError
from comove.pairs.find import FoundPairs, find_pairs
from comove.pairs.monitor import PairMonitor, Pairs
from comove.pairs.parameters import GridParameters, StatStreamParameters
from comove.threads import set_threads
from comove.tuning import Tuning, tune

__all__ = [
    "Clusters",
    "DiscordMonitor",
    "EntropyCurve",
    "EntropyMonitor",
    "FoundPairs",
    "GridParameters",
    "InputError",
    "PairMonitor",
    "Pairs",
    "StatStreamParameters",
    "Tuning",
    "find_clusters",
    "find_discords",
    "find_entropy",
    "find_pairs",
    "set_threads",
    "tune",
]
