"""The kernels of `comove.outliers`."""
