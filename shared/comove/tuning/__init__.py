"""Choosing a filter's parameters on a sample of the data."""

from comove.tuning.choose import tune
from comove.tuning.result import Tuning

__all__ = ["Tuning", "tune"]
