"""Structural entropy: how evenly a group of series is spread over its correlation clusters."""

from comove.entropy.changes import ClusterChange
from comove.entropy.monitor import EntropyAlert, EntropyMonitor, EntropyPoint

__all__ = ["ClusterChange", "EntropyAlert", "EntropyMonitor", "EntropyPoint"]
