"""The kernels of `comove.search`."""
