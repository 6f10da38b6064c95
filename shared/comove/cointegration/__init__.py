"""Pairs whose spread keeps returning to its mean: the Engle-Granger test, and spreads followed live."""
