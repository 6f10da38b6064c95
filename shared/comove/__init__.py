"""Find the time series that move together, and the ones that do something new."""

from importlib import import_module
from typing import TYPE_CHECKING

# An analysis is imported on first use, so that a command pays for no other.
_NAMES = {
    "changes.find": ("Changes", "find_changes"),
    "clusters.find": ("Clusters", "find_clusters"),
    "cointegration.find": ("find_cointegration",),
    "cointegration.results": ("Cointegration", "Spreads"),
    "discords.find": ("find_discords",),
    "discords.monitor": ("DiscordMonitor",),
    "entropy.find": ("EntropyCurve", "find_entropy"),
    "entropy.monitor": ("EntropyMonitor",),
    "tables.table": ("as_table", "within_hours"),
    "base.errors": ("InputError", "LeftOutWarning"),
    "outliers.find": ("FoundOutliers", "find_outliers"),
    "outliers.monitor": ("OutlierMonitor", "Outliers"),
    "pairs.find": ("FoundPairs", "find_pairs"),
    "pairs.monitor": ("PairMonitor",),
    "pairs.rolling": ("RollingMatrix", "find_matrix"),
    "pairs.results": ("Pairs",),
    "pairs.filters.parameters": ("GridParameters", "StatStreamParameters"),
    "pursuit.find": ("Dictionary", "Pursuit", "pursue"),
    "search.build": ("build_index", "extend_index"),
    "search.find": ("find_similar",),
    "search.index": ("SearchIndex",),
    "search.scan": ("Similar",),
    "base.threads": ("set_threads",),
    "tuning.choose": ("tune",),
    "tuning.result": ("Tuning",),
}

if TYPE_CHECKING:
    from comove.base.errors import InputError as InputError
    from comove.base.errors import LeftOutWarning as LeftOutWarning
    from comove.base.threads import set_threads as set_threads
    from comove.changes.find import Changes as Changes
    from comove.changes.find import find_changes as find_changes
    from comove.clusters.find import Clusters as Clusters
    from comove.clusters.find import find_clusters as find_clusters
    from comove.cointegration.find import find_cointegration as find_cointegration
    from comove.cointegration.results import Cointegration as Cointegration
    from comove.cointegration.results import Spreads as Spreads
    from comove.discords.find import find_discords as find_discords
    from comove.discords.monitor import DiscordMonitor as DiscordMonitor
    from comove.entropy.find import EntropyCurve as EntropyCurve
    from comove.entropy.find import find_entropy as find_entropy
    from comove.entropy.monitor import EntropyMonitor as EntropyMonitor
    from comove.outliers.find import FoundOutliers as FoundOutliers
    from comove.outliers.find import find_outliers as find_outliers
    from comove.outliers.monitor import OutlierMonitor as OutlierMonitor
    from comove.outliers.monitor import Outliers as Outliers
    from comove.pairs.filters.parameters import GridParameters as GridParameters
    from comove.pairs.filters.parameters import StatStreamParameters as StatStreamParameters
    from comove.pairs.find import FoundPairs as FoundPairs
    from comove.pairs.find import find_pairs as find_pairs
    from comove.pairs.monitor import PairMonitor as PairMonitor
    from comove.pairs.results import Pairs as Pairs
    from comove.pairs.rolling import RollingMatrix as RollingMatrix
    from comove.pairs.rolling import find_matrix as find_matrix
    from comove.pursuit.find import Dictionary as Dictionary
    from comove.pursuit.find import Pursuit as Pursuit
    from comove.pursuit.find import pursue as pursue
    from comove.search.build import build_index as build_index
    from comove.search.build import extend_index as extend_index
    from comove.search.find import find_similar as find_similar
    from comove.search.index import SearchIndex as SearchIndex
    from comove.search.scan import Similar as Similar
    from comove.tables.table import as_table as as_table
    from comove.tables.table import within_hours as within_hours
    from comove.tuning.choose import tune as tune
    from comove.tuning.result import Tuning as Tuning
else:
    _HOMES = {name: module for module, names in _NAMES.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'comove' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"comove.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
