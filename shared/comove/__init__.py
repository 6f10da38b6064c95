"""Find the time series that move together, and the ones that do something new."""

from comove.clusters.find import Clusters, find_clusters
from comove.cointegration.find import Cointegration, find_cointegration
from comove.discords import DiscordMonitor, find_discords
from comove.entropy import EntropyMonitor
from comove.entropy.find import EntropyCurve, find_entropy
from comove.errors import InputError
from comove.outliers.find import FoundOutliers, find_outliers
from comove.outliers.monitor import OutlierMonitor, Outliers
from comove.pairs.find import FoundPairs, find_pairs
from comove.pairs.monitor import PairMonitor, Pairs
from comove.pairs.parameters import GridParameters, StatStreamParameters
from comove.pursuit.find import Dictionary, Pursuit, pursue
from comove.search.build import build_index, extend_index
from comove.search.find import find_similar
from comove.search.index import SearchIndex
from comove.search.scan import Similar
from comove.threads import set_threads
from comove.tuning import Tuning, tune

__all__ = [
    "Clusters",
    "Cointegration",
    "Dictionary",
    "DiscordMonitor",
    "EntropyCurve",
    "EntropyMonitor",
    "FoundOutliers",
    "FoundPairs",
    "GridParameters",
    "InputError",
    "OutlierMonitor",
    "Outliers",
    "PairMonitor",
    "Pairs",
    "Pursuit",
    "SearchIndex",
    "Similar",
    "StatStreamParameters",
    "Tuning",
    "build_index",
    "extend_index",
    "find_clusters",
    "find_cointegration",
    "find_discords",
    "find_entropy",
    "find_outliers",
    "find_pairs",
    "find_similar",
    "pursue",
    "set_threads",
    "tune",
]
