"""The kernels of `comove.clusters`."""
