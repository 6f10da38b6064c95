"""The vector instructions that kernels are compiled for. `NUMBA_CPU_FEATURES` overrides those of the machine."""

from numba import config
from numba.core.codegen import get_host_cpu_features

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")

AVX2, AVX512 = "+avx2" in _FEATURES, "+avx512bw" in _FEATURES
# Four products of bytes, added to a 32-bit lane in one instruction.
VNNI = "+avx512vnni" in _FEATURES or "+avxvnni" in _FEATURES
