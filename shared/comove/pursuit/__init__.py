"""Matching pursuit: a target as a weighted sum of a few series from a large dictionary."""
