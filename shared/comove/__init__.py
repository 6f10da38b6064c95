"""Find the time series that move together, and the ones that do something new."""

from comove.errors import InputError

__all__ = ["InputError"]
