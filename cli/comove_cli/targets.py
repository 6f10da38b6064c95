"""The kinds of CPU that an image has compiled kernels for. numba reads its target when it is imported."""

import os
import platform
from importlib import import_module

_AVX2 = "+avx,+avx2,+bmi,+bmi2,+cx16,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sahf,+sse4.2,+xsave"
_AVX512 = f"{_AVX2},+avx512bw,+avx512cd,+avx512dq,+avx512f,+avx512vl,+avx512vnni,+avx512vpopcntdq,-prefer-256-bit"
# By machine, and best first: LLVM's name for each, and its features.
_TARGETS = {"x86_64": {"x86-64-v4": _AVX512, "x86-64-v3": _AVX2}, "aarch64": {"generic": "+neon"}}


def targets() -> list[dict[str, str]]:
    """Each as the environment that selects it."""
    ours = _TARGETS.get(platform.machine(), {})
    return [{"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features} for name, features in ours.items()]


def select_target() -> None:
    """The best that this CPU can run. If there is none, or the user chose, numba goes its own way."""
    if os.environ.keys() & {"NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX"}:
        return
    host = import_module("llvmlite.binding").get_host_cpu_features()
    for target in targets():
        if all(host.get(feature[1:]) for feature in target["NUMBA_CPU_FEATURES"].split(",") if feature[0] == "+"):
            os.environ.update(target)
            return
