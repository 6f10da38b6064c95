"""The kernels of `comove.cointegration`."""
