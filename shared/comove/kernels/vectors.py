"""Vector arithmetic for kernels, where `np.dot` would need SciPy."""

from comove.base.arrays import Array, Floats
from comove.kernels.jit import vector_kernel


@vector_kernel
def dot(x: Array, y: Floats) -> float:
    total = 0.0
    for index in range(len(y)):
        total += x[index] * y[index]
    return total
