"""Kernels for `comove.changes`."""
