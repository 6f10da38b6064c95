"""The kernels of `comove.windows`."""
