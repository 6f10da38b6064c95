"""The kernels of `comove.discords`."""
