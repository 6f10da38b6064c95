"""Choosing a filter's parameters on a sample of the data."""
