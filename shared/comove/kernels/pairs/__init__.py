"""The kernels of `comove.pairs`."""
