"""Kernels for series that have holes."""
